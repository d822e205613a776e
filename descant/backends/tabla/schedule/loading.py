"""The memory instructions that bring each PE its words of the sample, the most urgent first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.config import LANES, PORTS
from descant.backends.tabla.hardware.memory import PORT_LANES, Action, MemoryInstruction
from descant.backends.tabla.schedule.tasks import Value

_LOOKAHEAD = 16
"""How many of a PE's next words may be loaded early, if they are in the current row."""
_SLACK = 16
"""A rotation skips a PE whose urgency is more than this below that of its lane's first PE."""


@dataclass
class Loading:
    instructions: list[MemoryInstruction] = field(default_factory=list[MemoryInstruction])
    ports: list[list[int | None]] = field(default_factory=lambda: [[] for _ in range(PORTS)])
    """The node of each word that a port carries."""
    images: list[list[Value]] = field(default_factory=list[list[Value]])
    arrivals: list[tuple[int, Value]] = field(default_factory=list[tuple[int, Value]])


class _Planner:
    """Reads a row with a word for each lane, and rotates it across the lanes.

    It goes on rotating for as long as that does more than reading the next row would.
    """

    def __init__(self, needs: Sequence[Sequence[Value]]):
        self.plan = Loading(images=[[] for _ in needs])
        # For each PE, the words that it still needs, with the most urgent last.
        self.pending = [sorted(words, key=lambda word: -word.rank)[::-1] for words in needs]
        self.waiting_work = [sum(word.unread for word in words) for words in needs]
        self.lanes = [
            [pe for pe in range(lane, len(needs), LANES) if needs[pe]] for lane in range(LANES)
        ]
        """The PEs that still need words, with the most urgent first."""
        self.backlogs = [sum(len(needs[pe]) for pe in pes) for pes in self.lanes]
        for pes in self.lanes:
            pes.sort(key=self._urgency, reverse=True)

    def _urgency(self, pe: int) -> int:
        return self.pending[pe][-1].rank + self.waiting_work[pe]

    def _soon(self, pe: int) -> list[Value]:
        return self.pending[pe][: -_LOOKAHEAD - 1 : -1]

    def _deliver(self, shift: int, words: Sequence[Value]) -> None:
        cycle = len(self.plan.instructions) + timing.LOAD_LATENCY
        slots = {word.pe % LANES: word.pe // LANES for word in words}
        self.plan.instructions.append(MemoryInstruction(Action.SHIFT, shift, slots))
        for word in words:
            pending, lane = self.pending[word.pe], word.pe % LANES
            del pending[next(n for n in range(len(pending) - 1, -1, -1) if pending[n] is word)]
            self.waiting_work[word.pe] -= word.unread
            self.backlogs[lane] -= 1
            if not pending:
                self.lanes[lane].remove(word.pe)
            self.lanes[lane].sort(key=self._urgency, reverse=True)
            word.place = len(self.plan.images[word.pe])
            self.plan.images[word.pe].append(word)
            self.plan.arrivals.append((cycle, word))

    def _first_words(self) -> dict[int, Value]:
        """The most urgent word of each lane. Among equals, one that no other lane brings."""
        words: dict[int, Value] = {}
        for lane, pes in enumerate(self.lanes):
            if pes:
                soon, taken = self._soon(pes[0]), {x.node for x in words.values()}
                words[lane] = next(
                    (x for x in soon if x.node not in taken and x.rank == soon[0].rank), soon[0]
                )
        return words

    def _filled_row(self, words: dict[int, Value]) -> dict[int, int]:
        """The node in each lane. An idle lane brings another word for the next busy one."""
        row = {lane: word.node for lane, word in words.items()}
        for lane in (n for n in range(LANES) if n not in words):
            busy, taken = next((n for n in words if n > lane), min(words)), {*row.values()}
            nodes = (x.node for pe in self.lanes[busy] for x in self._soon(pe))
            if (node := next((x for x in nodes if x not in taken), None)) is not None:
                row[lane] = node
        return row

    def _useful_rotation(self, lanes_of: dict[int, list[int]]) -> tuple[int, list[Value]] | None:
        """The best shift of the row, unless a new row, which takes two cycles, does more."""
        rotations: list[dict[int, Value]] = [{} for _ in range(LANES)]
        for lane, pes in enumerate(self.lanes):
            for pe in pes:
                if self._urgency(pe) + _SLACK < self._urgency(pes[0]):
                    break
                for word in self._soon(pe):
                    for source in lanes_of.get(word.node, ()):
                        rotations[(source - lane) % LANES].setdefault(lane, word)
        # The fullest lanes decide when loading ends, so they count the most.
        weights = [backlog**2 for backlog in self.backlogs]
        worths = [sum(weights[lane] for lane in rotation) for rotation in rotations]
        shift = worths.index(max(worths))
        return (shift, [*rotations[shift].values()]) if 2 * worths[shift] > sum(weights) else None

    def _load_row(self) -> None:
        words, lanes_of = self._first_words(), dict[int, list[int]]()
        for lane, node in (row := self._filled_row(words)).items():
            lanes_of.setdefault(node, []).append(lane)
        read, used, rotation = len(self.plan.instructions), set[int](), (0, [*words.values()])
        self.plan.instructions.append(MemoryInstruction(Action.READ))
        while rotation is not None:
            used.update((word.pe + rotation[0]) % LANES for word in rotation[1])
            self._deliver(*rotation)
            rotation = self._useful_rotation(lanes_of)
        # Only now is it known which ports have to be read.
        ports = {lane // PORT_LANES for lane in used}
        self.plan.instructions[read] = MemoryInstruction(Action.READ, sum(1 << n for n in ports))
        for lane in (n for n in range(LANES) if n // PORT_LANES in ports):
            self.plan.ports[lane // PORT_LANES].append(row[lane] if lane in used else None)

    def run(self) -> Loading:
        while any(self.backlogs):
            self._load_row()
        self.plan.instructions += [MemoryInstruction(Action.WAIT), MemoryInstruction(Action.LOOP)]
        return self.plan


def plan_loading(needs: Sequence[Sequence[Value]]) -> Loading:
    """Also gives each word its address, which is its place in the order of arrival."""
    return _Planner(needs).run()
