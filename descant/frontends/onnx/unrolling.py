"""The limit on what an ONNX model expands to."""

from collections.abc import Generator
from dataclasses import dataclass

from descant.dialects.core.builder import Builder
from descant.support.errors import DescantError
from descant.support.files import MAX_OPS

MAX_DEPTH = 40

_NODES_PER_OP = 4
"""Nodes such as Identity make no op, and must not run on for ever either."""
_SAMPLE_OPS = 5_000
"""A loop shows its pace by then. Before that, an odd first turn would weigh too much."""


def check_extent(ops: float, depth: int = 0) -> None:
    if ops > MAX_OPS:
        raise DescantError(f"it expands to over {MAX_OPS:,} ops, which is the limit")
    if depth > MAX_DEPTH:
        raise DescantError(f"its functions or loops are over {MAX_DEPTH} levels deep")


@dataclass(eq=False)
class _Loop:
    turns: int
    ops_before: int
    begun: int = 0
    branches: bool = False
    """If so, the turns that are done say nothing of the rest."""


class Unrolling:
    """Reaching the limit takes minutes, so a loop is refused once its pace shows that it will."""

    def __init__(self, builder: Builder):
        self._builder = builder
        self._nodes = 0
        self._loops: list[_Loop] = []

    def _ops(self) -> int:
        return max(len(self._builder.ops), self._nodes // _NODES_PER_OP)

    def count_node(self, operator: str, depth: int) -> None:
        self._nodes += 1
        for loop in self._loops if operator == "If" else ():
            loop.branches = True
        check_extent(self._ops(), depth)

    def turns(self, count: int) -> Generator[int]:
        """`range(count)`, for a loop that will take every turn."""
        check_extent(count)
        self._loops.append(loop := _Loop(count, self._ops()))
        try:
            for turn in range(count):
                loop.begun += 1
                yield turn
                self._check_pace()
        finally:
            self._loops.remove(loop)

    def _check_pace(self) -> None:
        expected = self._ops()
        if expected - self._loops[0].ops_before >= _SAMPLE_OPS:
            for loop in reversed(self._loops):
                if not loop.branches:
                    expected += (expected - loop.ops_before) * (loop.turns / loop.begun - 1)
            check_extent(expected)
