"""Padding, and ops that slide a window over the spatial axes of `[batch, channels, ...]`."""

from __future__ import annotations

import operator
from abc import ABC
from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects.graph.base import ANYTHING, NUMBERS, GraphOp, LayerOp, common_type
from descant.dialects.graph.movement import ViewOp
from descant.dialects.graph.scaling import KEEPS, MULTIPLIES
from descant.ir.agreement import agree
from descant.ir.contraction import contract
from descant.ir.movement import MovesElements
from descant.ir.properties import SizeList
from descant.ir.sizes import Span, below, is_open, larger
from descant.ir.subscripts import Read, Subscripts, indices, shifted
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.ir.window import Window, spread_size
from descant.support.arrays import Array, Shape, as_factors, lowest, show_shape, widen
from descant.support.errors import counted, require


@irdl_op_definition
class PadOp(GraphOp, MovesElements):
    """Put a scalar before, after and between the elements of each axis."""

    name = "graph.pad"
    SCALING: ClassVar = KEEPS

    input = operand_def(TensorType)
    filler = operand_def(TensorType)
    before = prop_def(SizeList)
    after = prop_def(SizeList)
    between = prop_def(DenseArrayBase[I64])

    def __init__(
        self,
        input: SSAValue,
        filler: SSAValue,
        before: Sequence[int],
        after: Sequence[int],
        between: Sequence[int],
    ):
        super().__init__([input, filler], before=before, after=after, between=between)

    def _axes(self) -> list[tuple[int, int, int, int]]:
        lists = [each.get_values() for each in (self.before, self.after, self.between)]
        shape = shape_of(self.input)
        require(
            all(len(each) == len(shape) and not any(below(x, 0) for x in each) for each in lists),
            f"it takes {counted(len(shape), 'amount')} of each kind, none negative",
        )
        return list(zip(shape, lists[0], lists[1], lists[2], strict=True))

    def infer_type(self) -> TensorType:
        require(not shape_of(self.filler), "the filler must be a scalar")
        dtype = common_type([dtype_of(self.input), dtype_of(self.filler)], ANYTHING)
        return tensor_type([a + spread_size(n, gap) + b for n, a, b, gap in self._axes()], dtype)

    def places(self) -> Subscripts:
        """Where each element of the input goes."""
        axes = zip(indices(len(self.shape)), self._axes(), strict=True)
        return tuple(shifted(i * (gap + 1), before) for i, (_, before, _, gap) in axes)

    def move(self, *arrays: Array) -> Array:
        padded = np.full(self.shape, arrays[1], arrays[0].dtype)
        places = (slice(a, a + n * (gap + 1), gap + 1) for n, a, _, gap in self._axes())
        padded[(*places, ...)] = arrays[0]
        return padded

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        before, after, between = (x.get_values() for x in (self.before, self.after, self.between))
        if operand == 1:
            return (dy * dy.like(0).broadcast(xs[0].shape).pad(before, after, 1, between)).sum()
        places = (Span(a, n, gap + 1) for n, a, _, gap in self._axes())
        return dy.take_ranges(dict(enumerate(places)))

    def simplify(self) -> SSAValue | None:
        return self.input


class SlidingOp(GraphOp, ABC):
    strides = prop_def(DenseArrayBase[I64])
    dilations = prop_def(DenseArrayBase[I64])

    def window_of(self, kernel: Sequence[int], pads: Sequence[int] | None = None) -> Window:
        pads = [0] * 2 * len(kernel) if pads is None else pads
        lists = kernel, self.strides.get_values(), self.dilations.get_values(), pads
        return Window(*map(tuple, lists))


@irdl_op_definition
class WindowsOp(SlidingOp, ViewOp):
    """Every window, as `[batch, channels, places..., kernel...]`. Pooling reduces the last."""

    name = "graph.windows"

    kernel = prop_def(DenseArrayBase[I64])

    def __init__(self, input: SSAValue, window: Window):
        super().__init__(
            [input], kernel=window.kernel, strides=window.strides, dilations=window.dilations
        )

    def infer_type(self) -> TensorType:
        shape, window = shape_of(self.input), self.window_of(self.kernel.get_values())
        places = window.positions(shape)
        return tensor_type((*shape[:2], *places, *window.kernel), dtype_of(self.input))

    def read(self) -> Read:
        window = self.window_of(self.kernel.get_values())
        index, rank = indices(len(self.shape)), len(window.kernel)
        spatial = window.subscripts(index[2 : 2 + rank], index[2 + rank :])
        return Read(self.input, (*index[:2], *spatial))

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        window, rank = self.window_of(self.kernel.get_values()), xs[0].rank
        for axis in range(2, rank):
            # Each element of the shorter of the two axes gives one shifted copy of the other.
            step, shift = window.strides[axis - 2], window.dilations[axis - 2]
            dy = dy.move_axis(rank, -1)
            if below(dy.shape[axis], dy.shape[-1]):
                dy, step, shift = dy.move_axis(axis, -1).move_axis(-2, axis), shift, step
            room = xs[0].shape[axis] - spread_size(dy.shape[axis], step - 1)
            copies = (
                _pad_axis(dy[..., n], axis, n * shift, room - n * shift, step - 1)
                for n in range(dy.shape[-1])
            )
            dy = reduce(operator.add, copies)
        return dy


