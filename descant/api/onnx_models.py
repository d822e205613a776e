"""Loading ONNX, for all its inputs or for some."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnx
from xdsl.dialects.builtin import ModuleOp

from descant.api.model import CACHED_SPECIALISATIONS, Attempt, Inputs, Model, OpenModel
from descant.backends.binding import as_array, check_names, convert_input
from descant.frontends.glow import read_archive
from descant.frontends.onnx.checks import upgraded
from descant.frontends.onnx.cutting import Original
from descant.frontends.onnx.glow_nodes import is_glows, respell
from descant.frontends.onnx.importer import OnnxModel
from descant.frontends.onnx.inputs import TEXT, is_symbolic, with_items
from descant.frontends.onnx.protos import ModelFolder, model_from, read_model
from descant.ir.signature import Port, Signature
from descant.ir.sizes import NeedsFixedSizes
from descant.support.arrays import Array, Shape
from descant.support.errors import DescantError
from descant.support.forking import OwnLock

_NO_DROPOUT = "it has no Dropout node; PyTorch leaves those out unless it exports in training mode"


def _has_dropout(nodes: Iterable[onnx.NodeProto]) -> bool:
    return any(
        node.op_type == "Dropout" or any(_has_dropout(each.g.node) for each in node.attribute)
        for node in nodes
    )


def _digest(array: Array) -> bytes:
    data = repr(array.tolist()).encode() if array.dtype == TEXT else array.tobytes()
    return hashlib.sha256(data).digest()


class _Specializer:
    def __init__(
        self,
        imported: OnnxModel,
        shapes: Mapping[str, Shape],
        finish: Callable[[ModuleOp, Sequence[Port]], None],
        source: str | None,
    ):
        self.as_declared, self.imported = imported, copy(imported)
        fixed = {port.name: port for port in imported.inputs_for(shapes)}
        self.ports = self.imported.inputs = [
            x if x.container else fixed[x.name] for x in imported.inputs
        ]
        self.finish = finish
        self.source = source
        self._cache: list[tuple[dict[str, Shape], dict[str, bytes], Model]] = []
        self._lock = OwnLock()
        self._defaults = {x.name: x.default for x in self.ports if x.default is not None}
        self._general_for = lru_cache(CACHED_SPECIALISATIONS)(self._attempt)

    def __call__(self, inputs: Inputs, keeps_flow: bool) -> Model:
        check_names(ports := with_items(self.ports, inputs), inputs)
        resized = self.imported.resizable.keys() & inputs.keys()
        open_ports = [port for port in ports if is_symbolic(port) or port.name in resized]
        shapes = {port.name: as_array(port.name, inputs[port.name]).shape for port in open_ports}
        ports = self.imported.inputs_for(shapes)
        values = {p.name: convert_input(p, inputs[p.name]) for p in ports if p.name in inputs}
        if keeps_flow and (model := self._general_for(tuple(shapes.items())).optional()):
            fixed = values.keys() & model.fixed_inputs
            if all(np.array_equal(values[name], self._defaults[name]) for name in fixed):
                return model
        return self.model_for(shapes, values)

    def _attempt(self, shapes: tuple[tuple[str, Shape], ...]) -> Attempt:
        def make() -> Model:
            module, fixed = self.imported.general(dict(shapes))
            return self._finished(module, fixed, self._defaults)

        return Attempt(make)

    def general(self) -> Attempt:
        return self._general_for(())

    def flat(self) -> Model:
        self.imported.require_tensors()
        return self.model_for({}, {})

    def _finished(self, module: ModuleOp, fixed: list[str], values: Mapping[str, Array]) -> Model:
        self.finish(module, self.as_declared.inputs)
        model = Model(module, self.source)
        model.fixed_inputs = tuple(fixed)
        model.original = Original(self.as_declared, {name: values[name].copy() for name in fixed})
        return model

    def model_for(self, shapes: dict[str, Shape], given: Mapping[str, Array]) -> Model:
        values = {**self._defaults, **given}
        with self._lock.held:
            for entry in reversed(self._cache):
                digests = (n in values and _digest(values[n]) == d for n, d in entry[1].items())
                if entry[0] == shapes and all(digests):
                    return entry[2]
            module, fixed = self.imported.specialize(shapes, given)
            model = self._finished(module, fixed, values)
            self._cache.append((shapes, {name: _digest(values[name]) for name in fixed}, model))
            del self._cache[:-CACHED_SPECIALISATIONS]
            return model


def load_onnx(
    source: Path | bytes | onnx.ModelProto,
    shapes: Mapping[str, Shape],
    finish: Callable[[ModuleOp, Sequence[Port]], None],
    dropout: bool = False,
) -> Model:
    """`finish` is applied to each module that is imported, and to the inputs as declared."""
    path = source if isinstance(source, Path) else None
    is_archive = path is not None and path.suffix.lower() == ".zip"
    if isinstance(source, Path):
        source = read_archive(source) if is_archive else read_model(source)
    elif isinstance(source, bytes):
        source = model_from(source)
    if is_glows(source):
        respell(source := deepcopy(source))
    imported = OnnxModel(upgraded(source), path and ModelFolder(path), dropout)
    name = path and str(path)
    if dropout and not _has_dropout(
        [*imported.nodes, *(n for f in source.functions for n in f.node)]
    ):
        raise DescantError(_NO_DROPOUT)
    return _model_of(imported, shapes, finish, name)


def _model_of(
    imported: OnnxModel,
    shapes: Mapping[str, Shape],
    finish: Callable[[ModuleOp, Sequence[Port]], None],
    name: str | None,
) -> Model:
    specializer = _Specializer(imported, shapes, finish, name)
    general, flat = specializer.general(), Attempt(specializer.flat)
    if any(map(is_symbolic, specializer.ports)):
        if any(node.domain == "ai.onnx.ml" for node in imported.nodes):
            _try_one_sample(specializer.imported)
    elif (model := general.optional()) is None:
        # If the model is invalid, this import raises the error.
        with suppress(NeedsFixedSizes):
            flat()
    elif model.is_flat:
        has_tensors = {x.name for x in imported.outputs} <= {x.name for x in model.outputs}
        if has_tensors and not model.fixed_inputs and not imported.resizable:
            return model
        (flat := general)()
    declared = Signature(tuple(specializer.ports), tuple(imported.outputs))
    model = OpenModel(general, flat, declared, specializer, name)
    model.recipe = _model_of, (imported, shapes, finish, name)
    return model


def _try_one_sample(imported: OnnxModel) -> None:
    """Import a classical ML model for one sample, to report weights of the wrong shape early."""
    trials = [
        replace(port, shape=(1, *port.shape[1:])) for port in imported.inputs if is_symbolic(port)
    ]
    if all(len(port.shape) > 1 and not is_symbolic(port) for port in trials):
        with suppress(NeedsFixedSizes):
            imported.specialize({port.name: port.shape for port in trials})
