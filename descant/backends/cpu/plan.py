"""The plan of a compiled model's calls and buffers. It holds numbers and sizes, and no address."""

from collections.abc import Sequence

import numpy as np

from descant.backends.cpu.buffers import Buffers
from descant.backends.cpu.emit import Emitter
from descant.ir.sizes import symbols_in
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import Shape


class Plan:
    """It is the same for all values of the open sizes. A `Layout` fills those in."""

    def __init__(self, emitter: Emitter, buffers: Buffers, results: Sequence[Shape], threads: int):
        self.buffers, self.results, self.threads = buffers, results, threads
        self.returned = [
            (base, shape_of(x), storage_of(x), symbols_in(shape_of(x)))
            for base, x in buffers.returned.items()
        ]
        self.sizes = [*emitter.sizes]
        """The open sizes that kernels read."""
        tables: list[int] = []
        calls: list[tuple[int, int]] = []
        demands: list[list[int]] = []
        numbers: dict[int, int] = {}
        for step in emitter.steps:
            k = step.kernel
            calls.append((step.function, len(tables)))
            # No table is empty, because a fault names its step by where that starts.
            tables += [n for x in step.buffers for n in buffers.places[x]] or [0]
            wanted = (0, 0, 0) if k is None else (k.items, k.work, k.scratch_size)
            demands.append([numbers.setdefault(size, len(numbers)) for size in wanted])
        self.tables = np.array(tables, np.int64)
        """The base and the offset of each buffer of each step."""
        self.calls = np.array(calls, np.int64).reshape(-1, 2)
        """For each step, the number of its function, and where its part of `tables` starts."""
        self.distinct_demands = [*numbers]
        self.demands = np.array(demands, int).reshape(-1, 3)
        """For each step, which of the `distinct_demands` are its items, work and scratch memory."""
