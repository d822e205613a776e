"""Convolve rows by Winograd's F(4, 3): six multiplications for four results, not twelve."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import graph
from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.sizes import Span, estimate
from descant.ir.subscripts import Read, indices
from descant.ir.tensor import Tensor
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


def _mixed(builder: Builder, shape: Shape, matrix: Array, axis: int, data: Read) -> SSAValue:
    """Sum `matrix[index on axis, n] * data` over the last index n, in plain vectorised loops."""
    index, factors = indices(len(shape) + 1), builder.emit(ConstantOp(matrix.astype(FLOAT32)))
    terms = MapOp((*shape, _SPAN), "mul", [Read(factors, (index[axis], index[-1])), data])
    return builder.emit(ReduceOp(shape, "sum", (_SPAN,), None, [Read.whole(builder.emit(terms))]))


@pattern
def convolve_rows(op: graph.ConvOp, builder: Builder) -> Replacement:
    window, filters = op.window, known_value(op.filters)
    if filters is None or op.dtype != FLOAT32 or op.is_quantized() or len(op.shape) != 4:
        return None
    (batch, count, height, width), channels = op.shape, filters.shape[1]
    is_plain = {*window.strides, *window.dilations, op.groups.value.data} == {1}
    if not is_plain or window.kernel[1] != _TAPS or min(count, channels) < _FEWEST_CHANNELS:
        return None
    if (
        estimate(prod((batch, height, width))) < _FEWEST_PLACES
        or estimate(width) <= _SPAN
        or not np.isfinite(filters).all()
    ):
        return None
    tiles, rows = -(-width // _RESULTS), window.kernel[0]
    after = (*window.after[:3], window.after[3] + tiles * _RESULTS - width)
    padded = Tensor(builder, op.input).pad(window.before, after).value

    b, y, t, p, c, n = indices(6)
    into = np.linalg.inv(_evaluation(_SPAN)).T.round(12)
    shape = (batch, height + rows - 1, tiles, _SPAN, channels)
    data = _mixed(builder, shape, into, 3, Read(padded, (b, c, y, t * _RESULTS + n)))

    b, y, t, p, f, row, c = indices(7)
    weights = builder.emit(ConstantOp(filters @ _evaluation(_TAPS).T.astype(FLOAT32)))
    reads = [Read(data, (b, y + row, t, p, c)), Read(weights, (f, c, row, p))]
    shape = (batch, height, tiles, _SPAN, count)
    products = builder.emit(ReduceOp(shape, "sum", (rows, channels), "mul", reads))

    b, y, t, _, f, n = indices(6)
    shape = (batch, height, tiles, _RESULTS, count)
    results = _mixed(builder, shape, _evaluation(_RESULTS).T, 3, Read(products, (b, y, t, n, f)))
    whole = Tensor(builder, results).reshape([batch, height, tiles * _RESULTS, count])
    return whole.take_ranges({2: Span(0, width)}).move_axis(3, 1)


CpuWinograd = make_pass("cpu-winograd", convolve_rows)
