"""The memory interface: it reads rows of 16 words, and its instructions send them to the PEs."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from descant.backends.tabla.hardware.config import LANES, PORTS

MEMORY_WORD_BITS = 56
PORT_LANES = LANES // PORTS
_ND = 1


class Action(IntEnum):
    READ = 0
    SHIFT = 1
    WAIT = 2
    LOOP = 3


class MemoryInstruction(NamedTuple):
    action: Action
    argument: int = 0
    """A read has a bit for each port. With a shift of s, lane l takes word l + s of the row."""
    slots: Mapping[int, int] = {}
    """For each lane that a shift writes, which of its PEs: number `lane + 16 * slot`."""

    def encode(self, lane_bits: int = 3) -> int:
        lanes = sum((slot << 1 | 1) << lane_bits * lane for lane, slot in self.slots.items())
        return (
            lanes << 8 | _ND * (self.action != Action.READ) << 6 | self.action << 4 | self.argument
        )

    @staticmethod
    def decode(word: int) -> "MemoryInstruction":
        fields = {lane: word >> 8 + 3 * lane & 7 for lane in range(LANES)}
        slots = {lane: field >> 1 for lane, field in fields.items() if field & 1}
        return MemoryInstruction(Action(word >> 4 & 3), word & 15, slots)


def weight_streams(images: Sequence[Sequence[int]]) -> list[list[int]]:
    """What each port carries to fill NW, or to write it back."""
    lanes = [[word for image in images[lane::LANES] for word in image] for lane in range(LANES)]
    streams: list[list[int]] = []
    for port in range(PORTS):
        own = lanes[port * PORT_LANES : (port + 1) * PORT_LANES]
        rows = range(max(map(len, own)))
        streams.append([lane[row] if row < len(lane) else 0 for row in rows for lane in own])
    return streams


def deliveries(
    instructions: Sequence[MemoryInstruction], samples: Sequence[Sequence[int]]
) -> Iterator[tuple[int, int, int]]:
    """For each word that reaches an ND: the number of the instruction, the PE, and the word."""
    row, ports = [0] * LANES, [iter(stream) for stream in samples]
    for number, (action, argument, slots) in enumerate(instructions):
        if action == Action.READ:
            for lane in (n for n in range(LANES) if argument >> n // PORT_LANES & 1):
                row[lane] = next(ports[lane // PORT_LANES], 0)
        elif action == Action.SHIFT:
            for lane, slot in slots.items():
                yield number, lane + LANES * slot, row[(lane + argument) % LANES]
        else:
            return
