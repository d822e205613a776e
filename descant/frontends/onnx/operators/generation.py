"""The attention that onnxruntime's tools for text generation write."""

from typing import Any

from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.attention import hiding, join_heads, split_heads
from descant.frontends.onnx.operators.fused import rms_normalization
from descant.frontends.onnx.operators.movement import cut
from descant.ir.sizes import larger
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import INT64, working_type
from descant.support.errors import require

operators = Operators("com.microsoft")


def _rotated(
    x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, interleaved: int
) -> Tensor:
    """Rotate pairs of features of `[batch, heads, length, width]`, as many as the tables have."""
    cos, sin = (table.gather(positions).unsqueeze(1) for table in (cosines, sines))
    half = cosines.shape[-1]
    turned, rest = x[..., : 2 * half], x[..., 2 * half :]
    a, b = (turned[..., ::2], turned[..., 1::2]) if interleaved else cut(turned, [half, half], -1)
    pair = [y.unsqueeze(-1 if interleaved else -2) for y in (a * cos - b * sin, b * cos + a * sin)]
    return concat([concat(pair, -1 if interleaved else -2).reshape(turned.shape), rest], -1)


def _positions(node: Node, given: Tensor, length: int) -> Tensor:
    """The position of each token. A single number is the position of the first."""
    is_start = given.rank < 2 or given.shape == (1, 1)
    return given.reshape([1, 1]) + node.arange(length) if is_start else given


@operators.define("RotaryEmbedding")
def rotary_embedding(
    node: Node,
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1,
) -> Tensor:
    require(
        scale == 1 and not is_packed_batching, "it is not supported with a scale or packed batches"
    )
    if rotary_embedding_dim:
        cosines, sines = (table[:, : rotary_embedding_dim // 2] for table in (cosines, sines))
    heads = (
        x if x.rank == 4 else split_heads(x, num_heads or x.shape[-1] // (2 * cosines.shape[-1]))
    )
    turned = _rotated(
        heads, _positions(node, positions, heads.shape[2]), cosines, sines, interleaved
    )
    return turned if x.rank == 4 else join_heads(turned)


def _appended(node: Node, past: Tensor | None, new: Tensor, starts: Tensor, total: int) -> Tensor:
    """A cache of `total` rows: each sequence's past up to its start, the new rows, and zeros."""
    joined = new if past is None else concat([past, new], 2)
    batch, heads, count, width = joined.shape
    places, length = node.arange(total), new.shape[2]
    rows = (places < starts).select(places, (places - starts + (count - length)).minimum(count - 1))
    firsts = node.arange(batch * heads).reshape([batch, heads, 1]) * count
    cache = joined.reshape([batch * heads * count, width]).gather(firsts + rows.unsqueeze(1))
    return (places < starts + length)[:, None, :, None].select(cache, 0)


@operators.define("GroupQueryAttention")
def group_query_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_places: Tensor,
    longest: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    query_norm: Tensor | None = None,
    key_norm: Tensor | None = None,
    counts: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_norm_epsilon: float = 1e-6,
    **others: Any,
) -> tuple[Tensor, ...]:
    unknown = [name for name, x in others.items() if x not in (0, "NONE")]
    require(not unknown, f"it is not supported with {', '.join(unknown)}")
    require(
        key_scale is value_scale is counts is None,
        "a quantized cache and query_seqlens are not supported",
    )
    if key is None or value is None:
        width = query.shape[-1] // (num_heads + 2 * kv_num_heads)
        query, key, value = cut(
            query, [n * width for n in (num_heads, kv_num_heads, kv_num_heads)], -1
        )
    query, key, value = map(
        split_heads, (query, key, value), (num_heads, kv_num_heads, kv_num_heads)
    )
    query, key = (
        x if weight is None else rms_normalization(node, x, weight, epsilon=qk_norm_epsilon)[0]
        for x, weight in ((query, query_norm), (key, key_norm))
    )
    batch, _, length, width = query.shape
    ends = last_places.cast(INT64).reshape([batch, 1]) + 1
    starts = (ends - length).maximum(0)
    own = starts + node.arange(length)
    if do_rotary and cosines is not None and sines is not None:
        at = own if positions is None else _positions(node, positions, length)
        query, key = (_rotated(x, at, cosines, sines, rotary_interleaved) for x in (query, key))
    total = larger(
        node.sizes(longest.reshape([1]))[0], 0 if past_key is None else past_key.shape[2]
    )
    key, value = (
        _appended(node, *pair, starts, total) for pair in ((past_key, key), (past_value, value))
    )

    wide, places, own = working_type(query.dtype), node.arange(total), own.unsqueeze(-1)
    grouped = [batch, kv_num_heads, num_heads // kv_num_heads * length]
    scaled = (query.cast(wide) * (scale or width**-0.5)).reshape([*grouped, width])
    scores = (scaled @ key.cast(wide).move_axis(-1, -2)).reshape([batch, num_heads, length, total])
    scores = (scores / softcap).tanh() * softcap if softcap else scores
    if bias is not None:
        scores += bias.cast(wide).pad([0] * 4, [0, 0, 0, total - bias.shape[-1]])
    is_seen = (places < ends.unsqueeze(-1)) & (places <= own if causal else own >= 0)
    is_seen = is_seen & (places > own - local_window_size) if local_window_size > 0 else is_seen
    scores += hiding(node, is_seen, -3e38).unsqueeze(1).cast(wide)
    if sinks is not None or smooth_softmax > 0:
        # An attention sink: a score that takes part in the softmax, but has no value.
        sink = scores.like(0) if sinks is None else sinks.cast(wide)[:, None, None]
        shares = concat([scores, sink.broadcast([*scores.shape[:-1], 1])], -1).softmax()[
            ..., :total
        ]
    else:
        shares = scores.softmax()
    mixed = (shares.reshape([*grouped, total]) @ value.cast(wide)).cast(query.dtype)
    return join_heads(mixed.reshape([batch, num_heads, length, value.shape[-1]])), key, value
