"""`ai.onnx.ml`: what scikit-learn's linear models, SVMs and preprocessing are exported as.

ONNX's definitions leave cases open, such as one score for two classes. There onnxruntime decides.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np

from descant.dialects.graph.base import ConstantOp
from descant.frontends.onnx.node import Labels, Node, Operators, Value
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import FLOAT32, INT64, Array, DType, show_shape
from descant.support.errors import DescantError, require

operators = Operators("ai.onnx.ml")

Floats = Sequence[float]


def named_weight(node: Node, what: str, values: Any, dtype: DType = FLOAT32) -> Tensor:
    """An attribute as a named weight, which TABLA keeps in its weight memory."""
    op = ConstantOp(np.asarray(values, dtype), f"{node.outputs[0]}.{what}")
    return Tensor(node.builder, node.builder.emit(op))


def _samples(x: Tensor) -> Tensor:
    require(x.rank in (1, 2), f"it takes a matrix of samples, not {show_shape(x.shape)}")
    return (x.unsqueeze(0) if x.rank == 1 else x).cast(FLOAT32)


def _products(node: Node, x: Tensor, what: str, values: Floats, rows: int) -> Tensor:
    """The product of each sample with each of some rows of weights."""
    if rows < 1 or len(values) != rows * x.shape[1]:
        raise DescantError(
            f"its weights are for {len(values) / max(rows, 1):g} features, "
            f"but its input is declared with {x.shape[1]}"
        )
    return x @ named_weight(node, what, np.reshape(values, (rows, -1))).transpose()


def post_transformed(scores: Tensor, name: str) -> Tensor:
    if name in ("NONE", "LOGISTIC"):
        return scores if name == "NONE" else scores.sigmoid()
    require(name in ("SOFTMAX", "SOFTMAX_ZERO"), f"the post_transform {name} is not supported")
    # exp(t) is sigmoid(t) / sigmoid(-t), which lets a linear classifier reach TABLA.
    shifted = scores - scores.max(1, keepdims=True)
    powers = shifted.sigmoid() / (-shifted).sigmoid()
    powers = (abs(scores) > 1e-7).select(powers, 0) if name == "SOFTMAX_ZERO" else powers
    return powers / powers.sum(1, keepdims=True)


def class_labels(chosen: Tensor, numbers: Sequence[int], texts: Sequence[str]) -> Tensor | Labels:
    if texts:
        return Labels(chosen, tuple(texts))
    if list(numbers) == list(range(len(numbers))):
        return chosen
    # A sum rather than a gather, since TABLA has no subscripts from data.
    matches = chosen.unsqueeze(1).equal(chosen.like(range(len(numbers))))
    return (matches.cast(INT64) * chosen.like(numbers)).sum(1)


@operators.define("LinearRegressor")
def linear_regressor(
    node: Node,
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Tensor:
    scores = _products(node, _samples(x), "coefficients", coefficients, targets)
    scores = scores + named_weight(node, "intercepts", intercepts) if intercepts else scores
    return post_transformed(scores, post_transform)


@operators.define("LinearClassifier")
def linear_classifier(
    node: Node,
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Value, Tensor]:
    classes = len(classlabels_strings or classlabels_ints)
    rows = len(intercepts) or classes
    scores = linear_regressor(
        node, x, coefficients=coefficients, intercepts=intercepts, targets=rows
    )
    if rows == 1 and classes == 2:
        require(post_transform == "NONE", "one score for two classes takes no post_transform")
        chosen, scores = (scores[:, 0] > 0).cast(INT64), concat([1 - scores, scores], 1)
    else:
        require(rows == classes, f"it has {rows} rows of weights for {classes} classes")
        chosen = scores.argmax(1)
    labels = class_labels(chosen, classlabels_ints, classlabels_strings)
    return labels, post_transformed(scores, post_transform)


def _kernel(node: Node, x: Tensor, vectors: Floats, count: int, kind: str, given: Floats) -> Tensor:
    gamma, offset, degree = given or (0.0, 0.0, 0.0)
    products = _products(node, x, "support_vectors", vectors, count)
    match kind:
        case "LINEAR":
            return products
        case "POLY":
            return (products * gamma + offset) ** degree
        case "SIGMOID":
            return (products * gamma + offset).tanh()
        case "RBF":
            centres = named_weight(node, "centres", np.reshape(vectors, (count, -1)))
            return ((x.unsqueeze(1) - centres).square().sum(2) * -gamma).exp()
        case _:
            raise DescantError(f"unknown kernel_type {kind!r}")


@operators.define("SVMRegressor")
def svm_regressor(
    node: Node,
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    kernel_params: Floats = (),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: Floats = (),
) -> Tensor:
    require(post_transform == "NONE", f"the post_transform {post_transform} is not supported")
    x = _samples(x)
    if n_supports:
        x = _kernel(node, x, support_vectors, n_supports, kernel_type, kernel_params)
    score = _products(node, x, "coefficients", coefficients, 1) + named_weight(node, "rho", rho[:1])
    return (score > 0).select(score.like(1), -1) if one_class else score


def _couple(node: Node, likely: Tensor, pairs: Array, classes: int) -> Tensor:
    """Class probabilities from pairwise ones, by libsvm's iteration and with its early stop."""
    wins, losses = (np.eye(classes**2)[i * classes + j] for i, j in (pairs.T, pairs.T[::-1]))
    like = likely.like
    r = (likely @ like(wins) + (1 - likely) @ like(losses)).reshape([-1, classes, classes])
    q = r.square().sum(1, keepdims=True) * like(np.eye(classes)) - r * r.transpose([0, 2, 1])
    rows, units = [q[:, t] for t in range(classes)], [like(unit) for unit in np.eye(classes)]
    diagonal = [row[:, t : t + 1] for t, row in enumerate(rows)]
    p = like(1 / classes).broadcast([r.shape[0], classes])
    for _ in node.unrolling.turns(100):
        qp = (q * p.unsqueeze(1)).sum(2)
        going = abs(qp - (p * qp).sum(1, keepdims=True)).max(1, keepdims=True) >= 0.005 / classes
        new = p
        for t in range(classes):
            qp = (q * new.unsqueeze(1)).sum(2)
            step = ((new * qp).sum(1, keepdims=True) - qp[:, t : t + 1]) / diagonal[t]
            new = (new + step * units[t]) / (1 + step)
        p = going.select(new, p)
    return p


