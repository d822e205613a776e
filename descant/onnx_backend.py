"""Descant as a standard `onnx.backend`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from descant.api.compiling import compile
from descant.api.loading import load
from descant.support.errors import DescantError, counted

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _array(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


class _Prepared(BackendRep):
    def __init__(self, proto: onnx.ModelProto, backend: str):
        # An ONNX model keeps nothing between calls, so nothing is taken for state.
        self._run = compile(load(proto, guess_state=False), backend)
        weights = {tensor.name for tensor in proto.graph.initializer}
        names = [value.name for value in proto.graph.input]
        self._names = sorted(names, key=weights.__contains__)
        self._outputs = [value.name for value in proto.graph.output]
        self._classes = {
            node.output[0]: [
                label.decode() if isinstance(label, bytes) else label
                for attribute in node.attribute
                for label in onnx.helper.get_attribute_value(attribute)
            ]
            for node in proto.graph.node
            if node.op_type == "ZipMap"
        }

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Inputs go by name, or in order, where those with an initialiser come last."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) > len(self._names):
                raise DescantError(
                    f"the model has {counted(len(self._names), 'input')}, not {len(listed)}"
                )
            inputs = dict(zip(self._names, listed, strict=False))
        results: dict[str, Any] = self._run({name: _array(x) for name, x in inputs.items()})
        for name in results.keys() & self._classes.keys():
            rows = np.atleast_2d(results[name]).tolist()
            results[name] = [dict(zip(self._classes[name], row, strict=True)) for row in rows]
        return namedtupledict("Outputs", self._outputs)(*(results[x] for x in self._outputs))


class _Backend(Backend):
    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except DescantError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not isinstance(model, onnx.ModelProto):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise DescantError(f"expected an onnx.ModelProto, not {type(model).__name__}")
        if not cls.supports_device(device):
            raise DescantError(f"the device {device!r} is not supported")
        return _Prepared(model, kwargs.get("backend", "interpreter"))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise DescantError(f"the node has {counted(len(names), 'input')}, not {len(inputs)}")
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(_array(value)) for name, value in given.items()}
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, outputs))
        model.opset_import[0].version = kwargs.pop("opset_version", model.opset_import[0].version)
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
run_model = _Backend.run_model
run_node = _Backend.run_node
supports_device = _Backend.supports_device
