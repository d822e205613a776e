"""How the commands talk: short errors, plain warnings, and a progress bar on long work."""

from __future__ import annotations

import os
import sys
import time
import warnings
from collections.abc import Generator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from descant.support import progress
from descant.support.arrays import Array, show_shape
from descant.support.errors import DescantError, DescantWarning, PlugInFailed
from descant.support.plugins import reporting_plugin_faults

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

DIFFERENCE = 1
BAD_INPUT = 2
_PATIENCE_SECONDS = 0.5


class _ProgressBar:
    """Appears only once the work has taken a while, so short runs never import rich."""

    def __init__(self, stack: ExitStack):
        self._stack = stack
        self._started = time.monotonic()
        self._bar: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def __call__(self, task: str, done: int, total: int | None, note: str) -> None:
        if self._bar is None:
            if time.monotonic() - self._started < _PATIENCE_SECONDS:
                return
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar = self._stack.enter_context(bar)
        if task not in self._tasks:
            self._tasks[task] = self._bar.add_task(task, total=total)
        self._bar.update(self._tasks[task], completed=done, description=f"{task} {note}".strip())
        if total is not None and done >= total:
            self._stack.close()
            self._bar, self._tasks = None, {}


def show_arrays(arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        preview = np.array2string(array.reshape(-1), max_line_width=1000, threshold=10)
        kind = "text" if array.dtype.kind == "U" else array.dtype
        print(f"{name}: {show_shape(array.shape)} {kind} {preview}")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


@contextmanager
def command_line() -> Generator[None]:
    """Run a command, and end it without a traceback if the fault is the user's."""
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            warnings.simplefilter("default", DescantWarning)
            warnings.showwarning = _show_warning
            progress.listener.set(_ProgressBar(stack) if sys.stderr.isatty() else None)
            with reporting_plugin_faults():
                yield
            sys.stdout.flush()
    except DescantError as error:
        if isinstance(error, PlugInFailed):
            print(error.traceback, end="", file=sys.stderr)
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Python flushes stdout once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        print(f"error: {error.strerror or error}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(BAD_INPUT)
