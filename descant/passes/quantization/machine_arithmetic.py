"""Integer arithmetic that TABLA can do, with a proof that it never wraps.

Memory holds 16 bits and temporaries 32. A multiply reads 16 bits of its left operand. There is no
shift, and usually no divider.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from descant.ir.origin import NODE, text_of
from descant.ir.tensor import Tensor, constant
from descant.passes.analysis.value_ranges import Interval
from descant.passes.rewriting.patterns import Refusal
from descant.passes.rewriting.rebuild import Rebuilder
from descant.support.arrays import FLOAT64, INT32, INT64, Array

WORD = 2**15 - 1
HEADROOM = 2**29
_DIGIT = 2**14
_MOST_STEPS = 1024
_MOST_BITS = 17
"""The most bits of a quotient, which leaves 12 for the divisor."""


@dataclass(frozen=True, eq=False)
class Ranged:
    """Integers, and bounds for each that include zero, and so hold for any partial sum too."""

    tensor: Tensor
    bounds: Interval

    def __post_init__(self) -> None:
        if (magnitude := self.bounds.magnitude) >= 2**31:
            raise Refusal(
                f"it can reach {magnitude:.3g}, and TABLA's 32 bits end at 2.15e+09; "
                "quantize it to int8"
            )

    @staticmethod
    def of(tensor: Tensor, low: ArrayLike, high: ArrayLike) -> Ranged:
        ends = np.minimum(low, 0, dtype=FLOAT64), np.maximum(high, 0, dtype=FLOAT64)
        return Ranged(tensor, Interval(*(np.broadcast_to(each, tensor.shape) for each in ends)))

    @property
    def low(self) -> Array:
        return np.asarray(self.bounds.low)

    @property
    def high(self) -> Array:
        return np.asarray(self.bounds.high)

    @property
    def fits_word(self) -> bool:
        return self.bounds.lies_within(Interval(-WORD - 1, WORD))

    def __add__(self, other: Ranged) -> Ranged:
        return Ranged(self.tensor + other.tensor, self.bounds + other.bounds)

    def __sub__(self, other: Ranged) -> Ranged:
        return Ranged(self.tensor - other.tensor, self.bounds - other.bounds)

    def __mul__(self, other: Ranged) -> Ranged:
        left, right = (self, other) if self.fits_word else (other, self)
        if not left.fits_word:
            raise Refusal("neither factor fits in the 16 bits that TABLA's multiplier reads")
        return Ranged(left.tensor * right.tensor, left.bounds * right.bounds)

    def __gt__(self, other: Ranged) -> Ranged:
        return Ranged.of((self.tensor > other.tensor).cast(INT32), 0, 1)


class TablaArithmetic(Rebuilder):
    """Builds clamps, rescales and table look-ups from the few operations that TABLA has."""

    has_divider = False

    def number(self, values: ArrayLike, name: str | None = None) -> Ranged:
        """A constant, built from 16-bit words. Only scalars go to the small read-only memory."""
        array = np.asarray(values, INT64)
        if name is None and array.size and array.min() == array.max():
            array = np.asarray(array.min())
        node = text_of(self.builder.attributes.get(NODE)) or "constant"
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
        if (x.low < low).any():
            floor = self.number(np.maximum(low, x.low.min()))
            x = Ranged.of(self._choose(floor > x, floor, x), np.maximum(x.low, low), x.high)
        if (x.high > high).any():
            ceiling = self.number(np.minimum(high, x.high.max()))
            x = Ranged.of(self._choose(x > ceiling, ceiling, x), x.low, np.minimum(x.high, high))
        return x

    def _choose(self, flag: Ranged, on_true: Ranged, on_false: Ranged) -> Tensor:
        return flag.tensor * on_true.tensor + (1 - flag.tensor) * on_false.tensor

    def rescale(self, x: Ranged, factor: Array, lowest: int, highest: int) -> Ranged:
        """The nearest integer to `x * factor`, saturated. The range has a power of two values."""
        if x.bounds.magnitude * max(factor.max(), 64) > HEADROOM:
            x = self.clamp(x, np.floor(lowest / factor), np.ceil(highest / factor))
        whole = np.rint(factor)
        if (whole == factor).all() or (highest > 2**16 and factor.min() >= 256):
            return self.clamp(self.number(whole) * x, lowest, highest)

        # The approximate factor is within 1/256, so no result lies outside these.
        top = np.minimum(np.ceil(_greatest(x.high, factor) * factor * 257 / 256), highest)
        bottom = np.maximum(np.floor(-_greatest(-x.low, factor) * factor * 257 / 256), lowest)
        bits = max(int((top - bottom).max()).bit_length(), 1)
        if (spare := bits - _MOST_BITS) > 0:
            coarse = self.rescale(x, factor / 2**spare, lowest >> spare, highest >> spare)
            return self.number(1 << spare) * coarse
        bottom = np.where(top == highest, highest - (2**bits - 1), bottom).astype(INT64)
        numerator, denominator = _fractions(
            factor, _greatest(np.maximum(-x.low, x.high), factor), bits
        )
        # Long division asks `>` where `>=` is meant, since VeriGOOD's scheduler knows only that.
        offset = denominator // 2 - bottom * denominator + (not self.has_divider)
        scaled = self.number(numerator) * x + self.number(offset)
        quotient = self._quotient(scaled, denominator, bits)
        return Ranged.of((quotient + self.number(bottom)).tensor, bottom, top)

    def _quotient(self, rest: Ranged, divisor: Array, bits: int) -> Ranged:
        """Long division, a bit at a time. It saturates by itself: all bits are set, or none."""
        if self.has_divider:
            rest = self.clamp(rest, 0, (divisor << bits) - 1)
            return Ranged.of(rest.tensor / self.number(divisor).tensor, 0, 2**bits - 1)
        quotient = self.number(0)
        for bit in reversed(range(bits)):
            step = self.number(np.minimum(divisor << bit, int(rest.high.max())))
            is_set = rest > step
            quotient += is_set * self.number(1 << bit)
            # It falls only while it stays positive, so its bounds still hold.
            rest = Ranged.of(rest.tensor - (is_set * step).tensor, rest.low, rest.high)
        return quotient

    def lookup(self, x: Ranged, first: int, table: Array) -> Ranged:
        """A table as a step function: its first entry, plus each step that x has passed."""
        rises = np.diff(table)
        places = np.flatnonzero(rises)
        if len(places) > _MOST_STEPS:
            raise Refusal(f"its table has {len(places):,} steps; quantize it to int8")
        passed = Ranged.of(x.tensor[..., None], 0, 0) > self.number(first + places)
        terms = (passed * self.number(rises[places])).tensor
        total = (
            terms.broadcast([*x.tensor.shape, len(places)]).sum(-1) + self.number(table[0]).tensor
        )
        return Ranged.of(total, table.min(), table.max())


def _greatest(bounds: Array, factor: Array) -> Array:
    """The largest bound in each channel that has a factor of its own."""
    aligned = (1,) * (bounds.ndim - factor.ndim) + factor.shape
    others = tuple(axis for axis, size in enumerate(aligned) if size == 1)
    return np.asarray(bounds.max(others)).reshape(factor.shape)


def _fractions(factor: Array, magnitudes: Array, bits: int) -> tuple[Array, Array]:
    """The nearest fractions for which the division stays within 32 bits."""
    found: list[tuple[int, int]] = []
    for each, magnitude in zip(factor.ravel().tolist(), magnitudes.ravel().tolist(), strict=True):
        largest = max(min(WORD, HEADROOM / max(magnitude, 1)), 1)
        limit = max(min(2**12, HEADROOM >> bits, largest / each), 1 / each + 1)
        fraction = Fraction(each).limit_denominator(int(limit))
        if abs(fraction / Fraction(each) - 1) > 1 / 256:
            raise Refusal(f"its scale changes by {each:.3g}, which 32 bits cannot do precisely")
        found.append(fraction.as_integer_ratio())
    numerator, denominator = np.array(found, INT64).T
    return numerator.reshape(factor.shape), denominator.reshape(factor.shape)
