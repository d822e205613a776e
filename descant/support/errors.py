"""What users see when something is wrong with their input."""

import os
import warnings
from collections.abc import Generator, Iterable
from contextlib import contextmanager

from xdsl.utils.exceptions import DiagnosticException, VerifyException

from descant.support.callers import first_outside


class DescantError(DiagnosticException):
    """A fault that the user can mend. The message names the file, the node and the cause."""

    names_file: bool = False


class InvalidOp(DescantError, VerifyException):
    """Operands that do not suit an op, whether it is being built or verified."""


class PlugInFailed(DescantError):
    """An exception in someone else's code, which is its `__cause__`."""

    traceback: str = ""
    """What the commands print before the message."""


class DescantWarning(UserWarning):
    """The work was done, but the result may not be what the user expects."""


@contextmanager
def blaming(file: str | os.PathLike[str] | None) -> Generator[None]:
    """Put the file's name before any error that does not name a file yet.

    With or without a file, it also removes the notes that xDSL adds to an error.
    """
    try:
        yield
    except DescantError as error:
        if file is not None and not error.names_file and not str(error).startswith(f"{file}:"):
            error.args = (f"{os.fspath(file)}: {error}",)
            error.names_file = True
        # xDSL attaches the whole printed module to errors that pass through a rewrite.
        error.__dict__.pop("__notes__", None)
        raise


def warn(message: str) -> None:
    """Warn at the first caller outside Descant."""
    _, level = first_outside()
    warnings.warn(message, DescantWarning, stacklevel=level)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, and keep the message short."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def check_version(found: object, current: int, what: str) -> None:
    if not isinstance(found, int) or found < 1:
        raise DescantError(f"{found!r} is not a version of {what}")
    if found > current:
        raise DescantError(
            f"this is version {found} of {what}, and this Descant reads up to version {current}; "
            "upgrade Descant"
        )


def require(condition: object, explanation: str) -> None:
    if not condition:
        raise InvalidOp(explanation)
