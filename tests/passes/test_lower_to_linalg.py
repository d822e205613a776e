"""Models go out as upstream MLIR. IREE runs that, and so does Descant once it has read it back."""

import itertools

import numpy as np
import onnx
import pytest
from support import iree, learning, upstream
from support.levels import assert_same
from support.oracles import parse_onnx, run_onnxruntime
from support.random_graphs import RandomGraph
from support.random_open_graphs import RandomOpenGraph
from support.upstream import assert_all_close, in_order, loaded, normal, run

import descant
from descant.builder import Graph
from descant.dialects.dataflow import FUNCTIONS
from descant.ir.tensor import concat


def lowered(model):
    result = model.lower("linalg")
    result.module.verify()
    dialects = {op.dialect_name() for op in result.module.walk()}
    assert dialects <= {"builtin", "func", "linalg", "tensor", "arith", "math", "scf", "cf"}
    assert "descant" not in str(result)
    return result


def check_both_ways(cases, folder, tolerance=1e-4, flags=()):
    """Each case is a model, and pairs of its inputs and expected outputs."""
    models = [lowered(model) for model, _ in cases]
    compiled = iree.compiled_together([*map(str, models)], *flags)
    for n, (model, (_, samples), in_iree) in enumerate(zip(models, cases, compiled, strict=True)):
        back = loaded(str(model), folder)
        for inputs, expected in samples:
            arrays, wanted = in_order(model, inputs), [*expected.values()]
            assert_all_close(in_iree(*arrays), wanted, f"case {n} in IREE", tolerance)
            assert_all_close(run(back, *arrays), wanted, f"case {n} read back", tolerance)


def interpreted(model, *samples):
    return model, [(inputs, descant.compile(model)(inputs)) for inputs in samples]


@pytest.mark.slow
def test_random_graphs(tmp_path):
    graphs = map(RandomGraph, range(30))
    cases = [
        (descant.load(x.model), [(x.inputs, run_onnxruntime(x.model, x.inputs))]) for x in graphs
    ]
    check_both_ways(cases, tmp_path)


@pytest.mark.slow
def test_random_graphs_with_open_sizes_and_control_flow(tmp_path):
    graphs = [*map(RandomOpenGraph, (0, 1, 4, 8, 9, 15, 19, 20))]
    shapes = (2, 3), (1, 1), (5, 2)
    cases = [interpreted(descant.load(x.model), *(x.inputs(*s) for s in shapes)) for x in graphs]
    assert all(any(op in x.text for x in graphs) for op in ("If<", "Loop<", "Scan<", "Compress<"))
    # IREE 3.14 takes the aligned size of a state with two open sizes for 0, so nothing is aligned.
    check_both_ways(cases, tmp_path, 1e-3, ["--iree-stream-resource-min-offset-alignment=1"])


@pytest.mark.slow
@pytest.mark.parametrize("name", upstream.MODELS)
def test_a_model(name, tmp_path):
    check_both_ways([interpreted(*upstream.MODELS[name]())], tmp_path)


def _edges(dtype):
    if np.dtype(dtype).kind == "f":
        return np.array([-2.5, -1, -0.5, 0, 0.75, 1, 1.5, 3], dtype)
    if dtype is bool:
        return np.array([False, True])
    info = np.iinfo(dtype)
    return np.array([info.min, info.max, info.max - 1, 0, 1, 2, 7, 8, 33, -1, -3]).astype(dtype)


def _every_function(dtype):
    """At each pair of awkward values."""
    graph, pairs = Graph(), np.array([*itertools.product(_edges(dtype), repeat=2)], dtype)
    inputs = {"a": pairs[:, 0].copy(), "b": pairs[:, 1].copy()}
    a, b = (graph.input(name, [len(pairs)], dtype) for name in inputs)
    for name, op in FUNCTIONS.items():
        is_usual = name not in ("select", "cast", "bitcast", "refuse_nan")
        is_costly = dtype in (np.float16, np.int32) and name not in ("add", "div", "shr", "lt")
        if is_usual and not is_costly and np.dtype(dtype).kind in op.KINDS:
            graph.output(name, a.apply(op, *[b][: op.ARITY - 1]))
    source = abs(a) if np.dtype(dtype).kind == "f" else a
    for target in bool, np.uint8, np.int64, np.float32:
        graph.output(f"to {target}", source.cast(target))
    graph.output("extremes", concat([a.max(keepdims=True), a.min(keepdims=True)], 0))
    graph.output("argmax", a.argmax())
    return graph.build(), inputs


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint8, np.int32, bool])
def test_each_function_keeps_its_edge_cases(dtype, tmp_path):
    with np.errstate(all="ignore"):
        check_both_ways([interpreted(*_every_function(dtype))], tmp_path, 1e-3)


@pytest.mark.parametrize("seed", range(30, 34))
def test_out_and_in_again(seed):
    graph = RandomGraph(seed)
    found = descant.compile(descant.load(graph.model).lower("linalg"))(graph.inputs)
    assert_same(found, run_onnxruntime(graph.model, graph.inputs), tolerance=1e-4)


@pytest.mark.slow
def test_the_command_writes_one_file_that_iree_runs(cli, tmp_path):
    onnx.save(proto := learning.network(70, 3), "m.onnx")
    done = cli("compile", "m.onnx", "--stage", "linalg", "-o", "m.mlir")
    assert "linalg.generic" in done.output
    assert {path.name for path in tmp_path.iterdir()} == {"m.onnx", "m.mlir"}
    found = iree.compiled((tmp_path / "m.mlir").read_text())("main", x := normal(5, 70))
    assert_all_close(found, run_onnxruntime(proto, {"x": x}).values())


def test_a_step_of_training_has_its_first_state_in_the_file(tmp_path):
    step = descant.differentiate(descant.load(learning.network(3, 2), {"x": (1, 3)}))
    descant.save(step, path := tmp_path / "step.mlir", stage="linalg")
    text = path.read_text().replace("@main", "@step").replace("@defaults", "@main")
    defaults = [port.default for port in step.inputs if port.default is not None]
    assert_all_close(run(loaded(text, tmp_path)), defaults, tolerance=0)


def test_a_weight_that_was_an_input_is_built_in():
    proto = parse_onnx("(float[2] x, float[2] w = {0.0, -0.0}) => (float[2] y) { y = Div(x, w) }")
    model = descant.load(proto).lower("linalg")
    assert [port.name for port in model.inputs] == ["x"]
    assert descant.compile(model)({"x": [1, 1]})["y"].tolist() == [np.inf, -np.inf]


def test_what_cannot_go_is_named(cli, tmp_path):
    onnx.save(parse_onnx("(float[4] x) => (float[?] y) { [distinct] y = Unique(x) }"), "m.onnx")
    done = cli("compile", "m.onnx", "--stage", "linalg", "-o", "m.mlir")
    assert "m.onnx: node 'distinct' (Unique): linalg has nothing like size.unique" in done.output
    assert done.exit_code and not (tmp_path / "m.mlir").exists()
