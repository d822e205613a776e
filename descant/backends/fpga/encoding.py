"""The bits of an instruction, and the addresses at which the host reaches the machine."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any

from descant.backends.fpga.instructions import Access, Instruction, waits
from descant.dialects.simd.formula import COMBINERS, FUNCTIONS, JOINS
from descant.dialects.simd.machine import (
    ADDRESS_BITS,
    LOOPS,
    MOST_LANES,
    SHIFTS,
    WIDE_BITS,
    Machine,
    Memory,
)

Fields = dict[str, "int | Fields | list[int]"]
"""Widths, or values, from the lowest bit up."""

FUNCTION_CODES = {name: code for code, name in enumerate(FUNCTIONS)}
COMBINER_CODES = {name: code for code, name in enumerate(COMBINERS)}
JOIN_CODES = {name: code for code, name in enumerate((None, *JOINS))}
MEMORY_CODES = {
    Memory.SCRATCH: 0,
    Memory.WEIGHTS: 1,
    Memory.INPUT: 2,
    Memory.OUTPUT: 2,
    Memory.LITERAL: 3,
}
TO_HOST = 3
"""The code of a result that answers the host's read."""
ACCESSES = ("a", "b", "c", "result")

FORMULA: Fields = {
    "function": 4,
    "multiplies": 1,
    "combiner": 2,
    "join": 2,
    "crosses": 1,
    "offset": WIDE_BITS,
    "shift": len(SHIFTS).bit_length(),  # Counted from the furthest shift to the left.
    "low": WIDE_BITS,
    "high": WIDE_BITS,
}
# Loop 0 is the innermost. When loop n goes on, and those inside it start again, its delta is added.
_ACCESS: Fields = {"memory": 2, "spread": 1, "base": ADDRESS_BITS, "deltas": [ADDRESS_BITS] * LOOPS}
INSTRUCTION: Fields = {
    "formula": FORMULA,
    **dict.fromkeys(ACCESSES, _ACCESS),
    "counts": [ADDRESS_BITS + 1] * LOOPS,  # Less 2, so that the sign marks a loop's last turn.
    "combined": LOOPS,
    "lane_loop": LOOPS,
    "last_lanes": MOST_LANES.bit_length(),  # How many are at work in that loop's last turn.
    "wait": 6,  # Less 1.
    "ends_output": 1,
    "ends_sample": 1,
}

BUS_BITS = 32
PIECE_BITS = 5
"""An instruction takes 32 addresses of the bus, some of them unused."""


class Region(IntEnum):
    """Word `index` of a region has the byte address `4 * (region << ADDRESS_BITS | index)`."""

    REGISTERS = 0
    PROGRAM = auto()
    WEIGHTS = auto()
    SCRATCH = auto()

    def address(self, index: int = 0) -> int:
        return BUS_BITS // 8 * (self << ADDRESS_BITS | index)


class Register(IntEnum):
    RUN = 0
    """Samples are accepted while it is 1. Writing it clears SAMPLES and CYCLES."""
    BUSY = auto()
    SAMPLES = auto()
    CYCLES = auto()
    """Counts the cycles in which a sample was arriving, waiting or being computed."""


def _packed(widths: int | Fields | list[int], values: object) -> tuple[int, int]:
    """The bits, and how many they are. A field without a value is 0."""
    if isinstance(widths, int):
        return (values if isinstance(values, int) else 0) & (1 << widths) - 1, widths
    given: Any = dict(enumerate(values)) if isinstance(values, list) else values
    bits = count = 0
    for key, width in widths.items() if isinstance(widths, dict) else enumerate(widths):
        part, size = _packed(width, given and given.get(key))
        bits, count = bits | part << count, count + size
    return bits, count


PIECES = -(-_packed(INSTRUCTION, None)[1] // BUS_BITS)


def _fields(instruction: Instruction, machine: Machine) -> Fields:
    formula, lane_loop, counts = (
        instruction.formula,
        instruction.lane_loop,
        instruction.counts(machine),
    )
    loops = [n for n, count in enumerate(counts) if count > 1][::-1]

    def access(given: Access) -> Fields:
        deltas, walked = list[int](), 0
        for n in loops:
            stride = given.strides[n] * (machine.lanes if n == lane_loop else 1)
            deltas.append(stride - walked)
            walked += stride * (counts[n] - 1)
        place = {"memory": MEMORY_CODES[given.memory], "spread": instruction.is_spread(given)}
        return {**place, "base": given.base, "deltas": deltas}

    spread = machine.lanes if lane_loop is None else instruction.extents[lane_loop]
    return {
        "formula": {
            **vars(formula),
            "function": FUNCTION_CODES[formula.function],
            "combiner": COMBINER_CODES[formula.combiner],
            "join": JOIN_CODES[formula.join],
            "crosses": instruction.crosses,
            "shift": formula.shift - SHIFTS.start,
        },
        **{name: access(each) for name, each in instruction.operands.items()},
        "result": access(instruction.result),
        "counts": [counts[n] - 2 for n in loops] + [-1] * (LOOPS - len(loops)),
        "combined": sum(1 << level for level, n in enumerate(loops) if n >= instruction.kept),
        "lane_loop": sum(1 << level for level, n in enumerate(loops) if n == lane_loop),
        "last_lanes": (spread - 1) % machine.lanes + 1,
    }


def encode(instructions: Sequence[Instruction], machine: Machine) -> list[int]:
    """The words of the program, as the host writes them from the start of its region."""
    outputs = [n for n, each in enumerate(instructions) if each.result.memory is Memory.OUTPUT]
    words: list[int] = []
    for n, (each, wait) in enumerate(zip(instructions, waits(instructions, machine), strict=True)):
        ends = {"ends_output": n in outputs[-1:], "ends_sample": n == len(instructions) - 1}
        bits, _ = _packed(INSTRUCTION, {**_fields(each, machine), "wait": wait - 1, **ends})
        words += (bits >> BUS_BITS * k & (1 << BUS_BITS) - 1 for k in range(1 << PIECE_BITS))
    return words
