"""What a scalar of upstream MLIR is, at each point of the index space around it.

A body is first evaluated to such terms. That finds which integers are sizes or subscripts, and
which results are reductions, before any op is built.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from descant.ir.sizes import is_open
from descant.ir.subscripts import ZERO, Read, shifted
from descant.ir.types import dtype_of
from descant.support.arrays import INT64, Array, DType, Shape


@dataclass(frozen=True, eq=False)
class Known:
    """One number."""

    array: Array

    @property
    def dtype(self) -> DType:
        return self.array.dtype


@dataclass(frozen=True)
class Linear:
    """A 64-bit integer that is a size, which may be open, plus multiples of the indices."""

    offset: int
    factors: tuple[tuple[int, int], ...] = ()
    dtype = INT64

    def __add__(self, other: Linear) -> Linear:
        total = dict(self.factors)
        for index, factor in other.factors:
            total[index] = total.get(index, 0) + factor
        return Linear(self.offset + other.offset, (*sorted(x for x in total.items() if x[1]),))

    def times(self, number: int) -> Linear:
        return Linear(
            self.offset * number, tuple((n, k * number) for n, k in self.factors if number)
        )

    def bounds(self, domain: Shape) -> tuple[int, int]:
        low = sum(k * (domain[n] - 1) for n, k in self.factors if k < 0)
        high = sum(k * (domain[n] - 1) for n, k in self.factors if k > 0)
        return self.offset + low, self.offset + high

    def subscript(self) -> AffineExpr:
        return shifted(sum((AffineDimExpr(n) * k for n, k in self.factors), ZERO), self.offset)


@dataclass(frozen=True)
class Element:
    read: Read

    @property
    def dtype(self) -> DType:
        return dtype_of(self.read.tensor)


@dataclass(frozen=True, eq=False)
class Total:
    """The accumulator of a reduction."""

    dtype: DType


@dataclass(frozen=True, eq=False)
class Call:
    """A function of `dataflow`, or `maxnum` or `minnum`, which pass over a NaN."""

    function: str
    operands: tuple[Term, ...]
    dtype: DType


Term = Known | Linear | Element | Total | Call


def known(number: float, dtype: DType) -> Known:
    return Known(np.asarray(number).astype(dtype))


def integer(value: Linear | int) -> Term:
    """An integer term in its simplest form: a constant if possible."""
    form = value if isinstance(value, Linear) else Linear(value)
    if form.factors or is_open(form.offset):
        return form
    return known((form.offset + 2**63) % 2**64 - 2**63, INT64)


def as_linear(term: Term) -> Linear | None:
    if isinstance(term, Known) and term.dtype == INT64:
        return Linear(int(term.array))
    return term if isinstance(term, Linear) else None


def as_size(term: Term) -> int | None:
    form = as_linear(term)
    return None if form is None or form.factors else form.offset


def is_number(term: Term, number: float) -> bool:
    return isinstance(term, Known) and term.array.item() == number


def same(a: Term, b: Term) -> bool:
    if isinstance(a, Known) and isinstance(b, Known):
        return a.dtype == b.dtype and a.array.tobytes() == b.array.tobytes()
    return a == b


def parts(term: Term) -> Iterator[Term]:
    """The term and all that it is made of, once each."""
    seen, waiting = {term}, [term]
    while waiting:
        yield (part := waiting.pop())
        new = {*part.operands} - seen if isinstance(part, Call) else set[Term]()
        seen |= new
        waiting += new
