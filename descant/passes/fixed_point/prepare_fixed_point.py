"""Rewrite float ops as sums, products and functions of one number, which fixed point has."""

import numpy as np

from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.subscripts import Read, narrow
from descant.ir.types import dtype_of, holds_floats, shape_of
from descant.passes.rewriting.finite import drop_widest_clip
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.support.arrays import BOOL


@pattern
def multiply_instead(op: MapOp, builder: Builder) -> Replacement:
    if not holds_floats(op.result):
        return None
    if op.function == "square":
        return MapOp(op.shape, "mul", op.reads * 2)
    if op.function != "div":
        return None
    dividend, divisor = op.reads
    if (known := known_value(divisor.tensor)) is not None:
        with np.errstate(all="ignore"):
            inverse = Read(builder.emit(ConstantOp(np.asarray(1 / known))), divisor.subscripts)
    elif (known := known_value(dividend.tensor)) is None or known.size > 1:
        shape, reads, subscripts = narrow(op.shape, [divisor])
        one = Read(builder.emit(ConstantOp(np.ones((), op.dtype))))
        inverse = Read(builder.emit(MapOp(shape, "div", [one, *reads])), subscripts)
    else:
        return None
    return MapOp(op.shape, "mul", [dividend, inverse])


@pattern
def compute_terms_apart(op: ReduceOp, builder: Builder) -> Replacement:
    if op.function is None or (op.combiner.data, op.function) == ("sum", "mul"):
        return None
    terms = builder.emit(MapOp(op.domain, op.function, op.reads, op.term_dtype))
    return ReduceOp(op.shape, op.combiner.data, op.over, None, [Read.whole(terms)])


@pattern
def compare_as_finite(op: MapOp, builder: Builder) -> Replacement:
    """Every number in fixed point is finite, so a comparison with an infinity is decided."""
    known = [known_value(each) for each in op.operands]
    if op.dtype != BOOL or not any(x is not None and np.isinf(x).all() for x in known):
        return None
    zeros = (np.zeros(shape_of(each), dtype_of(each)) for each in op.operands)
    return ConstantOp(
        op.run(*(zero if x is None else x for x, zero in zip(known, zeros, strict=True)))
    )


PrepareFixedPoint = make_pass(
    "prepare-fixed-point",
    multiply_instead,
    compute_terms_apart,
    compare_as_finite,
    drop_widest_clip,
)
