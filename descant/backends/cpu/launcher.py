"""Calling the compiled driver on a range of kernels, from one thread or from several."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from descant.backends.cpu.buffers import Workspace, address_of
from descant.backends.cpu.driver import COUNTERS_PER_STEP
from descant.backends.cpu.emit import Emitter
from descant.backends.cpu.jit import Code
from descant.backends.cpu.kernel import TABLES
from descant.backends.cpu.layout import Layout
from descant.backends.cpu.plan import Plan
from descant.ir.sizes import Binding

_Driver = ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 6)


class Launcher:
    """Holds the driver, and the threads that help it."""

    def __init__(self, emitter: Emitter, code: Code, plan: Plan):
        self._emitter, self._plan, self._threads = emitter, plan, plan.threads
        self._driver = _Driver(code.address("run"))
        self._helpers: dict[int, ThreadPoolExecutor] = {}
        """By process, since a fork leaves the threads behind."""

    def run(
        self,
        first: int,
        last: int,
        in_use: object,
        space: Workspace,
        layout: Layout,
        binding: Binding,
    ) -> None:
        """Run the steps from `first` up to `last`, which must all have kernels."""
        if layout.is_shared:
            self._run_in_threads(first, last, in_use, space, layout)
        else:
            self._driver(space.address, layout.steps_address, first, last, space.scratch[0], 0)
        if space.fault[0]:
            table, check, value = space.fault
            start = (table - space.bases[TABLES]) // self._plan.tables.itemsize
            step = self._emitter.steps[self._plan.calls[:, 1].tolist().index(start)]
            # The code may be that of an equal layer, whose checks have that layer's names.
            raise self._emitter.kernel_for(step.op).checks[check](value, binding)

    def _run_in_threads(
        self, first: int, last: int, in_use: object, space: Workspace, layout: Layout
    ) -> None:
        counters = np.zeros(last * COUNTERS_PER_STEP, np.int64)

        # A helper keeps the arrays alive, in case the caller is interrupted.
        def work(scratch: int, _in_use: object = in_use) -> None:
            self._driver(
                space.address, layout.steps_address, first, last, scratch, address_of(counters)
            )

        if (process := os.getpid()) not in self._helpers:
            self._helpers[process] = ThreadPoolExecutor(self._threads - 1, "descant")
        # While Python exits it starts no thread, and this one does all the work.
        with suppress(RuntimeError):
            for scratch in space.scratch[1:]:
                self._helpers[process].submit(work, scratch)
        work(space.scratch[0])