@operators.define("SVMClassifier")
def svm_classifier(
    node: Node,
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    kernel_params: Floats = (),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: Sequence[int] = (),
) -> tuple[Value, Tensor]:
    x, classes = _samples(x), len(classlabels_strings or classlabels_ints)
    if not (count := sum(vectors_per_class)):
        require(classes > 2, "without support vectors, it needs more than two classes")
        scores = _products(node, x, "coefficients", coefficients, classes) + rho[0]
        chosen = scores.argmax(1)
    else:
        kernels = _kernel(node, x, support_vectors, count, kernel_type, kernel_params)
        pairs = np.array([*combinations(range(classes), 2)])
        duals = np.reshape(coefficients, (-1, count))
        owns = [slice(*ends) for ends in pairwise([0, *accumulate(vectors_per_class)])]
        weights = np.zeros((count, len(pairs)))
        for column, (i, j) in enumerate(pairs):
            weights[owns[i], column] = duals[j - 1, owns[i]]
            weights[owns[j], column] = duals[i, owns[j]]
        scores = kernels @ named_weight(node, "coefficients", weights) + named_weight(
            node, "rho", rho
        )
        won, (first, second) = (scores > 0).cast(FLOAT32), np.eye(classes)[pairs.T]
        chosen = (won @ x.like(first) + (1 - won) @ x.like(second)).argmax(1)
        if prob_a:
            likely = (-(scores * x.like(prob_a) + x.like(prob_b))).sigmoid().clip(1e-7, 1 - 1e-7)
            scores = _couple(node, likely, pairs, classes)
        elif classes == 2:
            require(post_transform == "NONE", "one score for two classes takes no post_transform")
            scores = concat([-scores, scores], 1)
    labels = class_labels(chosen, classlabels_ints, classlabels_strings)
    return labels, post_transformed(scores, post_transform)


@operators.define("Scaler")
def scaler(node: Node, x: Tensor, *, offset: Floats, scale: Floats) -> Tensor:
    if not {len(offset), len(scale)} <= {1, *x.shape[-1:]}:
        raise DescantError(
            f"its weights are for {len(scale)} features, but its input is {show_shape(x.shape)}"
        )
    wide = x if x.dtype == np.float64 else x.cast(FLOAT32)
    shift, factor = (
        named_weight(node, *pair).cast(wide.dtype)
        for pair in (("offset", offset), ("scale", scale))
    )
    return ((wide - shift) * factor).cast(FLOAT32)


@operators.define("Normalizer")
def normalizer(node: Node, x: Tensor, *, norm: str = "MAX") -> Tensor:
    require(norm in ("MAX", "L1", "L2"), f"unknown norm {norm!r}")
    x = x.cast(FLOAT32)
    if norm == "MAX":
        size = x.max(-1, keepdims=True)
    else:
        size = (abs(x) if norm == "L1" else x.square()).sum(-1, keepdims=True)
        size = size if norm == "L1" else size.sqrt()
    return x / (size + size.equal(0).cast(FLOAT32))


