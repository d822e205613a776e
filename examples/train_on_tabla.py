"""Train a float classifier in the integers of the TABLA machine, and in floats beside it.

Usage: python examples/train_on_tabla.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import descant

MODEL = """
<ir_version: 10, opset_import: ["": 18]>
logistic (float[batch, 30] x) => (float[batch, 1] y) {
    score = Gemm(x, w, b)
    y = Sigmoid(score)
}
"""


def main(folder: Path) -> None:
    features, labels = load_breast_cancer(return_X_y=True)
    features = ((features - features.mean(0)) / features.std(0)).astype(np.float32)
    x, unseen, target, truth = train_test_split(features, labels, test_size=0.3, random_state=0)
    data = {"x": x, "target": target.astype(np.float32)}

    proto = onnx.parser.parse_model(MODEL)
    for name, shape in ("w", (30, 1)), ("b", (1,)):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(shape, "f"), name))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, folder / "logistic.onnx")
    np.savez(folder / "cancer.npz", **data)

    print(f"Logistic regression on {len(x)} tumours, judged on {len(unseen)} others")
    model, sgd = descant.load(folder / "logistic.onnx"), descant.SGD(learning_rate=0.02)
    for backend, arithmetic in ("interpreter", "floats"), ("tabla", "TABLA's integers"):
        trained = descant.train(
            model, data, "binary_cross_entropy", sgd, epochs=3, batch_size=1, backend=backend
        )
        predicted = descant.compile(trained)({"x": unseen})["y"][:, 0] > 0.5
        print(f"trained in {arithmetic}: {np.mean(predicted == truth):.1%} correct")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
