"""Plans a sum that several PEs of one ring need, so that each of them finishes it by itself.

That is sooner than gathering it on one PE and sending it back. Every partial sum covers a stretch
of the ring that ends at its holder: it is a shorter one of the holder's, plus one that arrives.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from descant.backends.tabla.hardware.timing import LINK_ISSUE, Link

_WORD_COST = 1
"""The cost in cycles of a new word, so that of two equally fast plans the one with fewer wins."""


class Partial(NamedTuple):
    position: int
    members: frozenset[int]
    """The positions whose terms it adds up."""


class Step(NamedTuple):
    result: Partial
    local: Partial
    """It may have no members."""
    remote: Partial
    link: Link


class _Way(NamedTuple):
    cycle: int
    new_words: int = 0
    step: Step | None = None


class _Planner:
    def __init__(self, size: int, members: frozenset[int], ring: Link, bus: Link):
        self._size, self._members, self._ring, self._bus = size, members, ring, bus
        self._stretches = [
            [
                Partial(end, members & {(end - n) % size for n in range(length)})
                for length in range(size + 1)
            ]
            for end in range(size)
        ]
        self._ready = {x: 0 for each in self._stretches for x in each[:2]}
        """The cycle of each partial sum that is planned."""
        self._grants: dict[int, list[int]] = defaultdict(list)
        self.steps: list[Step] = []

    def _grant(self, sender: int, cycle: int) -> int:
        cycle += self._bus.request
        while any(
            abs(cycle - taken) < (self._bus.interval if other == sender else 1)
            for other, cycles in self._grants.items()
            for taken in cycles
        ):
            cycle += 1
        return cycle

    def _finish(self, step: Step, local: int, remote: int) -> int:
        sent = self._grant(step.remote.position, remote) if step.link.is_bus else remote
        return max(local + LINK_ISSUE, sent + step.link.delivery)

    def _fastest(self, end: int, length: int, ways: dict[Partial, _Way]) -> _Way:
        if (result := self._stretches[end][length]) in self._ready:
            return _Way(self._ready[result])
        if result in ways:
            return ways[result]
        options: list[_Way] = []
        for distance in range(1, self._size):
            sender, link = (end - distance) % self._size, self._bus if distance > 1 else self._ring
            if (same := Partial(sender, result.members)) in self._ready:
                step = Step(result, self._stretches[end][0], same, link)
                options.append(_Way(self._finish(step, 0, self._ready[same]), 1, step))
            if distance < length and (rest := self._stretches[sender][length - distance]).members:
                step = Step(result, self._stretches[end][distance], rest, link)
                local = self._fastest(end, distance, ways)
                remote = self._fastest(sender, length - distance, ways)
                cycle = self._finish(step, local.cycle, remote.cycle)
                options.append(_Way(cycle, local.new_words + remote.new_words + 1, step))
        ways[result] = min(options, key=lambda way: way.cycle + _WORD_COST * way.new_words)
        return ways[result]

    def _book(self, partial: Partial, ways: dict[Partial, _Way]) -> int:
        if partial not in self._ready:
            step = ways[partial].step
            assert step is not None
            local, remote = self._book(step.local, ways), self._book(step.remote, ways)
            self._ready[partial] = self._finish(step, local, remote)
            if step.link.is_bus:
                sender = step.remote.position
                self._grants[sender].append(self._grant(sender, remote))
            self.steps.append(step)
        return self._ready[partial]

    def finish_on(self, position: int) -> None:
        ways: dict[Partial, _Way] = {}
        self._fastest(position, self._size, ways)
        self._book(Partial(position, self._members), ways)


@lru_cache(4096)
def all_reduce(
    size: int, members: frozenset[int], wanted: frozenset[int], ring: Link, bus: Link
) -> list[Step]:
    """Each step comes after those that make its operands. All numbers are positions on the ring."""
    planner = _Planner(size, members, ring, bus)
    for position in sorted(wanted):
        planner.finish_on(position)
    return planner.steps
