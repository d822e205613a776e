import json
import runpy
import shlex
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime.backend
import pytest
from google.protobuf import text_format
from support import digits, oracles
from support.digits import with_weights
from support.levels import random_inputs

import descant
from descant import models
from descant.frontends import glow
from descant.passes import Builder, graph, make_pass, pattern, registry

ROOT = Path(__file__).parents[2]
COMPARATORS = ["bisect", "intermediate", "recursive"]
X = {"x": np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)}
NETWORK = with_weights(
    """(float[N,8] x) => (float[N,4] y, float[N,4] z) {
        [fc1] a = Gemm(x, w, b)  [act] h = Relu(a)  [fc2] c = MatMul(h, w)  t = Tanh(c)
        [halves] left, right = Split<axis=1, num_outputs=2>(t)
        [wave] y = Sin(left)  [grow] e = Exp(right)  z = Identity(e)
    }""",
    w=np.random.default_rng(1).normal(size=(8, 8)) / 3,
    b=np.ones(8),
)


def runtime(spoil):
    """onnxruntime, after `spoil(node, graph)` has said what to add to which of a node's results."""

    def prepare(model):
        nodes = []
        for node in list(model.graph.node):
            nodes.append(node)
            if fault := spoil(node, model.graph):
                number, operator, amount = fault
                name = node.output[number]
                node.output[number] = f"{name}/right"
                nodes.append(
                    onnx.helper.make_node("Constant", [], [f"{name}/by"], value_float=amount)
                )
                nodes.append(
                    onnx.helper.make_node(operator, [f"{name}/right", f"{name}/by"], [name])
                )
        model.graph.CopyFrom(
            onnx.helper.make_graph(
                nodes, "spoilt", model.graph.input, model.graph.output, model.graph.initializer
            )
        )
        return onnxruntime.backend.prepare(model)

    return SimpleNamespace(prepare=prepare)


def faults(**by_operator):
    return runtime(lambda node, _: by_operator.get(node.op_type))


def blamed(report):
    assert not report.passed
    return [(each.name, each.op, each.kind) for each in report.culprits if each.kind != "inherited"]


def hunt(backend, comparator, inputs=(X,)):
    return descant.debug(descant.load(NETWORK), inputs, backend, comparator=comparator)


@pytest.mark.parametrize("comparator", COMPARATORS)
class TestPlantedFaults:
    def test_none(self, comparator):
        assert hunt("onnxruntime.backend", comparator).passed

    def test_one_op(self, comparator):
        assert blamed(hunt(faults(Gemm=(0, "Mul", 1.01)), comparator)) == [("fc1", "Gemm", "layer")]

    def test_two_ops_one_of_which_has_no_name(self, comparator):
        report = hunt(faults(Relu=(0, "Add", 0.1), Tanh=(0, "Mul", 0.9)), comparator)
        assert blamed(report) == [("act", "Relu", "layer"), ("t", "Tanh", "layer")]

    def test_only_on_the_second_inputs(self, comparator):
        report = hunt(faults(Relu=(0, "Min", 6.0)), comparator, [X, {"x": X["x"][:2] * 9}])
        assert blamed(report) == [("act", "Relu", "layer")]
        assert report.culprits[0].difference.input == 1

    def test_a_second_result(self, comparator):
        report = hunt(faults(Split=(1, "Add", 0.01)), comparator)
        assert blamed(report) == [("halves", "Split", "layer")]
        assert report.culprits[0].difference.result == "right"

    def test_only_when_fused(self, comparator):
        def spoil(node, graph):
            hidden = {n.output[0] for n in graph.node if n.op_type == "MatMul"} - {
                o.name for o in graph.output
            }
            return node.op_type == "Tanh" and node.input[0] in hidden and (0, "Add", 0.1)

        first, *_ = hunt(runtime(spoil), comparator).culprits
        assert (first.kind, first.layers) == ("fused", ("fc2", "t"))

    def test_a_mask_hides_nothing(self, comparator):
        text = "(float[3,8] x) => (float[3,8] y) { [act] r = Relu(x) y = Add(r, mask) }"
        model = descant.load(with_weights(text, mask=[-1e9] + [0.0] * 7))
        report = descant.debug(model, X, faults(Relu=(0, "Add", 0.01)), comparator=comparator)
        assert blamed(report) == [("act", "Relu", "layer")]

    def test_a_crash(self, comparator):
        report = hunt(faults(Sin=(0, "NoSuchOperator", 1.0)), comparator)
        assert blamed(report) == [("wave", "Sin", "layer")]
        assert "failed" in report.culprits[0].difference.cause

    def test_slow_drift(self, comparator):
        report = descant.debug(chain(24), X, faults(Mul=(0, "Mul", 1.00003)), comparator=comparator)
        assert {kind for *_, kind in blamed(report)} == {"drift"}
        assert len(report.culprits[0].layers) > 3


