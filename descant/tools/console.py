"""How the commands talk: short errors, plain warnings, and a progress bar on long work."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Container, Generator, Mapping
from contextlib import closing, contextmanager
from threading import Lock, Timer
from typing import TYPE_CHECKING, Any

import numpy as np

from descant.support import progress
from descant.support.arrays import Array
from descant.support.errors import DescantError, DescantWarning, PlugInFailed
from descant.support.plugins import reporting_plugin_faults

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

DIFFERENCE = 1
BAD_INPUT = 2
_PATIENCE_SECONDS = 0.5


class _ProgressBars:
    """They appear only once some work has taken a while, so short runs never import rich."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._tasks: dict[str, tuple[int, int | None, str]] = {}
        self._timer: Timer | None = None
        self._display: Progress | None = None
        self._bars: dict[str, TaskID] = {}

    def __call__(self, task: str, done: int, total: int | None, note: str) -> None:
        with self._lock:
            self._tasks[task] = done, total, note
            if total is not None and done >= total:
                # Those that began later were parts of it.
                while task in self._tasks:
                    self._tasks.popitem()
            if not self._tasks:
                self._hide()
            elif self._timer is None:
                self._timer = Timer(_PATIENCE_SECONDS, self._show)
                self._timer.daemon = True
                self._timer.start()
            self._draw()

    def close(self) -> None:
        with self._lock:
            self._tasks.clear()
            self._hide()

    def _show(self) -> None:
        from rich.console import Console
        from rich.progress import Progress, TimeElapsedColumn

        with self._lock:
            if self._tasks and self._display is None:
                columns = *Progress.get_default_columns(), TimeElapsedColumn()
                self._display = Progress(
                    *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
                )
                self._draw()
                self._display.start()

    def _draw(self) -> None:
        if self._display is None:
            return
        for task in self._bars.keys() - self._tasks.keys():
            self._display.remove_task(self._bars.pop(task))
        for task, (done, total, note) in self._tasks.items():
            if task not in self._bars:
                self._bars[task] = self._display.add_task(task, total=total)
            text = f"{task} {note}".strip()
            self._display.update(self._bars[task], completed=done, total=total, description=text)

    def _hide(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._display is not None:
            self._display.stop()
        self._timer, self._display, self._bars = None, None, {}


def show_arrays(arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        preview = np.array2string(array.reshape(-1), max_line_width=1000, threshold=10)
        kind = "text" if array.dtype.kind == "U" else array.dtype
        print(f"{name}: {'x'.join(map(str, array.shape)) or 'scalar'} {kind} {preview}")


def with_usable_advice(message: object, options: Container[str] | None) -> str:
    """The library does not know which command calls it, so it may advise an option of another."""

    def kept(clause: re.Match[str]) -> str:
        named = re.findall(
            r"(?<![\w'-])--[a-z][-a-z0-9]*", clause[0].replace("example inputs", "--inputs")
        )
        is_usable = options is None or "`descant " in clause[0] or all(x in options for x in named)
        return clause[0] * is_usable

    return re.sub(r"(; |, or give )((?!; |, or give ).)*", kept, str(message))


@contextmanager
def command_line(options: Container[str] | None = None) -> Generator[None]:
    """Run a command that has these options, and end it without a traceback for a user's fault."""

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        print(f"warning: {with_usable_advice(message, options)}", file=sys.stderr)

    try:
        with warnings.catch_warnings(), closing(_ProgressBars()) as bars:
            warnings.simplefilter("default", DescantWarning)
            warnings.showwarning = show_warning
            progress.listener.set(bars if sys.stderr.isatty() else None)
            with reporting_plugin_faults():
                yield
            sys.stdout.flush()
    except DescantError as error:
        if isinstance(error, PlugInFailed):
            print(error.traceback, end="", file=sys.stderr)
        print(f"error: {with_usable_advice(error, options)}", file=sys.stderr)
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
