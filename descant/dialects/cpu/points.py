"""Linear forms that say which element of a fused op each iteration of a kernel computes."""

from collections.abc import Sequence
from math import prod

from descant.ir.subscripts import LinearForm, Read, linear_form
from descant.support.arrays import Shape

Point = tuple[LinearForm, ...]
"""The indices of an op, in terms of the loops of its kernel."""


def loop_point(extents: Shape, first: int = 0) -> Point:
    """An index that takes one value is 0, so that equal places have equal forms."""
    return tuple(LinearForm(0, ((n, 1),) * (size != 1)) for n, size in enumerate(extents, first))


def weighted_sum(offset: int, terms: Sequence[tuple[LinearForm, int]]) -> LinearForm:
    factors: dict[int, int] = {}
    for form, weight in terms:
        offset += form.offset * weight
        for index, factor in form.factors:
            factors[index] = factors.get(index, 0) + factor * weight
    return LinearForm(offset, tuple(sorted(pair for pair in factors.items() if pair[1])))


def subscripts_at(read: Read, point: Point) -> Point:
    """The subscripts that do not come from data."""
    forms = (form for each in read.affine_subscripts if (form := linear_form(each)) is not None)
    return tuple(weighted_sum(f.offset, [(point[n], k) for n, k in f.factors]) for f in forms)


def loops_of(point: Point) -> set[int]:
    return {index for form in point for index, _ in form.factors}


def is_permutation(point: Point, shape: Shape, extents: Shape) -> bool:
    """Whether loops with these extents visit each element of the shape once."""
    whole = [form for form in loop_point(extents) if form.factors]
    varying = [form for form, size in zip(point, shape, strict=True) if size != 1]
    return prod(shape) == prod(extents) and len(whole) == len(varying) and {*whole} == {*varying}
