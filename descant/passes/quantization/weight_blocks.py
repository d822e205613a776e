"""Choosing the codes, scale and zero point of each block of a matrix, with no data."""

from dataclasses import dataclass

import numpy as np

from descant.dialects.quant.blocks import pack
from descant.support.arrays import FLOAT32, Array

_EXTRA_STEPS = (-0.6, -0.3, 0, 0.3, 0.6, 0.9, 1.2, 1.6)
"""Candidates for the steps added to those that span a block's range. Above 0, its ends clip."""
_ELEMENTS_AT_ONCE = 1 << 16
"""So that the search stays in the processor's cache."""
_HALF_SCALES = 2.0**-17, 2.0**15
"""A 16-bit float holds a scale between these to 7 bits or more."""
_TINY = np.finfo(FLOAT32).tiny


@dataclass(frozen=True)
class Blocks:
    packed: Array
    scales: Array
    zero_points: Array
    snr: float
    """The SNR of the weights themselves, in decibels."""


def _as_columns(rows: Array, size: int) -> Array:
    """Each block as a column, since numpy reduces fastest along the first axis."""
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % size)])
    return np.ascontiguousarray(padded.reshape(-1, size).T, FLOAT32)


def _steps(x: Array, scale: Array, zero: Array, top: int) -> Array:
    steps = np.rint(x / scale)
    return np.minimum(np.maximum(steps, -zero, out=steps), top - zero, out=steps)


def _search(x: Array, importance: Array | float, top: int) -> tuple[Array, Array]:
    """Try several grids, fit the scale of each by least squares, and keep the best.

    An error in a large weight counts for more, as plain squared error would clip too much.
    """
    largest = np.maximum(np.abs(x).max(0), _TINY)
    x = x / largest
    low, high = np.minimum(x.min(0), 0), np.maximum(x.max(0), 0)
    costs = (np.abs(x) + np.sqrt(np.square(x).mean(0))) * importance
    weighted = costs * x
    best, scales, zeros = np.zeros_like(low), np.ones_like(low) / largest, np.zeros_like(low)
    for extra in _EXTRA_STEPS:
        scale = np.maximum(high - low, 1) / np.float32(top + extra)
        zero = np.clip(np.rint(top / 2 - (low + high) / 2 / scale), 0, top)
        steps = _steps(x, scale, zero, top)
        overlap = np.einsum("ij,ij->j", weighted, steps)
        fitted = overlap / np.maximum(np.einsum("ij,ij,ij->j", costs, steps, steps), _TINY)
        wins = fitted * overlap > best
        for kept, new in (best, fitted * overlap), (scales, fitted), (zeros, zero):
            np.copyto(kept, new, where=wins)
    return np.maximum(scales * largest, _TINY), zeros


def in_blocks_of(matrix: Array, bits: int, size: int, gains: Array | None) -> Blocks:
    """`gains` has what each column's input is known to have been multiplied by."""
    (rows, columns), top = matrix.shape, 2**bits - 1
    size, count = min(size, columns), max(_ELEMENTS_AT_ONCE // columns, 1)
    importance = None
    if gains is not None and gains.any():
        squares = np.square(gains / np.abs(gains).max()) + 1e-6
        importance = _as_columns(np.broadcast_to(squares, (min(count, rows), columns)), size)
    parts: list[tuple[Array, Array, Array]] = []
    signal, noise, fits_halves = 0.0, 0.0, True
    for start in range(0, rows, count):
        x = _as_columns(part := matrix[start : start + count], size)
        scales, zeros = _search(x, 1 if importance is None else importance[:, : x.shape[1]], top)
        fits = (_HALF_SCALES[0] <= scales) & (scales <= _HALF_SCALES[1])
        scales[fits], fits_halves = scales[fits].astype(np.float16), fits_halves and fits.all()
        steps = _steps(x, scales, zeros, top)
        signal += float(np.square(x, dtype=float).sum())
        noise += float(np.square(steps * scales - x, dtype=float).sum())
        codes, *each_block = (y.T.reshape(len(part), -1) for y in (steps + zeros, scales, zeros))
        parts.append((pack(codes[:, :columns], bits), each_block[0], each_block[1].astype("u1")))
    packed, scales, zeros = (np.concatenate(each) for each in zip(*parts, strict=True))
    snr = float(10 * np.log10(signal / noise)) if noise else np.inf
    return Blocks(packed, scales.astype(np.float16 if fits_halves else FLOAT32), zeros, snr)
