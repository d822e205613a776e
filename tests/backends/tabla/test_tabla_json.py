import json

import numpy as np
import pytest
from support import oracles
from support.levels import assert_same, check_every_level, random_inputs
from support.oracles import parse_onnx, run_onnxruntime

import descant
from descant.backends.tabla.graph import json_reader, text_columns

DOT = """(float[2] x, float[2] w) => (float y) {
    p = Mul(x, w)  y = ReduceSum<keepdims = 0>(p)
}"""


@pytest.fixture
def written(tmp_path):
    def write(text, load={}, **options):  # noqa: B006
        descant.save(descant.load(parse_onnx(text), **load), tmp_path / "m.json", **options)
        return oracles.read_nodes(tmp_path / "m.json")

    return write


def check(text, folder, **options):
    proto = parse_onnx(text)
    model = descant.load(proto, **options)
    inputs = random_inputs(model, scale=3)
    check_every_level(model, inputs, run_onnxruntime(proto, inputs), folder)
    return oracles.read_nodes(folder / "current.json")


def test_a_dot_product_node_by_node(written):
    source, *nodes = written(DOT, {"state": ["w"]})
    assert source["descant"] == {
        "version": 1,
        "arithmetic": "real",
        "type": "float32",
        "operands": [
            {"name": "x", "role": "input", "shape": [2], "type": "float32"},
            {"name": "w", "role": "state", "shape": [2], "type": "float32"},
        ],
        "results": [{"name": "y", "role": "output", "shape": [], "type": "float32"}],
    }
    assert [tuple(node.values()) for node in nodes] == [
        (1, [8], None, [], "source", "sink"),
        (2, [0], "input", [6], "x/x(0,)", "x(0,)"),
        (3, [0], "input", [7], "x/x(1,)", "x(1,)"),
        (4, [0], "state", [6], "w/w(0,)", "w(0,)"),
        (5, [0], "state", [7], "w/w(1,)", "w(1,)"),
        (6, [2, 4], None, [8], "p/p(0,)", "*"),
        (7, [3, 5], None, [8], "p/p(1,)", "*"),
        (8, [6, 7], "output", [1], "y/y(2,)", "+", "y"),
    ]
    assert list(nodes[1]) == ["id", "parents", "dataType", "children", "dfg_node_name", "operation"]


def test_the_legacy_dialect(written):
    nodes = written(DOT, {"state": ["w"]}, dialect="legacy")
    assert list(nodes[2]) == ["children", "dataType", "dist2sink", "id", "operation", "parents"]
    assert [node["dist2sink"] for node in nodes] == [4, 0, 3, 3, 3, 3, 2, 2, 1]
    assert [(n["operation"], n["dataType"]) for n in nodes[3:5]] == [
        ("x[1]", "model_input"),
        ("w[0]", "model"),
    ]


def test_a_sum_is_a_queue_of_pairs(written):
    nodes = written("(float[5] t) => (float y) { y = ReduceSum<keepdims = 0>(t) }")

    def spell(id):
        parents = nodes[id]["parents"]
        return nodes[id]["operation"][2] if parents == [0] else f"({'+'.join(map(spell, parents))})"

    assert spell(nodes[1]["parents"][0]) == "((2+3)+(4+(0+1)))"


def test_embedded_values_are_exact_and_computed_is_cut_toward_zero(written, tmp_path):
    inputs = {"x": [1.5, 0.1], "w": [-1.5, 0]}
    with pytest.warns(descant.DescantWarning, match="'x', 'w'.*1.5") as caught:
        nodes = written(DOT, inputs=inputs)
    assert len(caught) == 1
    assert [node["computed"] for node in nodes[2:]] == [1, 0, -1, 0, -2, 0, -2]
    tenth = float(np.float32(0.1))
    assert [node["value"] for node in nodes[2:]] == [1.5, tenth, -1.5, 0, -2.25, 0, -2.25]
    run = descant.compile(descant.load(tmp_path / "m.json"))
    assert run()["y"] == -2.25
    with pytest.warns(descant.DescantWarning, match="embedded example is used for 'w'"):
        assert run({"x": [2, 2]})["y"] == -3


def test_integer_values_give_no_warning(written, recwarn):
    written(DOT, inputs={"x": [1, 2], "w": [3, -4]})
    assert not recwarn.list


def test_values_that_tabla_cannot_hold_are_refused(written):
    with pytest.raises(descant.DescantError, match="'y' is nan for these inputs"):
        written("(float x) => (float y) { y = Sqrt(x) }", inputs={"x": -1})


