"""What a lane does to its operands `a`, `b` and `c` in one instruction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from descant.dialects.simd.machine import FACTORS, SHIFTS, WIDE
from descant.support.arrays import Array
from descant.support.errors import listing, require

FUNCTIONS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "copy": lambda a, b, c: a,
    "add": lambda a, b, c: a + b,
    "sub": lambda a, b, c: a - b,
    "max": lambda a, b, c: np.maximum(a, b),
    "min": lambda a, b, c: np.minimum(a, b),
    "ramp": lambda a, b, c: np.maximum(a - b, 0),
    "lt": lambda a, b, c: (a < b) * 1,
    "le": lambda a, b, c: (a <= b) * 1,
    "eq": lambda a, b, c: (a == b) * 1,
    "ne": lambda a, b, c: (a != b) * 1,
    "select": lambda a, b, c: np.where(c != 0, a, b),
}
COMBINERS = {"sum": np.add, "max": np.maximum, "min": np.minimum}
JOINS = ("plus", "added_to", "taken_from")

Narrow = Callable[[Array, range], Array]
"""Cuts exact integers down to the bits that hold a range."""


def wrapped(values: Array, to: range) -> Array:
    return (values - to.start & len(to) - 1) + to.start


@dataclass(frozen=True)
class Formula:
    """The stages in their order. Each one is skipped at its default."""

    function: str = "copy"
    multiplies: bool = False
    """By `c`."""
    combiner: str = "sum"
    join: str | None = None
    """How `b` comes in if the function has no use for it: `plus` here, and the others last."""
    offset: int = 0
    shift: int = 0
    low: int = WIDE[0]
    high: int = WIDE[-1]

    def __post_init__(self) -> None:
        require(self.function in FUNCTIONS, f"the function is one of {listing(FUNCTIONS, 12)}")
        require(self.combiner in COMBINERS, f"the combiner is one of {listing(COMBINERS)}")
        require(self.join in (None, *JOINS), f"the join is one of {listing(JOINS)}")
        require(not self.join or self.function == "copy", "only a copy leaves an operand to join")
        require(self.join != "plus" or self.combiner == "sum", "only a sum can start from `plus`")
        require(self.function != "select" or not self.multiplies, "a select cannot multiply")
        numbers = self.offset, self.low, self.high
        require(all(type(x) is int and x in WIDE for x in numbers), "its numbers must have 32 bits")
        require(self.low <= self.high, "its clamp is empty")
        require(self.shift in SHIFTS, f"a shift is from {SHIFTS[0]} to {SHIFTS[-1]}")

    @property
    def operands(self) -> str:
        """The letters of those that it uses, in the order in which they are written."""
        of_function = {"copy": "a", "select": "cab"}.get(self.function, "ab")
        return of_function + "c" * self.multiplies + "b" * bool(self.join)

    @property
    def clamps(self) -> bool:
        return (self.low, self.high) != (WIDE[0], WIDE[-1])

    @property
    def joins_last(self) -> bool:
        return self.join in JOINS[1:]

    def evaluate(
        self,
        operands: dict[str, Array],
        domain: tuple[int, ...],
        kept: int,
        narrow: Narrow = wrapped,
    ) -> Array:
        """The operands are int64, with an axis for each index. The leading axes are kept."""
        a, b, c = map(operands.get, "abc")
        x = FUNCTIONS[self.function](a, b, c)
        x = narrow(x, WIDE) if self.function in ("add", "sub", "ramp") else x
        if self.multiplies:
            x = narrow(x, FACTORS) * narrow(operands["c"], FACTORS)
        if over := tuple(range(kept, len(domain))):
            x = narrow(x, WIDE) if self.multiplies and self.combiner != "sum" else x
            x = COMBINERS[self.combiner].reduce(np.broadcast_to(x, domain), over)
        joined = operands["b"][(..., *(0 for _ in over))] if self.join else 0
        x = x + joined if self.join == "plus" else x
        x = narrow(x + self.offset if self.offset else x, WIDE)
        if self.shift:
            x = x >> self.shift if self.shift > 0 else narrow(x << -self.shift, WIDE)
        x = np.minimum(np.maximum(x, self.low), self.high) if self.clamps else x
        if self.joins_last:
            x = narrow(joined + x if self.join == "added_to" else joined - x, WIDE)
        return x
