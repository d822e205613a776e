"""What a `graph` op means on quantized operands. Each op names one of these rules."""

from __future__ import annotations

from math import prod

import numpy as np
from xdsl.dialects.builtin import TensorType

from descant.ir.quantizable import QuantizableOp, Scaling, real_operands
from descant.ir.quantized import FusedRows, Uniform
from descant.ir.quantized_types import quantized_type
from descant.ir.sizes import NeedsFixedSizes, is_open
from descant.ir.tensor import Tensor, check_sizes
from descant.ir.types import (
    dtype_of,
    quantization_of,
    shape_of,
    uniform_of,
)
from descant.support.arrays import FLOAT32, INT32, INT64, DType
from descant.support.errors import require

_FEWEST_OPEN_TERMS = 1 << 15
"""A sum of open length must have room for this many terms. A run checks that it has no more."""


class Keeps(Scaling):
    """The op only moves or compares numbers, so its operands and result have one type."""

    def result_type(self, op: QuantizableOp, plain: TensorType) -> TensorType:
        first, *rest = map(quantization_of, real_operands(op))
        require(all(each == first for each in rest), "its operands must have one quantized type")
        if isinstance(first, FusedRows):
            require(op.takes_whole_rows(), "fused rows can only be gathered whole")
        elif (first := uniform_of(real_operands(op)[0])).axis is not None:
            axis = op.moved_axis(first.axis)
            require(axis is not None, "it needs one scale for the whole tensor")
            first = first.along(axis)
        return quantized_type(shape_of(plain), first) if dtype_of(plain) == FLOAT32 else plain

    def on_integers(self, op: QuantizableOp, *stored: Tensor) -> Tensor:
        return op.applied_to(*stored)


def _centred(op: QuantizableOp, stored: tuple[Tensor, ...], dtype: DType) -> list[Tensor]:
    return [
        x.cast(dtype) - x.cast(dtype).like(uniform_of(operand).zero_point(x.rank))
        for operand, x in zip(op.operands, stored, strict=True)
    ]


def _accumulator(bound: int) -> DType:
    require(bound < 2**61, "its sums may not fit in 64 bits; rescale its operands first")
    return INT32 if bound < 2**31 else INT64


class Multiplies(Scaling):
    """Exact sums of products. The scales multiply, and the storage is wide enough for any sum."""

    def result_type(self, op: QuantizableOp, plain: TensorType) -> TensorType:
        types = [uniform_of(operand) for operand in op.operands]
        axes = {op.channel_axis(n, t.axis) for n, t in enumerate(types) if t.axis is not None}
        require(len(axes) < 2 and None not in axes, "its scales must follow one axis of the result")
        scales, terms, reach = np.float32(1), op.terms(), prod(each.reach for each in types)
        for each in types:
            scales = scales * np.array(each.scales, FLOAT32)
        if is_open(terms) and 2**31 // _FEWEST_OPEN_TERMS < reach < 2**31:
            raise NeedsFixedSizes(f"the width of its sums depends on the size {terms}")
        storage = _accumulator(reach if is_open(terms) else reach * max(terms, 1))
        uniform = Uniform.of(storage, scales, 0, next(iter(axes), None))
        return quantized_type(shape_of(plain), uniform)

    def on_integers(self, op: QuantizableOp, *stored: Tensor) -> Tensor:
        if is_open(terms := op.terms()):
            reach = prod(uniform_of(operand).reach for operand in op.operands)
            check_sizes(stored[0].builder, "at_most", terms, uniform_of(op.result).highest // reach)
        return op.applied_to(*_centred(op, stored, uniform_of(op.result).storage))


class Adds(Scaling):
    """The operands have one accumulator type, with no zero point. The result saturates."""

    def result_type(self, op: QuantizableOp, plain: TensorType) -> TensorType:
        first, *rest = map(uniform_of, op.operands)
        rank = len(shape_of(plain))
        require(
            all(each == first for each in rest) and first.is_wide and not any(first.zero_points),
            "its operands must have one quantized type, of 32 bits or more and with no zero point",
        )
        is_aligned = first.axis is None or all(len(shape_of(x)) == rank for x in op.operands)
        require(is_aligned, "operands with a scale for each channel must have one rank")
        return quantized_type(shape_of(plain), first)

    def on_integers(self, op: QuantizableOp, *stored: Tensor) -> Tensor:
        uniform = uniform_of(op.result)
        exact = op.applied_to(*(x.cast(INT64) for x in stored))
        return exact.clip(uniform.lowest, uniform.highest).cast(uniform.storage)


KEEPS: Scaling = Keeps()
MULTIPLIES: Scaling = Multiplies()
ADDS: Scaling = Adds()
