"""A bundle's `.weights` file: a description of the model, and then its packed arrays."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.lib.array_utils import byte_bounds

from descant.bundle import MAGIC, VERSION
from descant.support.arrays import Array

_ALIGNMENT = 64


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


class WeightsFile:
    def __init__(self, description: dict[str, Any]):
        text = orjson.dumps({"version": VERSION, **description})
        head = MAGIC + len(text).to_bytes(8, "little") + text
        self._head = head + _padding(len(head))
        self.size = len(self._head)
        self._spans: dict[tuple[int, int], tuple[int, Array]] = {}

    def add(self, array: Array) -> int:
        """Add an array, and return its first element's offset. Kernels rely on its strides."""
        low, high = span = byte_bounds(array)
        if span not in self._spans:
            self._spans[span] = self.size, array
            self.size += high - low + len(_padding(high - low))
        return self._spans[span][0] + array.ctypes.data - low

    def pieces(self) -> Iterator[bytes]:
        yield self._head
        for low, high in self._spans:
            size = max(high - low, 0)
            yield bytes((ctypes.c_char * size).from_address(low)) + _padding(size)

    def checksums(self) -> tuple[int, int]:
        """Fletcher's, on 64-bit words: their sum, and the sum of their running sums."""
        first = second = 0
        for piece in self.pieces():
            words = np.frombuffer(piece, "<u8")
            second += first * len(words) + int(words.cumsum().sum())
            first += int(words.sum())
        return first % 2**64, second % 2**64
