"""A function of one number as straight segments: `first + sum(bend * max(x - knot, 0))`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from descant.passes.fixed_point.ranges import Range
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import Array

_POINTS = 4097
_REACH = 1.5
"""A table covers this multiple of the calibrated range, and is constant beyond its ends."""
_TOLERANCES = 2.0**-12, 2.0**-5
"""The least and the greatest error that is aimed for, as a share of the function's span."""


def sampled(function: Callable[[Array], Array], seen: Range) -> tuple[Array, Array]:
    """Points on a function. They never cross 0 if the data does not, since it may have a pole."""
    if seen.low > 0 or seen.high < 0:
        near, far = sorted((seen.low, seen.high), key=abs)
        x = np.sort(np.geomspace(near / _REACH, far * _REACH, _POINTS))
    else:
        x = np.linspace(seen.low * _REACH, seen.high * _REACH or float(seen.low == 0), _POINTS)
    with np.errstate(all="ignore"):
        y = function(x)
    is_seen = (seen.low <= x) & (x <= seen.high)
    if not np.isfinite(y[is_seen]).all():
        raise Refusal(f"it is not finite everywhere from {seen.low:.3g} to {seen.high:.3g}")
    return x[np.isfinite(y)], y[np.isfinite(y)]


@dataclass(frozen=True)
class Segments:
    knots: Array
    values: Array

    @staticmethod
    def through(x: Array, y: Array, tolerance: float) -> Segments:
        """Fit segments greedily, each as long as it can be within `tolerance` of the points."""
        tolerance = float(np.clip(tolerance, *(np.ptp(y) * each for each in _TOLERANCES)))
        chosen = [0]
        while (start := chosen[-1]) < len(x) - 1:
            run, rise = x[start + 1 :] - x[start], y[start + 1 :] - y[start]
            least = np.maximum.accumulate((rise - tolerance) / run)
            most = np.minimum.accumulate((rise + tolerance) / run)
            fits = (least <= rise / run) & (rise / run <= most)
            chosen.append(start + 1 + int(np.flatnonzero(fits).max(initial=0)))
        return Segments(x[chosen], y[chosen])

    @property
    def steepest(self) -> float:
        return float(np.abs(np.diff(self.values) / np.diff(self.knots)).max())

    def rounded(self, input_bits: int, slope_bits: int) -> tuple[int, Array, Array]:
        """The first value, the knots and the changes of slope, as integers."""
        knots = np.unique(np.rint(self.knots * 2.0**input_bits))
        scale = 2.0 ** (input_bits + slope_bits)
        values = np.interp(knots / 2.0**input_bits, self.knots, self.values) * scale
        first = round(values[0])
        slopes = [slope for slope, _ in _followed(knots, values, first, 1)]
        bends = np.diff(np.array(slopes), prepend=0, append=0)
        return first, knots[bends != 0], bends[bends != 0]

    def rounding_noise(self, slope_bits: Array) -> Array:
        """The mean square error at the knots, for each of these precisions of the slopes."""
        steps = _followed(self.knots, self.values, self.values[0], 2.0**-slope_bits)
        return np.mean([np.square(error) for _, error in steps], 0)


def _followed(
    knots: Array, values: Array, reached: Array | float, unit: Array | float
) -> list[tuple[Array, Array]]:
    """Each rounded slope, and the error at its end. The next slope makes up for that."""
    steps: list[tuple[Array, Array]] = []
    for width, value in zip(np.diff(knots), values[1:], strict=True):
        slope = np.rint((value - reached) / width / unit) * unit
        reached = reached + slope * width
        steps.append((slope, reached - value))
    return steps
