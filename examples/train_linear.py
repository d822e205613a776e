"""Compile one step of linear regression to a TABLA graph, and train by running that graph.

Usage: python examples/train_linear.py [FOLDER]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx

import descant

STEP = """
<ir_version: 10, opset_import: ["": 12]>
linear (float[3] x, float y, float[3] w) => (float[3] new_w) <float mu = {0.125}> {
    products = Mul(w, x)
    h = ReduceSum<keepdims = 0>(products)
    error = Sub(h, y)
    gradient = Mul(error, x)
    step = Mul(mu, gradient)
    new_w = Sub(w, step)
}
"""


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    truth = np.array([2.0, -3.0, 0.5])
    samples = rng.uniform(-1, 1, (24, 3))
    labels = samples @ truth
    weights = np.zeros(3)

    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(STEP), folder / "linear.onnx")
    np.savez(folder / "sample.npz", x=samples[0], y=labels[0], w=weights)
    # This run is in real numbers, so it does not matter that the integer machine cannot hold mu.
    with warnings.catch_warnings(action="ignore", category=descant.DescantWarning):
        descant.save(descant.load(folder / "linear.onnx"), folder / "linear.json")
    print(f"Compiled {folder / 'linear.onnx'} to {folder / 'linear.json'}")

    step = descant.compile(descant.load(folder / "linear.json"), backend="tabla")
    for epoch in range(8):
        print(f"epoch {epoch}: loss {np.mean((samples @ weights - labels) ** 2):.6f}")
        for x, y in zip(samples, labels, strict=True):
            weights = step({"x": x, "y": y, "w": weights})["new_w"]
    print(f"learnt {weights.round(2)}, and the data came from {truth}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
