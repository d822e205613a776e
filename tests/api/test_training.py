import runpy
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import digits, oracles
from support.digits import with_weights

import descant
import descant.passes
from descant import models
from descant.api.training.checkpoints import Checkpoint
from descant.builder import Graph

ROOT = Path(__file__).parents[2]
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(12, 3)).astype(np.float32), RNG.normal(size=(3, 4)).astype(np.float32)
LABELS, TARGET = RNG.integers(0, 4, 12), RNG.uniform(size=(12, 4)).astype(np.float32)


def layer(activation="Identity", batch="N"):
    text = (
        f"(float[{batch},3] x) => (float[{batch},4] y) {{ z = MatMul(x, w) y = {activation}(z) }}"
    )
    return with_weights(text, w=W)


def softmax(z):
    return np.exp(z) / np.exp(z).sum(1, keepdims=True)


Z, ONE_HOT = X @ W, np.eye(4)[LABELS]
P, SIGNS = 1 / (1 + np.exp(-Z)), np.sign(TARGET - 0.5)
CROSS_ENTROPY = -np.log(softmax(Z)[range(12), LABELS]).sum(), softmax(Z) - ONE_HOT


@pytest.mark.parametrize(
    ("activation", "loss", "target", "value", "slope"),
    [
        ("Identity", "regression", TARGET, np.square(Z - TARGET).sum() / 2, Z - TARGET),
        ("Identity", "hinge", SIGNS, np.maximum(1 - SIGNS * Z, 0).sum(), -SIGNS * (SIGNS * Z < 1)),
        ("Identity", "softmax_cross_entropy", LABELS, *CROSS_ENTROPY),
        ("Identity", "softmax_cross_entropy", LABELS[:, None], *CROSS_ENTROPY),
        ("Softmax", "cross_entropy", LABELS, *CROSS_ENTROPY),
        ("Softmax", "cross_entropy", ONE_HOT, *CROSS_ENTROPY),
        (
            "Sigmoid",
            "binary_cross_entropy",
            TARGET,
            -(TARGET * np.log(P) + (1 - TARGET) * np.log(1 - P)).sum(),
            P - TARGET,
        ),
    ],
)
def test_a_loss_against_numpy(activation, loss, target, value, slope):
    run = descant.compile(descant.differentiate(descant.load(layer(activation)), loss, record=True))
    results = run({"x": X, "target": target})
    assert list(results) == ["loss", "y", "grad_x", "grad_w"]
    assert results["loss"] == pytest.approx(value, 1e-5)
    np.testing.assert_allclose(results["grad_w"], X.T @ slope, 1e-4, 1e-5)
    assert not run.state


@pytest.mark.parametrize(
    ("activation", "loss", "target"),
    [("Sigmoid", "binary_cross_entropy", ONE_HOT), ("Softmax", "cross_entropy", LABELS)],
)
def test_a_saturated_probability_still_learns(activation, loss, target):
    step = descant.differentiate(descant.load(layer(activation)), loss, record=True)
    results = descant.compile(step)({"x": X * 1000, "target": target})
    assert np.isfinite(results["loss"]) and np.isfinite(results["grad_w"]).all()
    assert results["grad_w"].any()


@pytest.mark.parametrize("label", [-1, 4])
def test_a_label_that_is_no_class_is_an_error(label):
    run = descant.compile(descant.differentiate(descant.load(layer()), "softmax_cross_entropy"))
    with pytest.raises(descant.DescantError, match="outside an axis of size 4"):
        run({"x": X[:1], "target": [label]})


def test_adam_against_its_formulas():
    run = descant.compile(
        descant.differentiate(descant.load(layer()), optimizer=descant.Adam(0.1, l2=0.5))
    )
    w, mean, square = W.astype(float), 0, 0
    for t in range(1, 8):
        run({"x": X, "target": TARGET})
        g = X.T @ (X @ w - TARGET) + 0.5 * w
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
        w -= 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    np.testing.assert_allclose(run.state["w"], w, 1e-5, 1e-6)


def test_l1_pushes_a_zero_weight_down():
    g = Graph()
    g.output("y", g.input("x", (2,)) * g.weight("w", [0.0, -1.0]))
    run = descant.compile(descant.differentiate(g.build(), optimizer=descant.SGD(1, l1=0.25)))
    assert run({"x": [0, 0], "target": [0, 0]})["w"].tolist() == [-0.25, -0.75]


def normalised(**shared):
    statistics = ", ".join(shared.get(name, name) for name in ("mean", "variance"))
    text = f"""(float[N,3] x) => (float[N,3] y) {{
        [norm] y = BatchNormalization<momentum=0.75>(x, gain, shift, {statistics})
    }}"""
    values = {"gain": np.ones(3), "shift": np.zeros(3), "mean": np.zeros(3), "variance": np.ones(3)}
    return with_weights(text, **{name: x for name, x in values.items() if name not in shared})


