"""Adapters that make a `Backend` of a plain function or of an `onnx.backend` module."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.api.model import Model
from descant.backends.backend import Backend
from descant.backends.executable import Compiled, Kernel
from descant.backends.guarding import guarded
from descant.ir.signature import Signature
from descant.support import progress
from descant.support.arrays import Array

Run = Callable[[dict[str, Array]], Mapping[str, Any]]


@dataclass(frozen=True)
class _Adapter(Backend):
    """The base for plug-ins that compile a `Model` to a function on dicts of arrays."""

    label: str
    plug_in: Any
    model: Model | None = None
    """The model of the module that will be compiled, which knows its file and its ONNX."""

    @property
    def name(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.label

    @abstractmethod
    def runner(self, model: Model) -> Run: ...

    def calling(self) -> AbstractContextManager[None]:
        return guarded(f"the back end {self.name!r}", ())

    def compile(self, lowered: ModuleOp) -> Kernel:
        known = self.model or Model(lowered)
        model = known if known.module is lowered else known.with_module(lowered)
        run = self.runner(model)

        def kernel(*arrays: Array) -> Sequence[Array]:
            with self.calling():
                # It may write to what it is given.
                pairs = zip(model.inputs, arrays, strict=True)
                results = run({port.name: x.copy() for port, x in pairs})
                return [_as_array(results[port.name]) for port in model.outputs]

        return kernel

    def build(self, module: ModuleOp) -> Compiled:
        compiled = super().build(module)
        arguments = (
            replace(port, dtype=np.dtype(np.float32), quantized=None) if port.quantized else port
            for port in compiled.signature.arguments
        )
        results = (replace(x, labels=None, quantized=None) for x in compiled.signature.results)
        return replace(compiled, signature=Signature((*arguments,), (*results,)), is_unchecked=True)


class FunctionAdapter(_Adapter):
    def runner(self, model: Model) -> Run:
        with self.calling():
            return getattr(self.plug_in, "compile", self.plug_in)(model)


class OnnxAdapter(_Adapter):
    def calling(self) -> AbstractContextManager[None]:
        # Show a traceback for the user's own file, but not for an installed runtime.
        is_foreign = not self.name.lower().endswith(".py")
        return guarded(f"the back end {self.name!r}", (), brief=is_foreign)

    def runner(self, model: Model) -> Run:
        """A model that is still as it was imported keeps its own nodes."""
        from descant.backends.onnx.exporter import to_whole_proto

        outputs, arguments = (
            {port.name: port for port in each if not port.is_random_state}
            for each in (model.outputs, model.inputs)
        )
        proto = model.original and model.original.cut(outputs, arguments)
        proto = proto or to_whole_proto(model.module)
        with self.calling():
            prepared = self.plug_in.prepare(proto)

        def run(inputs: dict[str, Array]) -> dict[str, Any]:
            results = prepared.run([inputs[each.name] for each in proto.graph.input])
            return inputs | dict(zip(outputs, results, strict=True))

        return run


@progress.working("Compiling")
def build(backend: Backend, model: Model) -> Compiled:
    backend = replace(backend, model=model) if isinstance(backend, _Adapter) else backend
    return replace(backend.build(model.module), fixed_inputs=model.fixed_inputs)


def _as_array(result: Any) -> Array:
    is_zip_map = isinstance(result, list) and result and isinstance(result[0], Mapping)
    array = (
        np.array([[*row.values()] for row in result], np.float32)
        if is_zip_map
        else np.asarray(result)
    )
    return array.astype(str) if array.dtype == object else array
