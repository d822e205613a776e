"""Lowered keys: `w/w(3,)` names one element of `w`, and a scalar keeps its bare name."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from descant.support.arrays import Array, Shape
from descant.support.errors import DescantError

_INDEX = re.compile(r"[0-9]{1,10}(?:,|(?:, ?[0-9]{1,10})+)\)")

_NUMPY_INTEGER = re.compile(r"np\.u?int[0-9]+\(([0-9]+)\)")


def make_key(name: str, index: tuple[int, ...]) -> str:
    return f"{name}/{name}{index}" if index else name


def split_key(key: str) -> tuple[str, tuple[int, ...]]:
    # numpy 2 prints its integers so, and programs build keys by printing tuples of them.
    doubled, _, index = (_NUMPY_INTEGER.sub(r"\1", key) if "np." in key else key).rpartition("(")
    name = doubled[: len(doubled) // 2]
    if doubled != f"{name}/{name}" or not _INDEX.fullmatch(index):
        return key, ()
    return name, tuple(map(int, index.rstrip(",)").split(",")))


class Elements:
    """Some elements of a tensor, given under lowered keys."""

    def __init__(self) -> None:
        self.indices: list[tuple[int, ...]] = []
        self.values: list[Any] = []

    @property
    def shape(self) -> Shape:
        return tuple(max(column) + 1 for column in zip(*self.indices, strict=False))

    def to_array(self, name: str, shape: Shape) -> Array:
        """The tensor, with NaN where no element was given."""
        array = np.full(shape or (1,), np.nan)
        try:
            values = np.array(self.values, np.float64)
        except (ValueError, TypeError):
            if not all(np.size(x) == 1 and np.asarray(x).dtype.kind in "fiub" for x in self.values):
                raise DescantError(f"an element of {name!r} is not a number") from None
            values = np.array([np.asarray(value).item() for value in self.values], np.float64)
        try:
            array[tuple(np.array(self.indices).reshape(len(self.indices), array.ndim).T)] = (
                values.reshape(-1)
            )
        except (IndexError, ValueError):
            raise DescantError(f"a key of {name!r} lies outside its shape, {shape}") from None
        return array.reshape(shape)


def group_keys(values: Mapping[str, Any], whole_names: Collection[str]) -> dict[str, Any]:
    """Collect the values under lowered keys as `Elements`, by their tensor's name."""
    grouped: dict[str, Any] = {}
    parts: dict[str, Elements] = defaultdict(Elements)
    for key, value in values.items():
        name, index = (key, ()) if key in whole_names else split_key(str(key))
        if index:
            parts[name].indices.append(index)
            parts[name].values.append(value)
        else:
            grouped[key] = value
    return grouped | parts