def test_batch_norm_trains_on_the_batch_and_keeps_running_statistics():
    model = descant.load(normalised())
    run = descant.compile(descant.differentiate(model))
    results = run({"x": X, "target": TARGET[:, :3]})
    np.testing.assert_allclose(results["y"], (X - X.mean(0)) / np.sqrt(X.var(0) + 1e-5), 1e-5, 1e-6)
    np.testing.assert_allclose(run.state["mean"], 0.25 * X.mean(0), 1e-5)
    np.testing.assert_allclose(run.state["variance"], 0.75 + 0.25 * X.var(0), 1e-5)
    assert descant.gradcheck(model, {"x": X, "target": TARGET[:, :3]}, loss="regression").passed
    with pytest.raises(descant.DescantError, match=r"'norm'.*a batch of more than one"):
        run({"x": X[:1], "target": TARGET[:1, :3]})


def test_statistics_that_share_an_initialiser_are_kept_apart(cli):
    np.savez("data.npz", x=X, target=TARGET[:, :3])
    outputs = []
    for model in (normalised(), normalised(mean="shift", variance="gain")):
        onnx.save(model, "m.onnx")
        options = "--loss regression --batch-size 4 -o out.onnx".split()
        assert cli("train", "m.onnx", "--inputs", "data.npz", *options).exit_code == 0
        outputs.append(oracles.run_onnxruntime("out.onnx", {"x": X})["y"])
    np.testing.assert_array_equal(*outputs)


def test_a_profile_from_before_batch_norm_was_an_op_still_applies():
    model = descant.load(ROOT / "tests/samples/batch_norm.onnx")
    small = descant.quantize(model, profile=ROOT / "tests/samples/batch_norm.profile.v1.json")
    assert all(layer.reason is None for layer in small.report.layers)
    inputs = {"x": np.linspace(-2, 2, 36, dtype=np.float32).reshape(2, 2, 3, 3)}
    expected = oracles.run_onnxruntime(model.source, inputs)["y"]
    np.testing.assert_allclose(descant.compile(small)(inputs)["y"], expected, atol=0.06)


