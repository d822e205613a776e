"""Outside ops, operators, passes and back ends go through every part of the compiler."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import oracles
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition

import descant
from descant import DescantError
from descant.backends import registry as backends
from descant.builder import Graph
from descant.extend import Backend, Scaling, UnaryOp, register_dialect
from descant.frontends.onnx import custom
from descant.ir import context
from descant.passes import apply_passes
from descant.passes import registry as passes
from descant.passes.quantization.report import signal_to_noise
from descant.support import plugins

PLUG_IN = Path(__file__).parent / "support/plug_ins/outside.py"
RANDOM = np.random.default_rng(0)
X, W = (RANDOM.normal(size=shape).astype("f") for shape in ((16, 4), (4, 4)))
BODIES = {
    "y = out.Cbrt(x)": np.cbrt(X) + X,
    "y = out.Dense(x, w)": np.maximum(X @ W, 0),
    "p = MatMul(x, w)  r = out.Roll(p)  y = MatMul(r, w)": np.roll(X @ W, 1, -1) @ W,
    "s, c = out.SinCos(x)  y = Sub(s, c)": np.sin(X) - np.cos(X),
    "s, c = out.SinCos(x)  y = Neg(c)": -np.cos(X),
    "p = MatMul(x, w)  s, d = out.Butterfly(x, p)  y = Mul(s, d)": X**2 - (X @ W) ** 2,
    "y = out.Scale<by = 3.0>(x)": 3 * X,
}
ELEMENTWISE, COMPOSITE, QUANTIZABLE, TWO_RESULTS, _, DECOMPOSABLE, _ = BODIES


@pytest.fixture(autouse=True)
def empty_registries(monkeypatch):
    for module in (backends, custom, context, passes):
        monkeypatch.setattr(module, "_registered", {})
    monkeypatch.setattr(plugins, "_sources", set())
    yield
    context.dialect_named.cache_clear()
    context.op_named.cache_clear()


def proto(body):
    made = oracles.parse_onnx(f"(float[16,4] x) => (float[16,4] y) {{ {body} }}")
    made.opset_import.append(onnx.helper.make_opsetid("out", 1))
    made.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return made


def model_of(body):
    plugins.load_file(PLUG_IN)
    return descant.load(proto(body))


def assert_gives(model, expected, backend="interpreter"):
    found = descant.compile(model, backend)({"x": X})["y"]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def names_of_ops(model):
    return {op.name for op in model.module.walk()}


@pytest.mark.parametrize("body", BODIES)
def test_an_op_is_saved_loaded_partitioned_and_run(body, tmp_path):
    descant.save(model_of(body), tmp_path / "m.mlir")
    model = descant.load(tmp_path / "m.mlir")
    for backend in ("interpreter", "cpu", "rolls", "tabla,cpu"):
        assert_gives(model, BODIES[body], backend)
    assert descant.debug(model, {"x": X}).passed


@pytest.mark.parametrize("body", [ELEMENTWISE, COMPOSITE, DECOMPOSABLE])
def test_an_op_lowers_to_index_notation(body, tmp_path):
    descant.save(model_of(body), tmp_path / "m.mlir", stage="dataflow")
    lowered = descant.load(tmp_path / "m.mlir")
    assert {name.split(".")[0] for name in names_of_ops(lowered)} == {"builtin", "func", "dataflow"}
    assert_gives(lowered, BODIES[body], "cpu")


@pytest.mark.parametrize("body", [COMPOSITE, DECOMPOSABLE])
def test_parts_reach_tabla_and_onnx(body, tmp_path):
    assert_gives(model := model_of(body), BODIES[body], "tabla")
    descant.save(model, tmp_path / "m.onnx")
    found = oracles.run_onnxruntime(tmp_path / "m.onnx", {"x": X})["y"]
    np.testing.assert_allclose(found, BODIES[body], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("body", [body for body in BODIES if body != QUANTIZABLE])
def test_gradients(body):
    assert descant.gradcheck(model_of(body), {"x": X}).passed


@pytest.mark.parametrize("body", BODIES)
def test_changes_of_precision(body):
    model = model_of(body)
    for changed in (descant.quantize(model, {"x": X}), descant.to_fp16(model)):
        for backend in ("interpreter", "cpu"):
            found = descant.compile(changed, backend)({"x": X})["y"]
            assert signal_to_noise(BODIES[body], found) > 25


def test_a_composite_is_quantized_through_its_parts():
    small = descant.quantize(model_of("[fc] y = out.Dense(x, w)"), {"x": X})
    assert [(x.name, x.reason) for x in small.report.layers] == [("fc", None)]
    found = descant.compile(small, "tabla")({"x": X})["y"]
    assert signal_to_noise(BODIES[COMPOSITE], found) > 30


def test_a_quantization_rule_keeps_an_op_in_integers():
    small = descant.quantize(model_of(QUANTIZABLE), {"x": X})
    assert next(op for op in small.module.walk() if op.name == "out.roll").is_quantized()
    assert "1 partition on rolls" in descant.compile(small, "rolls").summary


@pytest.mark.parametrize(
    ("body", "action", "cause"),
    [
        ("[n] y = out.Opaque(x)", descant.compile, "cannot run out.opaque"),
        ("[n] y = out.Opaque(x)", lambda x: descant.compile(x, "cpu"), "out.opaque"),
        ("[n] y = out.Opaque(x)", descant.grad, "out.opaque has no gradient"),
        ("[n] y = out.Opaque(x)", lambda x: x.lower("dataflow"), "no pattern for out.opaque"),
        ("[n] y = out.Opaque(x)", lambda x: descant.save(x, "m.onnx"), "cannot be written as ONNX"),
        ("[n] y = out.Roll(x)", descant.grad, "out.roll has no gradient"),
        ("[n] y, c = out.SinCos(x)", lambda x: x.lower("tabla"), "no pattern for out.sincos"),
        ("[n] y = out.Cbrt(x)", lambda x: x.lower("tabla"), "TABLA has no out.cbrt"),
        ("[n] y = out.Cbrt(x)", lambda x: descant.save(x, "m.onnx"), "no operator for out.cbrt"),
        ("[n] y = out.Cbrt(x)", lambda x: descant.save(x, "m.srdfg"), "no function out.cbrt"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(body, action, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DescantError, match=rf"node 'n' \(.*{cause}"):
        action(model_of(body))
    assert not list(tmp_path.iterdir())


def test_a_pass_is_known_by_name():
    assert "graph.square" in names_of_ops(apply_passes(model_of("y = Mul(x, x)"), "out-square"))


def test_attributes_that_do_not_suit_an_operator():
    with pytest.raises(DescantError, match=r"node 'n'.*do not suit scale.*'times'"):
        model_of("[n] y = out.Scale<times = 3.0>(x)")


@pytest.fixture
def files(cli):
    np.savez("x.npz", x=X)
    np.savez("data.npz", x=X, target=X)
    onnx.save(proto("d = out.Dense(x, w)  s, y = out.Butterfly(x, d)"), "m.onnx")


@pytest.mark.parametrize(
    "command",
    [
        "compile m.onnx -o m.json",
        "run m.onnx --inputs x.npz --backend rolls",
        "profile m.onnx --inputs x.npz -o p.json",
        "quantize m.onnx --inputs x.npz -o q.onnx",
        "train m.onnx --inputs data.npz --loss regression -o t.mlir",
        "gradcheck m.onnx",
        "debug m.onnx --inputs x.npz -p out-square",
        "partition m.onnx --backend tabla,cpu",
        "view m.onnx -o m.html",
    ],
)
def test_each_command_loads_a_plug_in(command, cli, files):
    refused = cli(*command.split())
    assert refused.exit_code == 2 and "unsupported operators: out." in refused.stderr
    result = cli(*command.split(), "--load", PLUG_IN)
    assert result.exit_code == 0, result.output


def test_the_viewer_shows_an_op_with_two_results(cli, files):
    onnx.save(proto("[trig] s, c = out.SinCos(x)  y = Sub(s, c)"), "m.onnx")
    assert cli("view", "m.onnx", "-o", "m.html", "--load", PLUG_IN).exit_code == 0
    assert "out.sincos" in Path("m.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("body", "function"),
    [("y = out.Broken(x)", "COMPUTE"), ("y = out.Scale<by = 0.0>(x)", "scale")],
)
@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_an_exception_keeps_its_traceback(body, function, backend, cli, files):
    onnx.save(proto(body), "m.onnx")
    result = cli("run", "m.onnx", "--inputs", "x.npz", "--backend", backend, "--load", PLUG_IN)
    assert result.exit_code == 2
    assert f'File "{PLUG_IN}", line ' in result.stderr and f"in {function}\n" in result.stderr


def test_an_entry_point_serves_descant_load(tmp_path):
    (tmp_path / "outside.py").write_text(PLUG_IN.read_text())
    (info := tmp_path / "outside-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[descant.plugins]\nout = outside\n")
    descant.save(model_of(ELEMENTWISE), tmp_path / "m.mlir")
    code = (
        "import descant; run = descant.compile(descant.load('m.mlir'));"
        "print(run({'x': [[8] * 4] * 16})['y'][0].tolist())"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert json.loads(printed) == [10] * 4


def between_two_layers(op):
    g = Graph()
    w = g.weight("w", W)
    g.output("y", (g.input("x", X.shape) @ w).apply(op) @ w)
    return g.build()


def test_a_lookup_table_does_not_ignore_an_ops_own_evaluate():
    @irdl_op_definition
    class ShiftOp(UnaryOp):
        name = "out.shift"
        COMPUTE = np.cbrt

        def evaluate(self, x):
            return np.cbrt(x) + 3

    small = descant.quantize(between_two_layers(ShiftOp), {"x": X})
    found = descant.compile(small)({"x": X})["y"]
    assert signal_to_noise((np.cbrt(X @ W) + 3) @ W, found) > 25


class Same(Scaling):
    def result_type(self, op, plain):
        return op.operands[0].type

    def on_integers(self, op, x):
        return x


def test_a_quantization_rule_must_give_the_results_storage():
    class Widens(Same):
        def on_integers(self, op, x):
            return x.cast(np.int32) * 4

    def quantized(rule):
        members = {"name": "out.same", "COMPUTE": np.positive, "SCALING": rule}
        op = irdl_op_definition(type("SameOp", (UnaryOp,), members))
        return descant.compile(descant.quantize(between_two_layers(op), {"x": X}))({"x": X})["y"]

    assert signal_to_noise(X @ W @ W, quantized(Same())) > 25
    with pytest.raises(DescantError, match=r"out\.same must give .* tensor<16x4xi8>"):
        quantized(Widens())
    with pytest.raises(DescantError, match="must be an instance of Scaling"):
        quantized(Same)


def test_an_op_without_its_decorator_is_refused():
    with pytest.raises(DescantError, match="BareOp must be marked with @irdl_op_definition"):
        register_dialect(Dialect("out", [type("BareOp", (UnaryOp,), {"name": "out.bare"})]))


def test_ir_of_an_unknown_dialect_asks_for_its_plug_in(tmp_path):
    descant.save(model_of(ELEMENTWISE), tmp_path / "m.mlir")
    context._registered.clear()
    with pytest.raises(DescantError, match="load a plug-in that registers the dialect out"):
        descant.load(tmp_path / "m.mlir")


def test_descant_opt_prints_the_traceback_of_a_pattern(files):
    Path("faulty.py").write_text(
        "from descant.passes import graph, make_pass, pattern\n"
        "@pattern\n"
        "def look_up(op: graph.NegOp, builder): return {}['key']\n"
        "make_pass('faulty', look_up)\n"
    )
    onnx.save(proto("y = Neg(x)"), "m.onnx")
    command = [Path(sys.executable).with_name("descant-opt"), "m.onnx", "--load", "faulty.py"]
    result = subprocess.run([*command, "-p", "faulty"], capture_output=True, text=True, check=False)
    assert result.returncode == 2 and "line 3, in look_up" in result.stderr
    assert result.stderr.endswith("error: faulty.py:3: KeyError: 'key'\n")


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_an_op_cannot_write_to_its_operands(backend):
    @irdl_op_definition
    class InPlaceOp(UnaryOp):
        name = "out.in_place"

        def evaluate(self, x):
            return np.negative(x, out=x)

    with pytest.raises(ValueError, match="read-only"):
        descant.compile(between_two_layers(InPlaceOp), backend)({"x": X})


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_a_result_of_the_wrong_shape_is_refused(backend):
    with pytest.raises(
        DescantError, match="misshapen computed \\[1, 4\\] float32 for a tensor<16x4"
    ):
        descant.compile(model_of("y = out.Misshapen(x)"), backend)({"x": X})


def test_a_preparation_must_keep_the_ports():
    members = {
        "name": "b",
        "fallback": "cpu",
        "preparation": lambda _: "differentiate{loss=regression}",
    }
    with pytest.raises(DescantError, match="changed the model's ports"):
        descant.compile(model_of("a = Mul(x, x)  y = MatMul(a, w)"), type("B", (Backend,), members))
