"""Running a program's bits with the arithmetic and the timing of the Verilog.

No timing depends on data, so a run follows wires and not numbers. It leaves the circuit that the
bits describe, which then takes any number of samples.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from descant.backends.tabla.hardware import timing, transfers
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.instructions import OPCODES, Instruction, Kind, Source
from descant.backends.tabla.hardware.memory import deliveries, weight_streams
from descant.backends.tabla.hardware.program import Images, Program
from descant.backends.tabla.hardware.rules import check_stream, fault_at, sources_of
from descant.backends.tabla.hardware.timing import Link
from descant.backends.tabla.simulate.circuit import Circuit
from descant.dialects.tabla.opcodes import Opcode
from descant.support.arrays import INT32, Array
from descant.support.errors import DescantError

Queue = tuple[Link, int, int]
"""A link, a sender and a receiver."""
Bus = tuple[Link, int]
"""A link, and the first PE on it."""


@dataclass(frozen=True)
class Grant:
    cycle: int
    sender: int
    receiver: int


@dataclass(frozen=True)
class Wiring:
    """What a program computes from the words of its memories."""

    circuit: Circuit
    loaded: dict[Kind, Images]
    """The wire of each word of ND, NW and NM before a sample."""
    stored: Images
    """The wire of each word of NW after a sample."""
    one: int

    def values_for(self, program: Program) -> Array:
        values = np.zeros(len(self.circuit), INT32)
        values[self.one] = 1
        for kind, images in _images_of(program).items():
            values[[*chain(*self.loaded[kind])]] = [*chain(*images)]
        return values


def _images_of(program: Program) -> dict[Kind, Images]:
    return {Kind.ND: program.nd, Kind.NW: program.loaded_nw, Kind.NM: program.nm}


@dataclass(frozen=True)
class Run:
    program: Program
    phase: int
    issue: Images
    """The cycle of each instruction."""
    wiring: Wiring
    grants: dict[Bus, list[Grant]]

    @property
    def cycles(self) -> int:
        return (
            max((each[-1] for each in self.issue if each), default=timing.FIRST_ISSUE)
            + timing.DRAIN
        )

    @cached_property
    def nw(self) -> Images:
        """The contents of NW after the program's own sample."""
        self.wiring.circuit.evaluate(values := self.wiring.values_for(self.program))
        return [values[[*wires]].tolist() for wires in self.wiring.stored]

    @property
    def outputs(self) -> list[int]:
        return [self.nw[pe][index] for _, pe, index in self.program.outputs]


def queue_read_by(config: Config, pe: int, source: Source) -> Queue:
    size, (pu, position) = config.pes_per_pu, divmod(pe, config.pes_per_pu)
    if source.kind is Kind.BUS:
        sender = source.place >> 1
        return (
            (Link.PUGB, sender * size, pe)
            if source.place & 1
            else (Link.PEGB, pu * size + sender, pe)
        )
    if source.place & 1:
        return Link.PUNB, (pe - size) % config.num_pes, pe
    return Link.PENB, pu * size + (position - 1) % size, pe


def queues_written_by(config: Config, pe: int, instruction: Instruction) -> list[Queue]:
    size, first = config.pes_per_pu, config.head_of(pe)
    receivers = {
        Link.PENB: first + (pe + 1) % size if instruction.penb else None,
        Link.PUNB: (pe + size) % config.num_pes if instruction.punb else None,
        Link.PEGB: None if instruction.pegb is None else first + instruction.pegb,
        Link.PUGB: None if instruction.pugb is None else instruction.pugb * size,
    }
    return [(link, pe, receiver) for link, receiver in receivers.items() if receiver is not None]


@dataclass(slots=True)
class _Step:
    """An instruction, with what it waits for worked out."""

    instruction: Instruction
    sources: Sequence[tuple[Kind, int, Queue | None]]
    queues: Sequence[Queue]
    writes: Sequence[Queue]
    earliest: int


@dataclass(slots=True)
class _Pe:
    number: int
    steps: Sequence[_Step]
    memories: dict[Kind, dict[int, int]]
    alu: int = 0
    issue: list[int] = field(default_factory=list[int])


