"""Fourier transforms, whose last axis holds (real, imaginary), and mel filters."""

import numpy as np

from descant.dialects.graph.linear_algebra import FourierOp
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.protos import to_dtype
from descant.ir.tensor import Tensor, concat
from descant.ir.types import check_axis
from descant.support.errors import require

operators = Operators()


@operators.define("DFT")
def dft(
    node: Node,
    x: Tensor,
    length: Tensor | int | None = None,
    axis: Tensor | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    along = (1 if node.opset < 20 else -2) if axis is None else node.number(axis)
    along = check_axis(along, x.rank)
    given, to_real = x.shape[along], inverse and onesided
    count = (2 * (given - 1) if to_real else given) if length is None else node.number(length)
    require(count > 0, "its length must be positive")
    signal = x.move_axis(along, -2)[..., : count // 2 + 1 if to_real else count, :]

    def padded(values: Tensor, size: int) -> Tensor:
        *outer, given, parts = values.shape
        return values.pad([0] * values.rank, [0] * len(outer) + [size - given, 2 - parts])

    if to_real:
        signal = padded(signal, count // 2 + 1)
        mirrored = signal[..., 1 : (count + 1) // 2, :].flip(-2) * signal.like([1, -1])
        signal = concat([signal, mirrored], -2)
    result = padded(signal, count).apply(FourierOp, bool(inverse))
    if onesided:
        result = result[..., :1] if inverse else result[..., : count // 2 + 1, :]
    return result.move_axis(-2, along)


@operators.define("STFT")
def stft(
    node: Node,
    signal: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    if length is None:
        size = signal.shape[1] if window is None else window.size
    else:
        size = node.number(length)
    frames = signal.move_axis(2, 1).windows(size, node.number(step)).move_axis(1, -1)
    frames = frames if window is None else frames * window.unsqueeze(1)
    return dft(node, frames, None, 2, onesided=onesided)


@operators.define("MelWeightMatrix")
def mel_weight_matrix(node: Node, *numbers: Tensor, output_datatype: int = 1) -> Tensor:
    """Triangles whose corners are evenly spaced in mels, and rounded down to whole bins."""
    bands, length, rate, *edges = map(node.number, numbers)
    require(min(bands, length, rate) > 0, "its sizes and its sample rate must be positive")
    low, high = np.log10(1 + np.array(edges) / 700)
    hertz = 700 * (10 ** np.linspace(low, high, bands + 2, endpoint=False) - 1)
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    rising = (bins - left) / np.maximum(centre - left, 1)
    falling = (right - bins) / np.maximum(right - centre, 1)
    weights = np.where(bins == centre, 1, np.where(bins < centre, rising, falling).clip(0))
    return node.constant(weights, to_dtype(output_datatype))
