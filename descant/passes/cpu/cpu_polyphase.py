"""Skip the zeros that a transposed convolution puts between the elements of its input.

With a stride of s, the results at q * s + r use the same few taps for each phase r. So the phases
become channels of a small convolution on the input itself, and are interleaved afterwards.
"""

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects import graph
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import is_filled_with, known_value
from descant.ir.sizes import Span, is_open, larger
from descant.ir.tensor import Tensor, constant
from descant.ir.types import shape_of
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.support.arrays import FLOAT32, Array


def _phases(filters: Array, axis: int, stride: int, before: int) -> tuple[Array, int]:
    """The filters with a channel for each phase, and the padding that they need in front."""
    padding = before // stride
    reach = (stride - 1 + filters.shape[axis] - 1 - before) // stride + padding + 1
    # The tap with which each phase reads each element of its window.
    taps = (np.arange(max(reach, 1)) - padding) * stride + before - np.arange(stride)[:, None]
    is_tap = (taps >= 0) & (taps < filters.shape[axis])
    chosen = np.where(is_tap, np.moveaxis(filters, axis, -1)[..., taps * is_tap], 0)
    chosen = np.moveaxis(np.moveaxis(chosen, -2, 1), -1, axis + 1)
    return chosen.reshape(-1, *chosen.shape[2:]), padding


def _uncropped(op: graph.ConvOp) -> SSAValue:
    """The input before the ends of its axes were cut off, which only cuts the result short."""
    crop = op.input.owner
    if not isinstance(crop, graph.SliceOp) or any(op.window.pads) or any(crop.starts.get_values()):
        return op.input
    is_plain = {*crop.strides.get_values()} == {1} and crop.shape[:2] == shape_of(crop.input)[:2]
    return crop.input if is_plain else op.input


@pattern
def split_phases(op: graph.ConvOp, builder: Builder) -> Replacement:
    """One axis at a time."""
    spread, filters, window = _uncropped(op).owner, known_value(op.filters), op.window
    if not isinstance(spread, graph.PadOp) or filters is None or op.is_quantized():
        return None
    before, after, gaps = ([*x.get_values()] for x in (spread.before, spread.after, spread.between))
    axis = next((n for n, gap in enumerate(gaps) if gap), 0)
    if axis < 2 or op.dtype != FLOAT32 or not is_filled_with(spread.filler, 0):
        return None
    x, stride, start = (
        Tensor(builder, spread.input),
        gaps[axis] + 1,
        window.before[axis] + before[axis],
    )
    is_plain = window.strides[axis - 2] == window.dilations[axis - 2] == 1
    if not is_plain or is_open(start):
        return None
    phased, padding = _phases(filters, axis, stride, start)
    places = (op.shape[axis] + stride - 1) // stride
    missing = places + phased.shape[axis] - 1 - padding - x.shape[axis]
    before[axis], after[axis], gaps[axis] = padding, larger(missing, 0), 0
    pads = [0 if n % len(window.kernel) == axis - 2 else pad for n, pad in enumerate(window.pads)]
    made = x.pad(before, after, 0, gaps).conv(
        constant(builder, phased), window.strides, pads, window.dilations, op.groups.value.data
    )
    made = made.reshape([op.shape[0], op.shape[1], stride, *made.shape[2:]]).move_axis(2, axis + 1)
    whole = [*made.shape[:axis], made.shape[axis] * stride, *made.shape[axis + 2 :]]
    return made.reshape(whole).take_ranges({n: Span(0, size) for n, size in enumerate(op.shape)})


CpuPolyphase = make_pass("cpu-polyphase", split_phases)
