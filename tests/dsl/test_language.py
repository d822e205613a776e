import copy
import math
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import oracles
from support import polymath_programs as programs
from support.mutations import shuffled_srdfg
from support.random_graphs import RandomGraph

import descant
import descant.dsl as pm
from descant.frontends.dsl.srdfg_schema import NodeMessage

X, W = np.array([1, 2, 3]), np.array([1, 0, -1])
NEW_W = W - (W @ X - 2) * X
LOWERED = {f"{n}/{n}({i},)": a[i] for n, a in (("x", X), ("w", W)) for i in range(3)} | {"y": 2}


def lower(graph, **sizes):
    return pm.Lower({})(pm.NormalizeGraph(sizes)(graph))


def test_calling_a_graph():
    graph, values = programs.linear(), {"x": X.copy(), "w": W.copy(), "y": 2}
    assert graph("w", values).tolist() == NEW_W.tolist()
    h, last = graph(["h", "m-1"], x=X, w=W)
    assert (h.tolist(), last) == ([-2], 2)
    assert graph(graph["w"], values, mu=0).tolist() == W.tolist()
    assert list(values) == ["x", "w", "y"] and values["w"].tolist() == W.tolist()


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        *((getattr(pm, name), getattr(np, name)) for name in
          ("sqrt", "square", "exp", "log", "log2", "log10", "tanh", "abs", "floor", "ceil")),
        (pm.rsqrt, lambda x: x**-0.5),
        (pm.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (lambda x: pm.clip(1, 2, x), lambda x: np.clip(x, 1, 2)),
        (lambda x: pm.cast("int32", x), np.trunc),
        (lambda x: pm.cast(np.float16, x), np.float16),
        *((f, f) for f in (
            lambda x: 1 / x - -x, lambda x: x**3 + 2**x, lambda x: -x // 2 + -x % 2,
            lambda x: ((x >= 1) & ~(x == 2)) | (x != x), lambda x: np.float32(2) * x,
        )),
    ],
)  # fmt: skip
def test_functions_and_operators(ours, plain):
    with pm.Node(name="g") as graph:
        i = pm.index(0, 3)
        ours(pm.input("x", shape=4)[i]).set_name("y")
    x = np.array([0.3, 1, 2, 3.7])
    np.testing.assert_allclose(graph("y", x=x), np.asarray(plain(x), float))


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "argmax", "argmin"])
def test_reductions_reach_tabla(name):
    with pm.Node(name="g") as graph:
        i, j, x = pm.index(0, 1), pm.index(0, 4), pm.input("x", shape=(2, 5))
        pm.output("y", shape=2)[i] = getattr(pm, name)([j], x[i, j])
    x = np.array([[2, 5, -1, 5, -1], [0.5, -3, 4, 1, 2]])
    assert graph("y", x=x).tolist() == getattr(np, name)(x, 1).tolist()
    run = descant.compile(descant.load(graph), "tabla")
    assert run({"x": x})["y"].tolist() == getattr(np, name)(x, 1).tolist()


def test_an_intermediate_is_subscripted_by_its_indices_values():
    with pm.Node(name="g") as graph:
        i, j, x = pm.index(1, 5, stride=2), pm.index(0, 1), pm.input("x", shape=6)
        doubled = 2 * x[i]
        (doubled[2 * j + 3] + doubled[1]).set_name("y")
        pm.argmax([i], x[i], name="top")
        x[pm.input("k", shape=2)[j]].set_name("found")
    y, top, found = graph(["y", "top", "found"], x=[0, 1, 2, 30, 4, 5], k=[4, 3])
    assert (y.tolist(), top.tolist(), found.tolist()) == ([62, 12], [3], [4, 30])