@operators.define("ZipMap")
def zip_map(
    node: Node,
    x: Tensor,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
) -> Tensor:
    """The map stays a matrix, with a column for each class."""
    classes = len(classlabels_strings or classlabels_int64s)
    require(x.shape[-1:] == (classes,), f"it has {classes} labels for {show_shape(x.shape)} scores")
    return x


@operators.define("ArrayFeatureExtractor", tensors_only=False)
def array_feature_extractor(node: Node, x: Tensor | Array, indices: Tensor) -> Tensor | Labels:
    flat = indices.reshape([indices.size])
    if not isinstance(x, Tensor):
        return Labels(node.arange(x.size).gather(flat).unsqueeze(0), tuple(map(str, x.flat)))
    return (x.unsqueeze(0) if x.rank == 1 else x).gather(flat, -1)


@operators.define("Binarizer")
def binarizer(node: Node, x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (x.cast(np.float64) > threshold).cast(x.dtype)


@operators.define("Imputer")
def imputer(
    node: Node,
    x: Tensor,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    replaced = replaced_value_float if imputed_value_floats else replaced_value_int64
    missing = x.not_equal(x) if np.isnan(replaced) else x.equal(replaced)
    return missing.select(x.like(imputed_value_floats or imputed_value_int64s), x)


def _listed(options: dict[str, Any], prefix: str) -> Array:
    """An attribute that has a name for each type, such as `keys_int64s` and `keys_tensor`."""
    for name, given in options.items():
        if name.startswith(prefix) and np.size(given):
            dtype = object if "string" in name else FLOAT32 if "float" in name else None
            return np.array(given, dtype).reshape(-1)
    return np.empty(0)


def _positions(node: Node, x: Tensor | Labels | Array, keys: Array) -> Tensor:
    """The position of each element among the keys, or their count if it is absent.

    NaN can be a key too.
    """
    if not isinstance(x, Tensor):
        places = {key: n for n, key in enumerate(keys.tolist())}
        texts = np.array(x.texts, object) if isinstance(x, Labels) else x
        found = node.constant(
            np.vectorize(lambda text: places.get(text, len(keys)), [INT64])(texts)
        )
        return found.gather(x.codes) if isinstance(x, Labels) else found
    require(keys.dtype != object, "its keys are strings, and its input holds numbers")
    wide, known = x.unsqueeze(-1), x.like(keys)
    matches = wide.equal(known) | (wide.not_equal(wide) & known.not_equal(known))
    last = matches.select(node.arange(len(keys)), -1).max(-1)
    return (last < 0).select(len(keys), last)


@operators.define("LabelEncoder", tensors_only=False)
def label_encoder(node: Node, x: Tensor | Labels | Array, **options: Any) -> Tensor | Labels:
    keys, values = _listed(options, "keys_"), _listed(options, "values_")
    require(0 < len(keys) == len(values), "it needs as many values as keys")
    kind, usual = {"O": ("string", "_Unused"), "f": ("float", -0.0)}.get(
        values.dtype.kind, ("int64", -1)
    )
    default = options.get("default_tensor", options.get(f"default_{kind}", usual))
    table, places = np.append(values, np.array(default, values.dtype)), _positions(node, x, keys)
    return Labels(places, (*table,)) if kind == "string" else node.constant(table).gather(places)


@operators.define("CategoryMapper", tensors_only=False)
def category_mapper(
    node: Node, x: Tensor | Labels | Array, *, cats_int64s: Any, cats_strings: Any, **defaults: Any
) -> Tensor | Labels:
    if isinstance(x, Tensor):
        return label_encoder(
            node, x, keys_int64s=cats_int64s, values_strings=cats_strings, **defaults
        )
    return label_encoder(node, x, keys_strings=cats_strings, values_int64s=cats_int64s, **defaults)


@operators.define("OneHotEncoder", tensors_only=False)
def one_hot_encoder(
    node: Node, x: Tensor | Labels | Array, *, zeros: int = 1, **cats: Any
) -> Tensor:
    keys = _listed(cats, "cats_")
    places = _positions(node, x.cast(INT64) if isinstance(x, Tensor) else x, keys)
    # Without `zeros` an unknown category is an error, as an index out of range is.
    places = places if zeros else node.arange(len(keys)).gather(places)
    return places.unsqueeze(-1).equal(node.arange(len(keys))).cast(FLOAT32)


@operators.define("FeatureVectorizer")
def feature_vectorizer(node: Node, *inputs: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    parts = (_samples(x)[:, :width] for x, width in zip(inputs, inputdimensions, strict=True))
    widths = zip(parts, inputdimensions, strict=True)
    return concat([x.pad([0, 0], [0, width - x.shape[1]]) for x, width in widths], 1)
