"""Replace each counted loop by a copy of its body for each turn, and a known branch by its body."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from descant.dialects import flow
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.interfaces import Sizing
from descant.ir.origin import describe
from descant.ir.sizes import is_open
from descant.ir.tensor import Tensor, concat, constant
from descant.ir.types import dtype_of, shape_of
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.errors import DescantError
from descant.support.files import MAX_OPS


def _unrolled_ops(op: Operation) -> int:
    inner = sum(
        _unrolled_ops(x) for region in op.regions for block in region.blocks for x in block.ops
    )
    if not isinstance(op, flow.ScanOp) or is_open(op.turns):
        return 1 + inner
    # Each row that is read or collected takes two ops.
    return op.turns * (inner + 2 * len(op.scanned) + 2 * len(op.stacked))


def _defines_sizes(op: flow.FlowOp) -> bool:
    """If so, copies of its body would define one symbol several times."""
    return any(isinstance(x, Sizing) and x.defined_symbols() for x in op.walk())


@pattern
def _unroll(op: flow.ScanOp, builder: Builder) -> Replacement:
    if is_open(op.turns) or _defines_sizes(op):
        return None
    states, rows, captured = (
        [Tensor(builder, x) for x in each] for each in (op.initial, op.scanned, op.captured)
    )
    stacks = [
        [constant(builder, np.empty((0, *shape_of(x)[1:]), dtype_of(x)))] if not op.turns else []
        for x in op.stacked
    ]
    for turn in range(op.turns):
        made = flow.inline(builder, op.body.block, [*states, *(x[turn] for x in rows), *captured])
        states = made[: len(states)]
        for stack, row in zip(stacks, made[len(states) :], strict=True):
            stack.append(row.unsqueeze(0))
    return [*states, *(concat(stack, 0) for stack in stacks)]


@pattern
def _take_branch(op: flow.IfOp, builder: Builder) -> Replacement:
    if (condition := known_value(op.inputs[0])) is None or _defines_sizes(op):
        return None
    return flow.inline(builder, op.bodies[not condition], [Tensor(builder, x) for x in op.captured])


@dataclass(frozen=True)
class UnrollLoops(ModulePass):
    """What depends on data or on an open size is left as it is."""

    name = "unroll-loops"

    max_ops: int = MAX_OPS

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        loops = [each for each in op.walk() if isinstance(each, flow.ScanOp)]
        if loops and (total := _unrolled_ops(op)) > self.max_ops:
            raise DescantError(
                f"{describe(max(loops, key=_unrolled_ops))}: unrolled, the model comes to about "
                f"{total:,} ops; the limit is {self.max_ops:,}"
            )
        apply_patterns(op, [_unroll, _take_branch], budget=self.max_ops)
