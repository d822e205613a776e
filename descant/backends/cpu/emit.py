"""Turns a scheduled function into a list of steps, and an LLVM module with their kernels."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from descant.backends.cpu import kernel, team
from descant.backends.cpu.block_products import BlockProduct, emit_unpack
from descant.backends.cpu.borders import emit_border, overwritten
from descant.backends.cpu.control_flow import ControlFlow
from descant.backends.cpu.driver import Driver
from descant.backends.cpu.expression import (
    Expression,
    Product,
    element_strides,
    holds_words,
    literal_of,
)
from descant.backends.cpu.forest import emit_forest
from descant.backends.cpu.kernel import Kernel, SizeNumbers
from descant.backends.cpu.llvm import index
from descant.backends.cpu.loops import Loops
from descant.backends.cpu.products import Tiles
from descant.backends.cpu.saturation import with_merged_clips
from descant.backends.cpu.sequential import SparseSums, emit_cumulative
from descant.backends.cpu.size_checks import check_sizes
from descant.backends.cpu.top_k import TopK
from descant.backends.cpu.windows import Windows, window_of
from descant.dialects import flow, graph, quant, size
from descant.dialects.cpu import schedule
from descant.dialects.cpu.block_product import BlockProductOp
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.kernel import KernelOp, is_in_arena, scheduled_blocks
from descant.dialects.cpu.targets import Target
from descant.dialects.dataflow import MapOp, WriteOp
from descant.ir.constants import ConstantBase
from descant.ir.effects import has_effects
from descant.ir.indexed_op import IndexedOp
from descant.ir.origin import describe
from descant.ir.sizes import NeedsFixedSizes, is_open
from descant.ir.types import size_of
from descant.support import progress

_CACHE_BYTES = 32 << 20
"""A typical size of a processor's last-level cache."""


@dataclass(frozen=True)
class Step:
    op: KernelOp
    kernel: Kernel | None
    """None if the interpreter runs the op. Identical layers share the first one's kernel."""
    function: int = 0
    """The number of its function in the module."""
    buffers: Sequence[SSAValue] = ()
    """In the order of the function's table."""


def _emit_own(k: Kernel, op: Operation) -> None:
    if isinstance(op, graph.CumulativeOp):
        emit_cumulative(k, op)
    elif isinstance(op, graph.SparseLengthsSumOp):
        SparseSums(k, op).emit()
    elif isinstance(op, graph.ForestOp):
        emit_forest(k, op)
    elif isinstance(op, graph.TopKOp):
        TopK(k, op).emit()
    elif isinstance(op, BlockProductOp):
        BlockProduct(k, op).emit()
    elif isinstance(op, quant.UnpackOp):
        emit_unpack(k, op)
    elif isinstance(op, size.IotaOp):
        k.loop(0, op.shape[0], lambda n: k.store(k.pointer(op.result), index(n), n))
    elif isinstance(op, size.ValuesOp):
        for n, number in enumerate(op.sizes.get_values()):
            k.store(k.pointer(op.result), index(k.known(number)), n)
    elif isinstance(op, IndexedOp):
        expression = Expression(op)
        expression.value = with_merged_clips(expression.value)
        if not is_open((target := expression.destination).offset):
            k.shifts[target.tensor], target.offset = target.offset * target.dtype.itemsize, 0
        product = next((x for x in expression.value.walk() if isinstance(x, Product)), None)
        if product is None:
            expression.merge_loops()
            window = window_of(expression)
            (Loops(k, expression) if window is None else Windows(k, expression, window)).emit()
        else:
            Tiles(k, expression, product).emit()


def _has_work(kernel: KernelOp) -> bool:
    root = kernel.root
    if isinstance(root, WriteOp) and not kernel.interpreted:
        return 0 not in root.domain
    return schedule.is_view(root) or has_effects(root) or any(map(size_of, root.results))


def _values_of(op: KernelOp) -> list[SSAValue]:
    return [*op.inputs, *(x for member in op.members for x in member.results)]


