"""The range and distribution of a tensor's values, in constant memory."""

from dataclasses import dataclass

import numpy as np

from descant.support.arrays import FLOAT64, Array

BINS = 2048


def round_away(x: Array | float) -> Array:
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts in equal bins from the least value to the greatest."""

    low: float
    high: float
    counts: Array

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
