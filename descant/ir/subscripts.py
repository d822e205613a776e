"""Index notation: reading a tensor at subscripts that depend on the indices of a loop nest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)

from descant.ir.sizes import NeedsFixedSizes, any_open, is_open
from descant.ir.types import MAX_RANK, shape_of
from descant.support.arrays import Array, Shape, as_bits, is_numpys_own, widen
from descant.support.errors import DescantError, InvalidOp


def indices(count: int, first: int = 0) -> tuple[AffineExpr, ...]:
    """The indices of a loop nest, as subscripts."""
    return tuple(AffineDimExpr(position) for position in range(first, first + count))


ZERO = AffineExpr.constant(0)

Subscripts = tuple[AffineExpr, ...]


def shifted(subscript: AffineExpr, offset: int) -> AffineExpr:
    """Add an offset, which may be an open size, to a subscript."""
    return subscript + AffineExpr.constant(offset)


@lru_cache(maxsize=4096)
def split_open_offset(subscript: AffineExpr) -> tuple[AffineExpr, int]:
    """Split a subscript into a part without open sizes and an open offset, which may be 0."""
    if not any(isinstance(x, AffineConstantExpr) and is_open(x.value) for x in subscript.dfs()):
        return subscript, 0
    if (form := linear_form(subscript)) is None or any_open(x for _, x in form.factors):
        raise NeedsFixedSizes("a subscript can only add an open size")
    return sum((AffineDimExpr(index) * factor for index, factor in form.factors), ZERO), form.offset


@dataclass(frozen=True)
class Read:
    """`%tensor[i, 2 * j + 1]`. A subscript may be a read of integers: `%table[%rows[i], j]`."""

    tensor: SSAValue
    subscripts: tuple[AffineExpr | Read, ...] = ()

    @staticmethod
    def whole(tensor: SSAValue) -> Read:
        return Read(tensor, indices(len(shape_of(tensor))))

    @staticmethod
    def broadcast(tensor: SSAValue, domain: Shape) -> Read:
        """Read as numpy broadcasts."""
        shape = shape_of(tensor)
        first = len(domain) - len(shape)
        pairs = zip(indices(len(shape), first), shape, domain[first:], strict=True)
        return Read(tensor, tuple(i if size == extent else ZERO for i, size, extent in pairs))

    def walk(self) -> Iterator[Read]:
        yield self
        for subscript in self.subscripts:
            if isinstance(subscript, Read):
                yield from subscript.walk()

    @property
    def is_affine(self) -> bool:
        return not any(isinstance(subscript, Read) for subscript in self.subscripts)

    @property
    def affine_subscripts(self) -> tuple[AffineExpr, ...]:
        return tuple(s for s in self.subscripts if isinstance(s, AffineExpr))

    def used_indices(self) -> set[int]:
        return {i for read in self.walk() for s in read.affine_subscripts for i in s.used_dims()}

    def substitute(self, new_indices: Sequence[AffineExpr]) -> Read:
        """The same read, with index n replaced by `new_indices[n]`."""
        return Read(
            self.tensor,
            tuple(
                subscript.substitute(new_indices)
                if isinstance(subscript, Read)
                else subscript.replace_dims_and_symbols(new_indices, ())
                for subscript in self.subscripts
            ),
        )

    def through(self, outer: Read) -> Read | None:
        """This read of an op, as seen by a user that reads the op's result at `outer`."""
        if not outer.is_affine:
            return None
        composed = self.substitute(outer.affine_subscripts)
        # Bounds are proved exactly only for linear subscripts.
        parts = (subscript for part in composed.walk() for subscript in part.affine_subscripts)
        return composed if all(map(linear_form, parts)) else None

    def covers(self, domain: Shape) -> bool:
        """Whether this reads the whole tensor in order."""
        return shape_of(self.tensor) == domain and all(
            subscript == index or (extent == 1 and subscript == ZERO)
            for subscript, index, extent in zip(
                self.subscripts, indices(len(domain)), domain, strict=True
            )
        )

    def gather(self, array_of: Callable[[SSAValue], Array], domain: Shape) -> Array:
        """The elements read, with an axis per index, of size 1 where the index is not used."""
        array = array_of(self.tensor)
        if 0 in domain:
            return np.empty(domain, array.dtype)
        if (view := self.strided_view(array, domain)) is not None:
            return view
        return np.asarray(array[self.positions(array_of, domain)])

    def positions(self, array_of: Callable[[SSAValue], Array], domain: Shape) -> tuple[Array, ...]:
        """An integer array per subscript. Those that come from data are checked."""
        grids: Any = np.indices(domain, sparse=True)
        found: list[Array] = []
        for subscript, size in zip(self.subscripts, shape_of(self.tensor), strict=True):
            if isinstance(subscript, Read):
                values = widen(subscript.gather(array_of, domain))
                if (outside := values[(values < 0) | (values >= size)]).size:
                    raise DescantError(f"the index {outside[0]} is outside an axis of size {size}")
            else:
                values = np.array(subscript.eval(grids, ()), ndmin=len(domain))
            found.append(values)
        return tuple(found)

    def strided_view(self, array: Array, domain: Shape) -> Array | None:
        """The read as a view, if its subscripts are linear. The verifier has checked the bounds."""
        forms = [linear_form(subscript) for subscript in self.affine_subscripts]
        if not self.is_affine or None in forms:
            return None
        shape, strides, corner = [1] * len(domain), [0] * len(domain), []
        for form, stride in zip(forms, array.strides, strict=True):
            assert form is not None
            corner.append(slice(form.offset, None))
            for index, factor in form.factors:
                shape[index] = domain[index]
                strides[index] += factor * stride if domain[index] > 1 else 0
        start = array[(*corner, ...)]
        if is_numpys_own(array.dtype):
            return as_strided(start, shape, strides)
        return as_strided(as_bits(start), shape, strides).view(array.dtype)


