"""An instruction of the generated machine, which is a whole loop nest, and its timing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from descant.dialects.simd.formula import Formula
from descant.dialects.simd.machine import (
    ADDRESS_BITS,
    LATENCY,
    LEAST_GAP,
    LITERALS,
    LOOPS,
    Machine,
    Memory,
)
from descant.support.arrays import Array, Shape
from descant.support.errors import require


@dataclass(frozen=True)
class Access:
    """The address is the base plus each index times its stride."""

    memory: Memory
    base: int
    strides: tuple[int, ...]

    def span(self, extents: Shape) -> range:
        reaches = [stride * (n - 1) for stride, n in zip(self.strides, extents, strict=True)]
        low, high = (sum(map(pick, reaches, [0] * len(reaches))) for pick in (min, max))
        return range(self.base + low, self.base + high + 1)

    def addresses(self, extents: Shape) -> Array:
        pairs = zip(np.indices(extents, sparse=True), self.strides, strict=True)
        return np.asarray(sum((index * stride for index, stride in pairs), self.base))


@dataclass(frozen=True)
class Instruction:
    formula: Formula
    extents: Shape
    """The extents of its loops, from the outermost in."""
    kept: int
    """The number of outer loops that index the result. The others are reduced."""
    lane_loop: int | None
    """The loop that is spread over the lanes. Without one, it does one element at a time."""
    operands: Mapping[str, Access]
    result: Access
    origin: str = ""
    """The part of the user's model that it is for."""

    @property
    def crosses(self) -> bool:
        """Whether the lanes are combined, through the tree."""
        return self.lane_loop is not None and self.lane_loop >= self.kept

    def counts(self, machine: Machine) -> list[int]:
        """The number of iterations of each loop."""
        return [machine.rows(x) if n == self.lane_loop else x for n, x in enumerate(self.extents)]

    def steps(self, machine: Machine) -> int:
        return prod(self.counts(machine))

    def is_spread(self, access: Access) -> bool:
        return self.lane_loop is not None and access.strides[self.lane_loop] != 0

    def reads_from(self, earlier: Instruction) -> bool:
        written = earlier.result.span(earlier.extents)
        spans = (
            x.span(self.extents)
            for x in self.operands.values()
            if x.memory is earlier.result.memory
        )
        return any(x.start < written.stop and written.start < x.stop for x in spans)

    def check(self, machine: Machine) -> None:
        """Check that the hardware can run the instruction."""
        loops, formula = len(self.extents), self.formula
        require(
            all(0 < x <= 1 << ADDRESS_BITS for x in self.extents), "a loop is empty or too long"
        )
        require(self.kept in range(loops + 1), "it keeps more loops than it has")
        require(self.lane_loop in (None, *range(loops)), "it lacks the loop that it spreads")
        levels = sum(count > 1 for count in self.counts(machine))
        require(levels <= LOOPS, f"it needs {levels} nested loops, and the machine has {LOOPS}")
        require({*self.operands} == {*formula.operands}, "its operands do not suit its formula")
        require(not (self.crosses and formula.joins_last), "it cannot join a result of the tree")
        for access in (*self.operands.values(), self.result):
            self._check_access(access, machine)
        for access in (self.result, *([self.operands["b"]] if formula.join else [])):
            require(not any(access.strides[self.kept :]), "a result moves with a combined loop")
        sources = [each.memory for each in {*self.operands.values()}]
        for memory in (Memory.WEIGHTS, Memory.INPUT):
            require(sources.count(memory) <= 1, f"the memory for {memory} has one read port")
        require(Memory.OUTPUT not in sources, "it reads the output")
        require(self.result.memory not in (Memory.INPUT, Memory.LITERAL), "it writes to an input")
        is_parallel = self.lane_loop is not None and not self.crosses
        require(self.is_spread(self.result) == is_parallel, "its result is not spread as it is")
        require(
            self.result.memory is not Memory.OUTPUT or not is_parallel, "it outputs a whole row"
        )

    def _check_access(self, access: Access, machine: Machine) -> None:
        require(len(access.strides) == len(self.extents), "it needs a stride for each loop")
        if access.memory is Memory.LITERAL:
            require(access.base in LITERALS and not any(access.strides), "a literal is too long")
            return
        span, room = access.span(self.extents), machine.words(access.memory)
        require(span.start >= 0 and span.stop <= room, f"it leaves the memory for {access.memory}")
        if self.is_spread(access):
            steps = [x for n, x in enumerate(access.strides) if n != self.lane_loop]
            is_aligned = not any(x % machine.lanes for x in (access.base, *steps))
            require(is_aligned and access.strides[self.lane_loop or 0] == 1, "a row is not aligned")


def waits(instructions: Sequence[Instruction], machine: Machine) -> list[int]:
    """The idle cycles after each instruction. The last waits until all its results are written."""
    ends, found = list[int](), list[int]()
    for number, each in enumerate(instructions):
        start = least = ends[-1] + LEAST_GAP if ends else 0
        for n in range(max(number - LATENCY - machine.tree_cycles, 0), number):
            earlier = instructions[n]
            is_read = each.reads_from(earlier)
            gap = machine.gap(is_read=is_read, crosses=earlier.crosses, next_crosses=each.crosses)
            start = max(start, ends[n] + gap)
        found.append(start - least)
        ends.append(start + each.steps(machine) - 1)
    return [*found[1:], LATENCY + machine.tree_cycles * instructions[-1].crosses]


def sample_cycles(instructions: Sequence[Instruction], machine: Machine) -> int:
    """The sequencer idles for a cycle, and takes one more to fetch each instruction."""
    return 1 + sum(1 + x.steps(machine) for x in instructions) + sum(waits(instructions, machine))