class Simulator:
    """The constructor checks every rule that does not depend on timing."""

    def __init__(self, program: Program):
        self.program = program
        self.instructions = [[*map(program.widths.decode, stream)] for stream in program.streams]
        arrivals = self._load()
        for pe, instructions in enumerate(self.instructions):
            check_stream(program, pe, instructions)
        self._steps = [
            [self._step(pe, x, arrivals[pe]) for x in each]
            for pe, each in enumerate(self.instructions)
        ]

    def _load(self) -> list[list[int]]:
        """When each word of ND can be used. The streams must bring what the images say."""
        program = self.program
        weights = weight_streams(program.loaded_nw)
        pairs = [*zip(program.axi_streams, weights, strict=True)]
        if any([*stream[: len(rows)]] != rows for stream, rows in pairs):
            raise DescantError("the AXI streams do not start with the weights of the NW images")
        words: dict[int, list[int]] = defaultdict(list)
        cycles: list[list[int]] = [[] for _ in program.nd]
        for number, pe, word in deliveries(
            program.memory_instructions, [s[len(rows) :] for s, rows in pairs]
        ):
            if pe >= program.config.num_pes or program.config.is_head(pe):
                raise DescantError(f"memory instruction {number}: there is no ND on PE {pe}")
            words[pe].append(word)
            cycles[pe].append(number + timing.LOAD_LATENCY)
        for pe, image in enumerate(program.nd):
            if words[pe] != [*image]:
                raise DescantError(f"PE {pe}: the memory instructions do not load its ND image")
        return cycles

    def _step(self, pe: int, instruction: Instruction, arrivals: Sequence[int]) -> _Step:
        config, read = self.program.config, sources_of(instruction)
        sources = [
            (x.kind, x.place, queue_read_by(config, pe, x) if x.kind >= Kind.NEIGHBOUR else None)
            for x in read
        ]
        earliest = max((arrivals[place] for kind, place in read if kind is Kind.ND), default=0)
        queues = [queue for *_, queue in sources if queue is not None]
        return _Step(
            instruction, sources, queues, queues_written_by(config, pe, instruction), earliest
        )

    def run(self, phase: int) -> Run:
        return _Execution(self.program, self._steps, phase).run()

    @cached_property
    def _over_phases(self) -> tuple[Run, list[int]]:
        """The slowest run, and the cycles in each phase. Phases matter only if a bus is used."""
        worst = self.run(0)
        cycles = [worst.cycles] * timing.PHASES
        for run in map(self.run, range(1, timing.PHASES) if worst.grants else ()):
            cycles[run.phase], worst = run.cycles, max(worst, run, key=lambda each: each.cycles)
        return worst, cycles

    def worst_run(self) -> Run:
        return self._over_phases[0]

    def stream_cycles(self, samples: int, phase: int) -> int:
        """From the first sample's start to the last one's end. The arbiters rotate all along."""
        by_phase, gap = self._over_phases[1], transfers.BETWEEN_SAMPLES
        total = 0
        for _ in range(samples):
            total += by_phase[(phase + total) % timing.PHASES] + gap
        return total - gap


