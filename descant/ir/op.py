"""The base of every op in Descant, and the two ops that each dialect has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Self, TypeGuard

import numpy as np
from xdsl.dialect_interfaces.constant_materialization import ConstantMaterializationInterface
from xdsl.dialects.builtin import (
    BoolAttr,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    NoneType,
    StringAttr,
    TensorType,
    f64,
    i64,
)
from xdsl.interfaces import HasCanonicalizationPatternsInterface, HasFolderInterface
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.pattern_rewriter import RewritePattern
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.traits import ConstantLike, Pure
from xdsl.utils.exceptions import VerifyException

from descant.ir.array_attr import ArrayData, parse_contents, print_contents
from descant.ir.origin import describe
from descant.ir.types import (
    check_type,
    dtype_of,
    quantization_of,
    shape_of,
    size_of,
    storage_of,
    tensor_type,
)
from descant.support.arrays import Array, DType, Shape, convert, show_shape, splat_value
from descant.support.errors import DescantError, InvalidOp, require

if TYPE_CHECKING:
    from descant.dialects.graph.tensor import Tensor
    from descant.ir.builder import Builder, Replacement

FOLD_LIMIT = 4096
"""Constants are folded only where that takes at most this many steps."""

Property = Attribute | bool | int | float | str | Sequence[int] | None


def _to_attribute(value: Property) -> Attribute | None:
    match value:
        case Attribute() | None:
            return value
        case bool():
            return BoolAttr.from_bool(value)
        case int():
            return _integer(value)
        case float():
            return FloatAttr(value, f64)
        case str():
            return StringAttr(value)
        case _:
            return _integers(tuple(map(int, value)))


@lru_cache(maxsize=1024)
def _integer(number: int) -> Attribute:
    return IntegerAttr(number, i64)


@lru_cache(maxsize=1024)
def _integers(numbers: tuple[int, ...]) -> Attribute:
    return DenseArrayBase.from_list(i64, numbers)


class TensorOp(IRDLOperation, HasFolderInterface, HasCanonicalizationPatternsInterface, ABC):
    """A pure function from tensors to one tensor.

    A subclass says what its type is and what it computes. Verification, constant folding and
    interpretation follow from those two.
    """

    result = result_def(TensorType)

    traits = traits_def(Pure())

    def __init__(
        self,
        operands: Sequence[SSAValue | Sequence[SSAValue]],
        result_type: TensorType | None = None,
        **properties: Property,
    ):
        super().__init__(
            operands=operands,
            result_types=[result_type or NoneType()],
            properties={name: _to_attribute(value) for name, value in properties.items()},
        )
        try:
            Rewriter.replace_value_with_new_type(self.result, self.checked_type())
        except VerifyException:
            self.drop_all_references()
            raise

    @property
    def shape(self) -> Shape:
        return shape_of(self.result)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.result)

    @abstractmethod
    def infer_type(self) -> TensorType:
        """Check the operands and return the result's type, or raise `VerifyException`."""

    def is_quantized(self) -> bool:
        return any(quantization_of(value) is not None for value in (*self.operands, self.result))

    def checked_type(self) -> TensorType:
        """`infer_type`, which may take no notice of quantized types, and then a look at those."""
        require(not any(map(quantization_of, self.operands)), "it cannot take quantized numbers")
        return self.infer_type()

    @abstractmethod
    def evaluate(self, *arrays: Array) -> Array:
        """The op's meaning in numpy. It must not write to the arrays, and may return a view."""

    def simplify(self) -> SSAValue | None:
        """An existing value that always equals the result."""
        return None

    def canonicalize(self, builder: Builder) -> Replacement:
        """A simpler way to compute the result."""
        return None

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        """The gradient of one of the operands `xs`, from that of the result `y`. None is zero."""
        raise DescantError(f"{self.name} has no gradient")

    def gradient_parts(self, *xs: Tensor) -> Tensor | None:
        """The result again, from simpler ops whose gradients serve in place of a rule."""
        return None

    def only_moves(self) -> bool:
        """Whether each element of the result is an element of an operand."""
        return False

    def steps(self) -> int:
        """About how much work `evaluate` is."""
        return max(map(size_of, (self.result, *self.operands)))

    def run(self, *arrays: Array) -> Array:
        return convert(np.asarray(self.evaluate(*arrays)), storage_of(self.result))

    def prepared(self) -> Callable[..., Array]:
        """`run`, prepared for being called many times."""
        return self.run

    def verify_(self) -> None:
        try:
            for type in (*self.operand_types, self.result.type):
                check_type(type)
            inferred = self.checked_type()
            if inferred != self.result.type:
                raise InvalidOp(f"the result must be {inferred}, not {self.result.type}")
        except VerifyException as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None

    def fold(self) -> Sequence[SSAValue | Attribute] | None:
        if (same := self.simplify()) is not None and same.type == self.result.type:
            return (same,)
        arrays: list[Array] = []
        for operand in self.operands:
            if (array := literal_value(operand)) is None:
                return None
            arrays.append(array)
        if self.steps() > FOLD_LIMIT or self.is_quantized():
            return None
        try:
            with np.errstate(all="ignore"):
                return (ArrayData.of(self.run(*arrays)),)
        except DescantError:
            # An index out of range is an error only if the op is ever run.
            return None

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        from descant.ir.builder import Canonicalize

        return (Canonicalize(),)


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


def literal_value(value: SSAValue) -> Array | None:
    """The array behind a constant that is no weight."""
    op = value.owner
    if isinstance(op, ConstantBase) and op.weight is None and op.value.data.in_memory:
        return op.value.array
    return None


def is_rearrangement(op: object) -> TypeGuard[TensorOp]:
    """Whether it only moves the elements of a single operand."""
    return isinstance(op, TensorOp) and op.only_moves() and len(op.operands) == 1


def known_value(value: SSAValue) -> Array | None:
    """The array behind a constant or weight, which may have been rearranged since."""
    chain: list[TensorOp] = []
    while is_rearrangement(op := value.owner):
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


class MovesElements(TensorOp, ABC):
    """An op that only rearranges elements, and so can rearrange anything that stands for them."""

    @abstractmethod
    def move(self, *arrays: Array) -> Array:
        """Like `evaluate`, for arrays of any element type."""

    def evaluate(self, *arrays: Array) -> Array:
        return self.move(*arrays)

    def only_moves(self) -> bool:
        return True


FUNCTIONAL_FORMAT = "operands attr-dict `:` functional-type(operands, results)"


class ReshapeBase(MovesElements, ABC):
    """The same elements in row-major order, under another shape."""

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, shape: Sequence[int]):
        super().__init__([input], tensor_type(shape, dtype_of(input)))

    def infer_type(self) -> TensorType:
        require(
            size_of(self.input) == size_of(self.result),
            f"cannot reshape {show_shape(shape_of(self.input))} to {show_shape(self.shape)}",
        )
        return tensor_type(self.shape, dtype_of(self.input))

    def move(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.shape)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return dy.reshape(xs[0].shape)

    def simplify(self) -> SSAValue | None:
        return self.input

    def canonicalize(self, builder: Builder) -> Replacement:
        if isinstance(inner := self.input.owner, ReshapeBase):
            return type(self)(inner.input, self.shape)
        return None


def ops_defined_in(*modules: ModuleType) -> list[type[TensorOp]]:
    """The concrete ops of these modules, so that defining an op is enough to register it."""
    return [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, TensorOp)
        and member.__module__ == module.__name__
        and "name" in vars(member)
    ]
