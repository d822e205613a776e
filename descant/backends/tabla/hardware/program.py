"""A program: the instructions and memory images with which the hardware runs a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.instructions import Widths
from descant.backends.tabla.hardware.memory import MemoryInstruction

Images = Sequence[Sequence[int]]
"""A list for each PE."""


class Output(NamedTuple):
    node: int
    pe: int
    nw_index: int


@dataclass(frozen=True)
class Program:
    config: Config
    widths: Widths
    streams: Images
    """Instruction words, without the word of zeros that ends each stream."""
    node_of_instruction: Images
    nd: Images
    nw: Images
    nm: Images
    axi_streams: Sequence[Sequence[int]]
    """For each port, its rows of weights and then its words of the sample."""
    memory_instructions: Sequence[MemoryInstruction]
    dfg: Dfg
    outputs: Sequence[Output]

    @property
    def loaded_nw(self) -> list[list[int]]:
        """With a zero for each output's own word, since only what is loaded is written back."""
        images = [list(image) for image in self.nw]
        for _, pe, index in self.outputs:
            images[pe] += [0] * (index + 1 - len(images[pe]))
        return images
