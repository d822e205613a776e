"""Choosing the part of a tensor's range that is worth keeping."""

from collections.abc import Callable

import numpy as np

from descant.passes.quantization.histogram import Histogram
from descant.support.arrays import Array
from descant.support.errors import DescantError

Range = tuple[float, float]

_SMOOTHING = 1e-4
_LEAST_KEPT = 0.99


def by_percentile(histogram: Histogram, percentile: float) -> Range:
    """Drop as many values from the low end as from the high end."""
    below = np.concatenate([[0], histogram.counts.cumsum()])
    tail = below[-1] * (100 - percentile) / 200
    first = np.searchsorted(below, tail, "right") - 1
    last = np.searchsorted(below, below[-1] - tail, "left")
    edges = np.linspace(histogram.low, histogram.high, len(below))
    return float(edges[first]), float(edges[last])


def by_squared_error(histogram: Histogram, grid: Callable[[Range], tuple[float, Range]]) -> Range:
    """Trade clipping against rounding. `grid` gives the step and the bounds for a range."""
    centres, counts = histogram.centres, histogram.counts

    def error(kept: Range) -> float:
        step, bounds = grid(kept)
        clipped = centres - np.clip(centres, *bounds)
        return float(counts @ np.where(clipped, clipped**2, step**2 / 12))

    best = histogram.low, histogram.high
    fractions = np.linspace(1, 0.02, 50).tolist()
    # Both ends shrink together first, since under a symmetric schema one alone may gain nothing.
    best = min([(best[0] * f, best[1] * f) for f in fractions], key=error)
    best = min([best, *((best[0], histogram.high * f) for f in fractions)], key=error)
    return min([best, *((histogram.low * f, best[1]) for f in fractions)], key=error)


def _smoothed(counts: Array) -> Array:
    zeros = np.count_nonzero(counts == 0)
    if zeros < len(counts) and (loss := _SMOOTHING * zeros / (len(counts) - zeros)) < 1:
        counts = np.where(counts == 0, _SMOOTHING, counts - loss)
    return counts / (counts.sum() or 1)


def _divergence(counts: Array, first: int, stop: int, levels: int) -> float:
    window = counts[first:stop]
    clipped = window.copy()
    clipped[0] += counts[:first].sum()
    clipped[-1] += counts[stop:].sum()
    group = np.minimum(np.arange(len(window)) // (len(window) // levels), levels - 1)
    shares = np.bincount(group, window) / np.maximum(np.bincount(group, window != 0), 1)
    p, q = _smoothed(clipped), _smoothed(np.where(clipped != 0, shares[group], 0))
    both = (p > 0) & (q > 0)
    return float(p[both] @ np.log(p[both] / q[both]))


def by_divergence(histogram: Histogram, levels: int, symmetric: bool) -> Range:
    """The window of bins whose quantized distribution is nearest to the real one."""
    counts, low, high = histogram.counts, histogram.low, histogram.high
    if not counts.any() or (levels > 255 and len(counts) < levels):
        return low, high
    if len(counts) < levels:
        raise DescantError(f"KL calibration needs {levels} bins, and the profile has {len(counts)}")
    # A window that left zero out would be stretched back to it, and no longer be what was judged.
    zero = -low / histogram.width
    first, stop, best = 0, len(counts), (np.inf, low, high)
    # Any window with a single full bin matches itself perfectly, however much it clips.
    while stop - first >= levels and counts[first:stop].sum() >= _LEAST_KEPT * counts.sum():
        if (found := _divergence(counts, first, stop, levels)) < best[0]:
            best = found, low + first * histogram.width, low + stop * histogram.width
        cuts = [(1, 1)] if symmetric else [(1, 1), (2, 0), (0, 2)]
        cuts = [(a, b) for a, b in cuts if first + a <= zero <= stop - b] or [(0, len(counts))]
        left, right = min(
            cuts,
            key=lambda c: counts[first : first + c[0]].sum() + counts[stop - c[1] : stop].sum(),
        )
        first, stop = first + left, stop - right
    return best[1:]
