"""The range and distribution of a tensor's values, in constant memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from descant.ir.sizes import is_open
from descant.support.arrays import FLOAT64, Array, Shape

BINS = 2048
_MOST_CHANNELS = 1 << 14


def channel_axes(shape: Shape) -> list[int]:
    """Convolutions have their channels on axis 1, and matrix multiplications on the last."""
    axes = {1, len(shape) - 1} if len(shape) > 1 else set[int]()
    return sorted(n for n in axes if not is_open(shape[n]) and 1 < shape[n] <= _MOST_CHANNELS)


def round_away(x: Array | float) -> Array:
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts in equal bins from the least value to the greatest."""

    low: float
    high: float
    counts: Array
    channels: Mapping[int, Array] = field(default_factory=dict[int, Array])
    """For the axes that may hold channels, the largest magnitude at each place."""

    @staticmethod
    def of(values: Array, bins: int = BINS) -> "Histogram":
        low, high = float(values.min()), float(values.max())
        return Histogram(low, high, np.zeros(bins))._counting(values)

    def extended(self, values: Array) -> "Histogram":
        low, high = float(values.min()), float(values.max())
        return self._widened(min(low, self.low), max(high, self.high))._counting(values)

    @property
    def width(self) -> float:
        return (self.high - self.low) / max(len(self.counts), 1)

    @property
    def centres(self) -> Array:
        return self.low + (np.arange(len(self.counts)) + 0.5) * self.width

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def spread(self, axis: int | None) -> float:
        """The ratio of the largest channel to the smallest. Those that are 0 do not count."""
        sizes = np.ones(1) if axis is None else self.channels.get(axis, np.ones(1))
        return float(sizes.max()) / float(sizes[sizes > 0].min()) if sizes.any() else 1

    def without_exact_zeros(self) -> "Histogram":
        """Any scale keeps 0 exact, so a spike there, as after a ReLU, tells nothing."""
        if not self.low <= 0 <= self.high or len(counts := self.counts.copy()) < 2:
            return self
        (zero,) = self._bins_of(np.zeros(1))
        beside = max(counts[n] for n in (zero - 1, zero + 1) if 0 <= n < len(counts))
        counts[zero] = beside if counts[zero] > 2 * beside + 8 else counts[zero]
        return Histogram(self.low, self.high, counts)

    def mean(self) -> float:
        return float(np.average(self.centres, weights=self.counts))

    def _bins_of(self, values: Array) -> Array:
        places = (values.astype(FLOAT64) - self.low) / (self.width or np.inf)
        return np.clip(places, 0, len(self.counts) - 1).astype(np.intp).reshape(-1)

    def _counting(self, values: Array) -> "Histogram":
        more = np.bincount(self._bins_of(values), minlength=len(self.counts))
        return Histogram(self.low, self.high, self.counts + more)

    def _widened(self, low: float, high: float) -> "Histogram":
        """An old bin is narrower than a new one, so it is shared between at most two."""
        if (low, high) == (self.low, self.high):
            return self
        wider = Histogram(low, high, np.zeros_like(self.counts))
        starts = self.low + np.arange(len(self.counts)) * self.width
        first = wider._bins_of(starts)
        inside = (low + (first + 1) * wider.width - starts) / self.width if self.width else 1.0
        kept = round_away(self.counts * np.clip(inside, 0, 1))
        np.add.at(wider.counts, first, kept)
        np.add.at(wider.counts, np.minimum(first + 1, len(self.counts) - 1), self.counts - kept)
        return wider

    def rebinned(self, low: float, high: float) -> "Histogram":
        """As many bins over another range. What lies outside it is lost."""
        edges = np.linspace(self.low, self.high, len(self.counts) + 1)
        below = np.interp(
            np.linspace(low, high, len(edges)), edges, np.concatenate([[0], self.counts.cumsum()])
        )
        return Histogram(low, high, np.diff(round_away(below)))
