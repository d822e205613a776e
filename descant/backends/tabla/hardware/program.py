"""A program: the instructions and memory images with which the hardware runs a graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.instructions import Widths
from descant.backends.tabla.hardware.memory import MemoryInstruction, weight_streams

Images = Sequence[Sequence[int]]
"""A list for each PE."""


class Output(NamedTuple):
    node: int
    pe: int
    nw_index: int


NO_NODE = -1


class Leaves(NamedTuple):
    """The node of the graph that each word holds, or `NO_NODE` for padding."""

    nd: Images
    nw: Images
    nm: Images
    ports: Images
    """The words of one sample on each AXI port."""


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
    leaves: Leaves | None = None
    """Version 1 of the format lacks them, and so cannot be given other values."""

    def with_values(self, dfg: Dfg) -> Program:
        """The same instructions, with the images for the values of a graph with the same nodes."""
        assert self.leaves is not None
        nd, nw, nm, sample = (
            [[0 if id == NO_NODE else dfg.nodes[id].value or 0 for id in ids] for ids in each]
            for each in self.leaves
        )
        filled = replace(self, nd=nd, nw=nw, nm=nm, dfg=dfg)
        ports = zip(weight_streams(filled.loaded_nw), sample, strict=True)
        return replace(filled, axi_streams=[[*rows, *words] for rows, words in ports])

    @property
    def loaded_nw(self) -> list[list[int]]:
        """With a zero for each output's own word, since only what is loaded is written back."""
        images = [list(image) for image in self.nw]
        for _, pe, index in self.outputs:
            images[pe] += [0] * (index + 1 - len(images[pe]))
        return images
