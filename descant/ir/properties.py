"""From Python's values to the attributes that hold an op's properties."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import (
    I64,
    BoolAttr,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute

from descant.ir.size_attr import SizesAttr
from descant.ir.sizes import any_open, is_open

Property = Attribute | bool | int | float | str | Sequence[int] | None
SizeList = DenseArrayBase[I64] | SizesAttr
"""The type of a property that lists sizes, which may be open."""


def to_attribute(value: Property) -> Attribute | None:
    match value:
        case Attribute() | None:
            return value
        case bool():
            return BoolAttr.from_bool(value)
        case int():
            return _integer(value)
        case float():
            return FloatAttr(value, f64)
        case str():
            return StringAttr(value)
        case _ if is_open(value):
            value.refuse()
        case _:
            return size_list(value)


def size_list(sizes: Sequence[int]) -> Attribute:
    numbers = tuple(x if is_open(x) else int(x) for x in sizes)
    return SizesAttr(numbers) if any_open(numbers) else _integers(numbers)


@lru_cache(maxsize=1024)
def _integer(number: int) -> Attribute:
    return IntegerAttr(number, i64)


@lru_cache(maxsize=1024)
def _integers(numbers: tuple[int, ...]) -> Attribute:
    return DenseArrayBase.from_list(i64, numbers)
