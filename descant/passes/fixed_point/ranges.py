"""What a run in floats has shown of a tensor, and the attribute that keeps it.

fixed.range = {low = -2.0, high = 3.5, rms = 0.8, change = 0.01, exact = 4 : i64}
"""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr, FloatAttr, IntegerAttr, f64
from xdsl.ir import Attribute

from descant.support.arrays import FLOAT64, Array
from descant.support.errors import DescantError

RANGE = "fixed.range"
_MOST_EXACT_BITS = 24


def _exact_bits(x: Array) -> int | None:
    scaled = x * 2.0**_MOST_EXACT_BITS
    if not ((np.abs(scaled) < 2.0**62).all() and (scaled == np.rint(scaled)).all()):
        return None
    bits = int(np.bitwise_or.reduce(scaled.astype(np.int64))) | 1 << _MOST_EXACT_BITS
    return _MOST_EXACT_BITS + 1 - (bits & -bits).bit_length()


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    rms: float
    """The root of the mean square."""
    change: float | None = None
    """For a state, the root mean square of what a step adds to it."""
    exact: int | None = None
    """The fewest fraction bits that hold each value exactly, if a few do."""

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @staticmethod
    def of(values: Array) -> Range:
        x = values.astype(FLOAT64).reshape(-1) if values.size else np.zeros(1)
        with np.errstate(all="ignore"):
            rms = float(np.sqrt(x @ x / len(x)))
            # A few numbers are nearly always enough to show that it is not exact.
            exact = None if _exact_bits(x[::997]) is None else _exact_bits(x)
        return Range(float(x.min()), float(x.max()), rms, None, exact)

    def joined(self, other: Range, share: float) -> Range:
        """With the range of further values, which are this share of them all."""
        rms = ((1 - share) * self.rms**2 + share * other.rms**2) ** 0.5
        exact = None if self.exact is None or other.exact is None else max(self.exact, other.exact)
        return Range(min(self.low, other.low), max(self.high, other.high), rms, None, exact)

    def encode(self) -> DictionaryAttr:
        return DictionaryAttr(
            {
                key: IntegerAttr(x, 64) if key == "exact" else FloatAttr(x, f64)
                for key, x in asdict(self).items()
                if x is not None
            }
        )

    @staticmethod
    def decode(attribute: Attribute | None) -> Range:
        if attribute is None:
            raise DescantError(f"it has no {RANGE}; the pass record-ranges gives it one")
        try:
            found = Range(**{key: x.value.data for key, x in attribute.data.items()})  # pyright: ignore[reportAttributeAccessIssue]
            is_valid = np.isfinite([found.low, found.high, found.rms, found.change or 0]).all()
        except (AttributeError, TypeError):
            raise DescantError(f"its {RANGE} must have the numbers low, high and rms") from None
        if not is_valid or found.low > found.high:
            raise DescantError(f"its {RANGE} must be finite, and low must not be above high")
        return found