def test_templates_nest_and_can_be_used_twice(tmp_path):
    with pm.Node(name="g") as graph:
        x, y, w = pm.input("x", shape=3), pm.input("y"), pm.state("w", init_value=W, shape=3)
        pm.linear_regressor_train(x, w, y, 1, 3, name="first")
        with pm.Node(name="inner"):
            pm.linear_regressor_train(x, w, y, 0.5, 3)
    assert graph.nodes["first"].op_name == "linear_regressor_train"
    pm.pb_store(graph, tmp_path)
    for variant in (graph, pm.pb_load(tmp_path / "g.srdfg")):
        assert variant("w", x=X, y=2).tolist() == (NEW_W - (NEW_W @ X - 2) * X / 2).tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("w[i] = x[i + 1]", "index out of range: a subscript of 'x' reaches 3"),
        ("w[i] = x[-1]", "reaches -1"),
        ("w[i] = x[i] * x[j]", "the free index 'j' is left over in the write to 'w'"),
        ("w[i] = pm.input('v', shape=pm.parameter('m'))[i]", "the size 'm' is unbound"),
        ("x[i] = w[i]", "cannot write to the input 'x'"),
        ("w[i] = x[i, j]", "'x' takes 1 subscripts, not 2"),
        ("w[i] = x * w[i]", "needs its subscripts"),
        ("w[i] = 1 if x[i] > 0 else 0", "a comparison has no value yet"),
        ("w[i] = pm.input('x')", "has a node called 'x' already"),
        ("w[i] = pm.exp(x[i])", "TABLA has no exp"),
        ("w[i] = undefined", "NameError"),
        ("w[i] = = 1", "SyntaxError"),
    ],
)
def test_errors_name_the_users_line(line, message, cli):
    Path("p.py").write_text(f"""import descant.dsl as pm
with pm.Node(name="g") as g:
    x, w = pm.input("x", shape=3), pm.state("w", shape=3)
    i, j = pm.index(0, 2, name="i"), pm.index(0, 2, name="j")
    {line}
""")
    result = cli("compile", "p.py", "-o", "p.json")
    assert result.exit_code == 2
    assert re.fullmatch(f"error: p.py:5: .*{re.escape(message)}.*\n", result.stderr)


def test_compiling_a_program_file(cli):
    Path("p.py").write_text("from descant import models\ngraph = models.linear()\n")
    assert "p.json: 5,492 nodes" in cli("compile", "p.py", "--size", "m=784", "-o", "p.json").stdout
    assert "4,709 nodes" in cli("compile", "p.py", "--shape", "x=784", "-O2", "-o", "p.json").stdout
    assert "no size 'n'" in cli("compile", "p.py", "--size", "n=3", "-o", "p.json").stderr
    np.savez("in.npz", x=X, w=W, y=2)
    assert cli("run", "p.py", "--inputs", "in.npz").stdout == "w: 3 float64 [ 5.  8. 11.]\n"


def test_a_lowered_graph(tmp_path):
    graph = lower(programs.linear(), m=3)
    assert graph._table is None
    pm.pb_store(graph, tmp_path)
    loaded = pm.pb_load(tmp_path / "linear.srdfg")
    assert list(loaded.nodes) == list(graph.nodes)
    for variant in (graph, loaded, copy.deepcopy(graph)):
        assert variant([f"w/w({i},)" for i in range(3)], LOWERED) == tuple(NEW_W)
        assert variant(["h/h(3,)", "h/h(4,)", "h"], LOWERED) == (1, -2, -2)
        assert [arg.op_name for arg in variant.nodes["h/h(4,)"].args] == ["mul", "add"]


def test_lower_leaves_named_operations_whole():
    nodes = pm.Lower({"sum": None})(pm.NormalizeGraph({"m": 3})(programs.linear())).nodes
    assert [node.op_name for node in nodes.values() if node.op_name in ("sum", "add")] == ["sum"]


