"""What the passes that add copies share."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects.simd.ops import copy_of
from descant.dialects.simd.placement import Strides, note
from descant.ir.builder import Builder
from descant.ir.subscripts import Read
from descant.ir.types import shape_of


def copy_before(user: Operation, value: SSAValue, strides: Strides | None = None) -> SSAValue:
    """Copy a value before its user. The copy takes the origin of the value's op, or the user's."""
    builder = Builder.in_place_of(value.owner if isinstance(value.owner, Operation) else user)
    op = builder.insert(copy_of(Read.whole(value), shape_of(value)))
    note(op, lanes=None, strides=strides, memory=None, address=None)
    Rewriter.insert_op(op, InsertPoint.before(user))
    return op.result


def return_of(function: FuncOp) -> Operation:
    end = function.body.block.last_op
    assert end is not None
    return end
