"""The shape and sizes of a TABLA build. `timing.py` has its latencies.

Processing engines (PEs) are grouped in processing units (PUs). The PEs of a PU form a ring with a
bus, and so do the first PEs of all PUs, which are called heads.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from descant.backends.tabla.hardware.timing import Link
from descant.dialects.tabla.alu import ARITHMETIC, RESULT_BITS, WORD_BITS
from descant.dialects.tabla.opcodes import Opcode
from descant.support.errors import DescantError, listing

LANES, PORTS = 16, 4
"""The memory interface has 16 lanes on four AXI ports. Its instructions have room for no more."""
NM_WORDS = 16
"""The size of a PE's memory for constants."""
MOST_MEMORY_INSTRUCTIONS = 1 << 13
"""The width of their address is fixed in mem_interface.v."""
LEAST_BUILT_PES = 2 * LANES
"""With fewer, VeriGOOD's Verilog never finishes loading."""

_FIXED = {
    "num_axi": PORTS,
    "num_lanes": LANES,
    "input_bitwidth": WORD_BITS,
    "interim_bitwidth": RESULT_BITS,
    "bus_bitwidth": RESULT_BITS,
}
_UNUSED = ("pes_per_lane", "op_bit", "ns_bit", "index_bit", "nn_nb_bit", "hex")


@dataclass(frozen=True)
class Config:
    num_pes: int = 64
    pes_per_pu: int = 8
    namespace_size: int = 4096
    namespace_interim_size: int = 4096
    queue_depth: int = 128
    divider: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_valid = (
                type(value) is bool
                if name == "divider"
                else type(value) is int and 0 < value <= 1 << 20
            )
            if not is_valid:
                raise DescantError(f"{name} cannot be {value!r:.40}")
        if self.num_pes % self.pes_per_pu or not {self.pes_per_pu, self.num_pus} <= {2, 4, 8}:
            raise DescantError(
                f"the Verilog's rings work with 2, 4 or 8 PUs of 2, 4 or 8 PEs, "
                f"and not with {self.num_pes} PEs, {self.pes_per_pu} to a PU"
            )
        if self.queue_depth < 16:
            raise DescantError("queue_depth must be at least 16")

    @staticmethod
    def of(entries: Any) -> Config:
        """From the JSON that VeriGOOD's compiler or simulator reads."""
        if not isinstance(entries, dict):
            raise DescantError("a configuration is a JSON object")
        own = [field.name for field in fields(Config)]
        if unknown := entries.keys() - {*own, *_FIXED, *_UNUSED, "num_pus"}:
            raise DescantError(f"it has the unknown keys {listing(sorted(unknown))}")
        config = Config(**{name: entries[name] for name in own if name in entries})
        for name, value in {**_FIXED, "num_pus": config.num_pus}.items():
            if entries.get(name, value) != value:
                raise DescantError(f"{name} must be {value}, not {entries[name]!r:.40}")
        return config

    @property
    def num_pus(self) -> int:
        return self.num_pes // self.pes_per_pu

    def is_head(self, pe: int) -> bool:
        """A head has the links to other PUs, and no memory but NI."""
        return pe % self.pes_per_pu == 0

    def head_of(self, pe: int) -> int:
        return pe - pe % self.pes_per_pu

    def place_on(self, link: Link, pe: int) -> int:
        """A PE's position on the ring and the bus that a link belongs to."""
        return pe // self.pes_per_pu if link.joins_pus else pe % self.pes_per_pu

    @property
    def bus_fields(self) -> tuple[int, int]:
        """The bits of an instruction for its target on the PEs' bus, and on the PUs' bus."""
        return self.pes_per_pu.bit_length(), self.num_pus.bit_length()

    @property
    def pes_per_lane(self) -> int:
        return max(1, self.num_pes // LANES)

    def has(self, opcode: Opcode, pe: int = 0) -> bool:
        """Whether a PE implements an operation. Only PE 0 can have a divider."""
        return opcode in ARITHMETIC and (opcode is not Opcode.DIV or (self.divider and pe == 0))

    @property
    def data_pes(self) -> list[int]:
        """The PEs that have memories for inputs, weights and constants."""
        return [pe for pe in range(self.num_pes) if not self.is_head(pe)]
