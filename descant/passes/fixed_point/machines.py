"""What the conversion to fixed point has to know of a machine."""

from dataclasses import dataclass

from descant.dialects.tabla.alu import RESULT_BITS, WORD_BITS


@dataclass(frozen=True)
class Machine:
    """A cost is for one element, and counts operations such as one addition."""

    word_bits: int
    """Of what memory holds, and of the narrower factor of a product."""
    wide_bits: int
    """Of intermediate results; at most 32."""
    left_shift_cost: float
    right_shift_cost: float
    """Of a rounding, saturating shift."""
    right_shift_cost_per_bit: float
    """What each bit of the result adds to that."""
    alu: str | None = None
    """The variant of TABLA's ALU that the result is marked for."""


MACHINES = {"tabla": Machine(WORD_BITS, RESULT_BITS, 1, 1, 4.5, "stock")}
"""TABLA has no shift. It multiplies by a power of two, and divides a bit at a time."""
