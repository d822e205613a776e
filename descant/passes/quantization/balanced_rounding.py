"""Rounding weights so that the errors of those whose inputs are alike cancel, as SQuant does.

Neighbouring pixels are alike, and inputs that are never negative share their mean. So what reaches
the result is mostly the sum of such weights' errors.
"""

import numpy as np

from descant.ir.quantized import Uniform
from descant.support.arrays import FLOAT32, Array


def balanced(weights: Array, uniform: Uniform, first: int, stop: int) -> Array:
    """Round weights to multiples of their scale, so that the errors cancel.

    Along the axes from `first` to `stop`, the weights nearest to a tie are rounded the other way.
    """
    scale = uniform.scale(weights.ndim)
    exact = (weights / scale).reshape(*weights.shape[:first], -1, *weights.shape[stop:])
    steps = np.rint(exact)
    excess = np.rint((steps - exact).sum(first, keepdims=True))
    direction = np.sign(excess)
    ranks = ((exact - steps) * direction).argsort(first).argsort(first)
    moved = np.clip(steps - direction * (ranks < np.abs(excess)), steps.min(), steps.max())
    return (moved.reshape(weights.shape) * scale).astype(FLOAT32)