VECTOR = "(float[54] x, float[54] w) => (float y) { h = MatMul(x, w) y = %s(h) }"
TWO_LAYERS = """(float[8] x, float[8,16] w1, float[16,3] w2) => (float[3] y) {
    z1 = MatMul(x, w1)  a1 = Sigmoid(z1)  z2 = MatMul(a1, w2)  y = Sigmoid(z2)
}"""
AS_GEMM = """(float[1,8] x, float[16,8] w1, float[3,16] w2) => (float[1,3] y) {
    z1 = Gemm<transB=1>(x, w1)  a1 = Sigmoid(z1)  z2 = Gemm<transB=1>(a1, w2)  y = Sigmoid(z2)
}"""
BY_HAND = {
    "linear": (VECTOR % "Identity", "regression", models.linear(54, mu=0.5)),
    "logistic": (VECTOR % "Sigmoid", "binary_cross_entropy", models.logistic(54, mu=0.5)),
    "svm": (VECTOR % "Identity", "hinge", models.svm(54, mu=0.5)),
    "backprop": (TWO_LAYERS, "binary_cross_entropy", models.backprop(8, 16, 3, mu=0.5)),
    "backprop as Gemm": (AS_GEMM, "binary_cross_entropy", models.backprop(8, 16, 3, mu=0.5)),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_a_derived_tabla_step_is_as_good_as_the_one_written_out(cli, name):
    text, loss, program = BY_HAND[name]
    onnx.save(oracles.parse_onnx(text), "m.onnx")
    written = descant.load(program)
    weights = [port.name for port in written.outputs]
    options = ["--train", loss, "--learning-rate", 0.5, *(f"--wrt={w}" for w in weights)]
    result = cli("compile", "m.onnx", *options, "-O2", "-o", "step.json")
    assert result.exit_code == 0 and "warning: TABLA updates" not in result.stderr
    descant.save(written, "written.json", optimize=2)
    ours, theirs = (oracles.read_nodes(Path(f"{n}.json")) for n in ("step", "written"))
    oracles.check_back_end_rules(ours, sum(port.size for port in written.outputs))
    assert len(ours) <= len(theirs)
    assert set(oracles.operator_counts(ours)) <= set(oracles.operator_counts(theirs))

    step = descant.load("step.json")
    turn = np.transpose if "Gemm" in name else np.asarray
    for seed in range(4):
        rng = np.random.default_rng(seed)
        given = {p.name: rng.normal(size=p.shape) / 3 for p in written.inputs if p.default is None}
        given["y"] = np.sign(given["y"]) if name == "svm" else given["y"]
        expected = descant.compile(written)(given)
        given = {**given, **{w: turn(given[w]) for w in weights}, "target": given.pop("y")}
        shaped = {p.name: given[p.name].reshape(p.shape) for p in step.inputs if p.name in given}
        for key, actual in descant.compile(step)(shaped).items():
            np.testing.assert_allclose(turn(actual), expected[key], 1e-5, 1e-6)


def test_a_forward_program_becomes_a_tabla_step(tmp_path):
    step = descant.differentiate(descant.load(models.linear_inference(5)), optimizer=descant.SGD(1))
    descant.save(step, tmp_path / "step.json", optimize=2)
    descant.save(descant.load(models.linear(5)), tmp_path / "written.json", optimize=2)
    ours, theirs = (oracles.read_nodes(tmp_path / f"{n}.json") for n in ("step", "written"))
    assert oracles.operator_counts(ours) == oracles.operator_counts(theirs)


@pytest.mark.parametrize("suffix", [".mlir", ".json"])
def test_a_step_survives_a_file(tmp_path, suffix):
    step = descant.differentiate(
        descant.load(layer("Sigmoid", 12)), "binary_cross_entropy", descant.Adam()
    )
    descant.save(step, tmp_path / f"step{suffix}")
    runs = [descant.compile(each) for each in (step, descant.load(tmp_path / f"step{suffix}"))]
    for run in runs * 3:
        run({"x": X, "target": TARGET})
    np.testing.assert_allclose(runs[0].state["w"], runs[1].state["w"], 1e-5)


@pytest.fixture
def train(cli):
    onnx.save(layer(), "m.onnx")
    np.savez("a.npz", x=X[:7], target=TARGET[:7])
    np.savez("b.npz", x=X[7:], target=TARGET[7:])
    return lambda options: cli(
        *f"train m.onnx --inputs a.npz b.npz --loss regression {options}".split()
    )


def test_batches_wrap_round_and_divide_the_gradient(train):
    assert train("--batch-size 5 --steps 4 -o out.onnx").exit_code == 0
    w = W
    for step in range(4):
        rows = np.arange(5 * step, 5 * step + 5) % 12
        w = w - 0.01 * X[rows].T @ (X[rows] @ w - TARGET[rows]) / 5
    np.testing.assert_allclose(
        oracles.run_onnxruntime("out.onnx", {"x": X})["y"], X @ w, 1e-5, 1e-6
    )


@pytest.mark.parametrize("optimizer", ["--optimizer adam", "--momentum 0.9"])
def test_a_resumed_run_is_exactly_an_unbroken_one(train, optimizer):
    options = f"{optimizer} --batch-size 5 --shuffle --seed 3"
    assert train(f"{options} --steps 11 --checkpoint whole").exit_code == 0
    assert train(f"{options} --steps 4 --checkpoint parts --resume").exit_code == 0
    result = train(f"{options} --steps 11 --checkpoint parts --resume")
    assert (result.stderr, "resumed after step 4" in result.stdout) == ("", True)
    assert Path("whole").read_bytes() == Path("parts").read_bytes()
    assert "another 'shuffle'" in train(f"{options} --seed 4 --checkpoint parts --resume").stderr
    assert "another model or optimizer" in train("--checkpoint parts --resume").stderr


def test_a_loss_that_is_no_number_stops_the_run_and_keeps_the_checkpoint(train):
    result = train(
        "--learning-rate 30 --steps 99 --checkpoint run --checkpoint-every 2 -o out.onnx"
    )
    kept = Checkpoint.read("run")
    assert result.exit_code == 2 and f"run keeps step {kept.step}" in result.stderr
    assert kept.step > 0 and np.isfinite(np.square(X @ kept.state["w"]).sum())
    assert not Path("out.onnx").exists()


def test_a_checkpoint_of_version_1_resumes(train):
    Path("run").write_bytes((ROOT / "tests/samples/checkpoint.v1.safetensors").read_bytes())
    options = "--optimizer adam --batch-size 5 --shuffle --steps 9"
    assert train(f"{options} --checkpoint run --resume").stderr == ""
    assert train(f"{options} --checkpoint whole").exit_code == 0
    np.testing.assert_allclose(*(Checkpoint.read(n).state["w"] for n in ("run", "whole")), 1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "to keep the work"),
        ("-o out.json", "written as .onnx or .mlir"),
        ("-o no/out.onnx", "a folder that exists"),
        ("--checkpoint newer", "give --resume"),
        ("--checkpoint short.npz --resume", "not a whole safetensors file"),
        ("--checkpoint newer --resume", "upgrade Descant"),
        ("-o out.onnx --wrt v", "no float input or weight 'v'"),
        ("-o out.onnx --momentum 1", "momentum must be"),
        ("-o out.onnx --learning-rate nan", "learning_rate must be"),
        ("-o out.onnx --optimizer adam --momentum 0.5", "momentum is for sgd"),
        ("-o out.onnx --shape x=4x3 --batch-size 5", "fixed at 4"),
        ("-o out.onnx --inputs short.npz", "'x' has 13, 'target' has 12"),
        ("-o out.onnx --inputs nan.npz", "of 'x' holds NaN"),
    ],
)
def test_bad_input_is_refused_before_any_work(train, monkeypatch, options, cause):
    np.savez("short.npz", x=X[:1])
    np.savez("nan.npz", x=X[:1] * np.nan, target=TARGET[:1])
    with monkeypatch.context() as patch:
        patch.setattr("descant.api.training.checkpoints.VERSION", 99)
        Checkpoint(0, {}, {}).save("newer")
    before = sorted(Path().iterdir())
    result = train(options)
    assert result.exit_code == 2 and cause in result.stderr
    assert sorted(Path().iterdir()) == before


