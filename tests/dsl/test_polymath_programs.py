"""PolyMath's programs give PolyMath's graphs, and its files load."""

import re
from collections import Counter
from functools import cache, partial

import numpy as np
import pytest
from support import oracles
from support import polymath_programs as programs
from support.levels import assert_same, random_inputs
from support.mutations import shuffled_srdfg

import descant
import descant.dsl as pm
import descant.models

CONV = {"n": 1, "ic": 1, "ih": 4, "iw": 4, "nf": 2, "kh": 2, "kw": 2, "stride": 2, "pad": 1}
WIFI = {"n_locations": 3, "n_features": 4}
GENERATED = {
    "linear_3": (programs.linear, {"m": 3}),
    "linear_55": (programs.linear, {"m": 55}),
    "linear_inf_5": (programs.linear_inference, {"m": 5}),
    "logistic_3": (programs.logistic, {"m": 3}),
    "svm_3": (programs.svm, {"m": 3}),
    "svm_nocast_3": (programs.svm, {"m": 3}),
    "reco_3_4_2": (programs.reco, {"m": 3, "n": 4, "k": 2}),
    "backprop_3_4_2": (programs.backprop, {"l1": 3, "l2": 4, "l3": 2}),
    "conv_4_2_2_2_1": (programs.conv, CONV),
    "fft_4": (programs.fft, {"N": 4}),
    "svm_wifi_3_4": (partial(programs.svm_wifi, "tests"), WIFI),
    "svm_wifi_inf_3_4": (programs.svm_wifi_inference, WIFI),
}


def formulas(nodes):
    """Each result as a formula of the leaves, whatever the ids. A cast is no operation."""
    by_id = {node["id"]: node for node in nodes}

    @cache
    def spell(id):
        node = by_id[id]
        if node["parents"] == [0] or node["operation"] == "cast":
            return node["operation"] if node["parents"] == [0] else spell(node["parents"][0])
        return (node["operation"], *map(spell, node["parents"]))

    results = [by_id[id] for id in by_id[1]["parents"] if by_id[id]["dataType"] != "temp"]
    return [(node["dataType"], spell(node["id"])) for node in results]


def recorded(corpus, name):
    with np.load(corpus / f"generated/{name}.npz") as arrays:
        inputs = {key[3:]: arrays[key] for key in arrays if key.startswith("in_")}
        return inputs, {key[9:]: arrays[key] for key in arrays if key.startswith("expected_")}


def counts(F=7, L=5, m=6, n=4, k=3, N=5):
    R, A, B, Q, K = m + n, m * n, n * k, 2 * 3 * 3, 4
    step = {"*": 3 * m, "+": m - 1, "-": m + 1}
    return [
        (programs.linear, {"m": m}, step, 2 * m + 2),
        (programs.linear_inference, {"m": m}, {"*": m, "+": m - 1}, 2 * m),
        (programs.logistic, {"m": m}, step | {"sigmoid": 1}, 2 * m + 2),
        (programs.svm, {"m": m}, step | {"*": 3 * m + 2, ">": 1}, 2 * m + 3),
        (programs.reco, {"m": m, "n": n, "k": k},
         {"*": 3 * R * k + R, "+": R * (k - 1), "-": R * k + R}, R * k + 2 * R + 2 * k + 1),
        (programs.backprop, {"l1": m, "l2": n, "l3": k},
         {"*": 3 * A + 4 * B + 2 * n, "+": A + 2 * B - 2 * n - k, "-": A + B + n + k,
          "sigmoid": n + k}, A + B + m + k + 1),
        (programs.conv, CONV, {"*": Q * K, "+": Q * K}, 16 + 8 + 2 + 1),
        (programs.fft, {"N": N},
         {"*": 2 * N * N, "+": 2 * N * N - N, "square": 2 * N * N, "sqrt": N}, 2 * N * N + N),
        (programs.svm_wifi, {"n_features": F, "n_locations": L},
         {"*": 3 * F * L + 3 * L, "+": F * L + 2 * L - 2, "-": F * L + 2 * L, ">": L},
         F * L + F + 2 * L + 3),
        (programs.svm_wifi_inference, {"n_features": F, "n_locations": L},
         {"*": F * L, "+": F * L - L}, F * L + F),
    ]  # fmt: skip


@pytest.mark.parametrize(("program", "sizes", "operators", "leaves"), counts())
def test_operator_counts(program, sizes, operators, leaves, tmp_path):
    nodes, _ = pm.generate_tabla(program(), sizes, tmp_path / "g.json")
    assert nodes == oracles.read_nodes(tmp_path / "g.json")
    assert oracles.operator_counts(nodes) == operators
    assert len(nodes) == sum(operators.values()) + leaves + 2
    oracles.check_back_end_rules(list(nodes), len(nodes[1]["parents"]))