def test_movement_costs_no_node_and_unused_nodes_are_dropped(tmp_path):
    nodes = check(
        """(float[2, 3] x, float[2, 4] k, float[4] unused) => (float[2, 4] y)
        <int64[1] flat = {6}, int64[1] one = {1}, int64[1] three = {3}, int64[2] wide = {2, 4}> {
            s = Sigmoid(x)  t = Transpose(s)  r = Reshape(t, flat)  c = Slice(r, one, three)
            j = Concat<axis = 0>(c, c)  e = Expand(j, wide)  y = Mul(e, k)
        }""",
        tmp_path,
    )
    assert oracles.operator_counts(nodes) == {"sigmoid": 2, "*": 8}
    assert [n["operation"] for n in nodes if n["operation"][0] == "x"] == ["x(0, 1)", "x(1, 0)"]


def test_equal_results_and_plain_inputs_get_a_node_each(tmp_path):
    nodes = check(
        """(float[2] x) => (float[2] a, float[2] b, float[2] x, float[2] c) <float[2] k = {1, 1}> {
            a = Add(x, x)  b = Add(x, x)  c = Identity(k)
        }""",
        tmp_path,
    )
    assert oracles.operator_counts(nodes) == {"+": 4, "pass": 4}
    names = [nodes[id]["result"] for id in nodes[1]["parents"]]
    assert names == [f"{name}({i},)" for name in "abxc" for i in range(2)]


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("u = Add(x, w)  y = Neg(x)", {"+": 2, "-": 2}),
        ("u = Sub(w, x)  y = Mul(u, x)", {"-": 4, "*": 2}),
        ("u = Sub(w, x)  y = Identity(u)", {"-": 4}),
        ("u = Identity(w)  y = Add(x, x)", {"pass": 2, "+": 2}),
        ("u = Mul(x, x)  y = Add(x, x)", {"*": 2, "-": 4, "+": 2}),
        ("u = Sub(x, w)  y = Add(x, x)", {"-": 6, "+": 2}),
    ],
)
def test_an_update_starts_from_its_weight_and_feeds_only_the_sink(body, counts, tmp_path):
    text = f"(float[2] x, float[2] w) => (float[2] y, float[2] u) {{ {body} }}"
    nodes = check(text, tmp_path, state=["w=u"], guess_state=False)
    assert oracles.operator_counts(nodes) == counts
    weights = [nodes[nodes[id]["parents"][0]]["operation"] for id in nodes[1]["parents"][2:]]
    assert weights == ["w(0,)", "w(1,)"]


def test_odd_names_survive(tmp_path):
    proto = parse_onnx(
        """(float[2] a, float b, float c) => (float[2] y) <float k = {3}> {
            one = Constant<value_float = 1.0>()
            p = Add(a, b)  q = Mul(p, c)  r = Sub(q, k)  y = Add(r, one)
        }"""
    )
    names = {
        "a": 'sé "x"\\\n/[0]',
        "b": "f(3,)",
        "c": "+",
        "k": "1",
        "p": "π",
        "y": "</script>(1, 2)",
    }
    graph = proto.graph
    for item in (*graph.input, *graph.output, *graph.initializer):
        item.name = names[item.name]
    for listed in (listed for node in graph.node for listed in (node.input, node.output)):
        listed[:] = [names.get(name, name) for name in listed]
    model = descant.load(proto)
    inputs = random_inputs(model)
    check_every_level(model, inputs, run_onnxruntime(proto, inputs), tmp_path)


def test_integer_and_boolean_results_keep_their_types(tmp_path):
    proto = parse_onnx(
        """(int64[3] a, int64[3] b, bool[3] c) => (int64[3] y, bool[3] z) {
            p = Mul(a, b)  y = Where(c, p, a)  z = Less(a, b)
        }"""
    )
    inputs = {"a": np.array([2**40 + 1, -3, 5]), "b": np.array([2**20 + 1, 4, 5])}
    inputs["c"] = np.array([True, True, False])
    expected = run_onnxruntime(proto, inputs)
    check_every_level(descant.load(proto), inputs, expected, tmp_path, tolerance=0)
    assert oracles.read_nodes(tmp_path / "current.json")[0]["descant"]["arithmetic"] == "integer"


def test_empty_tensors(tmp_path):
    text = "(float[0, 2] x, float[2] b) => (float[2] y, float[0, 2] z) <int64[1] a = {0}> {"
    check(text + "s = ReduceSum<keepdims = 0>(x, a)  y = Add(s, b)  z = Relu(x) }", tmp_path)


