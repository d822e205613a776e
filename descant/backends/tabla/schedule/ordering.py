"""Orders each PE's tasks by list scheduling: in each cycle, a PE issues its most urgent one.

A word is read from its link when it arrives, so no order can deadlock. A word is sent only while
its queue is well short of full.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.hardware.timing import Link
from descant.backends.tabla.schedule.tasks import Task, Tasks, Value
from descant.dialects.tabla.opcodes import Opcode

_PATIENCE = 8
"""A task that uses the previous result goes first, unless another is more urgent by this much."""
_CHORES_TRIED = 8
_FOREVER = 1 << 60


@dataclass(frozen=True, slots=True)
class Word:
    """The source of a value that is read straight from its link."""

    link: Link
    sender: int


@dataclass(slots=True)
class Slot:
    """An instruction, before NI is allocated. A source of None is the previous result."""

    opcode: Opcode
    sources: Sequence[Value | Word | None]
    result: Value
    sends: list[tuple[Link, int]] = field(default_factory=list[tuple[Link, int]])
    store: int | None = None


@dataclass(eq=False, slots=True)
class _Pe:
    slots: list[Slot] = field(default_factory=list[Slot])
    ready: list[tuple[int, int, Task]] = field(default_factory=list[tuple[int, int, Task]])
    chores: list[tuple[int, int, Value]] = field(default_factory=list[tuple[int, int, Value]])
    """Values that have yet to be sent somewhere, or stored."""
    inbox: dict[Word, deque[tuple[int, Value]]] = field(
        default_factory=dict[Word, deque[tuple[int, Value]]]
    )
    loads: deque[tuple[int, Value]] = field(default_factory=deque[tuple[int, Value]])
    last: Value | None = None
    follower: Task | None = None
    issued: int = timing.FIRST_ISSUE - 1
    alarm: int = _FOREVER
    bus_free: dict[Link, int] = field(default_factory=lambda: defaultdict(int))


class Ordering:
    def __init__(self, tasks: Tasks, arrivals: Sequence[tuple[int, Value]]):
        self._config, self._turn = tasks.config, count()
        self._pes = [_Pe() for _ in range(tasks.config.num_pes)]
        self._room = (tasks.config.queue_depth - timing.QUEUE_RESERVE) // 2
        self._granted: set[tuple[Link, int, int]] = set()
        self._alarms: list[tuple[int, int]] = []
        for value in tasks.values:
            if value.kind in (Kind.NW, Kind.NM):
                self._make_ready(self._pes[value.pe], value)
        for cycle, value in arrivals:
            self._pes[value.pe].loads.append((cycle, value))
        for number in range(len(self._pes)):
            self._wake(number, 0)
        while self._alarms:
            cycle, number = heapq.heappop(self._alarms)
            if (pe := self._pes[number]).alarm == cycle:
                pe.alarm = _FOREVER
                self._wake(number, self._act(pe, cycle))
        self.slots = [pe.slots for pe in self._pes]
        self.cycles = max(pe.issued for pe in self._pes) + timing.DRAIN
        """The planned length. The phase of the bus arbiters may add a few cycles."""

    def _wake(self, number: int, cycle: int) -> None:
        pe = self._pes[number]
        if (cycle := max(cycle, pe.issued + 1)) < pe.alarm:
            pe.alarm = cycle
            heapq.heappush(self._alarms, (cycle, number))

    def _make_ready(self, pe: _Pe, value: Value) -> None:
        value.is_ready = True
        for task, sign in value.readers:
            if task.opcode is None:
                task.terms.append((value, sign))
            else:
                task.left -= 1
            self._offer(pe, task)

    def _offer(self, pe: _Pe, task: Task) -> None:
        if len(task.terms) > 1 if task.opcode is None else task.left == 0:
            if not task.is_queued:
                task.is_queued = True
                heapq.heappush(pe.ready, (-task.rank, next(self._turn), task))
            if pe.follower is None or task.rank > pe.follower.rank:
                pe.follower = task

    def _best_task(self, pe: _Pe) -> Task | None:
        while pe.ready and not pe.ready[0][2].is_queued:
            heapq.heappop(pe.ready)
        if not pe.ready:
            return None
        best, follower = pe.ready[0][2], pe.follower
        return (
            follower
            if follower and follower.is_queued and follower.rank + _PATIENCE >= best.rank
            else best
        )

    def _act(self, pe: _Pe, cycle: int) -> int:
        """Issue what is most urgent, and return when to look again."""
        follower = pe.follower if pe.slots else None
        while pe.loads and pe.loads[0][0] <= cycle:
            self._make_ready(pe, pe.loads.popleft()[1])
        pe.follower = follower
        task, chore = self._best_task(pe), self._best_chore(pe, cycle)
        urgency = max(-1 if task is None else task.rank, -1 if chore is None else chore[0])

        reading, word = max(cycle, pe.issued + timing.LINK_ISSUE), None
        for source, queue in pe.inbox.items():
            rank = queue[0][1].rank + (_FOREVER if len(queue) > self._room // 2 else 0)
            if queue[0][0] <= reading and rank > urgency:
                urgency, word = rank, source
        if word is not None:
            self._receive(pe, word, reading)
        elif chore is not None and chore[0] >= urgency:
            self._emit(pe, cycle, Opcode.PASS, [chore[1]], chore[1])
        elif task is not None:
            self._run(pe, task, cycle)
        elif any(value.sends for *_, value in pe.chores):
            # The hardware would not wait for room by itself.
            self._emit(pe, cycle, Opcode.PASS, [], Value(0, -1))
        else:
            return min(
                (queue[0][0] for queue in (pe.loads, *pe.inbox.values()) if queue), default=_FOREVER
            )
        return 0

    def _has_room(self, pe: _Pe, sender: int, link: Link, receiver: int, cycle: int) -> bool:
        backlog = (pe.bus_free[link] - cycle) // link.interval if link.is_bus else 0
        return max(backlog, len(self._pes[receiver].inbox.get(Word(link, sender), ()))) < self._room

    def _best_chore(self, pe: _Pe, cycle: int) -> tuple[int, Value] | None:
        tried: list[tuple[int, int, Value]] = []
        found = None
        while pe.chores and found is None and (len(tried) < _CHORES_TRIED or not pe.ready):
            rank, _, value = entry = heapq.heappop(pe.chores)
            tried += [entry] if value.sends or value.stores else []
            if any(
                self._has_room(pe, value.pe, link, x.pe, cycle) for link, x in value.sends
            ) or any(not x.unread for x in value.stores):
                found = -rank, value
        for entry in tried:
            heapq.heappush(pe.chores, entry)
        return found

    def _receive(self, pe: _Pe, word: Word, cycle: int) -> None:
        _, value = pe.inbox[word].popleft()
        if not pe.inbox[word]:
            del pe.inbox[word]
        if len(value.readers) == 1 and not value.sends and not value.stores:
            task, sign = value.readers[0]
            if task.terms or (task.opcode is not None and task.left == 1):
                task.terms += [(value, sign)] * (task.opcode is None)
                return self._run(pe, task, cycle, {value: word})
        self._emit(pe, cycle, Opcode.PASS, [word], value)
        self._make_ready(pe, value)

    def _run(self, pe: _Pe, task: Task, cycle: int, words: dict[Value, Word] | None = None) -> None:
        opcode, args, result, sign = task.opcode, task.args, task.result, 1
        task.is_queued = False
        if opcode is None:
            (second, second_sign), (first, sign) = task.terms.pop(), task.terms.pop()
            opcode = Opcode.ADD if sign == second_sign else Opcode.SUB
            args, sign = (
                (second, first) if sign < second_sign else (first, second),
                max(sign, second_sign),
            )
            task.left -= 1
            result = task.result if task.left == 1 else Value(result.pe, result.node)
        sources = [words.get(x, x) for x in args] if words else args
        for x in args:
            x.unread -= 1
        if (
            not words
            and args[0].kind is args[-1].kind
            and args[0] is not args[-1]
            and pe.last not in args
        ):
            # Each memory has one read port.
            self._emit(pe, cycle, Opcode.PASS, [args[0]], args[0])
            cycle += 1
        self._emit(pe, cycle, opcode, sources, result)
        if result is task.result:
            return self._make_ready(pe, result)
        task.terms.append((result, sign))
        self._offer(pe, task)

    def _emit(
        self, pe: _Pe, cycle: int, opcode: Opcode, sources: Sequence[Value | Word], result: Value
    ) -> None:
        """Issue an instruction, with as many of the result's sends and stores as it can make."""
        is_new = not result.is_ready
        pe.slots.append(
            slot := Slot(opcode, [None if x is pe.last else x for x in sources], result)
        )
        pe.last, pe.issued, pe.follower = result, cycle, None
        for link, copy in [*result.sends]:
            if all(link is not used for used, _ in slot.sends) and self._has_room(
                pe, result.pe, link, copy.pe, cycle
            ):
                result.sends.remove((link, copy))
                slot.sends.append((link, copy.pe))
                self._send(pe, result.pe, link, copy, cycle)
        if word := next((x for x in result.stores if not x.unread), None):
            result.stores.remove(word)
            slot.store = word.place
        if is_new and (result.sends or result.stores):
            rank = max((link.latency + x.rank for link, x in result.sends), default=0)
            heapq.heappush(pe.chores, (-rank, next(self._turn), result))

    def _send(self, pe: _Pe, sender: int, link: Link, copy: Value, cycle: int) -> None:
        if link.is_bus:
            bus = 0 if link.joins_pus else sender // self._config.pes_per_pu
            cycle = max(cycle + link.request, pe.bus_free[link])
            while (link, bus, cycle) in self._granted:
                cycle += 1
            self._granted.add((link, bus, cycle))
            pe.bus_free[link] = cycle + link.interval
        self._pes[copy.pe].inbox.setdefault(Word(link, sender), deque()).append(
            (cycle + link.delivery, copy)
        )
        self._wake(copy.pe, cycle + link.delivery)
