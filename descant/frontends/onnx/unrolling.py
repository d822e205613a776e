"""The limit on what an ONNX model expands to."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import SSAValue

from descant.ir.builder import Builder
from descant.ir.tensor import Tensor
from descant.support.errors import DescantError
from descant.support.files import MAX_OPS

MAX_DEPTH = 40

_NODES_PER_OP = 4
"""Nodes such as Identity make no op, and must not run on for ever either."""
_SAMPLE_OPS = 5_000
"""A loop's size is estimated from this many ops. With fewer, an odd first iteration misleads."""


def check_extent(ops: int, depth: int = 0) -> None:
    if ops > MAX_OPS:
        raise DescantError(f"it expands to over {MAX_OPS:,} ops, which is the limit")
    if depth > MAX_DEPTH:
        raise DescantError(f"its functions or loops are over {MAX_DEPTH} levels deep")


@dataclass
class _Loop:
    turns: int
    ops_before: int
    begun: int = 0
    branches: bool = False
    """Whether the body branches, so that past iterations do not predict the size of the rest."""


class Unrolling:
    """Reaching the limit takes minutes, so a loop is refused when its estimated size is over it."""

    def __init__(self, builder: Builder):
        self._builder = builder
        self._nodes = 0
        self._loops: list[_Loop] = []
        self._varying: set[SSAValue] = set()

    def _ops(self) -> int:
        return max(len(self._builder.ops), self._nodes // _NODES_PER_OP)

    def count_node(self, depth: int) -> None:
        self._nodes += 1
        check_extent(self._ops(), depth)

    def let_vary(self, *values: object) -> None:
        """Record values that may differ in a loop's next iteration."""
        self._varying.update(x.value for x in values if isinstance(x, Tensor))

    def varies(self, *values: object) -> bool:
        return any(
            x.value in self._varying if isinstance(x, Tensor) else x is not None for x in values
        )

    def branch(self) -> None:
        """Record a branch that may go the other way in another iteration of the enclosing loops."""
        for loop in self._loops:
            loop.branches = True

    def turns(self, count: int) -> Iterator[int]:
        """`range(count)`, for a loop that will take every turn."""
        check_extent(count)
        self._loops.append(loop := _Loop(count, self._ops()))
        for turn in range(count):
            loop.begun += 1
            yield turn
            self._check_pace()
        self._loops.pop()

    def _check_pace(self) -> None:
        expected = self._ops()
        if expected - self._loops[0].ops_before >= _SAMPLE_OPS:
            for loop in reversed(self._loops):
                if not loop.branches:
                    expected += (expected - loop.ops_before) * (loop.turns / loop.begun - 1)
            if expected > MAX_OPS:
                raise DescantError(
                    f"unrolled, it comes to about {round(expected):,} ops; the limit is {MAX_OPS:,}"
                )
