"""Rewriting an ONNX file with new values for its weights."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from descant.backends.onnx.files import write_proto
from descant.frontends.onnx.protos import ModelFolder, read_model, to_array
from descant.passes.autodiff.weights import STATISTICS
from descant.support.arrays import Array


def write_with_weights(source: Path, weights: Mapping[str, Array], path: Path) -> bool:
    """Writes nothing, and returns false, unless each weight has its place in the file."""
    model = read_model(source)
    placed = {each.name for each in (*model.graph.initializer, *model.graph.input)}
    for node in model.graph.node:
        for operand, suffix in STATISTICS.items() if node.op_type == "BatchNormalization" else ():
            if (name := f"{node.name or node.output[0]}.{suffix}") in weights.keys() - placed:
                node.input[operand] = name
                placed.add(name)
    has_subgraphs = any(a.type == a.GRAPH for node in model.graph.node for a in node.attribute)
    is_external = any(t.data_location == t.EXTERNAL for t in model.graph.initializer)
    if not placed.issuperset(weights) or (has_subgraphs and is_external):
        return False
    folder = ModelFolder(source)
    arrays = {tensor.name: to_array(tensor, folder) for tensor in model.graph.initializer}
    del model.graph.initializer[:]
    if model.ir_version < onnx.IR_VERSION_2019_1_22:
        # Before IR version 4 each initialiser had to be listed as an input. Since then, listing it
        # makes it a real input.
        inputs = [each for each in model.graph.input if each.name not in arrays]
        del model.graph.input[:]
        model.graph.input.extend(inputs)
        model.ir_version = onnx.IR_VERSION_2019_1_22
    write_proto(model, {**arrays, **weights}, path)
    return True
