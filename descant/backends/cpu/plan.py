"""The plan of a compiled model's calls and buffers. It holds numbers and sizes, and no address."""

from collections.abc import Sequence

import numpy as np

from descant.backends.cpu.buffers import Buffers
from descant.backends.cpu.emit import Emitter
from descant.backends.cpu.size_program import SizeProgram
from descant.ir.sizes import symbols_in
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import Shape


class Plan:
    """It is the same for all values of the open sizes. A `Layout` fills those in."""

    def __init__(self, emitter: Emitter, buffers: Buffers, results: Sequence[Shape], threads: int):
        self.threads, self.program = threads, (program := SizeProgram())
        """The plan stores each size as its position among this program's results."""
        self.results = [*map(program.places_of, results)]
        self.returned = [
            (base, program.places_of(shape_of(x)), storage_of(x), symbols_in(shape_of(x)))
            for base, x in buffers.returned.items()
        ]
        self.slots = {base: program.places_of(x) for base, x in buffers.slot_sizes.items()}
        self.sizes = np.array(program.places_of([*emitter.sizes, 0]))
        """The open sizes that kernels read."""
        tables: list[int] = []
        calls: list[tuple[int, int]] = []
        demands: list[tuple[int, ...]] = []
        for step in emitter.steps:
            k = step.kernel
            calls.append((step.function, len(tables)))
            shifts = [] if k is None else [k.shifts.get(x, 0) for x in k.buffers]
            places = zip(map(buffers.places.__getitem__, step.buffers), shifts, strict=True)
            # No table is empty, because a fault names its step by where that starts.
            tables += [n for (base, at), shift in places for n in (base, at + shift)] or [0]
            demands.append(
                program.places_of((0, 0, 0) if k is None else (k.items, k.work, k.scratch_size))
            )
        self.tables = np.array(tables, np.int64)
        """The base and the offset of each buffer of each step."""
        self.calls = np.array(calls, np.int64).reshape(-1, 2)
        """For each step, the number of its function, and where its part of `tables` starts."""
        self.demands = np.array(demands, int).reshape(-1, 3).T.copy()
        """The items, the work and the scratch memory of each step."""
