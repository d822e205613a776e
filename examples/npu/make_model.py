"""Writes a small ONNX model that uses the custom operator, and inputs for it."""

import numpy as np
import onnx

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21, "com.example": 1]>
    classifier (float[8, 32] x) => (float[8, 10] y) {
        [embed] h = Gemm(x, w1, b1)
        [glu] g = com.example.SwiGLU<beta = 1.5>(h, gate, up)
        [head] scores = Gemm(g, w2, b2)
        [softmax] y = Softmax(scores)
    }
""")
random = np.random.default_rng(0)
shapes = {"w1": (32, 24), "b1": 24, "gate": (24, 48), "up": (24, 48), "w2": (48, 10), "b2": 10}
for name, shape in shapes.items():
    weight = random.normal(0, 0.2, shape).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
onnx.save(model, "classifier.onnx")
np.savez("x.npz", x=random.normal(size=(8, 32)).astype(np.float32))
