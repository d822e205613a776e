"""Identities between ops that save work and change no result but the sign of a zero."""

from descant.dialects.dataflow import FUNCTIONS, MapOp
from descant.dialects.graph.elementwise import BinaryOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import is_filled_with
from descant.ir.subscripts import Read
from descant.passes.rewriting.patterns import make_pass, pattern


def _negated(read: Read) -> Read | None:
    """For a read of `-x` or `0 - x`, the same read of x."""
    source = read.tensor.owner
    if isinstance(source, MapOp) and read.is_affine and source.function in ("neg", "sub"):
        *zero, x = source.reads
        if all(is_filled_with(each.tensor, 0, signed_zero=False) for each in zero):
            return x.through(read)
    return None


@pattern
def cancel_negations(op: MapOp, builder: Builder) -> Replacement:
    if op.function not in ("add", "sub", "mul", "neg"):
        return None
    if (inner := _negated(Read.whole(op.result))) and (x := _negated(inner)):
        return MapOp(op.shape, None, [x])
    if op.function == "neg":
        return None
    lhs, rhs = op.reads
    minus_lhs, minus_rhs = _negated(lhs), _negated(rhs)
    if op.function == "mul":
        return MapOp(op.shape, "mul", [minus_lhs, minus_rhs]) if minus_lhs and minus_rhs else None
    if minus_rhs:
        return MapOp(op.shape, "sub" if op.function == "add" else "add", [lhs, minus_rhs])
    return MapOp(op.shape, "sub", [rhs, minus_lhs]) if minus_lhs and op.function == "add" else None


@pattern
def merge_commuted(op: MapOp, builder: Builder) -> Replacement:
    """Replace `b * a` by an earlier `a * b`, for any commutative function."""
    function = FUNCTIONS.get(op.function or "")
    if function is None or not issubclass(function, BinaryOp) or not function.COMMUTES:
        return None
    # Such an op uses both operands, so the shorter list of uses has it.
    for uses in zip(op.operands[0].uses, op.operands[-1].uses, strict=False):
        for other in (use.operation for use in uses):
            if (
                isinstance(other, MapOp)
                and other.operands[0] is op.operands[-1]
                and (other.function, other.shape) == (op.function, op.shape)
                and other.reads == op.reads[::-1]
                and other.is_before_in_block(op)
            ):
                return other.result
    return None


DataflowSimplify = make_pass("dataflow-simplify", cancel_negations, merge_commuted)
