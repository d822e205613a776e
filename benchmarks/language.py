"""How fast `generate_tabla` is, and how many nodes the optimisations save."""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
from measure import best_times, report

import descant
import descant.dsl as pm
from descant import models

SIZED = {
    "linear(784)": models.linear(784),
    "linear_inference(784)": models.linear_inference(784),
    "logistic(784)": models.logistic(784),
    "svm(784)": models.svm(784),
    "reco(138, 130, 10)": models.reco(138, 130, 10),
    "backprop(61, 128, 4)": models.backprop(61, 128, 4),
    "conv(1, 3, 8, 8, 4, 3, 3, pad=1)": models.conv(1, 3, 8, 8, 4, 3, 3, pad=1),
    "fft(32)": models.fft(32),
    "svm_wifi(139, 325)": models.svm_wifi(139, 325),
    "svm_wifi_inference(139, 325)": models.svm_wifi_inference(139, 325),
}


def speed(output: Path) -> None:
    """Values are given as PolyMath's programs give them: one dict entry for each element."""
    rng, label = np.random.default_rng(0), np.arange(325) == 7
    arrays = {"x_train": rng.integers(0, 50, 139), "weights": rng.integers(-3, 50, (139, 325))}
    arrays |= {"y_train": label * 1, "y_train_inv": 1 - label}
    context = {
        f"{name}/{name}{index}": array[index]
        for name, array in arrays.items()
        for index in np.ndindex(array.shape)
    }

    def generate():
        graph, sizes = (
            models.svm_wifi(learning_rate=0.0001),
            {"n_features": 139, "n_locations": 325},
        )
        return pm.generate_tabla(graph, sizes, output, context_dict=context, add_kwargs=True)[0]

    nodes = list(generate())
    ours, dumps = best_times(7, generate, lambda: json.dumps(nodes))
    detail = f"{ours * 1e3:.0f} ms / {dumps * 1e3:.0f} ms for {len(nodes):,} nodes"
    report("svm_wifi with values, generate_tabla / json.dumps", ours / dumps, 5, detail)


def node_counts(output: Path) -> None:
    print("| Model | As written | `-O1` | `-O2` |\n|---|---|---|---|")
    for name, graph in SIZED.items():
        counts = [len(pm.generate_tabla(graph, {}, output, optimize=n)[0]) for n in range(3)]
        print(f"| `{name}` | " + " | ".join(f"{count:,}" for count in counts) + " |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", descant.DescantWarning)
    with tempfile.TemporaryDirectory() as folder:
        speed(Path(folder) / "graph.json")
        node_counts(Path(folder) / "graph.json")