def test_a_model_with_no_batch_axis_takes_one_sample_at_a_time(cli):
    Path("m.py").write_text("import descant.models\ngraph = descant.models.linear_inference(3)")
    np.savez("data.npz", x=X, target=X @ W[:, 0], w=np.zeros(3))
    options = "--loss regression --learning-rate 0.1 --epochs 90 -o out.mlir".split()
    assert cli("train", "m.py", "--inputs", "data.npz", *options).exit_code == 0
    np.testing.assert_allclose(descant.compile(descant.load("out.mlir")).state["w"], W[:, 0], 1e-4)


def test_gradcheck_exits_with_1_on_a_difference(cli, monkeypatch):
    onnx.save(layer("Tanh", 2), "m.onnx")
    assert (result := cli("gradcheck", "m.onnx")).exit_code == 0
    assert "12 of 12" in result.stdout
    monkeypatch.setattr(descant.passes.graph.TanhOp, "SLOPES", (lambda dy, y, x: dy * (1 - y),))
    assert (result := cli("gradcheck", "m.onnx", "--wrt", "w")).exit_code == 1
    assert "The worst is w[" in result.stdout


@pytest.mark.slow
def test_the_manuals_cnn_reaches_97_percent(cli):
    runpy.run_path(str(ROOT / "examples/digits_cnn.py"), run_name="__main__")
    page = (ROOT / "docs/guides/training.md").read_text("utf-8").replace("\\\n", "")
    command = next(line for line in page.splitlines() if line.startswith("descant train"))
    assert cli(*shlex.split(command)[1:]).exit_code == 0
    with np.load("held_out.npz") as file:
        held_out = dict(file)
    assert held_out["target"].tolist() == digits.data()[3].tolist()
    assert digits.accuracy(oracles.run_onnxruntime("trained.onnx", {"x": held_out["x"]})["y"]) >= 97


def test_a_scalar_weight_is_warned_of_and_can_be_frozen():
    text = "(float[3] x) => (float[3] y) { z = Mul(x, w) y = Min(z, limit) }"
    model = descant.load(with_weights(text, w=np.ones(3), limit=6.0))
    with pytest.warns(descant.DescantWarning, match="'limit' are trained too"):
        assert [*descant.compile(descant.differentiate(model)).state] == ["w", "limit"]
    assert [*descant.compile(descant.differentiate(model, freeze=["limit"])).state] == ["w"]


def test_the_last_state_is_saved_only_if_its_loss_is_finite(train):
    assert train("--learning-rate 1e12 --steps 1 --checkpoint run").exit_code == 0
    assert train("--learning-rate 1e12 --steps 2 --checkpoint run --resume").exit_code == 2
    assert Checkpoint.read("run").step == 1


@pytest.mark.parametrize(
    ("body", "loss", "target", "cause"),
    [
        ("y = Sigmoid(z)", "binary_cross_entropy", SIGNS, "must lie from 0 to 1"),
        ("y = Identity(z)", "cross_entropy", LABELS, "before any training"),
        ("y = Identity(z)", "softmax_cross_entropy", LABELS + 1, "the classes are 0 to 3"),
        ("y = Softmax<axis=0>(z)", "cross_entropy", LABELS, "classes on the last axis"),
        ("y = ReduceMax<axes=[1], keepdims=0>(z)", "cross_entropy", LABELS, "no axis of classes"),
    ],
)
def test_a_loss_that_does_not_suit_the_data(cli, body, loss, target, cause):
    onnx.save(
        with_weights(f"(float[N,3] x) => (y) {{ z = MatMul(x, w) {body} }}", 17, w=W), "m.onnx"
    )
    np.savez("data.npz", x=X, target=target)
    result = cli("train", "m.onnx", "--inputs", "data.npz", "--loss", loss, "-o", "out.onnx")
    assert result.exit_code == 2 and cause in result.stderr
