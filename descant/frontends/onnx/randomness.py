"""Where the random operators of a model get their numbers: from a state that each call advances."""

import zlib
from collections.abc import Callable, Generator
from contextlib import contextmanager

import numpy as np

from descant.dialects.graph.sampling import GOLDEN_STEP, RandomOp
from descant.ir.signature import RANDOM_STATE, Port, Role
from descant.ir.tensor import Tensor, build, make
from descant.support.arrays import INT64, DType, Shape

STATE = Port(RANDOM_STATE, Role.STATE, (), INT64, np.zeros((), INT64))
UPDATE = Port(RANDOM_STATE, Role.STATE, (), INT64, updates=RANDOM_STATE)
STATE.default.flags.writeable = False  # pyright: ignore[reportOptionalMemberAccess]


class Randomness:
    def __init__(self, add_state: Callable[[], Tensor], *, drops: bool):
        self._add_state = add_state
        self.drops = drops
        """Whether a Dropout drops, whatever its mode."""
        self.state: Tensor | None = None
        """The generator's state. A model that draws no random numbers has none."""
        self._turns: list[Tensor | int] = []

    @contextmanager
    def in_turn(self, number: Tensor | int) -> Generator[None]:
        """Wrap the import of a loop's body, so that each iteration draws different numbers."""
        self._turns.append(number)
        try:
            yield
        finally:
            self._turns.pop()

    def draw(self, distribution: str, stream: str, shape: Shape, dtype: DType) -> Tensor:
        if self.state is None:
            self.state = self._add_state()
        keys = [self.state, *map(self.state.like, self._turns)]
        op = make(RandomOp, keys, distribution, zlib.crc32(stream.encode()), shape, dtype)
        return build(self.state.builder, op)


def advanced(state: Tensor) -> Tensor:
    """Advance the state by a large step, so that runs from neighbouring seeds do not overlap."""
    return state + (GOLDEN_STEP >> 1 | 1)
