"""The fused layers of transformers that onnxruntime's tools write, as compositions of our ops."""

from collections.abc import Sequence
from typing import Any

from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.movement import cut
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import INT32, INT64, working_type
from descant.support.errors import require

operators = Operators("com.microsoft")

MASKED_SCORE = -10000.0


def split_heads(x: Tensor, count: int) -> Tensor:
    """From `[batch, length, width]` to `[batch, heads, length, width / heads]`."""
    require(count > 0 and x.shape[-1] % count == 0, f"{x.shape[-1]} features are not {count} heads")
    return x.reshape([*x.shape[:2], count, x.shape[-1] // count]).move_axis(2, 1)


def join_heads(x: Tensor) -> Tensor:
    batch, heads, length, width = x.shape
    return x.move_axis(1, 2).reshape([batch, length, heads * width])


def attend(
    query: Tensor, key: Tensor, value: Tensor, scale: float, *biases: Tensor | None
) -> Tensor:
    """Attention over split heads, giving `[batch, length, width]`.

    A scale of 0 stands for `1 / sqrt(head size)`.
    """
    wide = working_type(query.dtype)
    scores = (
        query.cast(wide) @ key.cast(wide).move_axis(-1, -2) * (scale or query.shape[-1] ** -0.5)
    )
    for bias in biases:
        scores = scores if bias is None else scores + bias.cast(wide)
    return join_heads((scores.softmax() @ value.cast(wide)).cast(query.dtype))


def hiding(node: Node, is_seen: Tensor, score: float) -> Tensor:
    return is_seen.select(node.constant(0, "f"), score)


def causal_bias(node: Node, length: int, total: int) -> Tensor:
    return hiding(node, node.arange(total) <= node.arange(length, 0, 2) + (total - length), -3e38)


def padding_bias(node: Node, mask: Tensor, batch: int, total: int, score: float) -> Tensor:
    """The mask has ones for the keys to see, or each sequence's end and then perhaps its start."""
    require(1 <= mask.rank <= 3, "a mask has 1 to 3 axes")
    if mask.rank > 1:
        return hiding(node, (mask > 0).unsqueeze(range(1, 5 - mask.rank)), score)
    require(
        mask.shape[0] in (batch, 2 * batch), "a mask of lengths has one or two for each sequence"
    )
    bounds, places = mask.cast(INT64)[:, None, None, None], node.arange(total)
    is_seen = places < bounds[:batch]
    return hiding(
        node, is_seen if mask.shape[0] == batch else is_seen & (places >= bounds[batch:]), score
    )


def self_attention(
    node: Node,
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    scale: float = 0,
    mask_filter_value: float = MASKED_SCORE,
    **others: int,
) -> tuple[Tensor, ...]:
    """The result and the new cache, from the queries, keys and values side by side."""
    require(not any(others.values()), f"it is not supported with {', '.join(others)}")
    widths = qkv_hidden_sizes or [projected.shape[-1] // 3] * 3
    query, key, value = (split_heads(x, num_heads) for x in cut(projected, widths, -1))
    if past is not None:
        key, value = concat([past[0], key], 2), concat([past[1], value], 2)
    (batch, _, length, _), total = query.shape, key.shape[2]
    padding = None if mask is None else padding_bias(node, mask, batch, total, mask_filter_value)
    order = causal_bias(node, length, total) if unidirectional else None
    result = attend(query, key, value, scale, padding, order, bias)
    return (result, concat([key[None], value[None]], 0)) if node.wants(1) else (result,)


@operators.define("Attention")
def attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, ...]:
    projected = x @ weights if bias is None else x @ weights + bias
    return self_attention(node, projected, mask, past, attention_bias, **options)


@operators.define("MultiHeadAttention")
def multi_head_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *unsupported: Tensor,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0,
    mask_filter_value: float = MASKED_SCORE,
) -> tuple[Tensor, ...]:
    require(not unsupported, "it is not supported with a cache that is shared by beams")
    if key is None or value is None:
        # Packed as [batch, length, heads, 3 or 2, width].
        packed = query if key is None else key
        parts = [join_heads(packed[:, :, :, n].move_axis(2, 1)) for n in range(packed.shape[3])]
        query, key, value = [query, *parts][-3:]
    if bias is not None:
        width = query.shape[-1]
        query += bias[:width]
        if key.rank == 3:
            key, value = key + bias[width : 2 * width], value + bias[2 * width :]
    query, key, value = (
        split_heads(x, num_heads) if x.rank == 3 else x for x in (query, key, value)
    )
    if past_key is not None and past_value is not None:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    (batch, _, length, _), total = query.shape, key.shape[2]
    padding = None if mask is None else padding_bias(node, mask, batch, total, mask_filter_value)
    order = causal_bias(node, length, total) if unidirectional else None
    return attend(query, key, value, scale, padding, order, attention_bias), key, value


def normalized_embedding(
    node: Node,
    terms: Sequence[Tensor],
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None,
    epsilon: float,
) -> tuple[Tensor, ...]:
    """The result, the length of each sequence, and the sum before it was normalised."""
    total = sum(terms[1:], terms[0])
    lengths = (
        node.full(total.shape[:1], 0, INT32) if mask is None else mask.equal(1).cast(INT32).sum(1)
    )
    return total.standardize(-1, epsilon) * gamma + beta, lengths, total


@operators.define("EmbedLayerNormalization")
def embed_layer_normalization(
    node: Node,
    ids: Tensor,
    segments: Tensor | None,
    words: Tensor,
    places: Tensor,
    segment_table: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...]:
    terms = [
        words.gather(ids),
        places.gather(node.arange(ids.shape[1]) if positions is None else positions),
    ]
    if segments is not None and segment_table is not None:
        terms.append(segment_table.gather(segments))
    return normalized_embedding(node, terms, gamma, beta, mask, epsilon)
