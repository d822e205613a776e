"""Formatting many lines at once with numpy.

A column is an array of fixed-width byte strings, padded with NUL bytes anywhere. Columns are laid
side by side, and one pass over the finished block deletes the padding.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import orjson

from descant.support.arrays import Array

Piece = bytes | Array
"""Text that is the same on every line, or a column."""

_GROUP = 10_000


@cache
def _digit_groups() -> Array:
    """Four digits as one word: without leading zeros, and from `_GROUP` on with them."""
    numbers, powers = np.arange(_GROUP)[:, None], np.array([1000, 100, 10, 1])
    padded = (numbers // powers % 10 + ord("0")).astype(np.uint8)
    return np.concatenate([padded * (numbers >= powers), padded]).view(np.uint32).reshape(-1)


def naturals(values: Array, *, blank_zero: bool = False) -> Array:
    """Decimal text of integers from 0 to 2^32 - 1."""
    rest, groups = values.astype(np.uint32), _digit_groups()
    width = (len(str(rest.max(initial=0))) + 3) // 4
    words = np.empty((len(rest), width), np.uint32)
    for position in range(width - 1, 0, -1):
        higher = rest // _GROUP
        words[:, position] = groups.take(rest - (higher - (higher > 0)) * _GROUP)
        rest = higher
    words[:, 0] = groups.take(rest)
    text = words.view(f"S{4 * width}").reshape(-1)
    if not blank_zero:
        text[values == 0] = b"0"
    return text


def numbers(values: Array) -> Array:
    """JSON text of any finite numbers. A float32 is written as the double that it equals."""
    wide = np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else np.int64)
    return np.array(orjson.dumps(wide, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b","))


def lists(offsets: Array, items: Array) -> Array:
    """Lists of positive integers, with commas. Line n has `items[offsets[n] : offsets[n + 1]]`."""
    lengths = np.diff(offsets)
    longest = int(lengths.max())
    cells = items[offsets[0] : offsets[-1]]
    if len(cells) != longest * len(lengths):
        padded = np.zeros((len(lengths), longest), items.dtype)
        padded[np.arange(longest) < lengths[:, None]] = cells
        cells = padded.reshape(-1)
    text = naturals(cells, blank_zero=True)
    if longest == 1:
        return text
    commas = (cells > 0) * np.uint8(ord(","))
    commas[::longest] = 0
    joined = side_by_side([commas.view("S1"), text], len(cells))
    return joined.view(f"S{joined.itemsize * longest}")


def side_by_side(pieces: Sequence[Piece], count: int) -> Array:
    template = b"".join(p if isinstance(p, bytes) else bytes(p.itemsize) for p in pieces)
    block = np.full(count, template, f"S{len(template)}")
    offset = 0
    for piece in pieces:
        if isinstance(piece, bytes):
            offset += len(piece)
        else:
            block.getfield(piece.dtype, offset)[...] = piece
            offset += piece.itemsize
    return block


def render(pieces: Sequence[Piece], count: int) -> bytes:
    return side_by_side(pieces, count).tobytes().translate(None, b"\0")
