"""The public TABLA benchmarks. `benchmarks/check_corpus.py` covers those too large for here."""

import numpy as np
import pytest
from support import oracles
from support.levels import assert_same, check_every_level, check_import_and_export, random_inputs

import descant

SMALL = ["linear54", "linear200", "logistic54", "logistic200", "svm54", "svm200"]
MEDIUM = [
    "linear8000",
    "linear16384",
    "logistic2000",
    "logistic6033",
    "svm1740",
    "svm7129",
    "backprop61-128-4",
    "backprop64-128-10",
    "recommender138_130_10",
    "recommender1682_943_10",
]
LARGE = [
    "backprop351-1000-40",
    "backprop784-784-10",
    "recommender2113_10197_20",
    "recommender480189_17770_10",
]


@pytest.mark.parametrize("name", SMALL + MEDIUM)
@pytest.mark.slow
def test_benchmark_matches_onnxruntime(name, corpus, tmp_path):
    path = corpus / "onnx/verigood-tabla" / f"{name}.onnx"
    model = descant.load(path)
    assert all(port.role == "state" for port in model.outputs)
    inputs = random_inputs(model, scale=0.2)
    expected = oracles.run_onnxruntime(path, inputs)
    check_every_level(model, inputs, expected, tmp_path, tolerance=1e-4, small=name in SMALL)


@pytest.mark.parametrize("name", LARGE)
def test_large_benchmark_matches_onnxruntime_in_each_dialect(name, corpus):
    path = corpus / "onnx/verigood-tabla" / f"{name}.onnx"
    model = descant.load(path)
    inputs = random_inputs(model, scale=0.05)
    expected = oracles.run_onnxruntime(path, inputs)
    for stage in ("graph", "dataflow", "tabla"):
        assert_same(descant.compile(model.lower(stage))(inputs), expected, stage, 1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("linear_55", lambda x, y, w: (w @ x - y) * x),
        ("svm_54", lambda x, y, w: (y * (w @ x) > y) * -y * x),
    ],
)
def test_files_with_untyped_outputs_match_numpy(name, step, seed, corpus, tmp_path):
    model = descant.load(corpus / "onnx/polymath" / f"{name}.onnx")
    inputs = random_inputs(model, seed)
    expected = inputs["W:0"] - step(inputs["x:0"], inputs["y:0"], inputs["W:0"])
    check_every_level(model, inputs, {model.outputs[0].name: expected}, tmp_path)


def test_linear54_has_the_nodes_of_the_formula(corpus, tmp_path):
    descant.save(descant.load(corpus / "onnx/verigood-tabla/linear54.onnx"), tmp_path / "m.json")
    nodes = oracles.read_nodes(tmp_path / "m.json")
    assert oracles.operator_counts(nodes) == {"*": 3 * 54, "+": 53, "-": 55}
    assert len(nodes) == 270 + 2 * 54 + 2 + 2


@pytest.mark.parametrize("backend", ["interpreter", "tabla"])
def test_generated_graphs_give_their_recorded_results(backend, corpus):
    checked = 0
    for path in sorted(corpus.glob("generated/*.json")):
        recorded = path.with_name(path.name.split(".")[0] + ".npz")
        if not recorded.exists():
            continue
        with np.load(recorded) as arrays:
            inputs = {key[3:]: arrays[key] for key in arrays if key.startswith("in_")}
            expected = {key[9:]: arrays[key] for key in arrays if key.startswith("expected_")}
        results = descant.compile(descant.load(path), backend)(inputs)
        assert len(results) == len(expected)
        for name, array in expected.items():
            actual = results[name] if name in results else results["output"].reshape(array.shape)
            np.testing.assert_allclose(actual, array, 1e-6, err_msg=path.name)
        checked += 1
    assert checked >= 20


@pytest.mark.parametrize("folder", ["dfg-old", "dfg-verigood", "generated"])
@pytest.mark.slow
def test_foreign_graphs_match_a_plain_evaluation(folder, corpus, tmp_path):
    paths = sorted(corpus.glob(f"{folder}/*.json"))
    assert paths
    for path in paths:
        model, nodes = descant.load(path), oracles.read_nodes(path)
        inputs = random_inputs(model)
        values = oracles.evaluate_nodes(nodes, inputs)
        by_id = {node["id"]: node for node in nodes}
        outputs, states = [], {}
        for node in map(by_id.get, by_id[1]["parents"]):
            if node["dataType"] == "output":
                outputs.append(values[node["id"]])
            elif node["dataType"] != "temp":
                states[node["parents"][0]] = values[node["id"]]
        expected = [states[leaf] for leaf in sorted(states)] + outputs
        results = descant.compile(model)(inputs)
        actual = np.concatenate([array.ravel() for array in results.values()])
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-12, err_msg=path.name)
        check_every_level(model, inputs, results, tmp_path, small=len(nodes) < 200)


@pytest.mark.parametrize(
    ("name", "shape"), [("backprop_784", (1, 1, 28, 28)), ("logreg_iris", (1, 4))]
)
def test_polymaths_other_models(name, shape, corpus, tmp_path):
    path = corpus / f"onnx/polymath/{name}.onnx"
    x = np.random.default_rng(0).random(shape, np.float32)
    check_import_and_export(path, {descant.load(path).inputs[0].name: x}, tmp_path)


def test_weights_that_do_not_fit_the_declared_input_are_refused(corpus):
    good = ("backprop_784", "logreg_iris", "linear_55", "svm_54")
    paths = [path for path in corpus.glob("onnx/polymath/*.onnx") if path.stem not in good]
    assert len(paths) == 10
    for path in paths:
        width = path.stem.split("_")[1]
        with pytest.raises(descant.DescantError, match=f"for 4 features, .* declared with {width}"):
            descant.load(path)
