"""What the conversion to fixed point has to know of a machine."""

from dataclasses import dataclass

from descant.dialects.simd import machine as simd
from descant.dialects.tabla.alu import RESULT_BITS, WORD_BITS
from descant.support.errors import DescantError, listing


@dataclass(frozen=True)
class FixedPointMachine:
    """A cost is for one element, and counts operations such as one addition."""

    word_bits: int
    """The width of a number in memory, and of the narrower factor of a product."""
    wide_bits: int
    """The width of intermediate results, at most 32."""
    factor_bits: int
    """The width of the wider factor of a product."""
    left_shift_cost: float
    right_shift_cost: float
    """The cost of a right shift that rounds and saturates."""
    right_shift_cost_per_bit: float
    """What each bit of the result adds to that."""
    alu: str | None = None
    """The variant of TABLA's ALU that the result is marked for."""


MACHINES = {
    # It has no shift. It multiplies by a power of two, and divides a bit at a time.
    "tabla": FixedPointMachine(WORD_BITS, RESULT_BITS, RESULT_BITS, 1, 1, 4.5, "stock"),
    # A shift is mostly a stage of the instruction that makes the number.
    "fpga": FixedPointMachine(simd.WORD_BITS, simd.WIDE_BITS, simd.WORD_BITS, 0.01, 0.01, 0),
}


def machine_named(name: str) -> FixedPointMachine:
    if name not in MACHINES:
        raise DescantError(f"there is no machine {name!r}; there are {listing(MACHINES)}")
    return MACHINES[name]
