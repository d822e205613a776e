"""A module as its text and its arrays, since pickle would recurse through all its ops."""

import io
from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.utils.lexer import Span

from descant.ir.array_attr import Contents, Place
from descant.ir.context import new_context
from descant.ir.parser import IRParser
from descant.ir.text import SAVED, StreamPrinter
from descant.support.arrays import Array


def as_parts(module: ModuleOp) -> tuple[str, dict[str, Array]]:
    printer = StreamPrinter(text := io.StringIO(), SAVED)
    printer.print_op(module)
    return text.getvalue(), printer.arrays


def from_parts(text: str, arrays: Mapping[str, Array]) -> ModuleOp:
    contents = {key: Contents.of(array) for key, array in arrays.items()}

    class Parser(IRParser):
        def resource(self, key: Span[str], type: TensorType, stored: Place | None) -> Contents:
            return contents[key.text]

    return Parser(new_context(), text, "<pickle>").parse_module()