def chain(count):
    body = " ".join(f"[n{n}] x{n + 1} = Mul(x{n or ''}, k)" for n in range(count))
    return descant.load(
        with_weights(f"(float[3,8] x) => (float[3,8] x{count}) {{ {body} }}", k=-1.0)
    )


@pytest.mark.parametrize("wrong", [0, 137, 250, 499])
@pytest.mark.slow
def test_one_fault_among_500_layers(wrong):
    backend, compiled = runtime(lambda node, _: node.name == f"n{wrong}" and (0, "Add", 0.5)), []
    counting = SimpleNamespace(prepare=lambda model: compiled.append(0) or backend.prepare(model))
    report = descant.debug(chain(500), X, counting)
    assert blamed(report) == [(f"n{wrong}", "Mul", "layer")]
    assert len(compiled) == report.compilations <= 13


@pattern
def wrong_tanh(op: graph.TanhOp, builder: Builder):
    return graph.SigmoidOp(op.input)


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_a_wrong_pass_of_the_users(backend):
    passes = ["cse", make_pass("wrong-tanh", wrong_tanh), "canonicalize"]
    report = descant.debug(descant.load(NETWORK), X, backend, passes=passes)
    found = report.as_json()["pass"]
    assert (found["name"], found["position"], blamed(report)) == (
        "wrong-tanh",
        1,
        [("t", "Tanh", "layer")],
    )
    assert "graph.tanh" in found["before"] and "graph.sigmoid" in found["after"]


def test_a_wrong_pass_of_a_back_end(monkeypatch):
    monkeypatch.setitem(registry.PASSES, "cpu-winograd", lambda: make_pass("planted", wrong_tanh))
    assert descant.debug(descant.load(NETWORK), X, "cpu").faulty_pass.name == "planted"


def test_a_fault_after_the_passes_blames_none(monkeypatch):
    monkeypatch.setattr("descant.backends.cpu.functions._ROUNDER", 0.0)
    report = descant.debug(descant.load(NETWORK), X, "cpu")
    assert [name for name, *_ in blamed(report)] == ["t", "grow"] and report.faulty_pass is None


@pytest.mark.parametrize("comparator", COMPARATORS)
@pytest.mark.parametrize(
    "program",
    [
        models.linear(9),
        models.logistic(9),
        models.svm(9),
        models.backprop(5, 6, 3),
        models.reco(4, 5, 2),
    ],
)
def test_tablas_benchmarks_raise_no_alarm(program, comparator):
    model = descant.load(program)
    assert descant.debug(
        model, [random_inputs(model, n) for n in range(2)], "tabla", comparator=comparator
    ).passed


@pytest.mark.parametrize("name", ["linear54", "logistic54", "svm54"])
def test_their_onnx_files_raise_none(corpus, name):
    model = descant.load(corpus / f"onnx/verigood-tabla/{name}.onnx")
    assert descant.debug(model, random_inputs(model), "tabla", comparator="intermediate").passed


