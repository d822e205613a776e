"""Convolve by Winograd's F(4, 3): six multiplications for four results of a row, not twelve."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from operator import add

import numpy as np

from descant.dialects import graph, quant
from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.sizes import Span, estimate
from descant.ir.subscripts import Read, Subscripts, indices
from descant.ir.tensor import Tensor, build
from descant.ir.types import shape_of, uniform_of
from descant.passes.analysis.value_ranges import centred_range, stored_constant
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.support.arrays import FLOAT32, INT32, Array, DType, Shape

_TAPS = 3
_FEWEST_CHANNELS = 32
_FEWEST_PLACES = 48
"""With fewer output pixels, reading the weights takes the time, and this doubles them."""


def _mixed(x: Tensor, matrix: Array, shape: Shape, axis: int, subscripts: Subscripts) -> Tensor:
    """Sum `matrix[index on axis, n] * x[subscripts]` over a last index n, in vectorised loops."""
    builder, index, over = x.builder, indices(len(shape) + 1), matrix.shape[1:]
    factors = Read(builder.emit(ConstantOp(matrix.astype(x.dtype))), (index[axis], index[-1]))
    terms = builder.emit(MapOp((*shape, *over), "mul", [factors, Read(x.value, subscripts)]))
    return build(builder, ReduceOp(shape, "sum", over, None, [Read.whole(terms)]))


@dataclass(frozen=True)
class _Method:
    """Evaluates data and filters as polynomials at some points, and multiplies the values."""

    points: tuple[float, ...]
    """All but the last, which is infinity."""
    sum_type: DType
    gain: int = 1
    """Each transformed axis multiplies the results by this."""

    @property
    def span(self) -> int:
        """The inputs of a tile along an axis."""
        return len(self.points) + 1

    @property
    def step(self) -> int:
        """The results of a tile along an axis."""
        return self.span - _TAPS + 1

    def _evaluation(self, terms: int) -> Array:
        return np.vstack([np.vander(self.points, terms, increasing=True), np.eye(terms)[-1]])

    @cached_property
    def _for_data(self) -> Array:
        return (self.gain * np.linalg.inv(self._evaluation(self.span)).T).round(12)

    def _products(
        self, x: Tensor, weights: Array, shape: Shape, over: Shape, *reads: Subscripts
    ) -> Tensor:
        constant = x.builder.emit(ConstantOp(weights.astype(self.sum_type, copy=False)))
        operands = x.cast(self.sum_type).value, constant
        return build(x.builder, ReduceOp(shape, "sum", over, "mul", [*map(Read, operands, reads)]))

    def _along_rows(self, strips: Tensor, filters: Array) -> Tensor:
        """The filter's rows are summed as usual."""
        (batch, padded, tiles, span, channels), (count, _, rows, _) = strips.shape, filters.shape
        weights = filters.reshape(-1, _TAPS) @ self._evaluation(_TAPS).T.astype(FLOAT32)
        b, y, t, q, f, row, c = indices(7)
        shape = batch, padded - rows + 1, tiles, span, count
        weights = weights.reshape(count, channels, rows, span)
        return self._products(
            strips, weights, shape, (rows, channels), (b, y + row, t, q, c), (f, c, row, q)
        )

    def _along_both(self, strips: Tensor, filters: Array) -> Tensor:
        """The columns are transformed too, which saves as many multiplications again."""
        (batch, padded, tiles, span, channels), count, step = strips.shape, len(filters), self.step
        bands = (padded - _TAPS + 1) // step
        b, s, t, q, p, c, n = indices(7)
        shape = batch, bands, tiles, span, span
        squares = _mixed(strips, self._for_data, (*shape, channels), 4, (b, s * step + n, t, q, c))
        both = np.kron(*[self._evaluation(_TAPS)] * 2).T.astype(FLOAT32)
        weights = (filters.reshape(-1, _TAPS**2) @ both).reshape(count, channels, span, span)
        b, s, t, q, p, f, c = indices(7)
        reads = (b, s, t, q, p, c), (f, c, p, q)
        products = self._products(squares, weights, (*shape, count), (channels,), *reads)
        b, s, _, t, q, f, n = indices(7)
        shape = batch, bands, step, tiles, span, count
        rows = _mixed(products, self._evaluation(step).T, shape, 2, (b, s, t, q, n, f))
        return rows.reshape([batch, bands * step, tiles, span, count])

    def convolve(self, op: graph.ConvOp, x: Tensor, filters: Array) -> Tensor:
        (batch, count, height, width), window, step = op.shape, op.window, self.step
        is_square = _suits_both_axes(op)
        tiles, rows = -(-width // step), -(-height // step) * step if is_square else height
        extra = 0, 0, rows - height, tiles * step - width
        padded = x.pad(window.before, [*map(add, window.after, extra)])

        b, y, t, _, c, n = indices(6)
        shape = batch, rows + window.kernel[0] - 1, tiles, self.span, filters.shape[1]
        strips = _mixed(padded, self._for_data, shape, 3, (b, c, y, t * step + n))
        products = (self._along_both if is_square else self._along_rows)(strips, filters)
        shape = batch, height, tiles, step, count
        results = _mixed(products, self._evaluation(step).T, shape, 3, (b, y, t, n, c))
        whole = results.reshape([batch, height, tiles * step, count])
        return whole.take_ranges({2: Span(0, width)}).move_axis(3, 1)


_IN_FLOATS = _Method((0, 1, -1, 2, -0.5), FLOAT32)
"""Reciprocal pairs of points round least."""
_IN_WORDS = _Method((0, 1, -1), INT32, gain=2)
"""F(2, 3), whose doubled matrices are whole. It turns bytes into numbers of 16 bits."""


def _places(op: graph.ConvOp) -> int:
    return estimate(prod((op.shape[0], *op.shape[2:])))


def _fewest_channels(op: graph.ConvOp) -> int:
    return min(map(estimate, shape_of(op.filters)[:2]))


def _suits_rows(op: graph.ConvOp) -> bool:
    window = op.window
    return (
        len(op.shape) == 4
        and {*window.strides, *window.dilations, op.groups.value.data} == {1}
        and window.kernel[1] == _TAPS
        and _fewest_channels(op) >= _FEWEST_CHANNELS
        and _places(op) >= _FEWEST_PLACES
        and estimate(op.shape[3]) > _IN_FLOATS.span
    )


def _suits_both_axes(op: graph.ConvOp) -> bool:
    return (
        _suits_rows(op)
        and op.window.kernel[0] == _TAPS
        and _fewest_channels(op) >= 2 * _FEWEST_CHANNELS
        and _places(op) >= 4 * _FEWEST_PLACES
        and estimate(op.shape[2]) > _IN_FLOATS.span
    )


@pattern
def convolve(op: graph.ConvOp, builder: Builder) -> Replacement:
    filters = known_value(op.filters)
    if filters is None or op.dtype != FLOAT32 or op.is_quantized() or not _suits_rows(op):
        return None
    x = Tensor(builder, op.input)
    return _IN_FLOATS.convolve(op, x, filters) if np.isfinite(filters).all() else None


@pattern
def convolve_bytes(op: graph.ConvOp, builder: Builder) -> Replacement:
    """This is exact. It pays where bytes multiply no faster than words."""
    filters = stored_constant(op.filters)
    if filters is None or not _suits_both_axes(op):
        return None
    source, weights, result = map(uniform_of, (*op.operands, op.result))
    is_bytes = source.storage.itemsize == weights.storage.itemsize == 1
    if not is_bytes or centred_range(op.result).magnitude * _IN_WORDS.gain**2 >= 2**31:
        return None
    x = Tensor(builder, op.input).apply(quant.StorageCastOp).cast(np.int16)
    centred = filters.astype(FLOAT32) - weights.zero_point(4).astype(FLOAT32)
    sums = _IN_WORDS.convolve(op, x - x.like(source.zero_point(4)), centred)
    exact = sums.apply(graph.ShrOp, sums.like(2))
    return exact.cast(result.storage).apply(quant.StorageCastOp, result)


CpuWinograd = make_pass("cpu-winograd", convolve)
