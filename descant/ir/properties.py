"""From Python's values to the attributes that hold an op's properties."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import (
    I64,
    BoolAttr,
    DenseArrayBase,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    f64,
    i1,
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
            return string_attr(value)
        case _ if is_open(value):
            value.refuse()
        case _:
            return size_list(value)


def size_list(sizes: Sequence[int]) -> Attribute:
    numbers = tuple(x if is_open(x) else int(x) for x in sizes)
    return SizesAttr(numbers) if any_open(numbers) else _integers(numbers)


def sizes_in(attribute: Any) -> tuple[int, ...]:
    """A size list never changes, so it keeps its numbers, which xDSL would unpack each time."""
    if "descant_sizes" not in (kept := attribute.__dict__):
        kept["descant_sizes"] = tuple(attribute.get_values())
    return kept["descant_sizes"]


string_attr = lru_cache(maxsize=4096)(StringAttr)
"""xDSL verifies each attribute that is made, and many ops ask for the same."""


@lru_cache(maxsize=1024)
def _integer(number: int) -> Attribute:
    return IntegerAttr(number, i64)


@lru_cache(maxsize=1024)
def _integers(numbers: tuple[int, ...]) -> Attribute:
    return DenseArrayBase.from_list(i64, numbers)


def to_entries(values: Mapping[str, Property]) -> DictionaryAttr:
    attributes = {key: to_attribute(value) for key, value in values.items()}
    return DictionaryAttr({key: each for key, each in attributes.items() if each is not None})


def from_entries(entries: DictionaryAttr) -> dict[str, Any]:
    """Booleans, integers, strings, lists of integers and such entries. Others stay attributes."""

    def value(attribute: Attribute) -> Any:
        if isinstance(attribute, IntegerAttr):
            return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
        if isinstance(attribute, DenseArrayBase):
            return tuple(attribute.get_values())
        if isinstance(attribute, DictionaryAttr):
            return from_entries(attribute)
        return attribute.data if isinstance(attribute, StringAttr) else attribute

    return {key: value(each) for key, each in entries.data.items()}
