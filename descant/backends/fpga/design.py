"""A machine, the program for it, and where the model's tensors lie in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from descant.backends.fpga.instructions import Access, Instruction, sample_cycles
from descant.dialects.simd.machine import Machine, Memory
from descant.ir.signature import Port
from descant.support.arrays import Array
from descant.support.errors import counted


class Placed(NamedTuple):
    port: Port
    access: Access
    """With a stride for each axis."""

    @property
    def addresses(self) -> Array:
        """In row-major order."""
        return self.access.addresses(self.port.shape).reshape(-1)


@dataclass(frozen=True)
class Design:
    machine: Machine
    instructions: Sequence[Instruction]
    arguments: Sequence[Placed]
    results: Sequence[Placed]
    images: Mapping[Memory, Array]
    """What the scratch memory and the one for weights hold at first, from address 0 on."""
    unset: Sequence[str]
    """The states and parameters that the images have no value for."""

    @cached_property
    def transfers(self) -> int:
        """The number of transfers on the input stream for one sample."""
        inputs = (x for x in self.arguments if x.access.memory is Memory.INPUT)
        words = max((x.access.span(x.port.shape).stop for x in inputs), default=1)
        return -(-words // self.machine.input_words)

    @cached_property
    def cycles_per_sample(self) -> int:
        """In a stream, where a sample arrives while the one before it is computed."""
        return max(self.transfers, sample_cycles(self.instructions, self.machine))

    @property
    def busy(self) -> float:
        """The share of the multipliers' cycles in which they multiply."""
        products = sum(prod(x.extents) for x in self.instructions if x.formula.multiplies)
        return products / (self.machine.lanes * self.cycles_per_sample)

    def __str__(self) -> str:
        return (
            f"{counted(len(self.instructions), 'instruction')} on {self.machine.lanes} lanes; "
            f"{self.cycles_per_sample:,} cycles for each sample, with the multipliers "
            f"{self.busy:.0%} busy"
        )
