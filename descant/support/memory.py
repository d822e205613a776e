"""Where large arrays lie in memory: on aligned or huge pages, or in a mapped file."""

import gc
import mmap
import os
from collections.abc import Generator
from contextlib import contextmanager
from math import prod
from typing import BinaryIO

import numpy as np

from descant.support.arrays import Array, DType, Shape
from descant.support.forking import after_fork

MOST_READ_BYTES = 64 << 20

_CACHE_LINE = 64
_HUGE_PAGE = 2 << 20
_LARGEST_BLOCK = 128 << 20


def aligned_zeros(shape: Shape, dtype: DType) -> Array:
    """An array of zeros that is aligned to a cache line or, if it is large, to a huge page."""
    size = prod(shape) * dtype.itemsize
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else _CACHE_LINE
    room = np.zeros(size + alignment, np.uint8)
    start = -room.ctypes.data % alignment
    return room[start : start + size].view(dtype).reshape(shape)


class Pool:
    """Allocates arrays of equal lifetime from a few blocks, so that they fill their huge pages."""

    def __init__(self) -> None:
        self._free, self._total = np.empty(0, np.uint8), 0

    def zeros(self, shape: Shape, dtype: DType) -> Array:
        size = prod(shape) * dtype.itemsize
        if size > self._free.size:
            # A page takes no memory until it is written.
            block = max(size, min(2 * self._total, _LARGEST_BLOCK))
            self._free = aligned_zeros((block,), self._free.dtype)
        taken, self._free = self._free[:size], self._free[size + -size % _CACHE_LINE :]
        self._total += size
        return taken.view(dtype).reshape(shape)


def release_pages(array: Array) -> None:
    """If it is a view of a mapped file, free the memory of that until it is read again."""
    owner: object = array
    while not isinstance(owner, np.memmap | None):
        owner = getattr(owner, "base", None)
    mapping = owner.base if owner is not None and owner.mode == "r" else None
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def contents_of(stream: BinaryIO) -> Array:
    """The bytes of a file, read-only. A large file is mapped, and must then not change."""
    if (size := os.fstat(stream.fileno()).st_size) > MOST_READ_BYTES:
        return np.asarray(np.memmap(stream, np.uint8, "r"))
    stream.seek(0)
    contents = np.fromfile(stream, np.uint8, size)
    contents.flags.writeable = False
    return contents


_pauses: list[None] = []


def _resume_collector() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


after_fork(_resume_collector)


@contextmanager
def collector_paused() -> Generator[None]:
    """While many objects are made and few die, Python's collector would only scan them again."""
    if gc.isenabled():
        _pauses.append(None)
        gc.disable()
    try:
        yield
    finally:
        _resume_collector()
