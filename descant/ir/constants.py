"""The base of each dialect's constant op, and finding the array behind a value."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Self

import numpy as np
from xdsl.dialect_interfaces.constant_materialization import ConstantMaterializationInterface
from xdsl.dialects.builtin import (
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike

from descant.ir.array_attr import ArrayData, parse_contents, print_contents
from descant.ir.binding import symbols_of
from descant.ir.movement import is_rearrangement
from descant.ir.op import TensorOp, literal_value
from descant.support.arrays import Array, splat_value


class ConstantBase(TensorOp, ABC):
    """A known array. With a name it is one of the model's weights, which folding leaves alone.

    %half = graph.constant dense<0.5> : tensor<f32>
    %bias = graph.constant "fc.bias" dense<[1.0, 2.0]> : tensor<2xf32>
    """

    value = prop_def(ArrayData)
    weight = opt_prop_def(StringAttr)

    traits = traits_def(ConstantLike())

    def __init__(self, value: Array | ArrayData, weight: str | StringAttr | None = None):
        data = value if isinstance(value, ArrayData) else ArrayData.of(value)
        super().__init__([], value=data, weight=weight)

    def infer_type(self) -> TensorType:
        return self.value.data.type

    def evaluate(self, *arrays: Array) -> Array:
        return self.value.array

    def literal(self) -> Array | None:
        return self.value.array if self.weight is None and self.value.data.in_memory else None

    def fold(self) -> Sequence[SSAValue | Attribute] | None:
        return (self.value,) if self.weight is None else None

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        if self.weight is not None:
            printer.print_string_literal(self.weight.data)
            printer.print_string(" ")
        print_contents(printer, self.value.data)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        weight = parser.parse_optional_str_literal()
        op = cls(ArrayData(parse_contents(parser)), weight)
        op.attributes |= parser.parse_optional_attr_dict()
        return op


def known_value(value: SSAValue) -> Array | None:
    """The array behind a constant or weight, which may have been rearranged since."""
    chain: list[TensorOp] = []
    while is_rearrangement(op := value.owner) and not symbols_of(op):
        chain.append(op)
        value = op.operands[0]
    if not isinstance(op, ConstantBase):
        return None
    array = op.value.array
    for step in reversed(chain):
        array = step.run(array)
    return array


def is_filled_with(value: SSAValue, number: float, *, signed_zero: bool = True) -> bool:
    """Whether every element is known to be this number."""
    if (array := literal_value(value)) is None or (splat := splat_value(array)) is None:
        return False
    found = splat.item()
    same_sign = not isinstance(found, float) or np.signbit(found) == np.signbit(number)
    return found == number and (same_sign or not signed_zero)


class Materializer(ConstantMaterializationInterface):
    """Tells xDSL's folder which op makes a dialect's constants."""

    def __init__(self, constant: type[ConstantBase]):
        self.constant = constant

    def materialize_constant(self, value: Attribute, type: Attribute) -> Operation | None:
        return self.constant(value) if isinstance(value, ArrayData) else None
