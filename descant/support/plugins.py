"""Loading other people's extensions, and telling their faults from the user's."""

import traceback
from collections.abc import Generator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from xdsl.utils.exceptions import DiagnosticException, ParseError

from descant.support.errors import DescantError, PlugInFailed, blaming
from descant.support.files import PathLike
from descant.support.forking import OwnLock
from descant.support.user_code import run_file

GROUP = "descant.plugins"

_lock = OwnLock()
_has_loaded_installed = False
_sources: set[str] = set()
"""The top-level packages and the files of the plug-ins that are loaded."""


def load_installed() -> None:
    """Import the modules that installed packages name. Each registers what it brings."""
    global _has_loaded_installed
    with _lock.held:
        if _has_loaded_installed:
            return
        # Set first, because a plug-in may look something up while it is being imported.
        _has_loaded_installed = True
        for entry in sorted(entry_points(group=GROUP)):
            _sources.add(entry.module.partition(".")[0])
            try:
                if callable(loaded := entry.load()):
                    loaded()
            except Exception as error:
                _has_loaded_installed = False
                fault = DescantError(f"the installed plug-in {entry.name!r} failed: {error!r}")
                fault.names_file = True
                raise fault from error


def load_file(path: PathLike) -> dict[str, Any]:
    """Run a plug-in that is a single file, and return its globals."""
    load_installed()
    _sources.add(str(Path(path)))
    with blaming(path):
        return run_file(Path(path))


def _fault_in_plugin(error: BaseException | None) -> BaseException | None:
    """The unforeseen exception behind an error, if it came through a plug-in's code."""
    while isinstance(error, DiagnosticException | ParseError):
        error = error.__cause__
    for frame, _ in traceback.walk_tb(error and error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _sources or frame.f_code.co_filename in _sources:
            return error
    return None


@contextmanager
def reporting_plugin_faults() -> Generator[None]:
    """Report an exception from a plug-in with its traceback, even if it was wrapped since."""
    try:
        yield
    except (PlugInFailed, BrokenPipeError):
        raise
    except Exception as error:
        if (fault := _fault_in_plugin(error)) is None:
            raise
        # xDSL attaches the whole printed module to errors that pass through a rewrite.
        fault.__dict__.pop("__notes__", None)
        is_explained = isinstance(error, DescantError)
        failed = PlugInFailed(str(error) if is_explained else f"a plug-in failed: {error!r}")
        failed.names_file = is_explained and error.names_file
        failed.traceback = "".join(traceback.format_exception(fault))
        raise failed from error
