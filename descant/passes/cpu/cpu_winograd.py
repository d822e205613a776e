"""Convolve by Winograd's F(4, 3): six multiplications for four results of a row, not twelve."""

from math import prod
from operator import add

import numpy as np

from descant.dialects import graph
from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.sizes import Span, estimate
from descant.ir.subscripts import Read, Subscripts, indices
from descant.ir.tensor import Tensor, build
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.support.arrays import FLOAT32, Array, Shape

_TAPS, _RESULTS = 3, 4
_POINTS = np.array([0, 1, -1, 2, -0.5])
"""Where the polynomials are evaluated, and at infinity. Reciprocal pairs round least."""
_SPAN = len(_POINTS) + 1

_FEWEST_CHANNELS = 32
_FEWEST_PLACES = 48
"""With fewer output pixels, reading the weights takes the time, and this doubles them."""


def _evaluation(terms: int) -> Array:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_FOR_DATA = np.linalg.inv(_evaluation(_SPAN)).T.round(12)
_FOR_FILTERS, _FOR_RESULTS = _evaluation(_TAPS), _evaluation(_RESULTS).T


def _mixed(x: Tensor, matrix: Array, shape: Shape, axis: int, subscripts: Subscripts) -> Tensor:
    """Sum `matrix[index on axis, n] * x[subscripts]` over a last index n, in vectorised loops."""
    builder, index = x.builder, indices(len(shape) + 1)
    factors = Read(builder.emit(ConstantOp(matrix.astype(FLOAT32))), (index[axis], index[-1]))
    terms = builder.emit(MapOp((*shape, _SPAN), "mul", [factors, Read(x.value, subscripts)]))
    return build(builder, ReduceOp(shape, "sum", (_SPAN,), None, [Read.whole(terms)]))


def _products(x: Tensor, weights: Array, shape: Shape, over: Shape, *reads: Subscripts) -> Tensor:
    operands = x.value, x.builder.emit(ConstantOp(weights))
    return build(x.builder, ReduceOp(shape, "sum", over, "mul", [*map(Read, operands, reads)]))


def _along_rows(strips: Tensor, filters: Array) -> Tensor:
    """The filter's rows are summed as usual."""
    (batch, padded, tiles, _, channels), (count, _, rows, _) = strips.shape, filters.shape
    weights = filters.reshape(-1, _TAPS) @ _FOR_FILTERS.T.astype(FLOAT32)
    b, y, t, q, f, row, c = indices(7)
    shape = batch, padded - rows + 1, tiles, _SPAN, count
    weights = weights.reshape(count, channels, rows, _SPAN)
    return _products(
        strips, weights, shape, (rows, channels), (b, y + row, t, q, c), (f, c, row, q)
    )


def _along_both(strips: Tensor, filters: Array) -> Tensor:
    """The columns are transformed too, which halves the multiplications again."""
    (batch, padded, tiles, _, channels), count = strips.shape, len(filters)
    bands = (padded - _TAPS + 1) // _RESULTS
    b, s, t, q, p, c, n = indices(7)
    shape = batch, bands, tiles, _SPAN, _SPAN
    squares = _mixed(strips, _FOR_DATA, (*shape, channels), 4, (b, s * _RESULTS + n, t, q, c))
    weights = filters.reshape(-1, _TAPS**2) @ np.kron(_FOR_FILTERS, _FOR_FILTERS).T.astype(FLOAT32)
    weights = weights.reshape(count, channels, _SPAN, _SPAN)
    b, s, t, q, p, f, c = indices(7)
    reads = (b, s, t, q, p, c), (f, c, p, q)
    products = _products(squares, weights, (*shape, count), (channels,), *reads)
    b, s, _, t, q, f, n = indices(7)
    shape = batch, bands, _RESULTS, tiles, _SPAN, count
    rows = _mixed(products, _FOR_RESULTS, shape, 2, (b, s, t, q, n, f))
    return rows.reshape([batch, bands * _RESULTS, tiles, _SPAN, count])


@pattern
def convolve(op: graph.ConvOp, builder: Builder) -> Replacement:
    window, filters = op.window, known_value(op.filters)
    if filters is None or op.dtype != FLOAT32 or op.is_quantized() or len(op.shape) != 4:
        return None
    (batch, count, height, width), channels = op.shape, filters.shape[1]
    is_plain = {*window.strides, *window.dilations, op.groups.value.data} == {1}
    if not is_plain or window.kernel[1] != _TAPS or min(count, channels) < _FEWEST_CHANNELS:
        return None
    places = estimate(prod((batch, height, width)))
    if places < _FEWEST_PLACES or estimate(width) <= _SPAN or not np.isfinite(filters).all():
        return None

    is_square = (
        window.kernel[0] == _TAPS
        and places >= _FEWEST_PLACES * _RESULTS
        and min(count, channels) >= 2 * _FEWEST_CHANNELS
        and estimate(height) > _SPAN
    )
    tiles, rows = -(-width // _RESULTS), -(-height // _RESULTS) * _RESULTS if is_square else height
    extra = 0, 0, rows - height, tiles * _RESULTS - width
    padded = Tensor(builder, op.input).pad(window.before, [*map(add, window.after, extra)])

    b, y, t, _, c, n = indices(6)
    shape = batch, rows + window.kernel[0] - 1, tiles, _SPAN, channels
    strips = _mixed(padded, _FOR_DATA, shape, 3, (b, c, y, t * _RESULTS + n))
    products = (_along_both if is_square else _along_rows)(strips, filters)
    shape = batch, height, tiles, _RESULTS, count
    results = _mixed(products, _FOR_RESULTS, shape, 3, (b, y, t, n, c))
    whole = results.reshape([batch, height, tiles * _RESULTS, count])
    return whole.take_ranges({2: Span(0, width)}).move_axis(3, 1)


CpuWinograd = make_pass("cpu-winograd", convolve)