class _Execution:
    """The state of the hardware during one run."""

    def __init__(self, program: Program, steps: Sequence[Sequence[_Step]], phase: int):
        self.program, self.phase = program, phase
        self.circuit = circuit = Circuit()
        self.zero, self.one = circuit.leaf(), circuit.leaf()
        self.loaded: dict[Kind, Images] = {
            kind: [[circuit.leaf() for _ in image] for image in images]
            for kind, images in _images_of(program).items()
        }
        self.pes = [
            _Pe(
                pe,
                each,
                {kind: dict(enumerate(x[pe])) for kind, x in self.loaded.items()} | {Kind.NI: {}},
            )
            for pe, each in enumerate(steps)
        ]
        self.limit = program.config.queue_depth - timing.QUEUE_RESERVE
        # Each word has the cycle from which it can go on, and the instruction that sent it.
        self.received: dict[Queue, deque[tuple[int, int]]] = defaultdict(deque)
        self.unsent: dict[Bus, dict[int, deque[tuple[int, int, Queue, int]]]] = defaultdict(dict)
        self.free_from: dict[tuple[Link, int], int] = {}
        self.grants: dict[Bus, list[Grant]] = defaultdict(list)
        self.calendar: dict[int, list[_Pe]] = defaultdict(list)
        self.blocked: dict[Queue, _Pe] = {}

    def run(self) -> Run:
        for pe in self.pes:
            self._plan(pe)
        cycle = 0
        while self.calendar or self.unsent:
            for bus in [*self.unsent]:
                self._arbitrate(bus, cycle)
            for pe in self.calendar.pop(cycle, ()):
                self._issue(pe, cycle)
                self._plan(pe)
            cycle += 1
        for (link, sender, _), pe in self.blocked.items():
            cause = (
                f"deadlock: it waits for a word from PE {sender} on {link.name} that never comes"
            )
            raise fault_at(self.program, pe.number, len(pe.issue), cause)
        stored = [
            [pe.memories[Kind.NW][n] for n in range(len(wires))]
            for pe, wires in zip(self.pes, self.loaded[Kind.NW], strict=True)
        ]
        wiring = Wiring(self.circuit, self.loaded, stored, self.one)
        issue = [pe.issue for pe in self.pes]
        return Run(self.program, self.phase, issue, wiring, dict(self.grants))

    def _plan(self, pe: _Pe) -> None:
        if len(pe.issue) == len(pe.steps):
            return
        step = pe.steps[len(pe.issue)]
        before = pe.issue[-1] if pe.issue else timing.FIRST_ISSUE - 1
        cycle = max(before + (timing.LINK_ISSUE if step.queues else 1), step.earliest)
        for queue in step.queues:
            if not self.received[queue]:
                self.blocked[queue] = pe
                return
            cycle = max(cycle, self.received[queue][0][0])
        self.calendar[cycle].append(pe)

    def _issue(self, pe: _Pe, cycle: int) -> None:
        step, number, operands = pe.steps[len(pe.issue)], len(pe.issue), list[int]()
        for kind, place, queue in step.sources:
            if queue is not None:
                operands.append(self.received[queue].popleft()[1])
            else:
                operands.append(
                    pe.alu if kind is Kind.ALU else pe.memories.get(kind, {}).get(place, self.zero)
                )
        instruction = step.instruction
        pe.alu = result = self.circuit.apply(OPCODES[instruction.code], operands[0], operands[-1])
        pe.issue.append(cycle)
        if instruction.ni is not None:
            pe.memories[Kind.NI][instruction.ni] = result
        if instruction.nw is not None:
            # A product with 1 keeps 16 bits of its left operand, as the memory does.
            pe.memories[Kind.NW][instruction.nw] = self.circuit.apply(Opcode.MUL, result, self.one)
        for queue in step.writes:
            if not (link := queue[0]).is_bus:
                self._deliver(queue, cycle, result, number)
                continue
            first = 0 if link.joins_pus else self.program.config.head_of(pe.number)
            waiting = self.unsent[link, first].setdefault(pe.number, deque())
            waiting.append((cycle + link.request, result, queue, number))
            if len(waiting) > self.limit:
                raise fault_at(
                    self.program,
                    pe.number,
                    number,
                    f"its queue for {link.name} overflows, at {self.limit} words",
                )

    def _deliver(self, queue: Queue, cycle: int, word: int, instruction: int) -> None:
        link, sender, receiver = queue
        self.received[queue].append((cycle + link.delivery, word))
        if len(self.received[queue]) > self.limit:
            cause = f"the {link.name} queue of PE {receiver} overflows, at {self.limit} words"
            raise fault_at(self.program, sender, instruction, cause)
        if queue in self.blocked:
            self._plan(self.blocked.pop(queue))

    def _arbitrate(self, bus: Bus, cycle: int) -> None:
        (link, _), senders, config = bus, self.unsent[bus], self.program.config
        ready = [
            pe
            for pe, words in senders.items()
            if words[0][0] <= cycle >= self.free_from.get((link, pe), 0)
        ]
        if not ready:
            return
        size = config.num_pus if link.joins_pus else config.pes_per_pu
        sender = min(ready, key=lambda pe: (config.place_on(link, pe) - cycle - self.phase) % size)
        _, word, queue, instruction = senders[sender].popleft()
        self.free_from[link, sender] = cycle + link.interval
        self.grants[bus].append(Grant(cycle, sender, queue[2]))
        self._deliver(queue, cycle, word, instruction)
        if not senders[sender]:
            del senders[sender]
        if not senders:
            del self.unsent[bus]
