"""Fixed point against the same programs in floats, and the simulator against the interpreter."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from sklearn import datasets
from support import learning, oracles

import descant
import descant.dsl as pm
from descant import DescantError, DescantWarning, models
from descant.api.fixed_point import streams_of, to_fixed_point
from descant.passes.fixed_point.machines import FixedPointMachine
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.steps import named


def fixed(model, data, epochs=1):
    return descant.quantize(model, data, precision="fixed", epochs=epochs)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regression", "logistic", "svm", "recommender"])
def test_the_machine_learns_as_floats_do(name):
    task = getattr(learning, name)()
    step = fixed(task.step, task.data, task.epochs)
    done = descant.simulate(descant.schedule(step), task.data, task.epochs)
    expected = task.score(task.in_floats())
    tolerance = {"abs": 0.01} if name in ("logistic", "svm") else {"rel": 0.05}
    assert task.score(done.results) == pytest.approx(expected, **tolerance) and not done.overflows
    for state, array in replace(task, step=step).in_floats().items():
        np.testing.assert_array_equal(done.results[state], array)


def elementwise(formula):
    with pm.Node(name="g") as graph:
        x, z, i = pm.input("x", shape=4), pm.input("z", shape=4), pm.index(0, 3)
        pm.output("y", shape=4)[i] = formula(x[i], z[i], i)
    return descant.load(graph)


FORMULAS = {
    "products": lambda x, z, i: x * z * x - 0.3 * z,
    "sum": lambda x, z, i: x * pm.sum([i], x * z),
    "sigmoid": lambda x, z, i: pm.sigmoid(3 * x) * z,
    "root": lambda x, z, i: pm.sqrt(x * x + z),
    "quotient": lambda x, z, i: x / z,
    "softmax": lambda x, z, i: pm.exp(x) / pm.sum([i], pm.exp(x)) + z / 100,
    "choice": lambda x, z, i: pm.where(x > 0, x, 0.1 * x) + z,
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("scale", [1, 1e-3])
@pytest.mark.slow
def test_a_program_in_index_notation(name, scale):
    model, rng = elementwise(FORMULAS[name]), np.random.default_rng(0)
    data = {"x": rng.normal(0, scale, (40, 4)), "z": rng.uniform(scale, 4 * scale, (40, 4))}
    converted = descant.quantize(model, data)

    def outputs(run):
        return np.array([run({n: x[k] for n, x in data.items()})["y"] for k in range(40)])

    expected, found = outputs(descant.compile(model)), outputs(descant.compile(converted))
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)
    np.testing.assert_array_equal(outputs(descant.compile(converted, "tabla")), found)
    done = descant.simulate(descant.schedule(converted), data)
    np.testing.assert_array_equal(done.results["y"], found)


@pytest.mark.parametrize("name", FORMULAS)
def test_preparing_keeps_the_results(name):
    model, data = elementwise(FORMULAS[name]), {"x": [1, -2, 0.5, 3], "z": [2, 1, 4, 0.25]}
    prepared = model.with_module(after_passes(model.module, named("prepare-fixed-point")))
    np.testing.assert_allclose(*(descant.compile(x)(data)["y"] for x in (model, prepared)))


def linear_data(count=60):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 3))
    return {"x": x, "y": x @ [2, -3, 0.5], "w": np.zeros(3)}


def test_the_passes_run_from_files(cli):
    descant.save(descant.load(models.linear(3, mu=0.05)), "m.mlir")
    np.savez("data.npz", **linear_data())
    passes = 'prepare-fixed-point,record-ranges{inputs="data.npz" epochs=2},convert-to-fixed-point'
    opt = Path(sys.executable).with_name("descant-opt")
    subprocess.run([opt, "m.mlir", "-p", passes, "-o", "fixed.mlir"], check=True)
    assert cli(*"schedule fixed.mlir -o p".split()).exit_code == 0
    assert cli(*"simulate p --inputs data.npz --epochs 2 -o w.npz".split()).exit_code == 0
    with np.load("w.npz") as found:
        np.testing.assert_allclose(found["w"], [2, -3, 0.5], atol=0.05)


@pytest.mark.parametrize("suffix", ["mlir", "json"])
def test_a_saved_step_keeps_its_formats(cli, suffix):
    descant.save(descant.load(models.linear(3, mu=0.05)), "m.mlir")
    np.savez("data.npz", **linear_data())
    result = cli(*f"quantize m.mlir --inputs data.npz --epochs 2 -o fixed.{suffix}".split())
    assert result.exit_code == 0 and re.search(r"\nw +state +\S+ +\d+", result.stdout)
    program = descant.schedule(descant.load(f"fixed.{suffix}"))
    found = descant.simulate(program, linear_data(), 2).results["w"]
    np.testing.assert_allclose(found, [2, -3, 0.5], atol=0.05)


def test_updates_that_round_to_zero_are_warned_of():
    data = linear_data() | {"w": np.array([900.0, 0, 0])}
    with pytest.warns(DescantWarning, match="of the updates of 'w' round to zero"):
        fixed(descant.load(models.linear(3, mu=1e-6)), data)


def test_data_beyond_the_calibration_never_wraps_silently():
    step, data = descant.load(models.linear(3, mu=0.05)), linear_data()
    program = descant.schedule(fixed(step, data))
    with pytest.raises(DescantError, match="far beyond the data that its format was chosen for"):
        descant.simulate(program, data | {"x": data["x"] * 1e6})
    with pytest.warns(DescantWarning, match="on the machine, sample"):
        assert descant.simulate(program, data | {"x": data["x"] / 30}, 400).overflows


def test_a_machine_with_cheap_shifts_rescales_more_and_loses_less():
    task = learning.logistic()
    streams = streams_of(task.step, [{name: x[:60] for name, x in task.data.items()}])
    stock = to_fixed_point(task.step, streams).report
    shifting = to_fixed_point(task.step, streams, FixedPointMachine(16, 32, 32, 0, 0, 0)).report
    rescales = [sum(len(x.rescaled_to) for x in each.tensors) for each in (stock, shifting)]
    assert rescales[0] < rescales[1] and stock.results[0].snr < shifting.results[0].snr


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (models.linear(3, mu=50), linear_data(400), "not finite.*lower learning rate"),
        (models.linear(3), {"x": np.ones((2, 3)), "w": np.zeros(3)}, "no value is given for 'y'"),
        (models.linear(3), [], "takes its ranges from data"),
    ],
)
def test_what_has_no_ranges_is_refused(model, data, cause):
    with pytest.raises(DescantError, match=cause):
        fixed(descant.load(model), data)


@pytest.mark.parametrize("batch", [1, "n"])
@pytest.mark.slow
def test_the_commands_train_a_float_model(cli, batch):
    x, unseen, y, _ = learning.split(datasets.load_breast_cancer)
    onnx.save(learning.linear_model(30, "Sigmoid", batch), "m.onnx")
    np.savez("data.npz", x=x[:120], target=np.float32(y[:120]))
    options = "m.onnx --inputs data.npz --learning-rate 0.03 --batch-size 1"
    result = cli(*f"train {options} --loss binary_cross_entropy --backend tabla -o t.onnx".split())
    before, after = map(float, re.findall(r"the loss per sample is (\S+)", result.stdout))
    assert before == pytest.approx(np.log(2), abs=1e-3) and after < 0.2
    assert cli(*f"train {options} --loss binary_cross_entropy -o f.onnx".split()).stdout
    trained, in_floats = onnx.load("t.onnx"), onnx.load("f.onnx")
    for sample in unseen[:20, None]:
        pair = (oracles.run_onnxruntime(each, {"x": sample})["y"] for each in (trained, in_floats))
        np.testing.assert_allclose(*pair, atol=0.02)

    assert cli(*f"schedule {options} --train binary_cross_entropy -o p".split()).exit_code == 0
    assert cli(*"simulate p --inputs data.npz -o weights.npz".split()).exit_code == 0
    with np.load("weights.npz") as found:
        for each in trained.graph.initializer:
            np.testing.assert_array_equal(onnx.numpy_helper.to_array(each), found[each.name])


@pytest.mark.parametrize(
    ("optimizer", "batch"), [(descant.SGD(0.02), 4), (descant.SGD(0.01, momentum=0.5), 1)]
)
def test_train_gives_the_weights_of_the_interpreter(optimizer, batch):
    data, model = linear_data(), descant.load(learning.linear_model(3, batch="n"))
    data = {"x": np.float32(data["x"]), "target": np.float32(data["y"])}
    options = {"optimizer": optimizer, "epochs": 3, "batch_size": batch, "shuffle": True}
    pair = [descant.train(model, data, backend=x, **options) for x in ("interpreter", "tabla")]
    expected, found = (descant.compile(each)({"x": data["x"]})["y"] for each in pair)
    np.testing.assert_allclose(found, expected, atol=0.1)
    assert np.abs(expected).max() > 3 and "rescale" in str(pair[1].report)


def test_a_parameter_that_its_format_cannot_hold_is_warned_of():
    program = descant.schedule(fixed(descant.load(models.linear(3, mu=0.05)), linear_data()))
    with pytest.warns(DescantWarning, match="'mu' is 1e-06, which its format holds as 0"):
        descant.simulate(program, linear_data() | {"mu": 1e-6})


@pytest.mark.slow
def test_the_manuals_example(cli):
    root = Path(__file__).parents[2]
    demo = [sys.executable, root / "examples/train_on_tabla.py", "."]
    shown = subprocess.run(demo, check=True, capture_output=True, text=True).stdout
    floats, integers = map(float, re.findall(r"([\d.]+)% correct", shown))
    assert floats > 95 and abs(floats - integers) <= 1
    page = (root / "docs/guides/fixed-point.md").read_text("utf-8")
    for line in re.findall(r"^descant (.*)", page, re.M):
        assert cli(*line.split()).exit_code == 0