def test_the_same_input_gives_the_same_bytes(tmp_path):
    for name in "ab":
        descant.save(descant.load(parse_onnx(DOT)), tmp_path / f"{name}.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reading_ignores_layout_order_and_block_size(encoding, written, tmp_path, monkeypatch):
    nodes = written(DOT)
    nodes[3]["note"] = "}, {"
    text = json.dumps(nodes[::-1], indent=4)
    (tmp_path / "ODD.JSON").write_text(text, encoding, newline="\r\n")
    monkeypatch.setattr(json_reader, "_BLOCK_CHARACTERS", 50)
    results = descant.compile(descant.load(tmp_path / "ODD.JSON"))({"x": [1, 2], "w": [3, 4]})
    assert_same(results, {"y": np.float32(11)})


@pytest.mark.parametrize(
    ("id", "change", "message"),
    [
        (6, {"parents": [2, 99]}, "node 99 is listed as a parent"),
        (6, {"parents": [2, 8]}, "cycle"),
        (6, {"parents": [2]}, r"node 6: '\*' takes 2 nodes"),
        (6, {"parents": "23"}, "a node needs"),
        (6, {"operation": "argmax"}, "node 6: TABLA has no operation 'argmax'"),
        (6, {"operation": "cast", "parents": [2]}, "does not say to what type"),
        (6, {"id": 7}, "two nodes have the id 7"),
        (2, {"operation": "x(5,)"}, "outside its shape"),
        (2, {"operation": "z"}, "not one of the header's operands"),
        (1, {"parents": []}, "the sink lacks"),
        (0, {"descant": {"version": 2}}, "version 2.*upgrade"),
        (0, {"descant": []}, "header"),
    ],
)
def test_damaged_graphs_are_refused(id, change, message, written, tmp_path):
    nodes = written(DOT)
    nodes[id] |= change
    (tmp_path / "m.json").write_text(json.dumps(nodes))
    with pytest.raises(descant.DescantError, match=f"m.json: .*{message}"):
        descant.load(tmp_path / "m.json")


def test_decimal_columns_match_python():
    values = np.array([0, 7, 10, 9999, 10000, 10001, 99999999, 100000000, 2**32 - 1])
    text = text_columns.render([text_columns.naturals(values), b" "], len(values))
    assert text.decode().split() == [str(value) for value in values]


@pytest.mark.parametrize(
    ("text", "load", "message"),
    [
        ("(float x, float w) => (float u) { u = Mul(x, x) }", {"state": ["w=u"]}, "w - .w - v."),
        ("(int32 n) => (int64 y) { p = Mul(n, n)  q = Cast<to = 7>(p)  y = Add(q, q) }", {},
         "'p' .* int32"),
        ("(double x) => (float y) { y = Cast<to = 1>(x) }", {}, "'y' .* float32"),
    ],
)  # fmt: skip
def test_what_one_number_type_cannot_keep_is_warned_of(text, load, message, written):
    with pytest.warns(descant.DescantWarning, match=message):
        written(text, load)


@pytest.mark.parametrize("backend", ["interpreter", "tabla"])
def test_a_nan_from_the_branch_not_chosen_is_warned_of(backend, written, tmp_path):
    written(
        "(float x, float z) => (float y) { c = Greater(x, z) q = Div(z, x) y = Where(c, q, z) }"
    )
    with pytest.warns(descant.DescantWarning, match="(?i)nan"):
        descant.compile(descant.load(tmp_path / "m.json"), backend)({"x": 0, "z": 0})


def test_constant_subscripts_and_positions_reach_tabla(tmp_path):
    (tmp_path / "m.mlir").write_text("""
        func.func @f(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2xi64>) {
          %k = dataflow.constant dense<[2, 0]> : tensor<2xi64>
          %y = dataflow.write (i < 2) %x[0, %k[i]] = %x[1, %k[1 - i]]
                 : (tensor<2x3xf32>, tensor<2xi64>, tensor<2x3xf32>, tensor<2xi64>) -> tensor<2x3xf32>
          %top = dataflow.reduce (i < 2) argmax (j < 3) %x[i, j] : (tensor<2x3xf32>) -> tensor<2xi64>
          func.return %y, %top : tensor<2x3xf32>, tensor<2xi64>
        }""")  # noqa: E501
    expected = {"output0": np.float32([[4, 7, 6], [6, 5, 4]]), "output1": np.array([1, 0])}
    inputs = {"x": np.float32([[1, 7, 7], [6, 5, 4]])}
    check_every_level(descant.load(tmp_path / "m.mlir"), inputs, expected, tmp_path)
