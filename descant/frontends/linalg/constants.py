"""Parsing `dense` and `dense_resource` straight into arrays.

xDSL's own attributes expand a splat, take the bits of a float for a number, and share their
resources among all the files that a process reads.
"""

import binascii
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import TensorType, VectorType, i1
from xdsl.ir import Attribute
from xdsl.utils.hints import isa
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from descant.frontends.linalg.types import element_dtype
from descant.ir.array_attr import ArrayData, Contents
from descant.ir.parser import IRParser
from descant.ir.types import tensor_type
from descant.support.arrays import BOOL, Array, DType, Shape, bit_width, kind_of
from descant.support.errors import InvalidOp, require

_ALIGNMENT_BYTES = 4
"""A resource starts with its alignment."""


def _from_bytes(data: bytes | memoryview, shape: Shape, dtype: DType) -> Array:
    count, stored = prod(shape), np.frombuffer(data, np.uint8)
    if dtype == BOOL and len(data) == (count + 7) // 8 != count:
        # Older releases of MLIR pack these.
        stored = np.unpackbits(stored, count=count, bitorder="little")
    if len(stored) not in (dtype.itemsize, count * dtype.itemsize):
        raise InvalidOp(
            f"{len(data):,} bytes are not the elements of a {tensor_type(shape, dtype)}"
        )
    if bit_width(dtype) < 8:
        stored = stored & (1 << bit_width(dtype)) - 1
    elements = stored != 0 if dtype == BOOL else stored.view(dtype)
    return (
        elements.reshape(shape) if elements.size == count else np.broadcast_to(elements[0], shape)
    )


def _from_literal(number: object, text: str, dtype: DType) -> Array:
    if kind_of(dtype) == "f" and not text.startswith("0x"):
        require(isinstance(number, int | float), f"{text} is not a value of {dtype}")
        with np.errstate(over="ignore"):
            return np.array(number, np.float64).astype(dtype)
    bits = bit_width(dtype)
    fits = isinstance(number, int) and -(1 << bits - 1) <= number < 1 << bits
    require(fits, f"{text} is not a value of {dtype}")
    assert isinstance(number, int)
    return _from_bytes((number % (1 << bits)).to_bytes(dtype.itemsize, "little"), (), dtype)


class ConstantParser(IRParser):
    def __init__(self, context: Context, text: str, file: str):
        super().__init__(context, text, file)
        self._resources: dict[str, bytes] = {}
        self._array_type: Attribute = i1
        """The type of the most recently parsed array, as the text spells it."""
        self.resource_names: dict[Attribute, str] = {}

    def _bytes_of(self, string: Span[str]) -> bytes:
        text = string.input.content
        try:
            if text.startswith('"0x', string.start):
                return binascii.unhexlify(text[string.start + 3 : string.end - 1])
        except ValueError:
            pass
        self.raise_error("expected bytes in hexadecimal", string.start)

    def _parse_array_type(self) -> tuple[Shape, DType]:
        self.parse_punctuation(":")
        start, type = self.pos, self.parse_type()
        if not (isa(type, TensorType) or isa(type, VectorType)) or not type.has_static_shape():
            self.raise_error("a constant is a tensor of a static shape", start)
        self._array_type = type
        return type.get_shape(), element_dtype(type.element_type)

    def parse_constant(self) -> tuple[ArrayData, Attribute]:
        """A tensor, or a scalar as a tensor without axes, and its type."""
        if self._current_token.text in ("dense", "dense_resource"):
            array = self.parse_attribute()
            assert isinstance(array, ArrayData)
            return array, self._array_type
        number = self._parse_tensor_literal_element()
        type = self.parse_type() if self.parse_optional_punctuation(":") else i1
        return ArrayData.of(
            _from_literal(number.value, number.span.text, element_dtype(type))
        ), type

    def _parse_builtin_dense_attr(self) -> ArrayData:  # pyright: ignore[reportIncompatibleMethodOverride]
        self.parse_punctuation("<")
        if (string := self._parse_optional_token(MLIRTokenKind.STRING_LIT)) is not None:
            self.parse_punctuation(">")
            return ArrayData.of(_from_bytes(self._bytes_of(string.span), *self._parse_array_type()))
        is_empty = self._current_token.kind is MLIRTokenKind.GREATER
        numbers, spelt = ([], [0]) if is_empty else self._parse_tensor_literal()
        self.parse_punctuation(">")
        shape, dtype = self._parse_array_type()
        array = np.array([_from_literal(x.value, x.span.text, dtype) for x in numbers], dtype)
        if not spelt:
            return ArrayData.of(np.broadcast_to(array[0], shape))
        require(tuple(spelt) == shape or 0 == prod(shape) == len(array), "its shape differs")
        return ArrayData.of(array.reshape(shape))

    def _parse_builtin_dense_resource_attr(self) -> ArrayData:  # pyright: ignore[reportIncompatibleMethodOverride]
        with self.in_angle_brackets():
            name = self.parse_identifier_or_str_literal()
        (shape, dtype), resources = self._parse_array_type(), self._resources

        def load() -> Array:
            require(name in resources, f"the file does not hold the resource {name!r}")
            return _from_bytes(memoryview(resources[name])[_ALIGNMENT_BYTES:], shape, dtype)

        self.resource_names[array := ArrayData(Contents(tensor_type(shape, dtype), load))] = name
        return array

    def _parse_resource(self, dialect_name: str, interface: OpAsmDialectInterface) -> None:
        name = self.parse_identifier_or_str_literal()
        self.parse_punctuation(":")
        blob = self._parse_token(MLIRTokenKind.STRING_LIT, "expected a blob in quotes")
        self._resources[name] = self._bytes_of(blob.span)
