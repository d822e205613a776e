"""From a PE's ordered slots to its instructions: allocates NI words, and encodes sources."""

import heapq
from collections.abc import Sequence

from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.instructions import CODES, Instruction, Kind, Source
from descant.backends.tabla.hardware.timing import Link
from descant.backends.tabla.schedule.ordering import Slot, Word
from descant.backends.tabla.schedule.tasks import Value


def encode_slots(slots: Sequence[Slot], config: Config) -> list[Instruction]:
    last_reads = {
        x: n
        for n, slot in enumerate(slots)
        for x in slot.sources
        if isinstance(x, Value) and x.kind is Kind.NI
    }
    held: dict[Value, int] = {}
    free: list[int] = []

    def source_of(x: Value | Word | None) -> Source:
        if x is None:
            return Source(Kind.ALU)
        if isinstance(x, Value):
            return Source(x.kind, held[x] if x.kind is Kind.NI else x.place)
        if x.link.is_bus:
            return Source(Kind.BUS, config.place_on(x.link, x.sender) << 1 | x.link.joins_pus)
        return Source(Kind.NEIGHBOUR, int(x.link.joins_pus))

    instructions: list[Instruction] = []
    for number, slot in enumerate(slots):
        first, second = [*map(source_of, slot.sources), Source(), Source()][:2]
        ni, is_new = None, slot.result not in held
        for x in slot.sources:
            if isinstance(x, Value) and last_reads.get(x) == number and x in held:
                heapq.heappush(free, held.pop(x))
        if is_new and last_reads.get(slot.result, 0) > number:
            ni = held[slot.result] = heapq.heappop(free) if free else len(held)
        targets = {link: config.place_on(link, pe) for link, pe in slot.sends}
        instructions.append(
            Instruction(
                CODES[slot.opcode],
                first,
                second,
                ni,
                slot.store,
                punb=Link.PUNB in targets,
                penb=Link.PENB in targets,
                pegb=targets.get(Link.PEGB),
                pugb=targets.get(Link.PUGB),
            )
        )
    return instructions
