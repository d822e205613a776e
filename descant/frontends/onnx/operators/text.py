"""Operators on text. The IR has no strings, so those are computed while the model is imported."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from descant.frontends.onnx.node import Labels, Node, Operators, Value
from descant.frontends.onnx.operators import elementwise, indexing
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import FLOAT32, INT64, Array
from descant.support.errors import DescantError, require

operators = Operators()


def _strings(x: Value) -> Array:
    if not isinstance(x, np.ndarray):
        raise DescantError("it takes strings from the model's inputs or constants")
    return x


@operators.define("Equal", tensors_only=False)
def equal(node: Node, a: Value, b: Value) -> Value:
    if isinstance(a, Tensor):
        return elementwise.operators["Equal"](node, [a, b], {})[0]
    return node.constant(_strings(a) == _strings(b), bool)


@operators.define("Gather", tensors_only=False)
def gather(node: Node, x: Value, indices: Tensor, *, axis: int = 0) -> Value:
    if isinstance(x, Tensor):
        return indexing.operators["Gather"](node, [x, indices], {"axis": axis})[0]
    texts = _strings(x)
    return Labels(
        node.arange(texts.size).reshape(texts.shape).gather(indices, axis), (*texts.flat,)
    )


@operators.define("StringConcat", tensors_only=False)
def string_concat(node: Node, a: Value, b: Value) -> Array:
    return np.asarray(_strings(a) + _strings(b), object)


@operators.define("StringSplit", tensors_only=False)
def string_split(
    node: Node, x: Value, *, delimiter: str = "", maxsplit: int = -1
) -> tuple[Array, Tensor]:
    shape = _strings(x).shape
    rows = [text.split(delimiter or None, maxsplit) if text else [] for text in _strings(x).flat]
    width = max(counts := [*map(len, rows)], default=0)
    padded = np.array([row + [""] * (width - len(row)) for row in rows], object)
    return padded.reshape(*shape, width), node.constant(np.reshape(counts, shape), INT64)


@operators.define("StringNormalizer", tensors_only=False)
def string_normalizer(
    node: Node,
    x: Value,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    stopwords: Sequence[str] = (),
    locale: str = "",
) -> Array:
    key = str if is_case_sensitive else str.lower
    change = {"LOWER": str.lower, "UPPER": str.upper, "NONE": str}[case_change_action]
    dropped, texts = {*map(key, stopwords)}, _strings(x)
    require(texts.shape[:-1] in ((), (1,)), "it takes one row of strings")
    kept = [change(text) for text in texts.flat if key(text) not in dropped]
    return np.array(kept or [""], object).reshape(*texts.shape[:-1], -1)


@operators.define("TfIdfVectorizer", tensors_only=False)
def tf_idf_vectorizer(
    node: Node,
    x: Value,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[Any] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    pool = pool_int64s
    if not isinstance(x, Tensor):
        numbers = {word: n for n, word in enumerate(pool_strings)}
        pool = [*map(numbers.get, pool_strings)]
        x = node.constant(np.vectorize(lambda word: numbers.get(word, -1), [INT64])(_strings(x)))
    words, counts = x.cast(INT64)[..., None], list[Tensor]()
    for size, part in enumerate(np.split(np.array(pool, INT64), ngram_counts[1:]), 1):
        grams = part.reshape(-1, size)
        total = node.full((*x.shape[:-1], len(grams)), 0, FLOAT32)
        gaps = range(1, 2 if size == 1 else max_skip_count + 2)
        for gap in gaps if min_gram_length <= size <= max_gram_length else ():
            if (starts := x.shape[-1] - (size - 1) * gap) > 0:
                matches = [
                    words[..., n * gap : n * gap + starts, :]
                    .equal(words.like(grams[:, n]))
                    .unsqueeze(0)
                    for n in range(size)
                ]
                total += concat(matches, 0).min(0).cast(FLOAT32).sum(-2)
        counts.append(total)
    found = concat(counts, -1).move_axis(-1, 0)
    room = node.full((max(ngram_indexes) + 1, *x.shape[:-1]), 0, FLOAT32)
    found = room.scatter(ngram_indexes, found, "sum").move_axis(0, -1)
    found = found.minimum(1) if mode == "IDF" else found
    return found * found.like(weights) if weights and mode != "TF" else found
