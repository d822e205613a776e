"""Index notation as `linalg.generic`.

A read becomes an operand with an indexing map, after a slice that takes its offsets and strides.
One that no map can say, or that other compilers tile badly, is a `tensor.extract` in the body.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp, IndexOp, YieldOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from descant.ir.subscripts import ZERO, Read, Subscripts, indices, linear_form
from descant.ir.types import dtype_of, shape_of, type_of
from descant.passes.linalg.emitter import INDEX, Emitter, element_type
from descant.passes.linalg.scalars import Scalar
from descant.passes.linalg.slices import Range, extract_slice
from descant.support.arrays import FLOAT32, INT64, Shape

Point = Callable[[int], SSAValue]
"""The value of each index."""

_AFFINE = {
    AffineBinaryOpKind.Add: arith.AddiOp,
    AffineBinaryOpKind.Mul: arith.MuliOp,
    AffineBinaryOpKind.FloorDiv: arith.FloorDivSIOp,
    AffineBinaryOpKind.CeilDiv: arith.CeilDivSIOp,
}


def position(emit: Emitter, subscript: AffineExpr | Read, point: Point) -> SSAValue:
    match subscript:
        case Read():
            return emit(arith.IndexCastOp(element(emit, subscript, point).cast(INT64).value, INDEX))
        case AffineDimExpr():
            return point(subscript.position)
        case AffineConstantExpr():
            return emit.index(subscript.value)
        case _:
            assert isinstance(subscript, AffineBinaryOpExpr)
            a, b = (position(emit, x, point) for x in (subscript.lhs, subscript.rhs))
            if subscript.kind is AffineBinaryOpKind.Mod:
                return emit(arith.SubiOp(a, emit(arith.MuliOp(emit(arith.FloorDivSIOp(a, b)), b))))
            return emit(_AFFINE[subscript.kind](a, b))


def element(emit: Emitter, read: Read, point: Point) -> Scalar:
    dtype = dtype_of(read.tensor)
    if (splat := emit.splat_of(read.tensor)) is not None:
        return Scalar.constant(emit, splat, dtype)
    places = [position(emit, subscript, point) for subscript in read.subscripts]
    found = tensor.ExtractOp(emit.operand(read.tensor), places, element_type(dtype))
    return Scalar(emit, emit(found), dtype)


class Operand(NamedTuple):
    tensor: SSAValue
    subscripts: Subscripts


def _as_operand(emit: Emitter, read: Read, domain: Shape, kept: int) -> Operand | None:
    if not read.is_affine or emit.splat_of(read.tensor) is not None:
        return None
    ranges, subscripts, used = list[Range](), list[AffineExpr](), list[int]()
    for subscript, size in zip(read.affine_subscripts, shape_of(read.tensor), strict=True):
        if (form := linear_form(subscript)) is None:
            return None
        terms = [(n, k) for n, k in form.factors if k and domain[n] != 1]
        terms = terms or [(n, 1) for n, _ in form.factors if n not in used][:1]
        if any(k < 0 or n in used for n, k in terms):
            return None
        used += [n for n, _ in terms]
        if len(terms) == 1:
            ((n, stride),) = terms
            ranges.append(Range(form.offset, domain[n], stride))
            subscripts.append(AffineDimExpr(n))
        elif not terms:
            ranges.append(Range(form.offset, 1))
            subscripts.append(ZERO)
        elif len(terms) == 2 and terms[0][0] < kept <= terms[1][0]:
            # The sliding window of a convolution, which need not reach the end of its axis.
            ranges.append(Range(form.offset, size - form.offset))
            subscripts.append(sum((AffineDimExpr(n) * k for n, k in terms), ZERO))
        else:
            return None
    source = emit.operand(read.tensor)
    if ranges != [Range(0, size) for size in shape_of(read.tensor)]:
        source = extract_slice(emit, source, ranges, dtype_of(read.tensor))
    return Operand(source, (*subscripts,))


def structured(
    emit: Emitter,
    domain: Shape,
    operands: Sequence[Operand],
    init: SSAValue,
    body: Callable[..., Scalar],
) -> SSAValue:
    """The first indices are the axes of `init`, and the others are reduced.

    `body` takes an element of each operand, and then that of `init`.
    """
    kept, count = len(type_of(init).get_shape()), len(operands)
    plain = {x for operand in operands for x in operand.subscripts}
    if hidden := [n for n in range(kept, len(domain)) if AffineDimExpr(n) not in plain]:
        # An index takes its range from an axis, so a window needs a tensor, as in pooling.
        window = emit.empty(tuple(domain[n] for n in hidden), FLOAT32)
        operands = [*operands, Operand(window, tuple(map(AffineDimExpr, hidden)))]
    every = [*operands, Operand(init, indices(kept))]
    region = emit.region(
        [type_of(each.tensor).element_type for each in every],
        lambda *elements: YieldOp(body(*elements[:count], elements[-1]).value),
    )
    op = GenericOp(
        [each.tensor for each in operands],
        [init],
        region,
        [AffineMapAttr(AffineMap(len(domain), 0, each.subscripts)) for each in every],
        [IteratorTypeAttr.parallel()] * kept + [IteratorTypeAttr.reduction()] * len(domain[kept:]),
        [init.type],
    )
    return emit(op)


def generic(
    emit: Emitter,
    domain: Shape,
    reads: Sequence[Read],
    init: SSAValue,
    body: Callable[[list[Scalar], SSAValue], Scalar],
) -> SSAValue:
    """`structured`, for a body that takes what the reads yield, and the element of `init`."""
    if 0 in domain:
        return init
    kept = len(type_of(init).get_shape())
    direct = {x: operand for x in reads if (operand := _as_operand(emit, x, domain, kept))}

    def with_reads(*arguments: SSAValue) -> Scalar:
        given = dict(zip(direct, arguments[:-1], strict=True))
        elements = [
            Scalar(emit, given[read], dtype_of(read.tensor))
            if read in given
            else element(emit, read, loop_point(emit))
            for read in reads
        ]
        return body(elements, arguments[-1])

    return structured(emit, domain, [*direct.values()], init, with_reads)


def loop_point(emit: Emitter) -> Point:
    return lambda n: emit(IndexOp(n))
