"""Calling the compiled driver on a range of kernels, from one thread or from several."""

import ctypes
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from descant.backends.cpu.buffers import Buffers, Workspace, address_of
from descant.backends.cpu.driver import COUNTERS_PER_STEP
from descant.backends.cpu.emit import Step
from descant.backends.cpu.jit import Code
from descant.support.arrays import Array
from descant.support.errors import DescantError

_LEAST_SHARE = 1 << 13
"""Of a kernel's `work`; less is not worth handing to another thread."""
_LEAST_SHARED_WORK = 1 << 19
"""Of a whole model; with less, no other thread is woken."""
_SHARES_PER_THREAD = 8
_Driver = ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 6)


class Launcher:
    """Holds the tables that the driver reads, and the threads that help it."""

    def __init__(self, steps: Sequence[Step], code: Code, buffers: Buffers, threads: int):
        self._steps, self._code, self._threads = steps, code, threads
        self._driver = _Driver(code.address("run"))
        self._buffer_tables = [_buffer_table(step, buffers) for step in steps]
        self._step_table = np.array([*map(self._row_of, steps, self._buffer_tables)], np.uint64)
        self._step_address = self._step_table.ctypes.data
        kernels = [step.kernel for step in steps if step.kernel is not None]
        self.scratch_size = max((k.scratch_size for k in kernels), default=0)
        divisible_work = sum(k.work for k in kernels if k.items > 1)
        self._is_shared = threads > 1 and divisible_work >= _LEAST_SHARED_WORK
        self._helpers: dict[int, ThreadPoolExecutor] = {}
        """By process, since a fork leaves the threads behind."""

    def _row_of(self, step: Step, buffers: Array) -> tuple[int, int, int, int]:
        if (k := step.kernel) is None:
            return 0, 0, 0, 0
        shares = min(k.items, k.work // _LEAST_SHARE, self._threads * _SHARES_PER_THREAD)
        return self._code.address(step.symbol), buffers.ctypes.data, k.items, max(shares, 1)

    def run(self, first: int, last: int, arrays: Sequence[Array], space: Workspace) -> None:
        """Run the steps from `first` up to `last`, which must all have kernels."""
        if self._is_shared:
            self._run_in_threads(first, last, arrays, space)
        else:
            self._driver(space.address, self._step_address, first, last, space.scratch[0], 0)
        if space.fault[0]:
            table, check, value = space.fault
            step = self._steps[[each.ctypes.data for each in self._buffer_tables].index(table)]
            assert step.kernel is not None
            raise DescantError(step.kernel.checks[check](value))

    def _run_in_threads(
        self, first: int, last: int, arrays: Sequence[Array], space: Workspace
    ) -> None:
        counters = np.zeros(last * COUNTERS_PER_STEP, np.int64)

        # A helper keeps the arrays alive, in case the caller is interrupted.
        def work(scratch: int, _in_use: object = arrays) -> None:
            self._driver(
                space.address, self._step_address, first, last, scratch, address_of(counters)
            )

        if (process := os.getpid()) not in self._helpers:
            self._helpers[process] = ThreadPoolExecutor(self._threads - 1, "descant")
        # While Python exits it starts no thread, and this one does all the work.
        with suppress(RuntimeError):
            for scratch in space.scratch[1:]:
                self._helpers[process].submit(work, scratch)
        work(space.scratch[0])


def _buffer_table(step: Step, buffers: Buffers) -> Array:
    """Never empty, because a fault names its step by this table's address."""
    values = () if step.kernel is None else step.kernel.buffers
    return np.array([*(buffers.places[each] for each in values), (0, 0)], np.uint64)