def test_generate_tabla_embeds_exact_values_and_warns_once(tmp_path):
    sizes, context = {"m": 3}, LOWERED | {"mu": 0.01, "unknown": 1}
    before = copy.deepcopy((sizes, context))
    with pytest.warns(descant.DescantWarning, match="'mu' .*0.01") as caught:
        nodes, graph = pm.generate_tabla(
            programs.logistic(), sizes, tmp_path / "g.json", context_dict=context, add_kwargs=True
        )
    assert len(caught) == 1 and caught[0].filename == __file__
    assert (sizes, context) == before
    assert not nodes._blocks and "entries" not in vars(graph.nodes)
    (sigmoid,) = (node for node in nodes if node["operation"] == "sigmoid")
    assert sigmoid["value"] == pytest.approx(1 / (1 + math.exp(2)), rel=1e-15)
    kwargs = graph.nodes[sigmoid["dfg_node_name"]].kwargs
    assert (kwargs["tabla_id"], kwargs["parents"]) == (sigmoid["id"], sigmoid["parents"])
    assert nodes[-1] == nodes[len(nodes) - 1 :][0] == oracles.read_nodes(tmp_path / "g.json")[-1]


def test_pass_hooks_run_in_order_on_a_copy():
    @pm.register_pass
    class Ascend(pm.Pass):
        def initialize_pass(self, node, ctx):
            ctx.append("initialize")
            return node

        def apply_pass(self, node, ctx):
            ctx.append(node.name)
            if node.op_name == "slice_sub" or (node.op_name == "sub" and "writes" in node.kwargs):
                node.op_name = "add"
            return node

        def package_pass(self, node, ctx):
            ctx.append("package")
            return node

    graph, log = programs.linear(), []
    assert Ascend(log)(graph)("w", x=X, w=W, y=2).tolist() == (2 * W - NEW_W).tolist()
    assert log == ["initialize", "linear", *graph.nodes, "package"]
    assert graph("w", x=X, w=W, y=2).tolist() == NEW_W.tolist()
    assert Ascend([])(lower(graph, m=3))("w/w(2,)", LOWERED) == (2 * W - NEW_W)[2]


def test_the_counting_passes():
    nodes, types = pm.CountNodes(), pm.CountOpTypes(skip=["parameter"])
    nodes(programs.linear())
    assert nodes.ctx == {"count": 18, "global": 1, "linear": 17}
    types(lower(programs.linear(), m=3))
    assert types.op_types == {"linear": 1, "input": 4, "state": 3, "mul": 9, "add": 2, "sub": 4}


def test_a_long_chain_needs_no_recursion(tmp_path):
    with pm.Node(name="g") as graph:
        total = x = pm.input("x")
        for _ in range(1500):
            total = total + x
        pm.output("y")[0] = total
    pm.pb_store(pm.CountNodes()(graph), tmp_path)
    assert pm.pb_load(tmp_path / "g.srdfg")("y", x=2) == 3002


@pytest.mark.parametrize("seed", range(25))
def test_from_onnx_matches_onnxruntime(seed, tmp_path):
    case = RandomGraph(seed)
    onnx.save(case.model, tmp_path / "m.onnx")
    pm.pb_store(pm.from_onnx(tmp_path / "m.onnx"), tmp_path)
    graph = pm.pb_load(tmp_path / "m.srdfg")
    for name, expected in oracles.run_onnxruntime(case.model, case.inputs).items():
        np.testing.assert_allclose(graph(name, case.inputs), expected, 1e-4, 1e-4)


def test_reading_an_srdfg_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("thing = None")
    monkeypatch.syspath_prepend(tmp_path)
    pm.pb_store(programs.linear(), tmp_path)
    message = NodeMessage.FromString((tmp_path / "linear.srdfg").read_bytes())
    message.nodes[5].module = "planted.thing"
    (tmp_path / "linear.srdfg").write_bytes(message.SerializeToString())
    with pytest.raises(descant.DescantError, match=r"linear.srdfg: node 'm-1': planted.thing"):
        pm.pb_load(tmp_path / "linear.srdfg")
    assert "planted" not in sys.modules


