"""Integer arithmetic that TABLA can do, with a proof that it never wraps.

Memory holds 16 bits and temporaries 32. A multiply reads 16 bits of its left operand. There is no
shift, and usually no divider.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from descant.dialects.core.origin import Origin
from descant.dialects.graph.tensor import Tensor, constant
from descant.passes.patterns import Refusal
from descant.passes.rebuild import Rebuilder
from descant.support.arrays import FLOAT64, INT32, INT64, Array

WORD = 2**15 - 1
HEADROOM = 2**29
_DIGIT = 2**14
_MOST_STEPS = 1024


@dataclass(frozen=True, eq=False)
class Ranged:
    """Integers, and bounds for each that include zero, and so hold for any partial sum too."""

    tensor: Tensor
    low: Array
    high: Array

    @staticmethod
    def of(tensor: Tensor, low: ArrayLike, high: ArrayLike) -> Ranged:
        bounds = np.minimum(low, 0, dtype=FLOAT64), np.maximum(high, 0, dtype=FLOAT64)
        made = Ranged(tensor, *(np.broadcast_to(each, tensor.shape) for each in bounds))
        if made.magnitude >= 2**31:
            raise Refusal(
                f"it can reach {made.magnitude:.3g}, and TABLA's 32 bits end at 2.15e+09; "
                "quantize it to int8"
            )
        return made

    @property
    def magnitude(self) -> float:
        return float(max(-self.low.min(initial=0), self.high.max(initial=0)))

    @property
    def fits_word(self) -> bool:
        return self.low.min(initial=0) >= -WORD - 1 and self.high.max(initial=0) <= WORD

    def __add__(self, other: Ranged) -> Ranged:
        return Ranged.of(self.tensor + other.tensor, self.low + other.low, self.high + other.high)

    def __sub__(self, other: Ranged) -> Ranged:
        return Ranged.of(self.tensor - other.tensor, self.low - other.high, self.high - other.low)

    def __mul__(self, other: Ranged) -> Ranged:
        left, right = (self, other) if self.fits_word else (other, self)
        if not left.fits_word:
            raise Refusal("neither factor fits in the 16 bits that TABLA's multiplier reads")
        low = np.minimum(left.low * right.high, left.high * right.low)
        high = np.maximum(left.low * right.low, left.high * right.high)
        return Ranged.of(left.tensor * right.tensor, low, high)

    def __ge__(self, other: Ranged) -> Ranged:
        return Ranged.of((self.tensor >= other.tensor).cast(INT32), 0, 1)


class Machine(Rebuilder):
    has_divider = False

    def number(self, values: ArrayLike, name: str | None = None) -> Ranged:
        """Constants of any size, built from words. Only single ones go to the small ROM."""
        array = np.asarray(values, INT64)
        node = Origin.decode(self.builder.location).node or "constant"
        if np.abs(array).max(initial=0) <= WORD:
            if array.size == 1 and name is None:
                return Ranged.of(constant(self.builder, array, INT32), array, array)
            return Ranged.of(self.weight(array.astype(INT32), name or f"{node}.k"), array, array)
        # The parts are named, because literals would be folded back into one.
        upper, rest = np.divmod(array, _DIGIT)
        whole = self.number(_DIGIT) * self.number(upper, f"{name or node}.high")
        whole = whole + self.number(rest, f"{name or node}.low") if rest.any() else whole
        return Ranged.of(whole.tensor, array, array)

    def clamp(self, x: Ranged, low: ArrayLike, high: ArrayLike) -> Ranged:
        y = x.tensor
        if (x.low < low).any():
            y = y.maximum(self.number(np.maximum(low, -(2**30))).tensor)
        if (x.high > high).any():
            y = y.minimum(self.number(np.minimum(high, 2**30)).tensor)
        return Ranged.of(y, np.maximum(x.low, low), np.minimum(x.high, high))

    def rescale(self, x: Ranged, factor: Array, lowest: int, highest: int) -> Ranged:
        """The nearest integer to `x * factor`, saturated. The range has a power of two values."""
        if x.magnitude * max(factor.max(), 64) > HEADROOM:
            x = self.clamp(x, np.floor(lowest / factor), np.ceil(highest / factor))
        whole = np.rint(factor)
        if (whole == factor).all() or (highest > 2**16 and factor.min() >= 256):
            return self.clamp(self.number(whole) * x, lowest, highest)

        # The approximate factor is within 1/256, so no result lies outside these.
        top = min(int(np.ceil((x.high * factor).max() * 257 / 256)), highest)
        bottom = max(int(np.floor((x.low * factor).min() * 257 / 256)), lowest)
        bits = max((top - bottom).bit_length(), 1)
        bottom = min(bottom, highest - (2**bits - 1))
        numerator, denominator = _fractions(factor, x.magnitude, bits)
        scaled = self.number(numerator) * x + self.number(denominator // 2 - bottom * denominator)
        quotient = self._quotient(scaled, denominator, bits)
        return Ranged.of((quotient + self.number(bottom)).tensor, bottom, bottom + 2**bits - 1)

    def _quotient(self, rest: Ranged, divisor: Array, bits: int) -> Ranged:
        """Long division, a bit at a time. It saturates by itself: all bits are set, or none."""
        if self.has_divider:
            rest = self.clamp(rest, 0, (divisor << bits) - 1)
            return Ranged.of(rest.tensor / self.number(divisor).tensor, 0, 2**bits - 1)
        quotient = self.number(0)
        for bit in reversed(range(bits)):
            step = self.number(divisor << bit)
            is_set = rest >= step
            quotient += is_set * self.number(1 << bit)
            rest -= is_set * step
        return quotient

    def lookup(self, x: Ranged, first: int, table: Array) -> Ranged:
        """A staircase: the first entry, and each rise or fall that x has passed."""
        rises = np.diff(table)
        places = np.flatnonzero(rises)
        if len(places) > _MOST_STEPS:
            raise Refusal(f"its table has {len(places):,} steps; quantize it to int8")
        passed = Ranged.of(x.tensor[..., None], 0, 0) >= self.number(first + places + 1)
        total = (passed * self.number(rises[places])).tensor.sum(-1) + self.number(table[0]).tensor
        return Ranged.of(total, table.min(), table.max())


def _fractions(factor: Array, magnitude: float, bits: int) -> tuple[Array, Array]:
    """The nearest fractions for which the division stays within 32 bits."""
    largest = max(min(WORD, HEADROOM / max(magnitude, 1)), 1)
    found: list[tuple[int, int]] = []
    for each in factor.reshape(-1).tolist():
        limit = max(min(2**12, HEADROOM >> bits, largest / each), 1 / each + 1)
        fraction = Fraction(each).limit_denominator(int(limit))
        if abs(fraction / Fraction(each) - 1) > 1 / 256 or fraction.denominator << bits >= 2**31:
            raise Refusal(f"its scale changes by {each:.3g}, which 32 bits cannot do precisely")
        found.append(fraction.as_integer_ratio())
    numerator, denominator = np.array(found, INT64).T
    return numerator.reshape(factor.shape), denominator.reshape(factor.shape)
