"""Equalizing the ranges of a layer's input channels through its weights, as SmoothQuant does.

An input has one scale, so a few large channels leave little resolution for the others. Dividing a
channel by a gain, and multiplying its weights by that gain, changes only the rounding errors.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from descant.dialects import graph
from descant.ir.types import shape_of
from descant.passes.analysis.constants import constant_value
from descant.passes.quantization.histogram import Histogram
from descant.support.arrays import Array

_STRENGTHS = 0.5, 0.75
"""At 1 every channel would fill the range, and leave no room for data that was not seen."""
_LEAST_GAIN: dict[type, int] = {graph.MatMulOp: 2, graph.ConvOp: 16}
"""The factor by which the noise must fall.

It is higher for convolutions, because equalizing keeps runtimes from fusing them.
"""
LEAST_SPREAD = 4
_FEWEST_SAMPLES = 16
"""With fewer, a channel may be small by chance."""
_PEAK_TO_RMS = 3


def summed_axes(op: Operation) -> tuple[int, int] | None:
    """The channel axis of a matmul's or a convolution's input, and that of its weights."""
    if isinstance(op, graph.MatMulOp) and len(shape_of(op.rhs)) == 2:
        return len(shape_of(op.lhs)) - 1, 0
    return (1, 1) if isinstance(op, graph.ConvOp) and op.groups.value.data == 1 else None


def _noise(sizes: Array, span: float, weights: Array) -> float:
    """The noise from rounding the input and the weights, which are `[channels, taps, outputs]`."""
    of_input = (span * sizes.max() / 255) ** 2 * np.square(weights).sum()
    steps = np.abs(weights).max((0, 1)) / 127
    return (
        of_input + np.square(steps).sum() * np.square(sizes / _PEAK_TO_RMS).sum() * weights.shape[1]
    )


def gains_for(
    value: SSAValue, products: Sequence[Operation], histograms: Mapping[SSAValue, Histogram]
) -> Array | None:
    """A gain for each input channel of these contractions, if that lowers the noise enough."""
    axes, histogram = summed_axes(products[0]), histograms.get(value)
    if axes is None or histogram is None or histogram.spread(axes[0]) < LEAST_SPREAD:
        return None
    if histogram.counts.sum() < _FEWEST_SAMPLES * len(histogram.channels[axes[0]]):
        return None
    arrays = [x for op in products if (x := constant_value(op.operands[1])) is not None]
    parts = [
        x.reshape(len(x), x.shape[1], -1).transpose(1, 2, 0) if axes[1] else x[:, None]
        for x in arrays
    ]
    if histogram.magnitude > 1e15 or not all(x.size and np.abs(x).max() < 1e15 for x in parts):
        return None
    seen = histogram.channels[axes[0]].astype(float)
    sizes = np.where(seen, seen, seen.max())
    norms = np.sqrt(sum(np.square(x, dtype=float).sum((1, 2)) for x in parts))
    norms = np.where(norms, norms, np.max(norms) or 1)
    span = (max(histogram.high, 0) - min(histogram.low, 0)) / histogram.magnitude

    def noise(gains: Array) -> float:
        return sum(_noise(sizes / gains, span, x * gains[:, None, None]) for x in parts)

    best = min((sizes**x / norms ** (1 - x) for x in _STRENGTHS), key=noise)
    is_worth_it = noise(best) * _LEAST_GAIN[type(products[0])] < noise(np.ones_like(best))
    return best / best.max() if is_worth_it else None
