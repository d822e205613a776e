"""Check every TABLA benchmark against onnxruntime, up to the one of 14 million nodes.

Each is run in every dialect and from its JSON, and the JSON is checked, a line at a time, against
the rules of the hardware's back end. It takes a few minutes and 5 GB.
"""

import tempfile
from array import array
from pathlib import Path

import numpy as np
import onnxruntime
import orjson
from measure import corpus

import descant

OPCODES = {"+", "-", "*", ">", "sigmoid"}


def check_rules(path: Path, result_elements: int) -> int:
    down, up = array("q"), array("q")
    weights: set[int] = set()
    results: list[int] = []
    with path.open("rb") as stream:
        nodes = (orjson.loads(line.rstrip(b",\n")) for line in stream if line.startswith(b"{"))
        for count, node in enumerate(nodes):
            id, parents, children = node["id"], node["parents"], node["children"]
            assert id == count and bool(children) == (id != 1)
            down.extend(id << 32 | child for child in children)
            up.extend(parent << 32 | id for parent in parents)
            if id == 1:
                sink = parents
            elif parents == [0]:
                assert 1 not in children
                weights.update([id] if node["dataType"] == "state" else [])
            elif id:
                assert node["operation"] in OPCODES and max(parents) < id
                if 1 in children:
                    assert node["dataType"] == "state" and children == [1] and parents[0] in weights
                    results.append(id)
    assert np.array_equal(np.sort(down), np.sort(up))
    assert sorted(sink) == results and len(results) == result_elements
    return count + 1


def check(path: Path, output: Path) -> None:
    model, rng = descant.load(path), np.random.default_rng(0)
    inputs = {
        port.name: rng.standard_normal(port.shape, np.float32) * 0.1
        for port in model.inputs
        if port.default is None
    }
    onnxruntime.set_default_logger_severity(3)
    expected = onnxruntime.InferenceSession(path).run(None, inputs)
    descant.save(model, output)
    count = check_rules(output, sum(port.size for port in model.outputs))
    runs = [descant.compile(model.lower(stage)) for stage in ("graph", "dataflow", "tabla")]
    runs += [descant.compile(model, "tabla"), descant.compile(descant.load(output))]
    worst = max(
        float(np.abs(actual - wanted).max() / np.abs(wanted).max())
        for run in runs
        for actual, wanted in zip(run(inputs).values(), expected, strict=True)
    )
    print(f"{path.stem:28} {count:12,} nodes, error {worst:.1e} of the largest result")
    assert worst < 1e-4


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for model_path in sorted(corpus().glob("onnx/verigood-tabla/*.onnx")):
            check(model_path, Path(folder) / "graph.json")
