import json
import traceback
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import digits, oracles
from support.backends import Int8Products, WithFallback
from support.digits import with_weights
from support.levels import assert_same, random_inputs

import descant
from descant import DescantError
from descant.backends import registry
from descant.backends.backend import Backend
from descant.backends.registry import register_backend
from descant.backends.tabla.backend import TablaBackend
from descant.builder import Graph
from descant.ir.signature import main_function
from descant.passes import Builder, graph, make_pass, pattern
from descant.passes.registry import PASSES
from descant.runtime import Device, Host

X = {"x": np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)}
SOURCE = with_weights(
    """(float[3,8] x) => (float[3,8] y) {
        [fc1] a = MatMul(x, w)  [wave] s = Sin(a)  [fc2] b = MatMul(s, w)  [act] y = Relu(b)
    }""",
    w=np.random.default_rng(1).normal(size=(8, 8)) / 3,
)
PLUG_IN = """
from descant.backends.backend import Backend

def deep_inside():
    return {}["register"]

class Broken(Backend):
    name = "broken"

    def METHOD(self, *arguments):
        return BODY
"""


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def files(cli):
    onnx.save(SOURCE, "m.onnx")
    np.savez("x.npz", **X)


def test_a_name_is_all_that_a_back_end_needs():
    @register_backend
    class Plain(Backend):
        name = "plain"

    run = descant.compile(descant.load(SOURCE), "plain")
    assert_same(run(X), oracles.run_onnxruntime(SOURCE, X))
    assert run.summary == "plain"
    with pytest.raises(DescantError, match="has a back end called cpu already"):
        register_backend(type("Mine", (Backend,), {"name": "cpu"}))
    with pytest.raises(DescantError, match="that has a name"):
        register_backend(type("Nameless", (Backend,), {}))


def test_without_a_fallback_an_op_is_refused_by_name():
    with pytest.raises(DescantError) as caught:
        descant.compile(descant.load(SOURCE), Int8Products)
    assert "node 'fc1' (MatMul): not on int8-products: it multiplies only int8" in str(caught.value)
    assert "node 'wave' (Sin): not on int8-products: it does not support graph.sin" in str(
        caught.value
    )


@pytest.mark.parametrize("through_onnx", [False, True])
def test_int8_products_with_a_fallback_equal_the_interpreter(through_onnx, tmp_path):
    inputs = {"x": digits.data()[1][:5]}
    small = descant.quantize(descant.load(digits.mlp()).specialize(inputs), inputs)
    if through_onnx:
        descant.save(small, tmp_path / "q.onnx")
        small = descant.load(tmp_path / "q.onnx")
    register_backend(WithFallback)
    run = descant.compile(small, "with-fallback")
    assert run.summary == "3 partitions on cpu, 2 partitions on with-fallback"
    expected = descant.compile(descant.passes.apply_passes(small, "convert-graph-to-quant"))
    assert_same(run(inputs), (expected if through_onnx else descant.compile(small))(inputs), "", 0)
    assert "1 partition on with" in descant.compile(small, "with-fallback{depth=63}").summary


@pytest.mark.parametrize(
    ("backend", "cause"),
    [
        ("cpu{lanes=4}", '"lanes".* not found'),
        ("cpu{threads=many}", "Incompatible types"),
        ("cpu{threads=0}", "threads must be from 1"),
        ("cpu{", "the back end 'cpu{'"),
        ("onnxruntime.backend{a=1}", "takes no options"),
        ("tabla,", "there is no back end ''"),
        ("tabla{max-nodes=9}", "over the limit of 9"),
        ([], "list of back ends is empty"),
    ],
)
def test_bad_names_and_options(backend, cause):
    g = Graph()
    g.output("y", g.input("x", (9,)) + 1)
    with pytest.raises(DescantError, match=cause):
        descant.compile(g.build(), backend)


def test_tabla_supports_just_what_it_can_compile():
    def verdicts(make, dtype="f"):
        g = Graph()
        g.output("y", make(g.input("a", (3,), dtype), g.input("b", (3,), dtype)))
        *_, op, _ = main_function((model := g.build()).module).body.ops
        try:
            compiles = bool(descant.compile(model, tabla))
        except DescantError:
            compiles = False
        return {tabla.supports(op), compiles}

    tabla = TablaBackend()
    assert verdicts(lambda a, b: a**2) == verdicts(lambda a, b: a + b) == {True}
    assert verdicts(lambda a, b: a**2.5) == verdicts(lambda a, b: a**b) == {False}
    assert verdicts(lambda a, b: a + b, "i1") == verdicts(lambda a, b: a > b, "u8") == {False}


