"""Ops that read tables: of a function's values, and of fused rows."""

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from descant.dialects.graph.elementwise import BitcastOp
from descant.dialects.quant.casts import QuantOp
from descant.ir.origin import describe
from descant.ir.quantized import FusedRows
from descant.ir.quantized_types import quantized_type
from descant.ir.tensor import Tensor
from descant.ir.types import (
    quantization_of,
    shape_of,
    tensor_type,
    uniform_of,
)
from descant.support.arrays import FLOAT32, INT32, INT64, Array
from descant.support.errors import DescantError, InvalidOp, require

_ROWS_AT_ONCE = 1 << 14


@irdl_op_definition
class LookupOp(QuantOp):
    """Any function of one number: the table has an entry for each value, from the lowest."""

    name = "quant.lookup"

    input = operand_def(TensorType)
    table = operand_def(TensorType)

    def __init__(self, input: SSAValue, table: SSAValue):
        super().__init__([input, table])

    def infer_type(self) -> TensorType:
        source, target = uniform_of(self.input), uniform_of(self.table)
        count = source.highest - source.lowest + 1
        require(source.axis is None and target.axis is None, "it needs one scale for each tensor")
        require(shape_of(self.table) == (count,), f"the table must have {count} entries")
        return quantized_type(shape_of(self.input), target)

    def on_integers(self, *stored: Tensor) -> Tensor:
        x, table = stored
        return table.gather(x.cast(INT32) - uniform_of(self.input).lowest)


@irdl_op_definition
class DecodeRowsOp(QuantOp):
    """The floats that fused rows stand for."""

    name = "quant.decode_rows"

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue):
        super().__init__([input])

    @property
    def rows(self) -> FusedRows:
        if not isinstance(found := quantization_of(self.input), FusedRows):
            raise InvalidOp(f"it takes fused rows, not {self.input.type}")
        return found

    def infer_type(self) -> TensorType:
        rows, shape = self.rows, shape_of(self.input)
        return tensor_type((*shape[:-1], rows.columns(shape[-1])), FLOAT32)

    def on_integers(self, *stored: Tensor) -> Tensor:
        (x,), width = stored, self.rows.tail.itemsize
        codes = x[..., : -2 * width].cast(INT32)
        if self.rows.bits == 4:
            codes = ((codes[..., None] >> codes.like([0, 4])) & 15).reshape(self.shape)
        tail = x[..., -2 * width :].cast(INT64).reshape([*x.shape[:-1], 2, width])
        words = (tail * tail.like(256 ** np.arange(width))).sum(-1).cast(f"u{width}")
        pair = words.apply(BitcastOp, self.rows.tail).cast(FLOAT32)
        return codes.cast(FLOAT32) * pair[..., :1] + pair[..., 1:]


@irdl_op_definition
class EncodeRowsOp(QuantOp):
    """A table of floats as fused rows. A host does this once, as it loads a deferred table."""

    name = "quant.encode_rows"

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, rows: FusedRows):
        super().__init__([input], self._type_for(input, rows))

    @staticmethod
    def _type_for(table: SSAValue, rows: object) -> TensorType:
        shape = shape_of(table)
        if (
            not isinstance(rows, FusedRows)
            or table.type != tensor_type(shape, FLOAT32)
            or len(shape) != 2
        ):
            raise InvalidOp("it makes fused rows of a matrix of float32")
        require(shape[1] and shape[1] * rows.bits % 8 == 0, "the codes must fill whole bytes")
        return quantized_type((shape[0], shape[1] * rows.bits // 8 + 2 * rows.tail.itemsize), rows)

    def infer_type(self) -> TensorType:
        return self._type_for(self.input, quantization_of(self.result))

    def on_integers(self, *stored: Tensor) -> Tensor:
        raise DescantError(
            f"{describe(self)}: its table is deferred, so it cannot be lowered or exported"
        )

    def evaluate(self, *arrays: Array) -> Array:
        rows, encoded = quantization_of(self.result), np.empty(self.shape, np.uint8)
        assert isinstance(rows, FusedRows)
        for start in range(0, len(encoded), _ROWS_AT_ONCE):
            encoded[start : start + _ROWS_AT_ONCE] = rows.encode(
                arrays[0][start : start + _ROWS_AT_ONCE]
            )
        return encoded
