"""Running a Python file that the user named on purpose: a program, or a pass."""

import runpy
import sys
import traceback
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from descant.support.errors import DescantError
from descant.support.files import PathLike, reading


@contextmanager
def faults_in(*files: PathLike) -> Generator[None]:
    """Turn an exception that comes through these files into a message with the line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        names = [str(file) for file in files]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in names]
        if isinstance(error, SyntaxError) and error.filename in names:
            place, cause = f"{error.filename}:{error.lineno}", error.msg
        elif frames and not getattr(error, "names_file", False):
            place, cause = f"{frames[-1].filename}:{frames[-1].lineno}", str(error)
        else:
            raise
        kind = "" if isinstance(error, DescantError) else f"{type(error).__name__}: "
        fault = DescantError(f"{place}: {kind}{cause}")
        fault.names_file = True
        raise fault from error


def run_file(path: PathLike) -> dict[str, Any]:
    """The file's globals. It can import its neighbours, and is not `__main__`."""
    with reading(path):
        pass
    sys.path.insert(0, folder := str(Path(path).resolve().parent))
    try:
        with faults_in(path):
            return runpy.run_path(str(path), run_name=Path(path).stem)
    except (SyntaxError, ValueError):
        raise DescantError("this is not Python source") from None
    finally:
        sys.path.remove(folder)
