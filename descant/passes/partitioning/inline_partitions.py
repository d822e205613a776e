"""Make one function of a partitioned model again."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from descant.ir.context import new_context
from descant.ir.signature import returned_values
from descant.passes.partitioning.plan import calls_in, is_partitioned


@dataclass(frozen=True)
class InlinePartitions(ModulePass):
    name = "inline-partitions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = calls_in(op)
        for call, part in calls.items():
            values: dict[SSAValue, SSAValue] = dict(zip(part.args, call.operands, strict=True))
            copies = [each.clone(values) for each in list(part.body.ops)[:-1]]
            Rewriter.replace_op(call, copies, [values[x] for x in returned_values(part)])
        for part in set(calls.values()):
            Rewriter.erase_op(part)


def in_one_piece(module: ModuleOp) -> ModuleOp:
    if is_partitioned(module):
        InlinePartitions().apply(new_context(), module := module.clone())
    return module
