"""The element types of the `quant` dialect, and their syntax."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from descant.ir.array_attr import INLINE_ELEMENTS, parse_contents, print_contents
from descant.ir.quantized import STORAGE, FusedRows, Quantization, Uniform, spell_pair
from descant.ir.sub_channel import CODES, SubChannel
from descant.ir.types import shaped
from descant.support.arrays import FLOAT32, INT64, Array, DType, Shape, highest, lowest
from descant.support.errors import InvalidOp, require

_STORAGE = STORAGE | CODES


def _parse_pair(parser: AttrParser) -> tuple[float, int]:
    scale = parser.parse_number()
    return scale, parser.parse_integer() if parser.parse_optional_punctuation(":") else 0


def _in_braces(parser: AttrParser, parse: Callable[[], Any]) -> list[Any] | None:
    return parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parse)


def _parse_nested_pairs(parser: AttrParser) -> Any:
    return _in_braces(parser, lambda: _parse_nested_pairs(parser)) or _parse_pair(parser)


def _parse_block_size(parser: AttrParser) -> tuple[int, int]:
    axis = parser.parse_integer()
    parser.parse_punctuation(":")
    return axis, parser.parse_integer()


def _parse_sub_channel(parser: AttrParser, storage: DType, sizes: dict[int, int]) -> SubChannel:
    if (nested := _in_braces(parser, lambda: _parse_nested_pairs(parser))) is None:
        scales = parse_contents(parser)
        parser.parse_punctuation(",")
        return SubChannel(storage, sizes, scales, parse_contents(parser))
    try:
        with np.errstate(over="ignore"):
            scales, zeros = np.moveaxis(np.array(nested, FLOAT32), -1, 0)
    except (ValueError, OverflowError):
        raise InvalidOp("the lists of scales must have equal lengths") from None
    require(np.isfinite(scales).all(), "a scale must be a finite float32")
    fits = (lowest(storage) <= zeros) & (zeros <= highest(storage))
    require(fits.all(), f"a zero point must fit in {storage}")
    return SubChannel.of(storage, sizes, scales, zeros)


def _spell_nested(scales: Array, zeros: Array) -> str:
    if not scales.ndim:
        return spell_pair(float(scales), int(zeros))
    return "{" + ", ".join(map(_spell_nested, scales, zeros)) + "}"


def _print_sub_channel(printer: Printer, blocks: SubChannel) -> None:
    storage = next(name for name, dtype in CODES.items() if dtype == blocks.storage)
    sizes = ", ".join(f"{axis}:{size}" for axis, size in sorted(blocks.block_sizes.items()))
    printer.print_string(f"{storage}:f32:{{{sizes}}}, ")
    arrays = blocks.scales, blocks.zero_points
    if all(each.is_inline and 0 < each.array.size <= INLINE_ELEMENTS for each in arrays):
        printer.print_string(_spell_nested(arrays[0].array, arrays[1].array.astype(INT64)))
    else:
        printer.print_list(arrays, lambda each: print_contents(printer, each))


@irdl_attr_definition
class UniformType(Data[Uniform | SubChannel], TypeAttribute):
    """Integers with a scale and a zero point: for the tensor, along an axis, or for each block.

    !quant.uniform<i8:f32, 0.5:-3>
    !quant.uniform<i8:f32:1, {0.5, 2.0}>
    !quant.uniform<u4:f32:{0:1, 1:32}, {{0.5:8, 0.25:7}}>

    Many scales and zero points of blocks are written as two arrays, as a constant's is.
    """

    name = "quant.uniform"

    @property
    def quantization(self) -> Quantization:
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Uniform | SubChannel:
        start, axis, sizes = parser.pos, None, None
        with parser.in_angle_brackets():
            storage = _STORAGE[parser.parse_keyword_in(tuple(_STORAGE))]
            parser.parse_punctuation(":")
            parser.parse_keyword("f32")
            if parser.parse_optional_punctuation(":"):
                sizes = _in_braces(parser, lambda: _parse_block_size(parser))
                axis = parser.parse_integer() if sizes is None else None
            parser.parse_punctuation(",")
            try:
                if sizes is not None:
                    return _parse_sub_channel(parser, storage, dict(sizes))
                if axis is None:
                    return Uniform.of(storage, *_parse_pair(parser))
                braces = parser.Delimiter.BRACES
                pairs = parser.parse_comma_separated_list(braces, lambda: _parse_pair(parser))
                return Uniform.of(storage, [p[0] for p in pairs], [p[1] for p in pairs], axis)
            except InvalidOp as error:
                parser.raise_error(str(error), start)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            if isinstance(self.data, SubChannel):
                _print_sub_channel(printer, self.data)
            else:
                printer.print_string(str(self.data))


@irdl_attr_definition
class FusedRowsType(Data[FusedRows], TypeAttribute):
    """`!quant.fused_rows<u4:f16>`. The tensor's last axis counts the bytes of a row."""

    name = "quant.fused_rows"

    @property
    def quantization(self) -> Quantization:
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> FusedRows:
        with parser.in_angle_brackets():
            code = parser.parse_keyword_in(("u4", "u8"))
            parser.parse_punctuation(":")
            tail = parser.parse_keyword_in(("f16", "f32"))
        return FusedRows(int(code[1:]), np.dtype(f"float{tail[1:]}"))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<u{self.data.bits}:f{self.data.tail.itemsize * 8}>")


def quantized_type(shape: Shape, quantization: Quantization) -> TensorType:
    quantization.check_shape(shape)
    if isinstance(quantization, FusedRows):
        return shaped(FusedRowsType(quantization), shape)
    assert isinstance(quantization, Uniform | SubChannel)
    return shaped(UniformType(quantization), shape)
