"""Loading ONNX, and specialising it on the inputs that it is called with."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from threading import Lock

import numpy as np
import onnx
from xdsl.dialects.builtin import ModuleOp

from descant.api.model import CACHED_SPECIALISATIONS, Inputs, Model, OpenModel
from descant.backends.binding import check_names, convert_input
from descant.frontends.glow import read_archive
from descant.frontends.onnx.cutting import Original
from descant.frontends.onnx.importer import OnnxModel
from descant.frontends.onnx.inputs import NeedsInputs, is_symbolic
from descant.frontends.onnx.protos import read_model
from descant.ir.signature import Signature
from descant.support.arrays import Array, Shape
from descant.support.errors import DescantError


def _digest(array: Array) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()


class _Specializer:
    def __init__(
        self,
        imported: OnnxModel,
        shapes: Mapping[str, Shape],
        finish: Callable[[ModuleOp], None],
        source: str | None,
    ):
        self.as_declared, self.imported = imported, copy(imported)
        self.ports = self.imported.inputs = imported.inputs_for(shapes)
        self.finish = finish
        self.source = source
        self._cache: list[tuple[dict[str, Shape], dict[str, bytes], Model]] = []
        self._lock = Lock()

    def __call__(self, inputs: Inputs) -> Model:
        check_names(self.ports, inputs)
        resized = self.imported.resizable.keys() & inputs.keys()
        open_ports = [port for port in self.ports if is_symbolic(port) or port.name in resized]
        shapes = {port.name: _shape_of(port.name, inputs[port.name]) for port in open_ports}
        ports = self.imported.inputs_for(shapes)
        values = {p.name: convert_input(p, inputs[p.name]) for p in ports if p.name in inputs}
        return self.model_for(shapes, values)

    def model_for(self, shapes: dict[str, Shape], given: Mapping[str, Array]) -> Model:
        values = {port.name: port.default for port in self.ports if port.default is not None}
        values |= given
        with self._lock:
            for entry in reversed(self._cache):
                if entry[0] == shapes and all(_digest(values[n]) == d for n, d in entry[1].items()):
                    return entry[2]
            module, fixed = self.imported.specialize(shapes, given)
            self.finish(module)
            model = Model(module, self.source)
            model.fixed_inputs = tuple(fixed)
            model.original = Original(self.as_declared, {n: values[n].copy() for n in fixed})
            self._cache.append((shapes, {name: _digest(values[name]) for name in fixed}, model))
            del self._cache[:-CACHED_SPECIALISATIONS]
            return model


def _shape_of(name: str, value: object) -> Shape:
    try:
        return np.asarray(value).shape
    except ValueError:
        raise DescantError(f"the input {name!r} is not a rectangular array") from None


def load_onnx(
    source: Path | onnx.ModelProto, shapes: Mapping[str, Shape], finish: Callable[[ModuleOp], None]
) -> Model:
    """`finish` is applied to each module that is imported."""
    path = source if isinstance(source, Path) else None
    if isinstance(source, Path):
        source = read_archive(source) if source.suffix.lower() == ".zip" else read_model(source)
    imported, name = OnnxModel(source, path and path.parent), path and str(path)
    specializer = _Specializer(imported, shapes, finish, name)
    default, missing = None, ""
    try:
        default = specializer.model_for({}, {})
        if not default.fixed_inputs and not imported.resizable:
            return default
    except NeedsInputs as need:
        missing = str(need)
        if any(node.domain == "ai.onnx.ml" for node in imported.nodes):
            _try_one_sample(specializer.imported)
    declared = Signature(tuple(specializer.ports), tuple(imported.outputs))
    return OpenModel(default, missing, declared, specializer, name)


def _try_one_sample(imported: OnnxModel) -> None:
    """A classical model has just a batch size open, so weights that do not fit it show at once."""
    trials = [
        replace(port, shape=(1, *port.shape[1:])) for port in imported.inputs if is_symbolic(port)
    ]
    if all(len(port.shape) > 1 and not is_symbolic(port) for port in trials):
        with suppress(NeedsInputs):
            imported.specialize({port.name: port.shape for port in trials})