@pytest.mark.parametrize("backend", ["cpu", "onnxruntime.backend"])
def test_a_cnn_raises_none_in_any_precision(backend):
    model, inputs = descant.load(digits.cnn()), {"x": digits.data()[1][:20]}
    assert descant.debug(model, inputs, backend, comparator="intermediate").passed
    assert descant.debug(model, inputs, backend, fp16=True).passed
    assert not descant.debug(model, inputs, backend, fp16=True, atol=1e-5, max_culprits=1).passed


def test_a_quantized_model_is_compared_in_steps():
    inputs = {"x": digits.data()[1][:20]}
    model = descant.load(digits.mlp())
    small = descant.quantize(model, inputs)

    def off_by(steps):
        def compile(piece):
            run = descant.compile(piece)
            return lambda given: {
                n: x + steps * (x.dtype == np.int32) * (x < 0).astype(x.dtype)
                for n, x in run(given).items()
            }

        return compile

    assert descant.debug(small, inputs, off_by(1), comparator="intermediate").passed
    assert not descant.debug(small, inputs, off_by(1), comparator="intermediate", steps=0).passed
    assert not descant.debug(small, inputs, off_by(2), comparator="intermediate").passed
    assert descant.debug(model, inputs, quantize=True).passed
    assert not descant.debug(model, inputs, quantize=True, steps=0.01).passed


def test_nans_that_match_agree_and_their_maker_is_named():
    text = "(float[3] x) => (float[3] y) { n = Neg(x) [root] r = Log(n) y = Add(r, x) }"
    report = descant.debug(descant.load(oracles.parse_onnx(text)), {"x": [1, 0, -1]})
    assert report.passed and report.first_not_finite["name"] == "root"


def sensitive(precision):
    up, down = (
        ("Add(t, big)", "Sub(u, big)") if precision == "--fp16" else ("Pow(big, t)", "Log(u)")
    )
    text = f"""(float[3,8] x) => (float[3,8] y) {{
        [first] a = MatMul(x, w)  [soft] t = Tanh(a)  [up] u = {up}  [down] d = {down}
        [last] y = MatMul(d, small)
    }}"""
    w = np.random.default_rng(1).normal(size=(8, 8)) / 3
    return with_weights(
        text, w=w, small=w / 4, big=np.float32(1000 if precision == "--fp16" else 30)
    )


@pytest.mark.parametrize(("precision", "limit"), [("--fp16", 0.01), ("--quantize", 0.006)])
def test_the_layers_to_keep_in_float(cli, precision, limit):
    onnx.save(source := sensitive(precision), "m.onnx")
    np.savez("x.npz", **X)
    result = cli(
        *f"debug m.onnx --inputs x.npz {precision} --keep-within {limit}".split(),
        *"-o out.onnx --report r.json".split(),
    )
    report = json.loads(Path("r.json").read_text())
    assert result.exit_code == 0 and report["passed"]
    # The quantizer leaves the logarithm in float by itself.
    worst = {"up", "down" if precision == "--fp16" else "soft"}
    assert {each["name"] for each in report["ranking"][:2]} == worst
    assert 0 < len(report["kept"]) <= 2
    found, expected = (oracles.run_onnxruntime(m, X)["y"] for m in ("out.onnx", source))
    assert 0 < np.abs(found - expected).max() <= limit


def test_an_overflow_in_fp16_is_named_in_strict_json_and_dumped(cli):
    text = """(float[3,8] x) => (float[3,8] y) {
        s = Mul(x, k)  ["../big <b>"] q = Mul(s, s)  y = Div(q, k)
    }"""
    onnx.save(with_weights(text, k=300.0), "m.onnx")
    np.savez("x.npz", **X)
    assert (
        cli(*"debug m.onnx --inputs x.npz --fp16 --report r.json --dump d".split()).exit_code == 1
    )
    report = json.loads(Path("r.json").read_text(), parse_constant=pytest.fail)
    first = report["culprits"][0]
    assert first["name"] == report["first_not_finite"]["name"] == "../big <b>"
    assert first["failing"] == first["not_finite"] == (np.abs(X["x"] * 300) > 255.9).sum()
    assert first["max_absolute"]["actual"] == "inf"
    with np.load("d/1-big_b/expected.npz") as expected:
        np.testing.assert_array_equal(expected["q"], np.square(X["x"] * 300))
    again = "debug d/1-big_b/model.onnx --inputs d/1-big_b/inputs.npz".split()
    assert (cli(*again, "--fp16").exit_code, cli(*again).exit_code) == (1, 0)