def _pad_axis(x: Tensor, axis: int, *amounts: int) -> Tensor:
    before, after, between = ([n * (each == axis) for each in range(x.rank)] for n in amounts)
    return x.pad(before, after, 0, between)


@irdl_op_definition
class MaxPoolOp(SlidingOp, LayerOp):
    """The largest element of each window that slides over the axes after the first two."""

    name = "graph.max_pool"
    SCALING: ClassVar = KEEPS

    input = operand_def(TensorType)
    kernel = prop_def(DenseArrayBase[I64])
    pads = prop_def(SizeList)

    def __init__(self, input: SSAValue, window: Window):
        super().__init__([input], **vars(window))

    @property
    def window(self) -> Window:
        return self.window_of(self.kernel.get_values(), self.pads.get_values())

    @property
    def pads_with_lowest(self) -> bool:
        window = self.window
        sizes = zip(window.kernel * 2, window.pads, strict=True)
        is_dilated = set(window.dilations) != {1}
        return not all(below(pad, 1 if is_dilated else size) for size, pad in sizes)

    def padded_windows(self, x: Tensor) -> Tensor:
        """The windows of x, once it is padded with the lowest number."""
        window = self.window
        return x.pad(window.before, window.after, lowest(x.dtype)).apply(WindowsOp, window)

    def gradient_parts(self, *xs: Tensor) -> Tensor | None:
        """The first of tied maxima gets the whole gradient, which avoids a division."""
        windows = self.padded_windows(xs[0]).reshape([*self.shape, prod(self.window.kernel)])
        best = windows.argmax(-1, keepdims=True)
        return best.equal(best.like(range(windows.shape[-1]))).select(windows, 0).sum(-1)

    def decompose(self, *operands: Tensor) -> Tensor:
        (x,), window = operands, self.window
        window.positions(x.shape)
        taps = range(-len(window.kernel), 0)
        if self.pads_with_lowest:
            return self.padded_windows(x).max(taps)
        # The edge is in any window that reaches past it, and TABLA has no infinity.
        for axis in range(2, x.rank):
            x = x.pad_with_copies(axis, window.before[axis], window.after[axis], "edge")
        return x.apply(WindowsOp, window).max(taps)

    def evaluate(self, *arrays: Array) -> Array:
        """numpy reduces short axes slowly, so this compares whole shifted images."""
        x, window = widen(arrays[0]), self.window
        x = np.pad(
            x, [*zip(window.before, window.after, strict=True)], constant_values=lowest(x.dtype)
        )
        axes = zip(self.shape[2:], window.kernel, window.strides, window.dilations, strict=True)
        for axis, (count, size, stride, gap) in enumerate(axes, 2):
            taps = (slice(n * gap, n * gap + count * stride, stride) for n in range(size))
            x = reduce(np.maximum, (x[(*(slice(None),) * axis, tap)] for tap in taps))
        return x