def _form_of(op: KernelOp) -> Hashable:
    """A key that is equal for loop nests that can share code. Any other kernel is its own key."""
    if not isinstance(op.root, IndexedOp | BlockProductOp):
        return op
    numbers = {value: n for n, value in enumerate(_values_of(op))}
    members = (
        (
            type(each),
            *each.properties.items(),
            *map(numbers.get, each.operands),
            each.results[0].type,
            isinstance(each, ContractOp)
            and (each.column, each.rows, each.panel, is_in_arena(each.operands[0])),
        )
        for each in op.members
    )
    literals = (None if (x := literal_of(each)) is None else x.tobytes() for each in op.inputs)
    reading = ((element_strides(x), holds_words(x)) for x in op.inputs)
    return op.innermost, overwritten(op), *op.operand_types, *reading, *literals, *members


class Emitter:
    """The function's own steps come first, and then those of each body."""

    def __init__(self, function: FuncOp, target: Target):
        self.target = target
        self.sizes: SizeNumbers = {}
        constants = (op.result for op in function.walk() if isinstance(op, ConstantBase))
        self._weight_bytes = sum(map(schedule.buffer_size, constants))
        self._ranges: dict[Block, range] = {}
        ops: list[KernelOp] = []
        for block in scheduled_blocks(function):
            first = len(ops)
            ops += (op for op in block.ops if isinstance(op, KernelOp) and _has_work(op))
            self._ranges[block] = range(first, len(ops))
        self.own_steps = len(self._ranges[function.body.block])
        self._declarations: set[str] = set()
        self._functions: dict[str, int] = {}
        self._first_steps: dict[Hashable, Step] = {}
        self.steps = [self._step(op) for op in progress.tracked("Generating code", ops)]

    def kernel_for(self, op: KernelOp) -> Kernel:
        k = Kernel(self.target, self.sizes, waits_for_memory=self._weight_bytes > _CACHE_BYTES)
        try:
            check_sizes(k, op)
            if isinstance(op.root, flow.FlowOp):
                ControlFlow(k, op.root, self._ranges).emit()
            elif isinstance(op.root, MapOp) and (hole := overwritten(op)) is not None:
                emit_border(k, op.root, hole)
            else:
                _emit_own(k, op.root)
        except NeedsFixedSizes as error:
            raise NeedsFixedSizes(f"{describe(op.root)}: {error}") from None
        return k

    def _step(self, op: KernelOp) -> Step:
        if op.interpreted:
            return Step(op, None)
        if (first := self._first_steps.get(form := _form_of(op))) is not None:
            own = dict(zip(_values_of(first.op), _values_of(op), strict=True))
            return replace(first, op=op, buffers=[own[x] for x in first.buffers])
        k = self.kernel_for(op)
        function = self._functions.setdefault(k.text(), len(self._functions))
        self._declarations |= k.declarations
        k.lines.clear()
        return self._first_steps.setdefault(form, Step(op, k, function, [*k.buffers]))

    def module(self, *, is_private: bool = False) -> tuple[list[str], set[str]]:
        """The definitions, and the declarations that they need. A bundle exports none of them."""
        linkage, can_yield = "internal " * is_private, is_private or os.name == "posix"
        driver, (threads, needed) = (
            Driver(can_yield=can_yield),
            team.functions(linkage, can_yield=can_yield),
        )
        names = [f"@kernel{n}" for n in self._functions.values()]
        table = ", ".join(f"ptr {name}" for name in names)
        bodies = zip(names, self._functions, strict=True)
        return [
            f"@kernels = internal constant [{len(names)} x ptr] [{table}]",
            driver.text(linkage),
            *threads,
            *(
                f"define {linkage}void {x}({kernel.PARAMETERS}) nounwind {{\n{text}\n}}"
                for x, text in bodies
            ),
        ], self._declarations | driver.declarations | needed

    @property
    def text(self) -> str:
        definitions, declarations = self.module()
        return "\n".join([*sorted(declarations), *definitions])
