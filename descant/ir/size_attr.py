"""Open sizes in IR text: `#descant.sizes<batch, 2 * length + 1, min(length, 512)>`."""

from collections.abc import Sequence

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from descant.ir.sizes import FUNCTIONS, is_open, symbol

_MOST_TERMS = 256
"""Products of sums multiply out, so a short text could otherwise stand for a huge polynomial."""


def parse_size(parser: AttrParser) -> int:
    total = _product(parser)
    while True:
        if parser.parse_optional_punctuation("+"):
            total += _product(parser)
        elif parser.parse_optional_punctuation("-"):
            total -= _product(parser)
        else:
            return total


def _product(parser: AttrParser) -> int:
    product = _factor(parser)
    while parser.parse_optional_punctuation("*"):
        product *= _factor(parser)
        if is_open(product) and len(product.terms) > _MOST_TERMS:
            parser.raise_error(f"a size has at most {_MOST_TERMS} terms")
    return product


def _factor(parser: AttrParser) -> int:
    if parser.parse_optional_punctuation("-"):
        return -_factor(parser)
    if parser.parse_optional_punctuation("("):
        inner = parse_size(parser)
        parser.parse_punctuation(")")
        return inner
    if (quoted := parser.parse_optional_str_literal()) is not None:
        return symbol(quoted)
    if (name := parser.parse_optional_identifier()) is None:
        return parser.parse_integer(allow_boolean=False)
    if name not in FUNCTIONS or not parser.parse_optional_punctuation("("):
        return symbol(name)
    lhs = parse_size(parser)
    parser.parse_punctuation(",")
    rhs = parse_size(parser)
    parser.parse_punctuation(")")
    return FUNCTIONS[name](lhs, rhs)


@irdl_attr_definition
class SizesAttr(Data[tuple[int, ...]]):
    """A list of sizes, some of them open. In a tensor type it names the sizes that are `?`."""

    name = "descant.sizes"

    def get_values(self) -> Sequence[int]:
        """The same accessor as `DenseArrayBase` has, since a property may hold either."""
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        angles = parser.Delimiter.ANGLE
        return tuple(parser.parse_comma_separated_list(angles, lambda: parse_size(parser)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(map(str, self.data))}>")
