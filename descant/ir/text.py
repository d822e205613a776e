"""Modules as `.mlir` files."""

import io
import re
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ParseError

from descant.ir.array_attr import StoringPrinter
from descant.ir.constants import ConstantBase
from descant.ir.context import new_context
from descant.ir.parser import new_parser, refusing_invalid_ir
from descant.ir.verification import verify_module
from descant.ir.weights import replacing_weights, storable, weights_path
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming
from descant.support.files import MAX_OPS, PathLike, check_nodes, reading_text, writing

_BLOCK_CHARACTERS = 1 << 22
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//.*')
_RESULT = re.compile(r"%[-\w$.:]++\s*+=")


def _count_ops(text: str) -> int:
    return len(_RESULT.findall(_STRING_OR_COMMENT.sub("", text)))


def read_ir_text(stream: IO[str]) -> str:
    """Ops are counted here, as parsing up to the limit would take minutes."""
    blocks: list[str] = []
    count = 0
    while block := stream.read(_BLOCK_CHARACTERS) + stream.readline(_BLOCK_CHARACTERS):
        check_nodes(count := count + _count_ops(block), MAX_OPS, "ops")
        blocks.append(block)
    return "".join(blocks)


def read_ir(path: PathLike) -> ModuleOp:
    with reading_text(path) as stream:
        text = read_ir_text(stream)
        try:
            with refusing_invalid_ir():
                module = new_parser(new_context(), text, str(path)).parse_module()
        except ParseError as error:
            place = error.span.get_location()
            raise DescantError(f"line {place.line}, column {place.col}: {error.msg}") from None
        verify_module(module)
        for op in module.walk():
            if isinstance(op, ConstantBase):
                # Find a missing weight now, while the error can name the file.
                op.evaluate()
        return module


class WeightCollector(StoringPrinter):
    """Prints IR for a file, and gathers the large arrays that go beside it."""

    def __init__(self, path: Path, *, generic: bool = False, locations: bool = True):
        self.text = io.StringIO()
        self.path = weights_path(path)
        self.arrays: dict[str, Array] = {}
        super().__init__(self.text, print_generic_format=generic, print_debuginfo=locations)

    def store(self, array: Array) -> tuple[str, str]:
        key, stored = storable(array)
        self.arrays[key] = stored
        return self.path.name, key

    def print_string_literal(self, string: str) -> None:
        # Unescaped, names in any alphabet are legible, and stock `xdsl-opt` can read them.
        if string.isprintable() and '"' not in string and "\\" not in string:
            self.print_string(f'"{string}"')
        else:
            super().print_string_literal(string)


def write_ir(
    module: ModuleOp, path: PathLike, *, generic: bool = False, locations: bool = True
) -> None:
    with blaming(path):
        check_nodes(sum(1 for op in module.walk() if op.results), MAX_OPS, "ops")
    printer = WeightCollector(Path(path), generic=generic, locations=locations)
    printer.print_op(module)
    with ExitStack() as after_the_text, writing(path) as stream:
        stream.write(printer.text.getvalue().encode() + b"\n")
        stream.flush()
        after_the_text.enter_context(replacing_weights(printer.path, printer.arrays))
