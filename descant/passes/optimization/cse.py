"""Eliminate common subexpressions, whatever the user named them or the order of their operands."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import cse

from descant.dialects.tabla.alu import alu_of
from descant.ir.effects import erase_dead_ops
from descant.ir.op import PureOp
from descant.ir.origin import NAME_ATTRIBUTES


def _merge_equal_ops(block: Block) -> None:
    # TABLA's multiplier reads fewer bits of its left operand, so code for it keeps its order.
    may_commute = not (isinstance(function := block.parent_op(), FuncOp) and alu_of(function))
    known: dict[Hashable, PureOp] = {}
    for op in [op for op in block.ops if isinstance(op, PureOp)]:
        others = frozenset(item for item in op.attributes.items() if item[0] not in NAME_ATTRIBUTES)
        key = type(op), op.result_types, others, op.computation(may_commute=may_commute)
        if (first := known.setdefault(key, op)) is not op:
            for old, new in zip(op.results, first.results, strict=True):
                old.replace_all_uses_with(new)
    erase_dead_ops(block)


@dataclass(frozen=True)
class Cse(ModulePass):
    """It replaces xDSL's pass, which would not merge ops that differ only in their node names."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in [*op.walk_blocks()]:
            _merge_equal_ops(block)
        known = ("builtin", "func", "flow", "size")
        if not all(isinstance(x, PureOp) or x.dialect_name() in known for x in op.walk()):
            cse(op)