def test_templates_in_any_order(tmp_path):
    class scale(pm.Template):
        def define_graph(self, source, result):
            i = pm.index(0, 1, name="i")
            result[i] = source[i] * 2 + result[i]

    with pm.Node(name="g") as graph:
        x, y, t = pm.input("x", shape=2), pm.output("y", shape=2), pm.temp("t", shape=2)
        for source, result in ((x, t), (t, y), (x, t), (t, y)):
            scale(source, result)
    pm.pb_store(graph, tmp_path)
    for seed in range(10):
        (tmp_path / "h.srdfg").write_bytes(
            shuffled_srdfg((tmp_path / "g.srdfg").read_bytes(), seed)
        )
        assert pm.pb_load(tmp_path / "h.srdfg")("y", x=[1, 2]).tolist() == [12, 24]


def test_a_cut_srdfg_is_refused(tmp_path):
    pm.pb_store(programs.linear(), tmp_path)
    data = (tmp_path / "linear.srdfg").read_bytes()
    for length in range(0, len(data) - 40, 7):
        (tmp_path / "cut.srdfg").write_bytes(data[:length])
        with pytest.raises(descant.DescantError, match=r"cut\.srdfg"):
            pm.pb_load(tmp_path / "cut.srdfg")


def test_operands_that_are_partly_read_keep_their_shape(tmp_path):
    with pm.Node(name="g") as graph:
        x = pm.input("x", shape=4)
        pm.output("y")[0] = x[0] * x[2]
    lowered, keys = lower(graph), {f"x/x{(np.int64(i),)}": i + 2 for i in (0, 2)}
    pm.pb_store(lowered, tmp_path)
    for variant in (lowered, lowered.copy(), pm.pb_load(tmp_path / "g.srdfg")):
        assert variant("y", x=[2, 3, 4, 5]) == variant("y", keys) == 8
        with pytest.raises(descant.DescantError, match="some have no key"):
            variant("y", {"x/x(0,)": 1})
    assert pm.generate_tabla(graph, {}, tmp_path / "g.json", keys, True)[0][-1]["value"] == 8


def test_a_node_that_a_pass_adds_is_stored_before_its_user(tmp_path):
    @pm.register_pass
    def double(node, ctx):
        if node.op_name == "write":
            node.args = (node.args[0] * 2, *node.args[1:])

    pm.pb_store(doubled := double(programs.linear()), tmp_path)
    assert pm.pb_load(tmp_path / "linear.srdfg")("w", x=X, w=W, y=2).tolist() == [*2 * NEW_W]
    assert doubled.func_hash() == doubled.copy().func_hash() != programs.linear().func_hash()


def test_an_edited_graph_with_whole_operations_does_not_run():
    lowered = pm.Lower({"sum"})(pm.NormalizeGraph({"m": 3})(programs.linear()))
    assert lowered("w/w(0,)", LOWERED) == NEW_W[0]
    with pytest.raises(descant.DescantError, match="left whole"):
        pm.Pass()(lowered)("w/w(0,)", LOWERED)


@pytest.mark.parametrize(
    ("size", "message"), [(2.5, "not an integer"), (0, "empty"), ("a", "real")]
)
def test_sizes_that_make_no_sense(size, message, tmp_path):
    with pytest.raises(descant.DescantError, match=message):
        pm.generate_tabla(programs.linear(), {"m": size}, tmp_path / "g.json")


def test_factoring_a_sum_over_an_index_of_one_step():
    with pm.Node(name="g") as graph:
        j, b, a, x = pm.index(0, 2), pm.index(0, 2), pm.index(0, 0), pm.input("x", shape=3)
        pm.output("y", shape=3)[j] = pm.sum([b, a], pm.abs(x[a]) * (pm.parameter("mu", 2) * x[j]))
    run = descant.compile(descant.load(graph), "tabla", optimize=2)
    assert run({"x": [-1, 2, 3]})["y"].tolist() == [-6, 12, 18]