def test_a_state_is_updated_across_partitions():
    text = "(float[2] x) => (float y) <float[2] w = {1, 2}> { p = MatMul(x, w)  y = Sin(p) }"
    step = descant.differentiate(descant.load(oracles.parse_onnx(text)))
    inputs, runs = random_inputs(step), [descant.compile(step, x) for x in ("cpu", "tabla,cpu")]
    for _ in range(3):
        assert_same(*(run(inputs) for run in runs))
    assert_same(runs[1].state, runs[0].state)
    assert runs[1].state["w"].tolist() != [1, 2] and "on tabla" in runs[1].summary


def test_any_kind_of_plug_in_can_take_the_rest():
    model, expected = descant.load(SOURCE), oracles.run_onnxruntime(SOURCE, X)
    for rest in ("onnxruntime.backend", descant.compile):
        assert_same(descant.compile(model, ["tabla", rest])(X), expected)
    with pytest.raises(DescantError, match="gave 's' as \\[1\\] float32, not \\[3, 8\\] float32"):
        descant.compile(model, ["tabla", lambda _: lambda _: {"s": np.zeros(1, "f")}, "cpu"])(X)


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ([], "gave 0 results, not 1"),
        ([np.zeros((3, 8))], "gave 'y' as \\[3, 8\\] float64, not \\[3, 8\\] float32"),
        (np.zeros((1, 3, 8), "f"), "must give a list of arrays"),
    ],
)
def test_results_of_the_wrong_kind_are_refused(results, cause):
    wrong = type("Wrong", (Backend,), {"name": "w", "compile": lambda *_: lambda *_: results})
    with pytest.raises(DescantError, match=cause):
        descant.compile(descant.load(SOURCE), wrong)(X)


@pytest.mark.parametrize(
    "source",
    [
        *(
            PLUG_IN.replace("METHOD", method).replace("BODY", "deep_inside()")
            for method in ("preparation", "supports", "pipeline", "verify", "compile")
        ),
        PLUG_IN.replace("METHOD", "compile").replace("BODY", "lambda *_: deep_inside()"),
        PLUG_IN.partition("class")[0] + "def compile(model): deep_inside()",
        PLUG_IN.partition("class")[0] + "deep_inside()",
    ],
    ids=range(8),
)
def test_an_exception_keeps_its_traceback(source, cli, files):
    Path("broken.py").write_text(source)
    for backend in ("broken.py", "broken.py,cpu"):
        with pytest.raises(DescantError, match="KeyError") as caught:
            descant.compile(descant.load(SOURCE), backend)(X)
        assert "in deep_inside" in "".join(traceback.format_exception(caught.value))
        for command in ("run", "debug"):
            result = cli(command, "m.onnx", "--inputs", "x.npz", "--backend", backend)
            assert result.exit_code and "line 5, in deep_inside" in result.output


def test_a_request_keeps_the_cause_of_a_failure():
    failing = type("Failing", (Backend,), {"name": "f", "compile": lambda *_: lambda *_: 1 / 0})
    with Host([Device(failing)]) as host:
        host.add("m", descant.load(SOURCE))
        assert isinstance(host.run("m", X).exception(60).__cause__, ZeroDivisionError)


def test_a_foreign_runtime_fails_in_one_line(cli, files):
    onnx.save(oracles.parse_onnx("(int16[1] x) => (int16[1] y) { y = Relu(x) }"), "m.onnx")
    np.savez("x.npz", x=np.int16([1]))
    result = cli(*"run m.onnx --inputs x.npz --backend onnxruntime.backend".split())
    assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1


