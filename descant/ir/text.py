"""Modules as IR text, in `.mlir` files and in streams."""

import io
import re
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import Builtin, ModuleOp, UnknownLoc
from xdsl.ir import Dialect, Operation
from xdsl.printer import Printer
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.utils.exceptions import ParseError

from descant.ir.array_attr import Contents, Place, ResourcePrinter, StoringPrinter
from descant.ir.constants import ConstantBase
from descant.ir.context import new_context
from descant.ir.dense_syntax import DensePrinter
from descant.ir.parser import InvalidText, new_parser
from descant.ir.resources import KEY_PREFIX, trailer_size, write_trailer
from descant.ir.weights import replacing_weights, storable, weights_path
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, warn
from descant.support.files import (
    MAX_OPS,
    MAX_PARSED_BYTES,
    PathLike,
    check_nodes,
    reading_text,
    writing,
)

_BLOCK_CHARACTERS = 1 << 22
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//.*')
_RESULT = re.compile(r"%[-\w$.:]++\s*+=")


def _count_ops(text: str) -> int:
    return len(_RESULT.findall(_STRING_OR_COMMENT.sub("", text)))


def read_ir_text(stream: IO[str]) -> str:
    """Ops are counted here, as parsing up to the limit would take minutes."""
    blocks: list[str] = []
    count = length = 0
    while block := stream.read(_BLOCK_CHARACTERS) + stream.readline(_BLOCK_CHARACTERS):
        check_nodes(count := count + _count_ops(block), MAX_OPS, "ops")
        # A pipe does not tell its size beforehand.
        check_nodes(length := length + len(block), MAX_PARSED_BYTES, "characters")
        blocks.append(block)
    return "".join(blocks)


def read_ir(path: PathLike) -> ModuleOp:
    with reading_text(path) as stream:
        return parse_ir(read_ir_text(stream), path)


def parse_ir(text: str, path: PathLike) -> ModuleOp:
    with placing_faults():
        parser = new_parser(new_context(), text, str(path))
        parser.verify(module := parser.parse_module())
    for op in module.walk():
        if isinstance(op, ConstantBase):
            # Find a missing weight now, while the error can name the file.
            op.evaluate()
    return module


@contextmanager
def placing_faults() -> Generator[None]:
    """Start the message of a fault in IR text with its line and column."""
    try:
        yield
    except (ParseError, InvalidText) as error:
        cause = error.msg if isinstance(error, ParseError) else str(error)
        place = None if error.span is None else error.span.get_location()
        where = "" if place is None else f"line {place.line}, column {place.col}: "
        raise DescantError(where + cause) from None


@dataclass(frozen=True)
class Style:
    """How IR is printed."""

    generic: bool = False
    locations: bool = False
    properties_as_attributes: bool = False
    colored: bool = False


SAVED = Style(locations=True)


class _FilePrinter(StoringPrinter, DensePrinter):
    """Gathers the large arrays that go beside the text."""

    def __init__(self, text: IO[str], path: Path, style: Style):
        super().__init__(text, style.generic, style.properties_as_attributes)
        self.locations = style.locations
        self.path = weights_path(path)
        self.arrays: dict[str, Array] = {}

    def store(self, array: Array) -> Place:
        key, stored = storable(array)
        self.arrays[key] = stored
        return self.path.name, key

    def print_op(self, op: Operation) -> None:
        # No location reads as `loc(unknown)`, so that is left out.
        arguments = (x for region in op.regions for block in region.blocks for x in block.args)
        is_known = not all(isinstance(each.location, UnknownLoc) for each in (op, *arguments))
        outer, self.print_debuginfo = self.print_debuginfo, self.locations and is_known
        super().print_op(op)
        self.print_debuginfo = outer

    def print_string_literal(self, string: str) -> None:
        # Unescaped, names in any alphabet are legible, and stock `xdsl-opt` can read them.
        if string.isprintable() and '"' not in string and "\\" not in string:
            self.print_string(f'"{string}"')
        else:
            super().print_string_literal(string)


def write_ir(
    module: ModuleOp, path: PathLike, style: Style = SAVED, dialects: Sequence[Dialect] = (Builtin,)
) -> None:
    """Write the text, and the weights file beside it. `dialects` may have resources to print."""
    with blaming(path):
        check_nodes(sum(1 for op in module.walk() if op.results), MAX_OPS, "ops")
    printer = _FilePrinter(text := io.StringIO(), Path(path), style)
    printer.print_op(module)
    printer.print_metadata(dialects)
    with ExitStack() as after_the_text, writing(path) as stream:
        stream.write(text.getvalue().encode() + b"\n")
        stream.flush()
        after_the_text.enter_context(replacing_weights(printer.path, printer.arrays))


class StreamPrinter(ResourcePrinter, DensePrinter):
    """Gathers the large arrays that follow the text."""

    def __init__(self, text: IO[str], style: Style):
        super().__init__(text, style.generic, style.properties_as_attributes, style.locations)
        self.arrays: dict[str, Array] = {}
        self._keys: dict[Contents | Place, str] = {}

    def embed(self, contents: Contents) -> str | None:
        if contents.is_inline:
            return None
        try:
            array = contents.array
        except DescantError:
            # The input lacked it too. Whatever needs it will say so.
            return None
        key = self._keys.setdefault(contents.stored or contents, f"{KEY_PREFIX}{len(self._keys)}")
        self.arrays[key] = array
        return key


def print_ir(module: ModuleOp, style: Style, dialects: Sequence[Dialect]) -> str:
    """The text without the large arrays, for a person to read."""
    kind = SyntaxPrinter if style.colored else Printer
    text = io.StringIO()
    printer = kind(text, style.generic, style.properties_as_attributes, style.locations)
    printer.print_op(module)
    printer.print_metadata(dialects)
    return text.getvalue() + "\n\n"


def stream_ir(
    module: ModuleOp, stream: IO[bytes], style: Style, dialects: Sequence[Dialect]
) -> None:
    """Write the text and then its large arrays, so that the stream holds the whole model."""
    printer = StreamPrinter(text := io.StringIO(), style)
    printer.print_op(module)
    printer.print_metadata(dialects)
    encoded = text.getvalue().encode() + b"\n\n"
    if printer.arrays and len(encoded) + trailer_size(printer.arrays) > MAX_PARSED_BYTES:
        warn(
            f"with its weights the IR would be over the limit of {MAX_PARSED_BYTES:,} bytes, so "
            "they are left out; write it with -o FILE.mlir to keep them"
        )
        stream.write(print_ir(module, style, dialects).encode())
        return
    stream.write(encoded)
    if printer.arrays:
        write_trailer(printer.arrays, stream)