def test_a_back_end_plugs_in_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "doubling.py").write_text(
        "def make(model):\n    return lambda x: {'x1': 2 * x['x']}"
    )
    (tmp_path / "doubling-1.dist-info").mkdir()
    (tmp_path / "doubling-1.dist-info/METADATA").write_text("Name: doubling\nVersion: 1")
    (tmp_path / "doubling-1.dist-info/entry_points.txt").write_text(
        "[descant.backends]\ntwice = doubling:make"
    )
    monkeypatch.syspath_prepend(tmp_path)
    np.testing.assert_array_equal(descant.compile(chain(1), "twice")(X)["x1"], 2 * X["x"])
    with pytest.raises(descant.DescantError, match=r"no back end 'thrice'.*'tabla', 'twice'"):
        descant.compile(chain(1), "thrice")


def glows_archive(text_form=False, operator="Gather"):
    model = oracles.parse_onnx(
        f'(int64[4] "ids:0") => (float[4] y) {{ y = {operator}(table, "ids:0") }}', 9
    )
    with zipfile.ZipFile("m.zip", "w") as archive:
        archive.writestr("any/weights", "1\n")
        archive.writestr(
            "any/weight_0",
            onnx.numpy_helper.from_array(np.float32([5, 6, 7]), "table").SerializeToString(),
        )
        archive.writestr(
            "any/model",
            text_format.MessageToString(model) if text_form else model.SerializeToString(),
        )


@pytest.mark.parametrize("text_form", [False, True])
def test_glows_files(cli, text_form):
    glows_archive(text_form)
    glow.write_inputs({"ids_0": np.int64([2, 1]), "y": np.zeros(4, "f")}, "in.onnx")
    assert "[7. 6. 5. 5.]" in cli("run", "m.zip", "--inputs", "in.onnx").stdout
    assert cli("debug", "m.zip", "--inputs", "in.onnx", "in.onnx").exit_code == 0
    glow.write_inputs({"ids_0": np.int64([0] * 5)}, "long.onnx")
    assert "must have shape [4], not [5]" in cli("debug", "m.zip", "--inputs", "long.onnx").stderr
    glows_archive(text_form, "Glow_MFCC")
    result = cli("debug", "m.zip", "--inputs", "in.onnx")
    assert result.exit_code == 2 and "glow.MFCC" in result.stderr


def test_the_manuals_hunt(cli):
    shutil.copytree(ROOT / "examples", "examples")
    page = (ROOT / "docs/guides/debugging.md").read_text("utf-8")
    sessions = "".join(block.split("```")[0] for block in page.split("```console\n")[1:])
    for command, *shown in (each.splitlines() for each in sessions.split("$ ")[1:]):
        program, *words = shlex.split(command)
        if program == "python":
            runpy.run_path(*words)
            continue
        printed = cli(*words).stdout
        for line in shown:
            assert line.partition("...")[0] in printed


def test_a_model_of_integers_at_both_ends_is_still_quantized():
    text = """(int64[64] ids) => (int64[64,1] y) {
        e = Gather(t, ids) s = MatMul(e, w) y = ArgMax<axis=1>(s)
    }"""
    rng = np.random.default_rng(0)
    model = descant.load(
        with_weights(text, t=rng.normal(size=(64, 8)), w=1 + rng.normal(size=(8, 9)) / 999)
    )
    assert not descant.debug(model, {"ids": np.arange(64)}, quantize=True).passed
