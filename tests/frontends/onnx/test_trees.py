"""Random ensembles with every kind of test, against onnxruntime."""

import numpy as np
import pytest
from onnx import helper
from support.levels import assert_same
from support.oracles import parse_onnx, run_onnxruntime

import descant

NUMBERS = np.float32([-np.inf, -1, -0.1, 0, 0.1, 1, 2, np.inf])
MODES = "LEQ LEQ LT GTE GT EQ NEQ".split()


def ensemble(rng, count, depth, targets, **options):
    rows, leaves = [], []

    def grow(tree, number, left):
        if not left or (number and rng.random() < 0.2):
            rows.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
            for target in rng.permutation(targets)[: rng.integers(1, targets + 1)].tolist():
                leaves.append((tree, number, target, rng.normal()))
            return
        test = f"BRANCH_{rng.choice(MODES)}", int(rng.integers(3)), float(rng.choice(NUMBERS))
        rows.append((tree, number, *test, 2 * number + 1, 2 * number + 2, int(rng.integers(2))))
        for child in 1, 2:
            grow(tree, 2 * number + child, left - 1)

    for tree in range(count):
        grow(tree, 0, depth)
    names = (
        "treeids nodeids modes featureids values truenodeids falsenodeids missing_value_tracks_true"
    )
    options |= {
        f"nodes_{x}": y for x, y in zip(names.split(), zip(*rows, strict=True), strict=True)
    }
    names = "treeids nodeids ids weights"
    options |= {
        f"target_{x}": y for x, y in zip(names.split(), zip(*leaves, strict=True), strict=True)
    }
    model = parse_onnx("(float[n, 3] x) => (float[n, k] y) {}")
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    model.graph.node.append(
        helper.make_node(
            "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=targets, **options
        )
    )
    return model


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("count", "depth", "targets"), [(2, 3, 1), (13, 6, 19)])
def test_an_ensemble(aggregate, count, depth, targets):
    rng = np.random.default_rng(count + len(aggregate))
    proto = ensemble(rng, count, depth, targets, aggregate_function=aggregate)
    model, inputs = (
        descant.load(proto),
        {"x": rng.choice(np.append(NUMBERS, np.float32("nan")), (300, 3))},
    )
    compiled = descant.compile(model, "cpu", threads=2)
    assert "interpreter" not in compiled.summary
    for run in descant.compile(model), descant.compile(model.lower("dataflow")), compiled:
        assert_same(run(inputs), run_onnxruntime(proto, inputs))


@pytest.mark.parametrize(
    ("attribute", "number", "cause"),
    [
        ("nodes_truenodeids", 0, "form a cycle"),
        ("nodes_truenodeids", 99, "that it lacks"),
        ("nodes_featureids", 3, "read 4 features"),
    ],
)
def test_a_damaged_tree_is_refused(attribute, number, cause):
    proto = ensemble(np.random.default_rng(0), 1, 2, 1)
    next(x for x in proto.graph.node[0].attribute if x.name == attribute).ints[0] = number
    with pytest.raises(descant.DescantError, match=cause):
        descant.load(proto)
