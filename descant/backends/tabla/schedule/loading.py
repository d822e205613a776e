"""The memory instructions that bring each PE its words of the sample, the most urgent first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.config import LANES, PORTS
from descant.backends.tabla.hardware.memory import PORT_LANES, Action, MemoryInstruction
from descant.backends.tabla.schedule.tasks import Value

_LOOKAHEAD = 16
"""How many of a PE's next words may be loaded early, if they are in the current row."""


@dataclass
class Loading:
    instructions: list[MemoryInstruction] = field(default_factory=list[MemoryInstruction])
    ports: list[list[int | None]] = field(default_factory=lambda: [[] for _ in range(PORTS)])
    """The node of each word that a port carries."""
    images: list[list[Value]] = field(default_factory=list[list[Value]])
    arrivals: list[tuple[int, Value]] = field(default_factory=list[tuple[int, Value]])


class _Planner:
    """Reads a row with a word for each lane, and rotates it across the lanes.

    It goes on rotating for as long as that reaches more PEs than reading the next row would.
    """

    def __init__(self, needs: Sequence[Sequence[Value]]):
        self.plan = Loading(images=[[] for _ in needs])
        # For each PE, the words that it still needs, with the most urgent last.
        self.pending = [sorted(words, key=lambda word: -word.rank)[::-1] for words in needs]
        self.spare_work = [sum(word.unread - 1 for word in words) for words in needs]
        self.lanes = [range(lane, len(needs), LANES) for lane in range(LANES)]

    def _urgency(self, pe: int) -> int:
        return self.pending[pe][-1].rank + self.spare_work[pe]

    def _waiting(self, lane: int) -> list[int]:
        return sorted(
            (pe for pe in self.lanes[lane] if self.pending[pe]), key=self._urgency, reverse=True
        )

    def _deliver(self, shift: int, words: Sequence[Value]) -> None:
        cycle = len(self.plan.instructions) + timing.LOAD_LATENCY
        slots = {word.pe % LANES: word.pe // LANES for word in words}
        self.plan.instructions.append(MemoryInstruction(Action.SHIFT, shift, slots))
        for word in words:
            pending = self.pending[word.pe]
            del pending[next(n for n in range(len(pending) - 1, -1, -1) if pending[n] is word)]
            self.spare_work[word.pe] -= word.unread - 1
            word.place = len(self.plan.images[word.pe])
            self.plan.images[word.pe].append(word)
            self.plan.arrivals.append((cycle, word))

    def _read_row(self) -> dict[int, Value]:
        row: dict[int, Value] = {}
        for lane in range(LANES):
            for pe in self._waiting(lane)[:1]:
                taken, soon = (
                    {x.node for x in row.values()},
                    self.pending[pe][: -_LOOKAHEAD - 1 : -1],
                )
                row[lane] = next(
                    (x for x in soon if x.node not in taken and x.rank == soon[0].rank), soon[0]
                )
        ports = {lane // PORT_LANES for lane in row}
        for lane in (n for n in range(LANES) if n // PORT_LANES in ports):
            self.plan.ports[lane // PORT_LANES].append(row[lane].node if lane in row else None)
        self.plan.instructions.append(
            MemoryInstruction(Action.READ, sum(1 << port for port in ports))
        )
        self._deliver(0, [*row.values()])
        return row

    def _best_rotation(self, lanes_of: dict[int, list[int]]) -> tuple[int, list[Value]]:
        rotations: list[dict[int, Value]] = [{} for _ in range(LANES)]
        for lane in range(LANES):
            for pe in self._waiting(lane):
                for word in self.pending[pe][: -_LOOKAHEAD - 1 : -1]:
                    for source in lanes_of.get(word.node, ()):
                        rotations[(source - lane) % LANES].setdefault(lane, word)
        shift = max(range(LANES), key=lambda n: len(rotations[n]))
        return shift, [*rotations[shift].values()]

    def run(self) -> Loading:
        while any(self.pending):
            lanes_of: dict[int, list[int]] = {}
            for lane, word in (row := self._read_row()).items():
                lanes_of.setdefault(word.node, []).append(lane)
            while len((rotation := self._best_rotation(lanes_of))[1]) > len(row) / 2:
                self._deliver(*rotation)
        self.plan.instructions += [MemoryInstruction(Action.WAIT), MemoryInstruction(Action.LOOP)]
        return self.plan


def plan_loading(needs: Sequence[Sequence[Value]]) -> Loading:
    """Also gives each word its address, which is its place in the order of arrival."""
    return _Planner(needs).run()