def test_tabla_writes_its_json_under_any_name(cli):
    onnx.save(oracles.parse_onnx("(float[3,8] x) => (float[3,8] y) { y = Relu(x) }"), "m.onnx")
    np.savez("x.npz", **X)
    options = "compile m.onnx --inputs x.npz --dialect legacy -O2 -o".split()
    assert cli(*options, "a.json").exit_code == 0
    assert "nodes, depth" in cli(*options, "b.dfg", "--backend", "tabla").stdout
    assert Path("b.dfg").read_bytes() == Path("a.json").read_bytes()
    result = cli(*"compile m.onnx --backend interpreter -o m.so".split())
    assert (
        result.exit_code == 2
        and "'interpreter' runs models, and has nothing to write" in result.stderr
    )


def test_a_partitioned_model_is_written_as_a_folder(cli, files):
    assert cli(*"compile m.onnx --backend tabla,cpu -o out".split()).exit_code == 0
    assert {x.name for x in Path("out").iterdir()} == {"model.mlir", "part1.json", "part3.json"}
    expected = oracles.run_onnxruntime(SOURCE, X)
    first = descant.compile(descant.load("out/part1.json"))(X)
    assert_same(
        descant.compile(descant.load("out/part3.json"))({"s": np.sin(first["a"])}), expected
    )
    assert_same(descant.compile(descant.load("out/model.mlir"))(X), expected)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("arguments[1].write_text('half') and deep_inside()", "in deep_inside"),
        ("None", "did not write"),
    ],
)
def test_a_failed_write_leaves_the_old_output(body, cause, cli, files):
    Path("broken.py").write_text(PLUG_IN.replace("METHOD", "write").replace("BODY", body))
    Path("out").write_text("old")
    before = set(Path().iterdir())
    result = cli(*"compile m.onnx --backend broken.py -o out".split())
    assert result.exit_code == 2 and cause in result.stderr
    assert Path("out").read_text() == "old" and set(Path().iterdir()) == before


@pattern
def wrong_relu(op: graph.ReluOp, builder: Builder):
    return graph.AbsOp(op.input)


@pytest.mark.parametrize("is_partial", [False, True])
def test_the_debugger_blames_a_pass_of_a_plug_in(is_partial):
    class Faulty(Backend):
        name = "faulty"
        fallback = "cpu" if is_partial else None

        def supports(self, op):
            return not is_partial or isinstance(op, graph.ReluOp)

        def pipeline(self):
            return "canonicalize", make_pass("wrong-relu", wrong_relu)

    text = "(float[3,8] x) => (float[3,8] y) { s = Sin(x)  [act] y = Relu(s) }"
    report = descant.debug(descant.load(oracles.parse_onnx(text)), X, Faulty)
    assert [each.name for each in report.culprits] == ["act"]
    assert json.loads(json.dumps(report.as_json()))["pass"]["name"] == "wrong-relu"
    assert ("of faulty in the partition part1" in str(report)) == is_partial


def test_the_debugger_blames_a_pass_that_fits_a_quantized_model_to_tabla(monkeypatch):
    @pattern
    def subtract(op: graph.AddOp, builder: Builder):
        return graph.SubOp(op.lhs, op.rhs)

    text = "(float[3,8] x) => (float[3,8] y) { p = MatMul(x, w)  y = Add(p, x) }"
    small = descant.quantize(descant.load(with_weights(text, w=np.eye(8) + 0.1)), X)
    assert descant.debug(small, X, "tabla", atol=0.1).passed
    monkeypatch.setitem(PASSES, "graph-fold-affine", lambda: make_pass("planted", subtract))
    assert descant.debug(small, X, "tabla", atol=0.1).faulty_pass.name == "planted"


def test_a_training_step_raises_no_alarm_on_tabla():
    text = "(float[2] x) => (float y) <float[2] w = {1, 2}> { y = MatMul(x, w) }"
    step = descant.differentiate(descant.load(oracles.parse_onnx(text)), record=True)
    assert any(port.monitor for port in step.outputs)
    assert descant.debug(step, random_inputs(step), "tabla").passed


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        ({"pipeline": lambda _: "csee"}, "the pipeline of the back end 'slip'.*csee"),
        ({"supports": lambda *_: "too big"}, "must return a bool"),
    ],
)
def test_a_slip_does_not_decide_where_ops_go(member, cause):
    backend = type("Slip", (Backend,), {"name": "slip", "fallback": "cpu"} | member)
    with pytest.raises(DescantError, match=cause):
        descant.compile(descant.load(SOURCE), backend)
