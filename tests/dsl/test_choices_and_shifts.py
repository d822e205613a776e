"""`where`, shifts, division by a constant, tables, and subscripts that come from data."""

import warnings

import numpy as np
import pytest

import descant
import descant.dsl as pm
from descant.backends.tabla.driver import lower_to_table
from descant.builder import Graph
from descant.dialects import graph as graph_ops
from descant.dsl.files import program_of
from descant.frontends.dsl.srdfg_schema import NodeMessage

X = np.array([-32768, -9, -8, -1, 0, 1, 7, 32767])
TABLE = np.array([3, -1, 4, 1, 5, 9, 2, 6])
ORDER = np.array([7, 0, 3, 3, 1, 6, 2, 5])


def elementwise(formula):
    with pm.Node(name="g") as graph:
        x, i = pm.input("x", shape=8), pm.index(0, 7)
        pm.output("y", shape=8)[i] = formula(x, i)
    return graph


def operators(graph, optimize=0):
    return lower_to_table(descant.load(graph).module, optimize=optimize).operator_counts()


def check_every_form(graph, key, inputs, expected, folder):
    pm.pb_store(graph, folder, "whole.srdfg")
    pm.pb_store(pm.Lower()(graph), folder, "lowered.srdfg")
    model, loaded = descant.load(graph), pm.pb_load(folder / "whole.srdfg")
    assert loaded.func_hash() == graph.func_hash()
    for form in (graph, loaded, pm.CountOpTypes()(graph), program_of(model.module, "again")):
        np.testing.assert_array_equal(form(key, inputs), expected)
    runs = [descant.compile(model, "tabla", optimize=level) for level in (0, 1)]
    for run in (*runs, descant.compile(descant.load(folder / "lowered.srdfg"), "interpreter")):
        given = {port.name: inputs[port.name] for port in model.inputs}
        np.testing.assert_array_equal(run(given)[key], expected)
    assert "/" not in operators(graph)


