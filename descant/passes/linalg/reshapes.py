"""Reshapes, as `tensor.collapse_shape` and `tensor.expand_shape`."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue

from descant.ir.subscripts import ZERO
from descant.passes.linalg.emitter import Emitter, upstream_type
from descant.passes.linalg.generics import Operand, structured
from descant.passes.linalg.scalars import Scalar
from descant.passes.linalg.slices import split_mixed
from descant.support.arrays import DType, Shape


def _groups(old: Shape, new: Shape) -> tuple[list[range], list[range]]:
    """The shortest runs of axes on the two sides that hold as many elements as each other."""
    cuts = [(0, 0)]
    for i in range(1, len(old)):
        for j in range(cuts[-1][1] + 1, len(new)):
            if prod(old[:i]) == prod(new[:j]) and prod(old[i:]) == prod(new[j:]):
                cuts.append((i, j))
                break
    pairs = [*zip(cuts, [*cuts[1:], (len(old), len(new))], strict=True)]
    return [range(a[0], b[0]) for a, b in pairs], [range(a[1], b[1]) for a, b in pairs]


def _reassociation(groups: Sequence[range]) -> ArrayAttr[ArrayAttr[IntegerAttr]]:
    return ArrayAttr(ArrayAttr(IntegerAttr(axis, i64) for axis in group) for group in groups)


def _collapsed(shape: Shape, groups: Sequence[range], dtype: DType) -> TensorType:
    return upstream_type(tuple(prod(shape[n] for n in group) for group in groups), dtype)


def reshape(emit: Emitter, x: SSAValue, old: Shape, new: Shape, dtype: DType) -> SSAValue:
    """A collapse and then an expansion, which other passes see through, unlike `tensor.reshape`."""
    if 0 in (*old, *new):
        return emit.empty(new, dtype)
    if not (old and new):
        # xDSL's verifier refuses the empty list of groups that a scalar has.
        only, init = Operand(x, (ZERO,) * len(old)), emit.empty(new, dtype)
        return structured(emit, new, [only], init, lambda element, _: Scalar(emit, element, dtype))
    merged, split = _groups(old, new)
    if len(merged) < len(old):
        type, groups = _collapsed(old, merged, dtype), {"reassociation": _reassociation(merged)}
        x = emit(tensor.CollapseShapeOp(operands=[x], result_types=[type], properties=groups))
    if x.type != (type := _collapsed(new, split, dtype)):
        # A size may be open on one side only.
        x = emit(tensor.CastOp(x, type))
    if len(split) == len(new):
        return x
    (sizes, numbers), type = split_mixed(emit.mixed(new)), upstream_type(new, dtype)
    return emit(tensor.ExpandShapeOp(x, sizes, _reassociation(split), numbers, type))
