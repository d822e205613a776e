"""A part of an ONNX model, with its own nodes, for another runtime to run."""

from collections.abc import Mapping
from dataclasses import dataclass

import onnx

from descant.frontends.onnx.checks import names_read
from descant.frontends.onnx.importer import OnnxModel
from descant.ir.signature import Port
from descant.support.arrays import Array


def _described(port: Port) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(port.dtype)
    return onnx.helper.make_tensor_value_info(port.name, element, port.shape)


@dataclass(frozen=True)
class Original:
    """The ONNX that a model was imported from, and the values of the inputs that it built in."""

    model: OnnxModel
    built_in: Mapping[str, Array]

    def cut(self, outputs: Mapping[str, Port], known: Mapping[str, Port]) -> onnx.ModelProto | None:
        """The nodes that lead to some tensors from those that are known, if all are the model's."""
        weights, needed = {**self.model.weights, **self.built_in}, dict.fromkeys(outputs)
        nodes: list[onnx.NodeProto] = []
        made = {name for node in self.model.nodes for name in node.output}
        if not outputs.keys() <= made | known.keys() | weights.keys():
            return None
        for node in reversed(self.model.nodes):
            if any(name in needed and name not in known for name in node.output):
                nodes.append(node)
                needed |= dict.fromkeys(names_read(node))
        inside = {name for node in nodes for name in node.output}
        declared = {each.name: each for each in self.model.output_types}
        graph = onnx.helper.make_graph(
            nodes[::-1],
            "main",
            [
                _described(port)
                for name, port in known.items()
                if name in needed and name not in inside
            ],
            # Only the model itself knows of labels, and of maps from them.
            [
                declared[name] if name in declared else _described(port)
                for name, port in outputs.items()
            ],
            [
                onnx.numpy_helper.from_array(weights[name], name)
                for name in needed
                if name in weights and name not in known
            ],
        )
        opsets = [onnx.helper.make_opsetid(*each) for each in self.model.opsets.items()]
        version = max(self.model.ir_version, onnx.IR_VERSION_2019_1_22)
        return onnx.helper.make_model(
            graph,
            opset_imports=opsets,
            functions=[*self.model.functions.values()],
            ir_version=version,
        )
