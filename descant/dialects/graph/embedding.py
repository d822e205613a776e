"""Sums over rows of an embedding table."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import BoolAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects.graph.base import FLOATS, INTEGERS, LayerOp, common_type
from descant.ir.tensor import Tensor
from descant.ir.types import quantization_of
from descant.support.arrays import INT64, working_type
from descant.support.errors import require


@irdl_op_definition
class SparseLengthsSumOp(LayerOp):
    """Row i of the result sums `weights[j] * table[indices[j]]` over the next `lengths[i]` j.

    The table holds floats or fused rows. The result has the type of the weights, and with
    `narrow_sum` so has each partial sum.
    """

    name = "graph.sparse_lengths_sum"
    TAKES_QUANTIZED: ClassVar = True

    table = operand_def(TensorType)
    indices = operand_def(TensorType)
    lengths = operand_def(TensorType)
    weights = operand_def(TensorType)
    narrow_sum = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def __init__(
        self,
        table: SSAValue,
        indices: SSAValue,
        lengths: SSAValue,
        weights: SSAValue,
        narrow_sum: bool = False,
    ):
        super().__init__([table, indices, lengths, weights], narrow_sum=narrow_sum)

    def decompose(self, *operands: Tensor) -> Tensor:
        table, indices, lengths, weights = operands
        require(
            table.rank and indices.rank == lengths.rank == 1 and weights.shape == indices.shape,
            "it takes a table, and lists of indices, of lengths, and of a weight for each index",
        )
        for x, kinds in zip(operands, (FLOATS, INTEGERS, INTEGERS, FLOATS), strict=True):
            common_type([x.dtype], kinds)
        require(quantization_of(weights.value) is None, "the weights cannot be quantized")
        lengths, count, segments = lengths.cast(INT64), indices.size, lengths.size
        # A negative length would count from the end, so it is pushed out of range.
        ends = (lengths < 0).select(count + 1, lengths.cumsum(0))
        ones = lengths.like(1).broadcast([segments])
        marks = lengths.like(0).broadcast([count + 1]).scatter(ends, ones, "sum")
        segment = marks.cumsum(0)[:count]

        rows = table.gather((segment < segments).select(indices, 0))
        rows = rows if quantization_of(table.value) is None else rows.apply("quant.decode_rows")
        wide = working_type(weights.dtype)
        terms = rows.cast(wide) * weights.cast(wide).reshape([count] + [1] * (rows.rank - 1))
        terms = terms.cast(weights.dtype) if self.narrow_sum.value.data else terms
        # One row more takes the indices that are left over.
        room = terms.like(np.zeros(())).broadcast([segments + 1, *rows.shape[1:]])
        return room.scatter(segment, terms, "sum")[:segments].cast(weights.dtype)
