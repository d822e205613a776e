"""A graph of ALU operations that is evaluated with numpy, a whole level at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from descant.dialects.tabla.alu import ON_ARRAYS
from descant.dialects.tabla.opcodes import Opcode
from descant.support.arrays import Array


class Group(NamedTuple):
    """Wires with one opcode, none of which depends on another."""

    opcode: Opcode
    wires: Array
    first: Array
    second: Array


class Circuit:
    """Wires are numbered as they are made. An array of values has a row for each wire."""

    def __init__(self) -> None:
        self._levels: list[int] = []
        self._groups: dict[tuple[int, Opcode], list[tuple[int, int, int]]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._levels)

    def leaf(self) -> int:
        self._levels.append(0)
        return len(self._levels) - 1

    def apply(self, opcode: Opcode, first: int, second: int) -> int:
        if opcode is Opcode.PASS:
            return first
        levels = self._levels
        levels.append(level := max(levels[first], levels[second]) + 1)
        self._groups[level, opcode].append((len(levels) - 1, first, second))
        return len(levels) - 1

    @cached_property
    def groups(self) -> list[Group]:
        """No wire may be added once these are made."""
        keys = sorted(self._groups, key=lambda key: key[0])
        return [Group(key[1], *np.array(self._groups[key], np.intp).T.copy()) for key in keys]

    def evaluate(
        self, values: Array, rules: dict[Opcode, Callable[[Array, Array], Array]] = ON_ARRAYS
    ) -> None:
        """Fill in all but the leaves. By default the values are int32, as in the ALU."""
        for opcode, wires, first, second in self.groups:
            values[wires] = rules[opcode](values[first], values[second])

    def chunks(self, count: int) -> Iterator[slice]:
        """Runs of samples that are few enough for the values of all wires to stay in a cache."""
        step = max((1 << 20) // max(len(self), 1), 1)
        return (slice(start, min(start + step, count)) for start in range(0, count, step))
