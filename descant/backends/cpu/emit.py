"""Turns a scheduled function into a list of steps, and an LLVM module with their kernels."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.backends.cpu import driver, kernel
from descant.backends.cpu.expression import Expression, Product
from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.loops import Loops
from descant.backends.cpu.products import Tiles
from descant.backends.cpu.sequential import SparseSums, emit_cumulative
from descant.backends.cpu.top_k import TopK
from descant.dialects import graph
from descant.dialects.cpu import schedule
from descant.dialects.cpu.targets import Target
from descant.dialects.dataflow import WriteOp
from descant.ir.constants import ConstantBase
from descant.ir.indexed_op import IndexedOp
from descant.ir.types import size_of


@dataclass(frozen=True)
class Step:
    op: Operation
    kernel: Kernel | None
    """None if the interpreter runs the op."""
    symbol: str = ""


def _kernel_of(op: Operation, target: Target) -> Kernel:
    k = Kernel(target)
    if isinstance(op, graph.CumulativeOp):
        emit_cumulative(k, op)
    elif isinstance(op, graph.SparseLengthsSumOp):
        SparseSums(k, op).emit()
    elif isinstance(op, graph.TopKOp):
        TopK(k, op).emit()
    else:
        assert isinstance(op, IndexedOp)
        expression = Expression(op)
        product = next((x for x in expression.value.walk() if isinstance(x, Product)), None)
        if product is None:
            expression.merge_loops()
            Loops(k, expression).emit()
        else:
            Tiles(k, expression, product).emit()
    return k


def emit_module(function: FuncOp, target: Target) -> tuple[list[Step], str]:
    steps: list[Step] = []
    symbols: dict[str, str] = {}
    run = driver.emit_driver()
    declarations = set(run.declarations)
    for op in schedule.body_ops(function):
        is_empty = (
            0 in op.domain
            if isinstance(op, WriteOp) and schedule.is_compiled(op)
            else not any(map(size_of, op.results))
        )
        if (
            is_empty
            or isinstance(op, ConstantBase)
            or schedule.is_fused(op)
            or schedule.is_view(op)
        ):
            continue
        if not schedule.is_compiled(op):
            steps.append(Step(op, None))
            continue
        k = _kernel_of(op, target)
        steps.append(Step(op, k, symbols.setdefault(k.text(), f"kernel{len(symbols)}")))
        declarations |= k.declarations
        k.lines.clear()
    bodies = [(f"run({driver.PARAMETERS})", "\n".join(run.lines))]
    bodies += [(f"{symbol}({kernel.PARAMETERS})", text) for text, symbol in symbols.items()]
    functions = (f"define void @{head} nounwind {{\n{text}\n}}" for head, text in bodies)
    return steps, "\n".join([*sorted(declarations), *functions])