@pytest.mark.parametrize("name", GENERATED)
def test_structure_and_results_match_polymaths(name, corpus, tmp_path):
    program, sizes = GENERATED[name]
    inputs, expected = recorded(corpus, name)
    nodes, _ = pm.generate_tabla(program(), sizes, tmp_path / "g.json", inputs, add_kwargs=True)
    assert formulas(nodes) == formulas(oracles.read_nodes(corpus / f"generated/{name}.json"))
    flat = np.concatenate([array.ravel() for array in expected.values()])
    np.testing.assert_allclose([nodes[id]["value"] for id in nodes[1]["parents"]], flat, 1e-6)
    for actual, wanted in zip(
        program()([*expected], inputs | sizes), expected.values(), strict=True
    ):
        np.testing.assert_allclose(actual, wanted, 1e-6)


def test_the_benchmark_scripts_svm_wifi(corpus, tmp_path):
    nodes, _ = pm.generate_tabla(programs.svm_wifi(), WIFI, tmp_path / "g.json")
    theirs = oracles.read_nodes(corpus / "generated/svm_wifi_script_3_4.embedded.json")
    assert formulas(nodes) == formulas(theirs)


def test_the_first_compilers_graphs(corpus, tmp_path):
    """Its operand order and trees differ, but the operators and the results do not."""
    paths = sorted(corpus.glob("dfg-old/*.json"))
    assert len(paths) == 6
    for path in paths:
        name, size = path.stem.split("_")
        program = getattr(programs, "svm_of_the_first_compiler" if name == "svm" else name)()
        nodes, _ = pm.generate_tabla(program, {"m": int(size)}, tmp_path / "g.json")
        assert oracles.operator_counts(nodes) == oracles.operator_counts(oracles.read_nodes(path))
        theirs = descant.load(path)
        for seed in range(4):
            inputs = random_inputs(theirs, seed)
            ours = descant.compile(descant.load(tmp_path / "g.json"))(inputs)
            assert_same(ours, descant.compile(theirs)(inputs), path.name)


def test_every_generated_srdfg_loads_runs_and_round_trips(corpus, tmp_path):
    paths = sorted(corpus.glob("generated/*.srdfg"))
    assert len(paths) >= 10
    for path in paths:
        name = path.name.split(".")[0]
        inputs, expected = recorded(corpus, name)
        pm.pb_store(pm.pb_load(path), tmp_path, "again.srdfg")
        assert list(pm.pb_load(tmp_path / "again.srdfg").nodes) == list(pm.pb_load(path).nodes)
        for source in (path, tmp_path / "again.srdfg"):
            model = descant.load(source, sizes=GENERATED[name][1] if "coarse" in path.name else {})
            assert_same(descant.compile(model)(inputs), expected, path.name)


def test_polymaths_files_in_any_order_are_right_or_refused(corpus, tmp_path):
    refused = set()
    for path in corpus.glob("generated/*.srdfg"):
        name = path.name.split(".")[0]
        inputs, expected = recorded(corpus, name)
        sizes = GENERATED[name][1] if "coarse" in path.name else {}
        for seed in range(3):
            (tmp_path / "g.srdfg").write_bytes(shuffled_srdfg(path.read_bytes(), seed))
            try:
                model = descant.load(tmp_path / "g.srdfg", sizes=sizes)
            except descant.DescantError as error:
                assert "only their order ties them" in str(error)
                refused.add(name)
            else:
                found = descant.compile(model)(inputs)
                assert_same({key: found[key] for key in expected}, expected, path.name)
    assert refused == {"svm_wifi_inf_3_4"}


def test_the_oldest_srdfg_runs_on_its_own_values(corpus):
    path = corpus / "srdfg/svm_wifi_inf_30_20.srdfg"
    graph = pm.pb_load(path)
    values = {key: node.kwargs.get("computed") for key, node in graph.nodes.items()}
    x = np.array([values[f"x_train/x_train({i},)"] for i in range(20)])
    w = np.array([[values[f"weights/weights({i}, {j})"] for j in range(30)] for i in range(20)])
    assert descant.compile(descant.load(path))()["scores"].tolist() == (x @ w).tolist()
    assert graph("scores/scores(29,)") == (x @ w)[29] == 12674


def test_counting_a_lowered_graph_matches_polymaths(corpus):
    ours = pm.Lower({})(pm.NormalizeGraph({"l1": 3, "l2": 4, "l3": 2})(programs.backprop()))
    theirs = pm.pb_load(corpus / "generated/backprop_3_4_2.lowered.srdfg")
    counters = [pm.CountOpTypes(), pm.CountOpTypes()]
    for counter, graph in zip(counters, (ours, theirs), strict=True):
        counter(graph)
    assert counters[0].op_types == counters[1].op_types
    leaves = [Counter(k for k in g.nodes if re.match(r"[wxy]\d?/", k)) for g in (ours, theirs)]
    assert leaves[0] == leaves[1]


@pytest.mark.parametrize("name", ["linear", "logistic"])
def test_onnx_and_the_language_agree(name, corpus):
    path = corpus / f"onnx/verigood-tabla/{name}54.onnx"
    inputs = random_inputs(descant.load(path))
    expected = oracles.run_onnxruntime(path, inputs)["update:0"]
    ours = getattr(descant.models, name)()("w", x=inputs["x:0"], y=inputs["y:0"], w=inputs["W:0"])
    for result in (ours, pm.from_onnx(path)("W:0", inputs)):
        np.testing.assert_allclose(result, expected, 1e-5, 1e-5)
