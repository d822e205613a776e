"""Random numbers, as a pure function of keys, so that every back end draws the same ones."""

from __future__ import annotations

from collections.abc import Sequence
from math import pi, prod

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, var_operand_def

from descant.dialects.graph.base import FLOATS, LayerOp, common_type
from descant.ir.tensor import Tensor, iota
from descant.ir.types import tensor_type
from descant.support.arrays import INT64, DType, Shape, working_type
from descant.support.errors import require

GOLDEN_STEP = 0x9E3779B97F4A7C15
"""2^64 divided by the golden ratio: counting by it visits every 64-bit number, far apart."""


def _mixed(x: Tensor) -> Tensor:
    """The output function of the SplitMix64 generator."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x = (x ^ (x >> shift)) * x.like(np.uint64(factor))
    return x ^ (x >> 31)


@irdl_op_definition
class RandomOp(LayerOp):
    """Numbers from the `uniform` distribution on [0, 1), or from the standard `normal` one.

    They depend only on the `stream` and on the keys, which are integer scalars.
    """

    name = "graph.random"

    keys = var_operand_def(TensorType)
    distribution = prop_def(StringAttr)
    stream = prop_def(IntegerAttr[I64])

    def __init__(
        self, keys: Sequence[SSAValue], distribution: str, stream: int, shape: Shape, dtype: DType
    ):
        super().__init__(
            [keys], tensor_type(shape, dtype), distribution=distribution, stream=stream
        )

    def decompose(self, *operands: Tensor) -> Tensor:
        are_keys = all((x.shape, x.dtype) == ((), INT64) for x in operands)
        require(operands and are_keys, "it takes one or more keys, each a tensor<i64>")
        require(self.distribution.data in ("uniform", "normal"), "it is uniform or normal")
        wide = working_type(common_type([self.dtype], FLOATS))
        key = operands[0].like(self.stream.value.data).cast(np.uint64)
        for each in operands:
            key = _mixed(_mixed(key) + each.cast(np.uint64))
        positions = iota(key.builder, prod(self.shape)).cast(np.uint64)

        def uniform(start: Tensor, like: DType) -> Tensor:
            # With more bits than the type holds, a number could round to 1.
            bits = ml_dtypes.finfo(like).nmant + 1
            drawn = _mixed(start + (positions + 1) * start.like(np.uint64(GOLDEN_STEP)))
            return (drawn >> 64 - bits).cast(INT64).cast(wide) * 2.0**-bits

        if self.distribution.data == "uniform":
            numbers = uniform(key, self.dtype)
        else:
            radius = ((1 - uniform(key, wide)).log() * -2).sqrt()
            numbers = radius * (uniform(_mixed(key), wide) * (2 * pi)).cos()
        return numbers.cast(self.dtype).reshape(self.shape)
