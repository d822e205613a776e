"""Convolution and pooling, in any number of spatial axes."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from operator import sub
from typing import Any

import numpy as np

from descant.dialects.graph.layers import per_channel
from descant.dialects.graph.windows import ConvOp, MaxPoolOp, WindowsOp, transposed_conv
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.indexing import gather_elements
from descant.ir.sizes import any_open, below, is_open, larger, smaller
from descant.ir.tensor import Tensor
from descant.ir.window import Window
from descant.support.arrays import Array, DType, Shape, lowest, splat_value, working_type
from descant.support.errors import DescantError, require

operators = Operators()

Ints = Sequence[int]
_AUTO_PADS = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


def _halves(totals: Sequence[int], upper: bool) -> Shape:
    """Pads that add up to these totals, with an odd one at the end or at the start."""
    before = [total // 2 if upper else total - total // 2 for total in totals]
    return (*before, *(total - first for total, first in zip(totals, before, strict=True)))


def _plain_window(kernel: Ints, strides: Ints, dilations: Ints, pads: Ints) -> Window:
    ones = (1,) * len(kernel)
    return Window(
        (*kernel,), (*strides,) or ones, (*dilations,) or ones, (*pads,) or (0, 0) * len(kernel)
    )


def _spans(window: Window) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(window.kernel, window.dilations, strict=True)]


def make_window(
    shape: Shape,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
) -> Window:
    require(auto_pad in _AUTO_PADS, f"unknown auto_pad {auto_pad!r}")
    require(
        len(shape) == len(kernel_shape) + 2, "the kernel must have two axes fewer than the input"
    )
    window = _plain_window(kernel_shape, strides, dilations, () if auto_pad == "VALID" else pads)
    if not auto_pad.startswith("SAME"):
        return window
    axes = zip(shape[2:], _spans(window), window.strides, strict=True)
    totals = [larger((-(-n // stride) - 1) * stride + span - n, 0) for n, span, stride in axes]
    return replace(window, pads=_halves(totals, auto_pad == "SAME_UPPER"))


def _rounded_up(window: Window, shape: Shape) -> Window:
    """For `ceil_mode`: more padding at the end, but no window that starts inside it."""
    after: list[int] = []
    axes = shape[2:], window.before[2:], window.after[2:], _spans(window), window.strides
    for size, first, last, span, stride in zip(*axes, strict=True):
        steps = -(-(size + first + last - span) // stride)
        if not below(steps * stride, size + first):
            steps = larger(steps - 1, smaller(steps, (size + first - 1) // stride))
        after.append(larger(steps * stride + span - size - first, 0))
    return replace(window, pads=(*window.before[2:], *after))


@operators.define("Conv")
def conv(
    node: Node,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    **geometry: Any,
) -> Tensor:
    require(tuple(kernel_shape) in ((), w.shape[2:]), "kernel_shape is not that of the filters")
    result = x.apply(ConvOp, w, make_window(x.shape, w.shape[2:], **geometry), group)
    return result if bias is None else result + per_channel(bias, x.rank)


@operators.define("ConvTranspose")
def conv_transpose(
    node: Node,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window, rank = _plain_window(w.shape[2:], strides, dilations, pads), x.rank - 2
    spans, extra = _spans(window), output_padding or [0] * rank
    axes = zip(x.shape[2:], window.strides, spans, extra, strict=True)
    whole = [stride * (size - 1) + span + more for size, stride, span, more in axes]
    if auto_pad.startswith("SAME") and not output_shape:
        output_shape = [n * stride for n, stride in zip(x.shape[2:], window.strides, strict=True)]
    crops = window.pads
    if output_shape:
        totals = [n - wanted for n, wanted in zip(whole, output_shape[-rank:], strict=True)]
        crops = _halves([max(total, 0) for total in totals], auto_pad == "SAME_UPPER")
        crops = (*crops[:rank], *(t - first for t, first in zip(totals, crops, strict=False)))
    sizes = [n - first - last for n, first, last in zip(whole, crops, crops[rank:], strict=False)]
    result = transposed_conv(x, w, replace(window, pads=crops), group, sizes)
    return result if bias is None else result + per_channel(bias, x.rank)


def _windows(x: Tensor, window: Window, filler: float = 0) -> Tensor:
    """Each window's elements along the last axis."""
    window.positions(x.shape)
    windows = x.pad(window.before, window.after, filler).apply(WindowsOp, window)
    return windows.reshape([*windows.shape[: x.rank], prod(window.kernel)])


@operators.define("MaxPool")
def max_pool(
    node: Node, x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, **geometry: Any
) -> tuple[Tensor, ...]:
    window = make_window(x.shape, **geometry)
    window = _rounded_up(window, x.shape) if ceil_mode else window
    if not node.wants(1):
        return (x.apply(MaxPoolOp, window),)
    numbers = (node.arange if is_open(x.size) else np.arange)(x.size).reshape(x.shape)
    if storage_order:
        numbers = numbers.reshape([*x.shape[:2], *x.shape[:1:-1]])
        numbers = numbers.transpose([0, 1, *range(x.rank - 1, 1, -1)])
    places = _windows(
        numbers if isinstance(numbers, Tensor) else node.constant(numbers), window, -1
    )
    values = _windows(x, window, lowest(x.dtype))
    best = (values.equal(values.max(-1, keepdims=True)) & (places >= 0)).argmax(-1, keepdims=True)
    return x.apply(MaxPoolOp, window), gather_elements(node, places, best, axis=-1).squeeze(-1)


