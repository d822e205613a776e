"""The ops that only say which node is which element, and cost nothing on the hardware."""

from abc import ABC
from collections.abc import Sequence
from math import prod
from typing import Self

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import ParsePropInAttrDict, irdl_op_definition, opt_prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.ir.array_attr import ArrayData
from descant.ir.constants import ConstantBase
from descant.ir.index_syntax import (
    IndexParser,
    print_optional_indices,
    print_reads_and_types,
)
from descant.ir.indexed_op import IndexedOp, WriteBase
from descant.ir.movement import MovesElements, ReshapeBase
from descant.ir.op import FUNCTIONAL_FORMAT
from descant.ir.subscripts import Read
from descant.ir.types import dtype_of, size_of, tensor_type
from descant.support.arrays import FLOAT32, FLOAT64, Array, DType, Shape, kind_of, widen
from descant.support.errors import DescantError, require


def keeps_values(source: DType, target: DType) -> bool:
    """Whether a conversion is free: it is exact, or only rounds to a float of 32 bits or more."""
    return kind_of(source) == "b" or target in (FLOAT32, FLOAT64) or np.can_cast(source, target)


def static_reads(op: IndexedOp, count: int) -> list[Read]:
    reads = op.checked_reads(count)
    require(all(read.is_affine for read in reads), "TABLA's wiring cannot depend on data")
    return reads


@irdl_op_definition
class ConstantOp(ConstantBase):
    """Leaves with known values: literals or, with a name, weights."""

    name = "tabla.constant"


@irdl_op_definition
class ReshapeOp(ReshapeBase):
    """The same nodes, in row-major order, with another shape."""

    name = "tabla.reshape"
    assembly_format = FUNCTIONAL_FORMAT


@irdl_op_definition
class WriteOp(WriteBase):
    """A tensor with some elements replaced by other nodes, at positions that are fixed."""

    name = "tabla.write"

    def infer_type(self) -> TensorType:
        static_reads(self, 2)
        require(self.combiner is None, "wiring cannot combine values")
        return super().infer_type()


class PointwiseOp(IndexedOp, ABC):
    """An op with one element for each point of its index space."""

    def __init__(self, shape: Shape, reads: Sequence[Read], dtype: DType):
        super().__init__(shape, reads, tensor_type(shape, dtype))

    def print(self, printer: Printer) -> None:
        print_optional_indices(printer, self.domain)
        print_reads_and_types(printer, self, self.reads)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        syntax = IndexParser(parser)
        syntax.optional_indices()
        return cls.finish_parsing(syntax, syntax.reads())


@irdl_op_definition
class WireOp(PointwiseOp, MovesElements):
    """The same nodes in another arrangement: `tabla.wire (i < 2, j < 3) %x[j, i]`.

    It may widen the element type, which is how a comparison becomes a number.
    """

    name = "tabla.wire"

    def infer_type(self) -> TensorType:
        source = dtype_of(static_reads(self, 1)[0].tensor)
        require(keeps_values(source, self.dtype), f"{self.dtype} cannot hold a {source}")
        return tensor_type(self.domain, self.dtype)

    def move(self, *arrays: Array) -> Array:
        return np.broadcast_to(self.gather(arrays)[0], self.shape)

    @property
    def rounds(self) -> bool:
        source = dtype_of(self.inputs[0])
        return kind_of(source) != "b" and not np.can_cast(source, self.dtype)

    def as_copy(self) -> Read | None:
        return self.reads[0] if dtype_of(self.inputs[0]) == self.dtype else None

    def simplify(self) -> SSAValue | None:
        read = self.reads[0]
        return read.tensor if read.covers(self.domain) else None


@irdl_op_definition
class PackOp(MovesElements):
    """Line up the operands' elements, and take them all, or those at the positions in `picks`.

    The result's element type must be able to hold the values taken.
    """

    name = "tabla.pack"

    inputs = var_operand_def(TensorType)
    picks = opt_prop_def(ArrayData)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = FUNCTIONAL_FORMAT

    def __init__(self, inputs: Sequence[SSAValue], type: TensorType, picks: Array | None = None):
        super().__init__([inputs], type, picks=None if picks is None else ArrayData.of(picks))

    def infer_type(self) -> TensorType:
        require(self.operands, "there is nothing to pack")
        available, wanted = sum(map(size_of, self.operands)), prod(self.shape)
        if self.picks is None:
            require(available == wanted, f"{available} elements do not fill {self.result.type}")
        else:
            picks = self.picks.array
            require(
                picks.dtype.kind == "i"
                and picks.shape == (wanted,)
                and ((picks >= 0) & (picks < available)).all(),
                f"picks must list {wanted} positions among the {available} elements",
            )
        return tensor_type(self.shape, self.dtype)

    def move(self, *arrays: Array) -> Array:
        parts = [array.reshape(-1) for array in arrays]
        line = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return (line if self.picks is None else line[self.picks.array]).reshape(self.shape)

    def evaluate(self, *arrays: Array) -> Array:
        taken = self.move(*map(widen, arrays))
        if kind_of(self.dtype) != "f" and (widen(taken.astype(self.dtype)) != taken).any():
            raise DescantError(f"its values do not fit in {self.dtype}")
        return taken

    def simplify(self) -> SSAValue | None:
        return self.operands[0] if len(self.operands) == 1 and self.picks is None else None
