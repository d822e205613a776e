"""Calling a plug-in's code, whose faults must name it and must not spread."""

import traceback
from collections.abc import Generator, Sequence
from contextlib import contextmanager

import numpy as np

from descant.backends.executable import Kernel
from descant.ir.signature import Port
from descant.support.arrays import Array, show_shape
from descant.support.errors import DescantError, PlugInFailed, counted


def failure(message: str, error: BaseException) -> PlugInFailed:
    failed = PlugInFailed(message)
    failed.traceback = "".join(traceback.format_exception(error))
    return failed


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:300]


@contextmanager
def guarded(
    what: str, passing: tuple[type[Exception], ...] = (DescantError,), *, brief: bool = False
) -> Generator[None]:
    """Any exception but those `passing` is a failure of `what`, with a traceback unless `brief`."""
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        # xDSL attaches the whole printed module to errors that pass through a rewrite.
        error.__dict__.pop("__notes__", None)
        message = f"{what} failed: {first_line(error)}"
        raise (PlugInFailed(message) if brief else failure(message, error)) from error


def checked_results(what: str, arrays: Sequence[Array], ports: Sequence[Port]) -> Sequence[Array]:
    """Check the results' shapes and types, since machine code may read them next."""
    if len(arrays) != len(ports):
        raise PlugInFailed(f"{what} gave {counted(len(arrays), 'result')}, not {len(ports)}")
    for array, port in zip(arrays, ports, strict=True):
        if (array.shape, array.dtype) != (port.shape, port.dtype):
            given, wanted = (f"{show_shape(x.shape)} {x.dtype}" for x in (array, port))
            raise PlugInFailed(f"{what} gave {port.name!r} as {given}, not {wanted}")
    return arrays


def guarded_kernel(what: str, kernel: Kernel, results: Sequence[Port]) -> Kernel:
    def run(*arrays: Array) -> Sequence[Array]:
        with guarded(what):
            # It may write to what it is given, and reuse what it returns.
            found = kernel(*(x.copy() for x in arrays))
            if not isinstance(found, list | tuple):
                raise PlugInFailed(f"{what} must give a list of arrays, not {type(found).__name__}")
            return checked_results(what, [np.array(x) for x in found], results)

    return run