def _window_sums(x: Tensor, window: Window) -> Tensor:
    sums = x.windows(window.kernel, window.strides, window.pads, window.dilations)
    return sums.sum(range(x.rank, sums.rank))


def _open_counts(
    node: Node, x: Tensor, window: Window, counted: Shape, dtype: DType
) -> Tensor | int:
    """How many elements of each window lie in the tensor, or in the `counted` part of its pads."""
    inner = replace(window, pads=counted or (0,) * len(window.pads))
    if inner == window:
        return prod(window.kernel)
    ones = node.full((1, 1, *inner.padded(x.shape)[2:]), 1, dtype)
    return _window_sums(ones, replace(window, pads=(*map(sub, window.pads, inner.pads),)))


@operators.define("AveragePool")
def average_pool(
    node: Node, x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **geometry: Any
) -> Tensor:
    given = make_window(x.shape, **geometry)
    window = _rounded_up(given, x.shape) if ceil_mode else given
    sums = _window_sums(x.cast(working_type(x.dtype)), window)
    # The padding that `ceil_mode` adds is never counted.
    is_disputed = count_include_pad and window != given and max(window.dilations) > 1
    if any_open(x.shape[2:]) and not is_disputed:
        counted = (*map(smaller, given.pads, window.pads),) if count_include_pad else ()
        return (sums / _open_counts(node, x, window, counted, sums.dtype)).cast(x.dtype)
    counts: Array = np.ones((), int)
    for axis, (size, stride, gap) in enumerate(
        zip(window.kernel, window.strides, window.dilations, strict=True), 2
    ):
        taps = np.arange(sums.shape[axis])[:, None] * stride + np.arange(size) * gap
        first, end = given.before[axis], given.before[axis] + x.shape[axis]
        first, end = (0, end + given.after[axis]) if count_include_pad else (first, end)
        if count_include_pad and gap > 1 and (taps >= end).any():
            raise DescantError(
                "with dilations, ceil_mode and count_include_pad, ONNX's tests and onnxruntime "
                "disagree on what a window past the end is divided by"
            )
        counts = np.multiply.outer(counts, ((taps >= first) & (taps < end)).sum(1))
    uniform = splat_value(counts)
    return (sums / sums.like(counts if uniform is None else uniform)).cast(x.dtype)


def _root(x: Tensor, p: int) -> Tensor:
    return x.sqrt() if p == 2 else x ** (1 / p)


@operators.define("LpPool")
def lp_pool(node: Node, x: Tensor, *, ceil_mode: int = 0, p: int = 2, **geometry: Any) -> Tensor:
    window = make_window(x.shape, **geometry)
    window = _rounded_up(window, x.shape) if ceil_mode else window
    return _root(_window_sums(abs(x.cast(working_type(x.dtype))) ** p, window), p).cast(x.dtype)


@operators.define("GlobalAveragePool")
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keepdims=True)


@operators.define("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return x.max(range(2, x.rank), keepdims=True)


@operators.define("GlobalLpPool")
def global_lp_pool(node: Node, x: Tensor, *, p: int = 2) -> Tensor:
    powers = abs(x.cast(working_type(x.dtype))) ** p
    return _root(powers.sum(range(2, x.rank), keepdims=True), p).cast(x.dtype)


@operators.define("MaxUnpool")
def max_unpool(
    node: Node,
    x: Tensor,
    positions: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = _plain_window(kernel_shape, strides, (), pads)
    axes = x.shape[2:], window.strides, window.kernel, window.before[2:], window.after[2:]
    shape = (*x.shape[:2], *((n - 1) * s + k - a - b for n, s, k, a, b in zip(*axes, strict=True)))
    wanted = shape if output_shape is None else node.ints(output_shape)
    return node.full((prod(wanted),), 0, x.dtype).scatter(positions, x).reshape(wanted)


@operators.define("Col2Im")
def col2im(
    node: Node, x: Tensor, image_shape: Tensor, block_shape: Tensor, **geometry: Any
) -> Tensor:
    image, block = node.ints(image_shape), node.ints(block_shape)
    shape = (x.shape[0], x.shape[1] // prod(block), *image)
    window = make_window(shape, block, **geometry)
    # What falls in the padding goes to one spare element.
    places = _windows(node.arange(prod(shape)).reshape(shape), window, prod(shape))
    places = places.move_axis(-1, 2).reshape(x.shape)
    total = node.full((prod(shape) + 1,), 0, x.dtype).scatter(places, x, "sum")
    return total[:-1].reshape(shape)
