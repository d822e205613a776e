"""The control word that goes down the pipeline: one turn of an instruction's innermost loop."""

from amaranth import Module, ResetSignal, Signal
from amaranth.lib import data

from descant.backends.fpga.encoding import ACCESSES, FORMULA, Fields
from descant.dialects.simd.machine import ADDRESS_BITS, MOST_LANES


def layout_of(widths: int | Fields | list[int]) -> int | data.Layout:
    if isinstance(widths, dict):
        return data.StructLayout({name: layout_of(each) for name, each in widths.items()})
    return widths if isinstance(widths, int) else data.ArrayLayout(widths[0], len(widths))


STEP = layout_of(
    {
        "formula": FORMULA,
        **{name: {"memory": 2, "spread": 1, "address": ADDRESS_BITS} for name in ACCESSES},
        "lanes": MOST_LANES.bit_length(),  # How many are at work.
        "begins": 1,  # It is the first term of a result.
        "writes": 1,  # It is the last.
        "ends_output": 1,
    }
)


def delayed(m: Module, step: data.View, name: str) -> data.View:
    """A reset only has to stop a step from writing."""
    later = Signal(STEP, name=f"at_{name}", reset_less=True)
    m.d.sync += [later.eq(step), later.writes.eq(step.writes & ~ResetSignal())]
    return later
