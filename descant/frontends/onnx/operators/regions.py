"""The operators of object detectors that sample an image between its pixels."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from descant.dialects.graph.layers import per_channel
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.resampling import sample_at
from descant.frontends.onnx.operators.windows import make_window
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import INT64, working_type
from descant.support.errors import require

operators = Operators()


def _samples_of_bins(
    node: Node, start: Tensor, extent: Tensor, bins: int, ratio: int, size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis, as `[regions, bins, samples, 2]`: the pixels on both sides of each sample,
    and their weights. Also how many of the samples each region has."""
    step = (extent / bins)[:, None, None]
    count = step.like(ratio).broadcast(step.shape) if ratio > 0 else step.ceil().maximum(0)
    (most,) = [ratio] if ratio > 0 else node.sizes(count.max().maximum(1).cast(INT64))
    number = node.arange(most).cast(step.dtype)
    inside = node.arange(bins, 0, 2).cast(step.dtype) * step + (
        number + 0.5
    ) * step / count.maximum(1)
    place = start[:, None, None] + inside
    counts = (number < count) & (place >= -1) & (place <= size)
    place = place.clip(0, size - 1).unsqueeze(-1)
    pixels, fraction = place.floor() + place.like([0, 1]), place - place.floor()
    weights = counts.unsqueeze(-1).select(concat([1 - fraction, fraction], -1), 0)
    return pixels.minimum(size - 1).cast(INT64), weights, count


@operators.define("RoiAlign")
def roi_align(
    node: Node,
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    require(mode in ("avg", "max") and x.rank == 4, "it takes images, and the mode avg or max")
    usual = "half_pixel" if node.opset >= 16 else "output_half_pixel"
    is_centred = (coordinate_transformation_mode or usual) == "half_pixel"
    (batch, channels, height, width), wide = x.shape, working_type(x.dtype)
    corners = regions.cast(wide) * spatial_scale - 0.5 * is_centred
    extents = (corners[:, 2:] - corners[:, :2]).clip(None if is_centred else 1, None)
    (columns, across, wide_count), (rows, down, tall_count) = (
        _samples_of_bins(node, corners[:, n], extents[:, n], bins, sampling_ratio, size)
        for n, (bins, size) in enumerate([(output_width, width), (output_height, height)])
    )
    pixels = x.cast(wide).move_axis(1, -1).reshape([batch * height * width, channels])
    rows += node.arange(batch).gather(images)[:, None, None, None] * height
    # The axes are the region, three for the rows, three for the columns, and the channel.
    places = rows[..., None, None, None] * width + columns[:, None, None, None]
    weights = down[..., None, None, None] * across[:, None, None, None]
    terms, axes = pixels.gather(places) * weights.unsqueeze(-1), (2, 3, 5, 6)
    if mode == "avg":
        pooled = terms.sum(axes) / (tall_count * wide_count).maximum(1).unsqueeze(-1)
    else:
        is_row, is_column = (
            node.arange(each.shape[2]).cast(wide) < count
            for each, count in ((down, tall_count), (across, wide_count))
        )
        is_sample = (
            is_row[..., None, None, None, None, None]
            & is_column[:, :, None, None, None, :, None, None]
        )
        pooled = is_sample.select(terms, -np.inf).max(axes)
        pooled = (tall_count * wide_count > 0).unsqueeze(-1).select(pooled, 0)
    return pooled.move_axis(-1, 1).cast(x.dtype)


@operators.define("DeformConv")
def deform_conv(
    node: Node,
    x: Tensor,
    filters: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Sequence[int] = (),
    **geometry: Any,
) -> Tensor:
    (batch, channels, *sizes), (count, _, *kernel), outputs = (
        x.shape,
        filters.shape,
        offsets.shape[2:],
    )
    window, rank, taps, wide = (
        make_window(x.shape, kernel, **geometry),
        len(sizes),
        prod(kernel),
        working_type(x.dtype),
    )
    shifts = offsets.cast(wide).reshape([batch * offset_group, taps, rank, *outputs])
    grid: list[Tensor] = []
    for axis, tap in enumerate(np.indices(kernel).reshape(rank, taps, *[1] * rank)):
        starts = node.arange(outputs[axis], axis, rank) * window.strides[axis] - window.pads[axis]
        place = shifts[:, :, axis] + (starts + starts.like(tap * window.dilations[axis])).cast(wide)
        grid.append(place.reshape([batch * offset_group, 1, taps * prod(outputs)]))
    parts = x.cast(wide).reshape([batch * offset_group, channels // offset_group, *sizes])
    patches = sample_at(node, parts, grid)
    if mask is not None:
        patches *= mask.cast(wide).reshape(grid[0].shape)
    terms = channels // group * taps
    matrices = filters.cast(wide).reshape([group, count // group, terms])
    sums = matrices @ patches.reshape([batch, group, terms, prod(outputs)])
    result = sums.reshape([batch, count, *outputs]).cast(x.dtype)
    return result if bias is None else result + per_channel(bias, x.rank)
