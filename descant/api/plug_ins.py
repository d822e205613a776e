"""Other people's back ends: a function from a model to a callable, or an `onnx.backend` module."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from descant.api.model import Model
from descant.backends.executable import Compiled
from descant.ir.signature import Signature
from descant.support.arrays import Array
from descant.support.errors import DescantError, listing
from descant.support.user_code import run_file

BUILT_IN = ("interpreter", "cpu", "tabla")
_GROUP = "descant.backends"

Backend = str | Callable[[Model], Callable[[dict[str, Array]], Mapping[str, Any]]] | Any


class PlugInFailed(DescantError):
    pass


def name_of(backend: Backend) -> str:
    return (
        backend
        if isinstance(backend, str)
        else getattr(backend, "__name__", type(backend).__name__)
    )


def resolve(backend: Backend) -> Backend:
    """A built-in back end's name, or else the object that a name stands for."""
    if backend in BUILT_IN:
        return backend
    found: Any = backend
    if isinstance(backend, str) and backend.lower().endswith(".py"):
        found = SimpleNamespace(**run_file(Path(backend)) | {"__name__": backend})
    elif isinstance(backend, str):
        installed = {entry.name: entry for entry in entry_points(group=_GROUP)}
        try:
            found = (installed.get(backend) or EntryPoint(backend, backend, _GROUP)).load()
        except Exception as error:
            known = listing([*BUILT_IN, *installed])
            raise DescantError(
                f"there is no back end {backend!r} ({error}); there are {known}"
            ) from None
    if not (callable(found) or hasattr(found, "prepare") or hasattr(found, "compile")):
        raise DescantError(
            f"the back end {name_of(backend)!r} has neither `prepare` nor `compile`; "
            "an onnx.backend module is named in full, as in onnxruntime.backend"
        )
    return found


def takes_onnx(backend: Backend) -> bool:
    return hasattr(backend, "prepare")


@contextmanager
def _reporting(backend: Backend) -> Generator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:300]
        raise PlugInFailed(f"the back end {name_of(backend)!r} failed: {cause}") from error


def _through_onnx(model: Model, backend: Any) -> Callable[[dict[str, Array]], Mapping[str, Any]]:
    """A model that is still as it was imported keeps its own nodes."""
    from descant.backends.onnx.exporter import to_whole_proto

    ports = ({port.name: port for port in each} for each in (model.outputs, model.inputs))
    proto = (model.original and model.original.cut(*ports)) or to_whole_proto(model.module)
    with _reporting(backend):
        prepared = backend.prepare(proto)

    def run(inputs: dict[str, Array]) -> dict[str, Any]:
        results = prepared.run([inputs[each.name] for each in proto.graph.input])
        return dict(zip((port.name for port in model.outputs), results, strict=True))

    return run


def _as_array(result: Any) -> Array:
    is_zip_map = isinstance(result, list) and result and isinstance(result[0], Mapping)
    array = (
        np.array([[*row.values()] for row in result], np.float32)
        if is_zip_map
        else np.asarray(result)
    )
    return array.astype(str) if array.dtype == object else array


def compile_with(model: Model, backend: Any) -> Compiled:
    if takes_onnx(backend):
        run = _through_onnx(model, backend)
    else:
        with _reporting(backend):
            run = getattr(backend, "compile", backend)(model)

    def kernel(*arrays: Array) -> Sequence[Array]:
        with _reporting(backend):
            # It may write to what it is given.
            results = run(
                {port.name: x.copy() for port, x in zip(model.inputs, arrays, strict=True)}
            )
            return [_as_array(results[port.name]) for port in model.outputs]

    # A plug-in takes and gives what a caller does.
    arguments = (
        replace(p, dtype=np.dtype(np.float32), quantized=None) if p.quantized else p
        for p in model.inputs
    )
    results = (replace(port, labels=None, quantized=None) for port in model.outputs)
    return Compiled(
        Signature((*arguments,), (*results,)), kernel, model.baked, summary=name_of(backend)
    )