@irdl_op_definition
class ConvOp(SlidingOp):
    """Correlates `[batch, channels, ...]` with `[filters, channels / groups, kernel...]`."""

    name = "graph.conv"
    SCALING: ClassVar = MULTIPLIES
    IS_CONTRACTION: ClassVar = True

    input = operand_def(TensorType)
    filters = operand_def(TensorType)
    pads = prop_def(SizeList)
    groups = prop_def(IntegerAttr[I64])

    def __init__(self, input: SSAValue, filters: SSAValue, window: Window, groups: int = 1):
        lists = {key: value for key, value in vars(window).items() if key != "kernel"}
        super().__init__([input, filters], groups=groups, **lists)

    @property
    def window(self) -> Window:
        return self.window_of(shape_of(self.filters)[2:], self.pads.get_values())

    def infer_type(self) -> TensorType:
        shape, filters = shape_of(self.input), shape_of(self.filters)
        groups = self.groups.value.data
        require(
            len(shape) == len(filters) >= 2
            and groups > 0
            and agree((shape[1], filters[0] % groups), (filters[1] * groups, 0)),
            f"filters of {show_shape(filters)} in {counted(groups, 'group')} "
            f"do not suit {show_shape(shape)}",
        )
        dtype = common_type([dtype_of(self.input), dtype_of(self.filters)], NUMBERS)
        return tensor_type((*shape[:1], *filters[:1], *self.window.positions(shape)), dtype)

    def formula(self, padded: SSAValue) -> tuple[Shape, Shape, list[Read]]:
        """As a sum of products: the ranges of `[batch, group, filter, places...]`, those of
        `[channel, kernel...]`, and the two reads."""
        window, groups = self.window, self.groups.value.data
        count, channels = shape_of(self.filters)[:2]
        kept = (self.shape[0], groups, count // groups, *self.shape[2:])
        batch, group, filter, *places = indices(len(kept))
        channel, *offsets = indices(len(window.kernel) + 1, len(kept))
        spatial = window.subscripts(tuple(places), tuple(offsets))
        # Only a single group can have an open number of filters or of channels.
        steps = [0 if groups == 1 and is_open(n) else int(n) for n in (count // groups, channels)]
        reads = [
            Read(self.filters, (group * steps[0] + filter, channel, *offsets)),
            Read(padded, (batch, group * steps[1] + channel, *spatial)),
        ]
        return kept, (channels, *window.kernel), reads

    def channel_axis(self, operand: int, axis: int) -> int | None:
        return operand if axis == 0 else None

    def terms(self) -> int:
        return prod(shape_of(self.filters)[1:])

    def evaluate(self, *arrays: Array) -> Array:
        x, filters = as_factors(arrays[0], arrays[1], self.terms())
        if any((window := self.window).pads):
            x = np.pad(x, [*zip(window.before, window.after, strict=True)])
        kept, over, (weights, data) = self.formula(self.input)
        lhs = weights.gather(lambda _: filters, kept + over)
        rhs = data.gather(lambda _: x, kept + over)
        return contract(lhs, rhs, kept + over, len(kept)).reshape(self.shape)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        (x, filters), window, groups = xs, self.window, self.groups.value.data
        if operand == 0:
            return transposed_conv(dy, filters, window, groups, x.shape[2:])
        # With batch and channels exchanged, dy is a filter whose taps lie a stride apart.
        data = x.reshape([x.shape[0], groups, filters.shape[1], *x.shape[2:]])
        data = data.transpose([2, 1, 0, *range(3, data.rank)])
        data = data.reshape([filters.shape[1], groups * x.shape[0], *x.shape[2:]])
        found = data.conv(dy.move_axis(0, 1), window.dilations, window.pads, window.strides, groups)
        kernel = {axis: range(size) for axis, size in enumerate(window.kernel, 2)}
        return found.take_ranges(kernel).move_axis(0, 1)


def transposed_conv(
    x: Tensor, filters: Tensor, window: Window, groups: int, sizes: Sequence[int]
) -> Tensor:
    """The transpose of a convolution of images of these sizes. Its pads may be negative."""
    spans = [
        (size - 1) * gap + 1 for size, gap in zip(window.kernel, window.dilations, strict=True)
    ]
    before = [0, 0, *(span - 1 - pad for span, pad in zip(spans, window.before[2:], strict=True))]
    axes = zip(sizes, window.before[2:], x.shape[2:], window.strides, strict=True)
    after = [
        0,
        0,
        *(size + pad - spread_size(count, stride - 1) for size, pad, count, stride in axes),
    ]
    gaps = [0, 0, *(stride - 1 for stride in window.strides)]
    spread = x.pad([larger(n, 0) for n in before], [larger(n, 0) for n in after], 0, gaps)
    ends = zip(before, after, spread.shape, strict=True)
    kept = (
        Span(larger(-first, 0), size - larger(-first, 0) - larger(-last, 0))
        for first, last, size in ends
    )
    spread = spread.take_ranges(dict(enumerate(kept)))

    channels, count, *kernel = filters.shape
    filters = filters.reshape([groups, channels // groups, count, *kernel]).move_axis(2, 1)
    filters = filters.reshape([groups * count, channels // groups, *kernel])
    for axis in range(2, filters.rank):
        filters = filters.flip(axis)
    return spread.conv(filters, dilations=window.dilations, groups=groups)
