"""Sums of products."""

from __future__ import annotations

from math import prod
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import BoolAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects.graph.base import (
    FLOATS,
    NUMBERS,
    GraphOp,
    LayerOp,
    common_type,
    sum_to,
)
from descant.dialects.graph.scaling import MULTIPLIES
from descant.ir.agreement import agree, broadcast_shapes
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type, type_of
from descant.support.arrays import Array, as_factors, show_shape, widen, working_type
from descant.support.errors import require


@irdl_op_definition
class MatMulOp(GraphOp):
    """The matrix product over the last two axes. The axes before those broadcast."""

    name = "graph.matmul"
    SCALING: ClassVar = MULTIPLIES
    IS_CONTRACTION: ClassVar = True

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def __init__(self, lhs: SSAValue, rhs: SSAValue):
        super().__init__([lhs, rhs])

    def infer_type(self) -> TensorType:
        left, right = shape_of(self.lhs), shape_of(self.rhs)
        require(
            len(left) >= 2 and len(right) >= 2 and agree(left[-1:], right[-2:-1]),
            f"cannot multiply {show_shape(left)} by {show_shape(right)} as matrices",
        )
        shape = (*broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[-1:])
        return tensor_type(shape, common_type([dtype_of(self.lhs), dtype_of(self.rhs)], NUMBERS))

    def channel_axis(self, operand: int, axis: int) -> int | None:
        ranks = [len(shape_of(each)) for each in self.operands]
        return None if axis == ranks[operand] - 1 - operand else axis + max(ranks) - ranks[operand]

    def terms(self) -> int:
        return shape_of(self.lhs)[-1]

    def evaluate(self, *arrays: Array) -> Array:
        lhs, rhs = as_factors(arrays[0], arrays[1], self.terms())
        if rhs.ndim == 2 and lhs.size:
            # One tall product is faster than a batch of short ones.
            return (lhs.reshape(-1, lhs.shape[-1]) @ rhs).reshape(self.shape)
        return lhs @ rhs

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        lhs, rhs = xs
        if operand == 0:
            return sum_to(dy @ rhs.move_axis(-1, -2), lhs.shape)
        if rhs.rank == 2:
            lhs, dy = (each.reshape([prod(each.shape[:-1]), each.shape[-1]]) for each in (lhs, dy))
        return sum_to(lhs.move_axis(-1, -2) @ dy, rhs.shape)


@irdl_op_definition
class FourierOp(LayerOp):
    """The discrete Fourier transform of `[..., n, 2]`, whose last axis is (real, imaginary)."""

    name = "graph.fourier"

    input = operand_def(TensorType)
    inverse = prop_def(BoolAttr)

    def __init__(self, input: SSAValue, inverse: bool):
        super().__init__([input], inverse=inverse)

    def infer_type(self) -> TensorType:
        *_, count, parts = 0, 0, *shape_of(self.input)
        require(count and parts == 2, "it takes at least one pair of a real and an imaginary part")
        common_type([dtype_of(self.input)], FLOATS)
        return type_of(self.input)

    def decompose(self, *operands: Tensor) -> Tensor:
        x, count = operands[0].cast(working_type(self.dtype)), self.shape[-2]
        steps = x.like(0).cast(np.int64).like(range(count))
        sign, scale = (1, 1 / count) if self.inverse.value.data else (-1, 1)
        turns = np.exp(sign * 2j * np.pi * np.arange(count) / count) * scale
        rotations = x.like(np.stack([turns, turns * 1j], 1).view(float).reshape(-1, 2, 2))
        matrix = rotations.gather(steps[:, None] * steps % count).transpose([0, 2, 1, 3])
        rows = x.reshape([*self.shape[:-2], 2 * count]) @ matrix.reshape([2 * count] * 2)
        return rows.reshape(self.shape).cast(self.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        x = widen(arrays[0])
        result = (np.fft.ifft if self.inverse.value.data else np.fft.fft)(
            x[..., 0] + 1j * x[..., 1]
        )
        return np.stack([result.real, result.imag], -1)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        is_inverse, count = bool(self.inverse.value.data), self.shape[-2]
        return dy.apply(FourierOp, not is_inverse) * (1 / count if is_inverse else count)
