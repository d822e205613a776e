"""Running a bundle, as `descant compile --backend cpu -o m.so` writes it. This imports only numpy.

A bundle is machine code, so load only one that you trust.
"""

import ctypes
import json
import os
import weakref
from collections.abc import Mapping
from math import prod
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["load"]

MAGIC, VERSION = b"\x89Descant", 1

_Array = NDArray[Any]
_stamps: dict[tuple[int, ...], int] = {}


def _error(path: Path, cause: str) -> Exception:
    try:
        from descant.support.errors import DescantError
    except ImportError:
        # Where the compiler's dependencies are not installed.
        return ValueError(f"{path}: {cause}")
    return DescantError(f"{path}: {cause}")


def _description(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            if stream.read(len(MAGIC)) != MAGIC:
                raise _error(path, "this is not the weights file of a bundle")
            found = json.loads(stream.read(min(int.from_bytes(stream.read(8), "little"), 1 << 28)))
        if found["version"] > VERSION:
            raise _error(path, f"this is version {found['version']} of a bundle; upgrade Descant")
        return {**found, "prefix": str(found["prefix"])}
    except OSError as error:
        raise _error(path, f"cannot read it: {error.strerror}") from None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise _error(path, "the weights file is damaged") from None


def _library(path: Path) -> ctypes.CDLL:
    try:
        status = path.stat()
        # The loader knows a library by its name, so a file that was written anew needs another.
        number = _stamps.setdefault(
            (status.st_dev, status.st_ino, status.st_mtime_ns), len(_stamps)
        )
        return ctypes.CDLL(f"{path.absolute().parent}{'/' * number}/{path.name}")
    except OSError as error:
        cause = error.strerror or str(error).rpartition(": ")[2]
        raise _error(path, f"cannot load it as a .so for this machine: {cause}") from None


def _dtype(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        # It teaches numpy the narrow types, such as bfloat16.
        import ml_dtypes  # noqa: F401  # pyright: ignore[reportUnusedImport]
    return np.dtype(name)


class Bundle:
    """Call it with a dict of arrays, by the model's own names, from any number of threads."""

    def __init__(self, path: Path, threads: int):
        self._path, self._threads, self._lock = path, threads, Lock()
        library, about = _library(path), _description(weights := path.with_suffix(".weights"))
        try:
            names = (
                f"{about['prefix']}_{name}" for name in ("load", "start", "run", "stop", "unload")
            )
            load, self._start, self._run, stop, unload = (library[name] for name in names)
        except AttributeError:
            raise _error(weights, f"these are not the weights of {path.name}") from None
        self._model, self._sessions = ctypes.c_void_p(), list[ctypes.c_void_p]()
        self._check(weights, load, os.fsencode(weights), ctypes.byref(self._model))
        weakref.finalize(self, _close, stop, unload, self._sessions, self._model).atexit = False
        self._inputs, self._outputs = (
            {x["name"]: x | {"dtype": _dtype(x["dtype"])} for x in about["inputs"]},
            [x | {"dtype": _dtype(x["dtype"])} for x in about["outputs"]],
        )
        self._growing: dict[str, int] = about["growing"]
        self._kept = {
            x["name"]: x["updates"]
            for x in self._outputs
            if x["updates"] in self._growing
            or (x["updates"] and self._inputs[x["updates"]]["has_default"])
        }
        self._words = 1 + max(1, *(len(x["shape"]) for x in (*about["inputs"], *self._outputs)))
        self.state: dict[str, _Array] = {}
        """The states that calls have updated. After `state.clear()` they start anew."""

    def __reduce__(self) -> tuple[object, ...]:
        return Bundle, (self._path, self._threads), {"state": dict(self.state)}

    def _check(self, path: Path, function: Any, *arguments: object) -> None:
        if function(*arguments, ctypes.byref(message := ctypes.c_char_p())):
            raise _error(path, (message.value or b"").decode())

    def _converted(self, name: str, given: ArrayLike) -> _Array:
        if (port := self._inputs.get(name)) is None:
            raise _error(
                self._path, f"the model has no input {name!r}; its inputs are {[*self._inputs]}"
            )
        try:
            array, dtype = np.asarray(given), port["dtype"]
        except ValueError:
            raise _error(self._path, f"the input {name!r} is not a rectangular array") from None
        if array.size == 1 and all(size == 1 for size in port["shape"]):
            array = array.reshape(port["shape"])
        if array.ndim != len(port["shape"]):
            raise _error(
                self._path,
                f"the input {name!r} must have shape {port['shape']}, not {[*array.shape]}",
            )
        if array.dtype == dtype:
            return np.asarray(array, order="C")
        is_float = "float" in dtype.name
        if array.dtype.kind in ("fiub" if dtype.kind == "b" else "fiu"):
            with np.errstate(all="ignore"):
                made = array.astype(dtype, order="C")
            if np.all(np.isfinite(made) == np.isfinite(array) if is_float else made == array):
                return made
        raise _error(self._path, f"the input {name!r} must hold {dtype}, not this {array.dtype}")

    def _empty_states(self, arrays: Mapping[str, _Array]) -> dict[str, _Array]:
        """Empty arrays for the growing states that are not given, sized like the inputs."""
        pairs = (
            zip(self._inputs[name]["shape"], x.shape, strict=True) for name, x in arrays.items()
        )
        sizes, states = dict(pair for each in pairs for pair in each), dict[str, _Array]()
        for name in self._growing.keys() - arrays.keys():
            port = self._inputs[name]
            shape = [
                0 if n == self._growing[name] else sizes.get(x, x)
                for n, x in enumerate(port["shape"])
            ]
            if str not in map(type, shape):
                states[name] = np.empty(shape, port["dtype"])
        return states

    def _call(self, arrays: Mapping[str, _Array]) -> dict[str, _Array]:
        words = self._words
        inputs, outputs = (
            (ctypes.c_int64 * (words * len(x)))() for x in (self._inputs, self._outputs)
        )
        for n, (name, port) in enumerate(self._inputs.items()):
            if (array := arrays.get(name)) is not None:
                inputs[n * words : n * words + 1 + array.ndim] = array.ctypes.data, *array.shape
            elif not port["has_default"]:
                raise _error(self._path, f"no value is given for the input {name!r}")
        try:
            session = self._sessions.pop()
        except IndexError:
            session = ctypes.c_void_p()
            self._check(self._path, self._start, self._model, self._threads, ctypes.byref(session))
        try:
            self._check(self._path, self._run, session, inputs, outputs)
            return {
                x["name"]: _result(x, outputs[n * words : (n + 1) * words])
                for n, x in enumerate(self._outputs)
            }
        finally:
            self._sessions.append(session)

    def __call__(self, inputs: Mapping[str, ArrayLike] | None = None) -> dict[str, _Array]:
        if not isinstance(inputs, Mapping | None):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise _error(self._path, "the inputs must be a dict of arrays, by name")
        if not self._kept:
            return self._call(
                {name: self._converted(name, x) for name, x in (inputs or {}).items()}
            )
        with self._lock:
            arrays = {
                name: self._converted(name, x)
                for name, x in {**self.state, **(inputs or {})}.items()
            }
            results = self._call(arrays | self._empty_states(arrays))
            self.state |= {state: results[name].copy() for name, state in self._kept.items()}
            return results


def _result(port: Mapping[str, Any], tensor: list[int]) -> _Array:
    shape, dtype = tensor[1 : 1 + len(port["shape"])], port["dtype"]
    data = (ctypes.c_char * (prod(shape) * dtype.itemsize)).from_address(tensor[0])
    array: _Array = np.frombuffer(data, dtype).reshape(shape).copy()  # pyright: ignore[reportCallIssue, reportArgumentType]
    return array if port["labels"] is None else np.asarray(np.take(port["labels"], array))


def _close(stop: Any, unload: Any, sessions: list[ctypes.c_void_p], model: ctypes.c_void_p) -> None:
    for session in sessions:
        stop(session)
    unload(model)


def load(path: str | os.PathLike[str], threads: int = 1) -> Bundle:
    """The model in a `.so`, with the `.weights` file beside it."""
    if not isinstance(threads, int) or not 1 <= threads <= 1024:  # pyright: ignore[reportUnnecessaryIsInstance]
        raise _error(Path(path), f"threads must be from 1 to 1,024, not {threads}")
    return Bundle(Path(path).expanduser(), threads)
