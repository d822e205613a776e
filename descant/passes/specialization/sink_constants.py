"""Copy into each branch or loop the constants that it captures, so that passes see them as such."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import flow
from descant.ir.effects import erase_dead_ops
from descant.ir.op import PureOp


def _constant_ops(op: flow.FlowOp) -> list[Operation]:
    """Those before it in its block that depend on no argument."""
    assert op.parent is not None
    found: dict[Operation, None] = {}
    for each in op.parent.ops:
        if each is op:
            break
        if isinstance(each, PureOp) and all(x.owner in found for x in each.operands):
            found[each] = None
    return [*found]


def _sink(op: flow.FlowOp) -> None:
    constants = _constant_ops(op)
    made: set[SSAValue] = {x for each in constants for x in each.results}
    first = len(op.inputs) - len(op.captured)
    needed = made.intersection(op.captured)
    for each in reversed(constants):
        needed.update(() if needed.isdisjoint(each.results) else each.operands)
    for body in op.bodies:
        copies: dict[SSAValue, SSAValue] = {}
        ops = [each.clone(copies) for each in constants if not needed.isdisjoint(each.results)]
        assert body.first_op is not None
        body.insert_ops_before(ops, body.first_op)
        for value, argument in [*zip(op.captured[::-1], body.args[::-1], strict=False)]:
            if value in made:
                argument.replace_all_uses_with(copies[value])
                body.erase_arg(argument)
        erase_dead_ops(body)
    op.operands = [x for n, x in enumerate(op.inputs) if n < first or x not in made]


@dataclass(frozen=True)
class SinkConstants(ModulePass):
    name = "sink-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        holders = [each for each in op.walk() if isinstance(each, flow.FlowOp)]
        for each in holders:
            _sink(each)
        for block in {each.parent for each in holders if each.parent is not None}:
            erase_dead_ops(block)
