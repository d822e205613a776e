"""A runtime with a bug to hunt: it is onnxruntime, except that it takes Relu for LeakyRelu."""

import onnx
import onnxruntime.backend


def prepare(model: onnx.ModelProto):
    for node in model.graph.node:
        if node.op_type == "Relu":
            node.op_type = "LeakyRelu"
    return onnxruntime.backend.prepare(model)
