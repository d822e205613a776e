"""`ai.onnx.ml`'s ensembles of decision trees, each as one `graph.forest`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from descant.dialects.graph.forest import ForestOp
from descant.frontends.onnx.node import Node, Operators, Value
from descant.frontends.onnx.operators.machine_learning import (
    class_labels,
    named_weight,
    post_transformed,
)
from descant.ir.sizes import NeedsFixedSizes, is_open
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import FLOAT32, FLOAT64, INT32, INT64, Array, DType, show_shape
from descant.support.errors import require

operators = Operators("ai.onnx.ml")

_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)
_TESTS = Tensor.__le__, Tensor.__lt__, Tensor.__ge__, Tensor.__gt__, Tensor.equal, Tensor.not_equal


@dataclass
class _Trees:
    """Each array but `roots` has an entry for each node, and a leaf is a node."""

    roots: Array
    modes: Array
    features: Array
    thresholds: Array
    branches: Array
    """Where a node leads if its test is false, and if it is true."""
    nan_is_true: Array
    values: Array
    """NaN where a leaf has nothing for a target."""
    members: dict[int, Array] = field(default_factory=dict[int, Array])


def _at_most(bounds: Array, is_strict: Array, dtype: DType) -> Array:
    """The greatest numbers of this type that are at most the bounds, or below them."""
    with np.errstate(over="ignore"):
        near = bounds.astype(dtype)
    is_past = np.where(is_strict, near >= bounds, near > bounds)
    return np.where(is_past, np.nextafter(near, dtype.type(-np.inf)), near)


def _uniform_tests(x: Tensor, trees: _Trees) -> tuple[Tensor, Array, Array, Array]:
    """Columns of features, and for each node a column, a threshold and its two children, such that
    it takes the second if `column <= threshold`. A negated feature sends NaN the other way."""
    modes, width, is_inner = trees.modes, x.shape[1], trees.modes != _LEAF
    is_negated = np.isin(modes, (_GTE, _GT)) != trees.nan_is_true
    is_strict = np.isin(modes, (_LT, _GT)) != trees.nan_is_true
    thresholds = _at_most(np.where(is_negated, -1, 1) * trees.thresholds, is_strict, x.dtype)
    is_other = is_inner & ((modes >= _EQ) | ~np.isfinite(thresholds))
    is_negated &= is_inner & ~is_other
    columns = [x, -x] if is_negated.any() else [x]
    features, first = (
        np.where(is_inner, trees.features + is_negated * width, 0),
        len(columns) * width,
    )
    known: dict[tuple[Any, ...], int] = {}
    for n in np.flatnonzero(is_other).tolist():
        numbers = trees.members.get(n, trees.thresholds[n : n + 1])
        key = feature, mode, takes_nan, *_ = (
            int(trees.features[n]),
            modes[n],
            trees.nan_is_true[n],
            *numbers,
        )
        if key not in known:
            known[key], column = first + len(known), x[:, feature : feature + 1]
            holds = _TESTS[_EQ if mode == _MEMBER else mode](column, x.like(numbers)).max(
                1, keepdims=True
            )
            columns.append((holds | column.not_equal(column) if takes_nan else holds).cast(x.dtype))
        features[n], thresholds[n] = known[key], 0.5
    is_swapped = (trees.nan_is_true | is_other)[:, None]
    children = np.where(is_swapped, trees.branches[:, ::-1], trees.branches)
    return concat(columns, 1), features, np.where(is_inner, thresholds, np.nan), children


def _scores(node: Node, x: Tensor, trees: _Trees, aggregate: str) -> Tensor:
    require(x.rank in (1, 2), f"it takes a matrix of samples, not {show_shape(x.shape)}")
    require(
        aggregate in ("SUM", "AVERAGE", "MIN", "MAX"), f"unknown aggregate_function {aggregate!r}"
    )
    x, is_inner = (x.unsqueeze(0) if x.rank == 1 else x), trees.modes != _LEAF
    if is_open(x.shape[1]):
        raise NeedsFixedSizes("it must know the number of features")
    used = trees.features[is_inner]
    require(
        ((used >= 0) & (used < x.shape[1])).all(),
        f"its trees read {used.max(initial=0) + 1} features, but its input has {x.shape[1]}",
    )
    x = x.cast(FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
    columns, features, thresholds, children = _uniform_tests(x, trees)
    # Level by level, so that the two children of a node lie side by side.
    levels, count = [trees.roots], 0
    while len(below := children[levels[-1][is_inner[levels[-1]]]].reshape(-1)):
        require((count := count + len(below)) <= 64 * len(children), "its nodes form a cycle")
        levels.append(below)
    order = np.concatenate(levels)
    firsts = len(trees.roots) + 2 * (is_inner[order].cumsum() - 1)
    nodes = np.stack([features[order], np.where(is_inner[order], firsts, range(len(order)))], 1)
    neutral = {"MIN": np.inf, "MAX": -np.inf}.get(aggregate, 0)
    values = np.where(np.isnan(trees.values), neutral, trees.values)[order]
    scores = columns.apply(
        ForestOp,
        named_weight(node, "nodes", nodes, INT32),
        named_weight(node, "thresholds", thresholds[order], x.dtype),
        named_weight(node, "values", values, x.dtype),
        node.constant(range(len(trees.roots)), INT32),
        len(levels) - 1,
        aggregate.lower() if neutral else "sum",
    )
    if neutral:
        return scores.equal(neutral).select(0, scores)
    return scores / len(trees.roots) if aggregate == "AVERAGE" else scores


def _numbers(options: dict[str, Any], name: str) -> Array:
    return np.array(options.get(f"{name}_as_tensor", options.get(name, ())), FLOAT64).reshape(-1)


def _takes_nan(options: dict[str, Any], count: int) -> Array:
    return np.array(options.get("nodes_missing_value_tracks_true") or [0] * count, bool)


def _by_ids(options: dict[str, Any], leaf: str, targets: int) -> _Trees:
    """In the older operators, the ids of its tree and of itself name a node."""
    trees, ids = options["nodes_treeids"], options["nodes_nodeids"]
    places = {key: n for n, key in enumerate(zip(trees, ids, strict=True))}
    codes = {f"BRANCH_{name}": n for n, name in enumerate(_MODES[:-1])} | {"LEAF": _LEAF}
    modes = np.array([codes[name] for name in options["nodes_modes"]])
    branches = np.array(
        [
            [
                places.get(key, -1)
                for key in zip(trees, options[f"nodes_{side}nodeids"], strict=True)
            ]
            for side in ("false", "true")
        ]
    ).T
    require((branches[modes != _LEAF] >= 0).all(), "a branch leads to a node that it lacks")
    keys = zip(options[f"{leaf}_treeids"], options[f"{leaf}_nodeids"], strict=True)
    at, values = (
        ([places[key] for key in keys], options[f"{leaf}_ids"]),
        np.full((len(ids), targets), np.nan),
    )
    values[at] = 0
    np.add.at(values, at, _numbers(options, f"{leaf}_weights"))
    roots, features = np.unique(trees, return_index=True)[1], np.array(options["nodes_featureids"])
    thresholds = _numbers(options, "nodes_values")
    return _Trees(
        roots, modes, features, thresholds, branches, _takes_nan(options, len(ids)), values
    )


def _with_base(scores: Tensor, base: Array) -> Tensor:
    return (scores + scores.like(base) if base.size else scores).cast(FLOAT32)


@operators.define("TreeEnsembleRegressor")
def regressor(
    node: Node,
    x: Tensor,
    *,
    n_targets: int,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **options: Any,
) -> Tensor:
    scores = _scores(node, x, _by_ids(options, "target", n_targets), aggregate_function)
    scores = _with_base(scores, _numbers(options, "base_values"))
    return post_transformed(scores, post_transform)


@operators.define("TreeEnsembleClassifier")
def classifier(
    node: Node,
    x: Tensor,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **options: Any,
) -> tuple[Value, Tensor]:
    classes, base = len(classlabels_strings or classlabels_int64s), _numbers(options, "base_values")
    trees = _by_ids(options, "class", classes)
    if classes == 2 and len(scored := set(options["class_ids"])) == 1:
        # The one score is for the second class: a probability, or a margin if it can be negative.
        trees.values = trees.values[:, [*scored]]
        score = _with_base(_scores(node, x, trees, "SUM"), base[-1:])
        is_probability = not (trees.values < 0).any()
        chosen = (score[:, 0] > 0.5 * is_probability).cast(INT64)
        scores = concat(
            [1 - score if is_probability and post_transform == "NONE" else -score, score], 1
        )
    else:
        scores = _with_base(_scores(node, x, trees, "SUM"), base)
        chosen = scores.argmax(1)
    labels = class_labels(chosen, classlabels_int64s, classlabels_strings)
    return labels, post_transformed(scores, post_transform)


@operators.define("TreeEnsemble")
def ensemble(
    node: Node,
    x: Tensor,
    *,
    n_targets: int,
    tree_roots: Sequence[int],
    nodes_modes: Array,
    leaf_targetids: Sequence[int],
    aggregate_function: int = 1,
    post_transform: int = 0,
    **options: Any,
) -> Tensor:
    inner, leaves = len(nodes_modes), len(leaf_targetids)

    def with_leaves(array: Any, filler: int = 0) -> Array:
        return np.pad(array, [(0, leaves), (0, 0)][: np.ndim(array)], constant_values=filler)

    ids, are_leaves = (
        np.array([options[f"nodes_{side}{what}"] for side in ("false", "true")]).T
        for what in ("nodeids", "leafs")
    )
    require(
        ((ids >= 0) & (ids < np.where(are_leaves, leaves, inner))).all(), "a branch leads nowhere"
    )
    values = np.full((inner + leaves, n_targets), np.nan)
    values[inner + np.arange(leaves), leaf_targetids] = options["leaf_weights"]
    listed = _numbers(options, "membership_values")
    sets = (each[~np.isnan(each)] for each in np.split(listed, np.flatnonzero(np.isnan(listed))))
    trees = _Trees(
        np.array(tree_roots),
        with_leaves(nodes_modes, _LEAF),
        with_leaves(options["nodes_featureids"]),
        with_leaves(_numbers(options, "nodes_splits")),
        with_leaves(ids + inner * are_leaves),
        with_leaves(_takes_nan(options, inner)),
        values,
        dict(zip(np.flatnonzero(nodes_modes == _MEMBER).tolist(), sets, strict=False)),
    )
    scores = _scores(node, x, trees, ("AVERAGE", "SUM", "MIN", "MAX")[aggregate_function])
    transform = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")[post_transform]
    return post_transformed(scores, transform).cast(x.dtype)
