"""`#descant.array`: a numpy array as an attribute.

The builtin `dense` attribute copies and hashes its bytes, prints them all, expands a splat and
loses the sign of zero. This one holds the array itself, and prints in one of four ways:

    dense<[1.0, 2.5]>               a small array
    dense<0.0>                      one value, repeated
    stored<"m.safetensors", "key">  a large array, in a file beside the text
    elided                          a large array, in text printed with no such file

After the type of the last two, `resource<key>` says that the text's own trailer holds the array.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Data, Dialect
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.lexer import Span

from descant.ir.size_attr import SizesAttr
from descant.ir.types import (
    check_type,
    dtype_of,
    quantization_of,
    shape_of,
    size_of,
    tensor_type,
)
from descant.ir.weights import load_stored
from descant.support.arrays import Array, DType, kind_of, splat_value, widen, without_repeats
from descant.support.errors import DescantError, InvalidOp

INLINE_ELEMENTS = 64

Place = tuple[str, str]
"""A weights file's name, and a key in it."""


class Contents:
    """A read-only array, loaded on first use. Large ones compare by identity, at no cost."""

    def __init__(self, type: TensorType, load: Callable[[], Array], stored: Place | None = None):
        self.type = type
        self.stored = stored
        self._load = load
        self.in_memory = False

    @staticmethod
    def of(array: Array) -> Contents:
        view = array.view()
        view.flags.writeable = False
        contents = Contents(tensor_type(array.shape, array.dtype), lambda: view)
        contents.in_memory = True
        return contents

    @cached_property
    def array(self) -> Array:
        return self._load()

    @cached_property
    def is_inline(self) -> bool:
        return self.in_memory and (
            self.array.size <= INLINE_ELEMENTS or without_repeats(self.array).size == 1
        )

    @cached_property
    def _identity(self) -> object:
        if not self.is_inline:
            return id(self)
        splat = splat_value(self.array)
        return self.type, (self.array if splat is None else splat).tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contents) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


class StoringPrinter(Printer, ABC):
    """A printer that stores large arrays outside the text."""

    @abstractmethod
    def store(self, array: Array) -> Place:
        """Keep the array, and return the file and key under which it will be found."""


class ResourcePrinter(Printer, ABC):
    """A printer whose text is followed by its large arrays."""

    @abstractmethod
    def embed(self, contents: Contents) -> str | None:
        """Keep the array for the trailer and return its key, unless it is left out."""


class ResourceReader(ABC):
    """A parser that reads the trailer."""

    @abstractmethod
    def resource(self, key: Span[str], type: TensorType, stored: Place | None) -> Contents:
        """Contents that can be loaded once the whole text is parsed."""


@irdl_attr_definition
class ArrayData(Data[Contents]):
    name = "descant.array"

    @staticmethod
    def of(array: Array) -> ArrayData:
        return ArrayData(Contents.of(array))

    @property
    def array(self) -> Array:
        return self.data.array

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Contents:
        with parser.in_angle_brackets():
            return parse_contents(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_contents(printer, self.data)


def print_contents(printer: Printer, contents: Contents) -> None:
    if contents.is_inline:
        splat = splat_value(contents.array)
        array = contents.array if splat is None else splat
        printer.print_string(f"dense<{_spell(array) if array.size else ''}>")
    elif place := (
        printer.store(contents.array) if isinstance(printer, StoringPrinter) else contents.stored
    ):
        printer.print_string("stored")
        with printer.in_angle_brackets():
            printer.print_list(place, printer.print_string_literal)
    else:
        printer.print_string("elided")
    printer.print_string(" : ")
    printer.print_attribute(contents.type)
    if isinstance(printer, ResourcePrinter) and (key := printer.embed(contents)):
        printer.print_string(f" resource<{key}>")


def _spell(array: Array) -> str:
    if array.ndim:
        return "[" + ", ".join(_spell(array[row, ...]) for row in range(len(array))) + "]"
    number = widen(array)[()]
    if kind_of(array.dtype) != "f":
        return str(number).lower()
    text = str(number)
    if number.dtype.type(float(text)) != number:
        # The parser reads a double first, and rounding twice can miss.
        text = repr(float(number))
    # MLIR wants a point in every float literal.
    return text if "." in text else text.replace("e", ".0e")


def parse_contents(parser: AttrParser) -> Contents:
    start = parser.pos
    form = parser.parse_keyword_in(("dense", "stored", "elided"))
    numbers: Any = []
    place: Place | None = None
    if form == "stored":
        with parser.in_angle_brackets():
            file = parser.parse_str_literal()
            parser.parse_punctuation(",")
            place = file, parser.parse_str_literal()
    elif form == "dense":
        parser.parse_punctuation("<")
        if not parser.parse_optional_punctuation(">"):
            numbers = _parse_numbers(parser)
            parser.parse_punctuation(">")
    parser.parse_punctuation(":")
    type = parser.parse_type()
    try:
        check_type(type)
        assert isinstance(type, TensorType)
        if quantization_of(type) is not None:
            raise InvalidOp("an array holds plain numbers; give them a scale with quant.scast")
        if form == "dense":
            return Contents.of(_to_array(numbers, type))
    except VerifyException as error:
        parser.raise_error(str(error), start)
    if parser.parse_optional_keyword("resource"):
        with parser.in_angle_brackets():
            at = parser.pos
            key = Span(at, at + len(parser.parse_identifier()), parser.lexer.input)
        # Stock `xdsl-opt` goes on without the array.
        if isinstance(parser, ResourceReader):
            return parser.resource(key, type, place)
    if place is None:
        return Contents(type, _load_elided)
    text_file = parser.lexer.input.name
    return Contents(type, lambda: load_stored(text_file, *place, type), place)


def _load_elided() -> Array:
    raise DescantError("its large weights were elided; write the IR with -o FILE.mlir to keep them")


def _parse_numbers(parser: AttrParser) -> Any:
    rows = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: _parse_numbers(parser)
    )
    if rows is not None:
        return rows
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if word := parser.parse_optional_keyword_in(("inf", "nan")):
        return sign * float(word)
    return sign * parser.parse_number(allow_boolean=True)


def _to_array(numbers: Any, type: TensorType) -> Array:
    shape, dtype = shape_of(type), dtype_of(type)
    if numbers == [] and not size_of(type):
        return np.empty(shape, dtype)
    written = np.array(numbers, object)
    if written.shape not in (shape, ()) or any(isinstance(n, list) for n in written.flat):
        raise InvalidOp(f"the numbers do not have the shape of {type}")
    try:
        return np.broadcast_to(_convert(written, dtype), shape)
    except (OverflowError, ValueError):
        raise InvalidOp(f"the numbers do not fit in {type.element_type}") from None


def _convert(written: Array, dtype: DType) -> Array:
    if kind_of(dtype) == "f":
        exact = written.astype(np.float64)
        with np.errstate(over="ignore"):
            array = exact.astype(dtype)
        fits = np.isfinite(widen(array)) == np.isfinite(exact)
    else:
        array = written.astype(dtype)
        fits = widen(array).astype(object) == written
    if not np.all(fits):
        raise OverflowError
    return array


Descant = Dialect("descant", [], [ArrayData, SizesAttr])
