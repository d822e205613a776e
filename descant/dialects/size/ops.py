"""Open sizes as data, data as open sizes, and checks on them."""

from __future__ import annotations

from collections.abc import MutableMapping, Sequence
from math import prod

import numpy as np
from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    prop_def,
)

from descant.ir.binding import values_in
from descant.ir.interfaces import Sizing
from descant.ir.op import TensorOp
from descant.ir.properties import SizeList, size_list
from descant.ir.sizes import SizeMismatch, shape_at
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import INT64, Array, Shape
from descant.support.errors import require


@irdl_op_definition
class ValuesOp(TensorOp):
    """A tensor that holds these sizes, in row-major order, as ONNX's `Shape` gives one."""

    name = "size.values"
    assembly_format = "$sizes attr-dict `:` type($result)"

    sizes = prop_def(SizeList)

    def __init__(self, sizes: Sequence[int], shape: Shape):
        super().__init__([], tensor_type(shape, INT64), sizes=sizes)

    def infer_type(self) -> TensorType:
        require(
            prod(self.shape) == len(self.sizes.get_values()), "it lists a size for each element"
        )
        return tensor_type(self.shape, INT64)

    def evaluate(self, *arrays: Array) -> Array:
        return np.array(self.sizes.get_values(), INT64).reshape(self.shape)


@irdl_op_definition
class IotaOp(TensorOp):
    """The numbers from 0 up to the length of the result, which is not included."""

    name = "size.iota"
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, count: int):
        super().__init__([], tensor_type([count], INT64))

    def infer_type(self) -> TensorType:
        require(len(self.shape) == 1, "the result must be a vector")
        return tensor_type(self.shape, INT64)

    def evaluate(self, *arrays: Array) -> Array:
        return np.arange(self.shape[0])


@irdl_op_definition
class CheckOp(IRDLOperation, Sizing):
    """Ends the run with an error unless the first size is `equal` to, or `at_most`, the second."""

    name = "size.check"
    assembly_format = "$relation $sizes attr-dict"

    relation = prop_def(StringAttr)
    sizes = prop_def(SizeList)
    message = opt_attr_def(StringAttr)

    def __init__(self, relation: str, lhs: int, rhs: int, message: str | None = None):
        super().__init__(
            properties={"relation": StringAttr(relation), "sizes": size_list([lhs, rhs])},
            attributes={"message": None if message is None else StringAttr(message)},
        )

    def verify_(self) -> None:
        require(self.relation.data in ("equal", "at_most"), "the relation is equal or at_most")
        require(len(self.sizes.get_values()) == 2, "it compares two sizes")

    @property
    def rule(self) -> str:
        a, b = self.sizes.get_values()
        if self.message is not None:
            return self.message.data
        if self.relation.data == "equal":
            return f"the sizes {a} and {b} must agree"
        return f"the size {a} must be at most {b}"

    def run_with(self, binding: MutableMapping[str, int], *arrays: Array) -> Sequence[Array]:
        lhs, rhs = shape_at(sizes := self.sizes.get_values(), binding)
        if lhs != rhs if self.relation.data == "equal" else lhs > rhs:
            raise SizeMismatch(self.rule + values_in(sizes, binding))
        return ()


@irdl_op_definition
class BindOp(IRDLOperation, Sizing):
    """Defines a symbol as the value of an integer scalar, which must not be negative."""

    name = "size.bind"
    assembly_format = "$symbol `=` $input attr-dict `:` type($input)"

    input = operand_def(TensorType)
    symbol = prop_def(StringAttr)

    def __init__(self, input: SSAValue, symbol: str):
        super().__init__(operands=[input], properties={"symbol": StringAttr(symbol)})

    def verify_(self) -> None:
        require(
            (shape_of(self.input), dtype_of(self.input)) == ((), INT64), "it takes a tensor<i64>"
        )

    def defined_symbols(self) -> Sequence[str]:
        return (self.symbol.data,)

    def run_with(self, binding: MutableMapping[str, int], *arrays: Array) -> Sequence[Array]:
        if (number := int(arrays[0])) < 0:
            raise SizeMismatch(f"a size cannot be {number}")
        binding[self.symbol.data] = number
        return ()
