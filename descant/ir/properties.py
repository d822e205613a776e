"""From Python's values to the attributes that hold an op's properties."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import (
    BoolAttr,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute

Property = Attribute | bool | int | float | str | Sequence[int] | None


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
        case _:
            return _integers(tuple(map(int, value)))


@lru_cache(maxsize=1024)
def _integer(number: int) -> Attribute:
    return IntegerAttr(number, i64)


@lru_cache(maxsize=1024)
def _integers(numbers: tuple[int, ...]) -> Attribute:
    return DenseArrayBase.from_list(i64, numbers)
