"""Calling the compiled driver on a range of kernels, from one thread or from several."""

import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from descant.backends.cpu import driver, team
from descant.backends.cpu.buffers import Workspace
from descant.backends.cpu.emit import Emitter
from descant.backends.cpu.jit import Code
from descant.backends.cpu.kernel import POLL, TABLES
from descant.backends.cpu.layout import Layout
from descant.backends.cpu.plan import Plan
from descant.ir.sizes import Binding

_FOR_SIGNALS = {
    driver.ENSURE: "PyGILState_Ensure",
    driver.CHECK: "PyErr_CheckSignals",
    driver.FETCH: "PyErr_Fetch",
    driver.RELEASE: "PyGILState_Release",
}
_poll = (ctypes.c_size_t * (driver.EXCEPTION + 3))()
"""One serves all models, since only the main thread handles signals."""
for _position, _name in _FOR_SIGNALS.items():
    _poll[_position] = ctypes.cast(ctypes.pythonapi[_name], ctypes.c_void_p).value
_POLL_ADDRESS = ctypes.addressof(_poll)


def _raise_interruption() -> None:
    """ctypes raises the exception that is set when a function of Python's returns."""
    ctypes.pythonapi.PyErr_Restore(*map(ctypes.c_size_t, _poll[driver.EXCEPTION :]))


class Launcher:
    """Holds the driver, and the threads that help it."""

    def __init__(self, emitter: Emitter, code: Code, plan: Plan):
        self._emitter, self._plan, self._code = emitter, plan, code
        self._run, self._lead, self._help = (
            ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * count)(code.address(name))
            for name, count in (("run", 6), ("lead", 4), ("help", 2))
        )
        self._helpers: dict[int, ThreadPoolExecutor] = {}
        """The thread pool of each process, since a forked process inherits no threads."""

    def run(
        self, first: int, last: int, space: Workspace, layout: Layout, binding: Binding
    ) -> None:
        """Run the steps from `first` up to `last`, which must all have kernels."""
        is_main = threading.current_thread() is threading.main_thread()
        space.bases[POLL] = _POLL_ADDRESS if is_main else 0
        if layout.is_shared:
            self._wake_helpers(space)
            self._lead(space.team_address, space.address, first, last)
        else:
            self._run(space.address, first, last, space.scratch, 0, 0)
        if space.fault[0]:
            if space.fault[0] == driver.INTERRUPTED:
                _raise_interruption()
            table, check, value = space.fault
            start = (table - space.bases[TABLES]) // self._plan.tables.itemsize
            step = self._emitter.steps[self._plan.calls[:, 1].tolist().index(start)]
            # The code may be that of an equal layer, whose checks have that layer's names.
            raise self._emitter.kernel_for(step.op).checks[check](value, binding)

    def _wake_helpers(self, space: Workspace) -> None:
        awake = space.team[team.AWAKE :]
        if (process := os.getpid()) != space.process:
            space.process, awake[:] = process, 0
        if 0 not in (flags := awake.tolist())[1:]:
            return
        if process not in self._helpers:
            self._helpers[process] = ThreadPoolExecutor(self._plan.threads - 1, "descant")
        # While Python exits it starts no thread, and this one does all the work.
        with suppress(RuntimeError):
            for thread in (n for n, flag in enumerate(flags) if n and not flag):
                awake[thread] = 1
                self._helpers[process].submit(self._help_in, space, thread)

    def _help_in(self, space: Workspace, thread: int) -> None:
        """Run a helper thread. The call keeps the code and the workspace alive while it spins."""
        self._help(space.team_address, thread)