def narrow(
    domain: Shape, reads: Sequence[Read], keep_from: int = MAX_RANK
) -> tuple[Shape, list[Read], Subscripts]:
    """Drop the indices that no read uses, among those before `keep_from`.

    Returns the smaller domain, the reads over it, and where each old point lies in it.
    """
    used = set[int]().union(range(keep_from, len(domain)), *(r.used_indices() for r in reads))
    kept = [index for index, extent in enumerate(domain) if index in used or extent in (0, 1)]
    renumbered = [AffineDimExpr(kept.index(i)) if i in kept else ZERO for i in range(len(domain))]
    return (
        tuple(domain[index] for index in kept),
        [read.substitute(renumbered) for read in reads],
        tuple(AffineDimExpr(index) for index in kept),
    )


UPDATES = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
"""How a write can be combined with what is already there."""


def scatter(
    data: Array, positions: tuple[Array, ...], values: Array, combiner: str | None
) -> Array:
    """A copy with values written at positions, in order."""
    result = np.array(data, order="C")
    if combiner is None:
        result[positions] = values
    else:
        UPDATES[combiner].at(result, positions, values)
    return result


@dataclass(frozen=True)
class LinearForm:
    offset: int
    factors: tuple[tuple[int, int], ...]
    """Pairs of an index and what it is multiplied by."""


@lru_cache(maxsize=4096)
def linear_form(expression: AffineExpr) -> LinearForm | None:
    """The expression as a weighted sum of indices, unless it divides."""
    if any(
        isinstance(part, AffineBinaryOpExpr)
        and part.kind not in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
        for part in expression.dfs()
    ):
        return None
    used = sorted(expression.used_dims())
    rank = max(used, default=-1) + 1
    offset = expression.eval([0] * rank, ())
    at_unit = [expression.eval([int(n == index) for n in range(rank)], ()) for index in used]
    return LinearForm(offset, tuple((i, v - offset) for i, v in zip(used, at_unit, strict=True)))


def value_range(expression: AffineExpr, domain: Shape) -> tuple[int, int]:
    """The least and greatest value over a domain that is not empty; never too narrow."""
    low, high = _interval(expression, domain)
    if (form := linear_form(expression)) is not None:
        low = form.offset + sum(k * (domain[n] - 1) for n, k in form.factors if k < 0)
        return low, form.offset + sum(k * (domain[n] - 1) for n, k in form.factors if k > 0)
    used = expression.used_dims()
    extents = [extent if index in used else 1 for index, extent in enumerate(domain)]
    if any_open(extents) or prod(extents) > 1 << 20 or max(-low, high) >= 1 << 62:
        return low, high
    grids: Any = np.indices(extents, sparse=True)
    values = np.asarray(expression.eval(grids, ()))
    return int(values.min()), int(values.max())


def _interval(expression: AffineExpr, domain: Shape) -> tuple[int, int]:
    match expression:
        case AffineConstantExpr(value=value):
            return value, value
        case AffineDimExpr(position=index) if index < len(domain):
            return 0, domain[index] - 1
        case AffineBinaryOpExpr(kind=kind):
            low, high = _interval(expression.lhs, domain)
            other_low, other_high = _interval(expression.rhs, domain)
            if kind is AffineBinaryOpKind.Add:
                return low + other_low, high + other_high
            if kind is AffineBinaryOpKind.Mul:
                ends = low * other_low, high * other_low
                return ends if other_low >= 0 else (ends[1], ends[0])
            if other_low <= 0:
                raise InvalidOp("a subscript may only divide by a positive constant")
            if kind is AffineBinaryOpKind.Mod:
                return 0, other_low - 1
            up = other_low - 1 if kind is AffineBinaryOpKind.CeilDiv else 0
            return (low + up) // other_low, (high + up) // other_low
        case _:
            raise InvalidOp(f"the subscript {expression} is not made of the op's indices")