FORMULAS = {
    "where": (lambda x, i: pm.where(x[i] > 0, x[i], i), np.where(X > 0, X, range(8))),
    "where not 0": (lambda x, i: pm.where(x[i], 2, -x[i] + 5), np.where(X, 2, 5)),
    "<<": (lambda x, i: (x[i] << 3) + (1 << i), (X << 3) + (1 << np.arange(8))),
    ">>": (lambda x, i: (x[i] >> 3) + (x[i] >> 0), (X >> 3) + X),
    ">> saturated": (lambda x, i: pm.clip(-3, 5, x[i] >> 1), np.clip(X >> 1, -3, 5)),
    ">> of an index": (lambda x, i: x[i >> 1], X[np.arange(8) >> 1]),
    "//": (lambda x, i: x[i] // 3 + 2 * (x[i] // -7), X // 3 + 2 * (X // -7)),
    "%": (lambda x, i: x[i] % 3 + 10 * (x[i] % -7), X % 3 + 10 * (X % -7)),
    "table": (lambda x, i: pm.constant(TABLE)[7 - i] * x[i], TABLE[::-1] * X),
    "table of positions": (lambda x, i: x[pm.constant(ORDER)[i]], X[ORDER]),
    "look-up": (lambda x, i: pm.constant(TABLE)[x[i] % 8], TABLE[X % 8]),
    "a fraction": (lambda x, i: x[pm.clip(-0.5, 7.5, x[i] * 0.75)], X[[0, 0, 0, 0, 0, 0, 5, 7]]),
    "a comparison": (lambda x, i: x[x[i] > 0], X[(X > 0) * 1]),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_in_every_form(name, tmp_path):
    formula, expected = FORMULAS[name]
    check_every_form(elementwise(formula), "y", {"x": X}, expected, tmp_path)


def test_positions_that_follow_from_constants_cost_no_node():
    graph = elementwise(lambda x, i: x[(pm.constant(ORDER)[i] + i * i) % 8])
    assert operators(graph) == {"pass": 8}


def test_a_proved_range_divides_in_fewer_nodes_and_without_a_warning():
    with pytest.warns(descant.DescantWarning, match=r"shifts.py:\d+.*clip the operand"):
        wide = operators(elementwise(lambda x, i: x[i] // 10)).total() // 8
    with warnings.catch_warnings(action="error"):
        narrow = operators(elementwise(lambda x, i: pm.clip(0, 255, x[i]) // 10)).total() // 8
    assert (wide, narrow) == (169, 26)


def test_the_count_of_a_shift_is_a_size():
    graph = elementwise(lambda x, i: x[i] >> pm.parameter("bits"))
    found = descant.compile(descant.load(graph, sizes={"bits": 2}), "tabla")({"x": X})
    assert found["y"].tolist() == (X >> 2).tolist()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x, i: x[i] >> -1, "from 0 to 62, not -1"),
        (lambda x, i: x[i] << 0.5, "from 0 to 62, not 0.5"),
        (lambda x, i: 1 << x[i], "the count of a shift cannot depend on data"),
        (lambda x, i: x[pm.constant(ORDER + 1)[i]], "a subscript of 'x' reaches 8"),
        (lambda x, i: pm.constant([1, 2], name="t")[i], "a subscript of 't' reaches 7"),
        (lambda x, i: pm.constant([[1], [2, 3]]), "an array of real numbers"),
        (lambda x, i: pm.constant([x[i]]), "an array of real numbers"),
        (lambda x, i: x[i] % x[0], "TABLA has no mod, except by one constant whole number"),
        (lambda x, i: x[i] % 0, "divides by zero"),
    ],
)
def test_mistakes(formula, message):
    with pytest.raises(descant.DescantError, match=rf"shifts.py:\d+: .*{message}"):
        operators(elementwise(formula))


@pytest.mark.parametrize("op", [graph_ops.ShlOp, graph_ops.ShrOp])
@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_a_models_shifts_become_the_languages(op, dtype):
    x = np.array([-(2**31), -77, 0, 201, 2**31 - 1]).astype(dtype)
    for count in (3, 31, 40):
        built = Graph()
        given = built.input("x", x.shape, dtype)
        built.output("y", given.apply(op, given.like(count)))
        found = program_of(built.build().module, "g")("y", x=x)
        assert found.tolist() == op.COMPUTE(x, dtype(count)).tolist()


def k_means(centres, features, steps=1):
    with pm.Node(name="k_means") as graph:
        rate, x = pm.parameter("rate"), pm.input("x", shape=features)
        c = pm.state("c", shape=(centres, features))
        k, i = pm.index(0, centres - 1), pm.index(0, features - 1)
        for _ in range(steps):
            nearest = pm.argmin([k], pm.sum([i], pm.square(x[i] - c[k, i])))
            c[nearest, i] = c[nearest, i] + rate * (x[i] - c[nearest, i])
    return graph


@pytest.mark.parametrize("steps", [1, 2])
def test_online_k_means(steps, tmp_path):
    rng = np.random.default_rng(steps)
    inputs = {"x": rng.normal(size=3), "c": rng.normal(size=(4, 3)), "rate": 0.25}
    x, c = inputs["x"], inputs["c"].copy()
    for _ in range(steps):
        nearest = np.square(x - c).sum(1).argmin()
        c[nearest] += 0.25 * (x - c[nearest])
    graph = k_means(4, 3, steps)
    assert "rate" in [port.name for port in descant.load(graph).inputs]
    check_every_form(graph, "c", inputs, c, tmp_path)
    with warnings.catch_warnings(action="error"):
        assert operators(k_means(4, 3)).total() == 133


def test_of_two_writes_at_one_position_the_later_counts(tmp_path):
    with pm.Node(name="g") as graph:
        x, k, i = pm.input("x", shape=8), pm.input("k", shape=8), pm.index(0, 7)
        pm.output("y", shape=8)[k[i]] = x[i]
    expected = np.zeros(8)
    expected[ORDER] = X
    check_every_form(graph, "y", {"x": X, "k": ORDER}, expected, tmp_path)


def test_a_network_of_polymaths_layers_is_refused_with_advice(tmp_path):
    class coarse_flatten(pm.Template):
        def define_graph(self, x, y, rank):
            y[0] = x[(0,) * rank]

    def stored(rank):
        with pm.Node(name="net") as graph:
            coarse_flatten(pm.input("x", shape=(2, 2)), pm.output("y", shape=1), rank)
        pm.pb_store(graph, tmp_path)
        message = NodeMessage.FromString((path := tmp_path / "net.srdfg").read_bytes())
        message.nodes[-1].module = "polymath.srdfg.templates.tensor_transformations.coarse_flatten"
        path.write_bytes(message.SerializeToString())
        return path

    assert pm.pb_load(stored(2))("y", x=[[5, 6], [7, 8]]) == 5
    with pytest.raises(descant.DescantError, match=r"net.srdfg: .*coarse_flatten.*load the ONNX"):
        descant.load(stored(1))
