"""Parsing locations as `mlir-opt --mlir-print-debuginfo` prints them."""

from xdsl.context import Context
from xdsl.dialects.builtin import (
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind


class LocationParser(Parser):
    """Adds ranges, the metadata of `fused`, and aliases that are defined after their use.

    As in MLIR, only the whole location of an op or a block argument may be such an alias.
    """

    def __init__(self, ctx: Context, input: str, name: str):
        super().__init__(ctx, input, name)
        self._attribute_depth = 0
        self._later_aliases: dict[str, tuple[LocationAttr, Span[str]]] = {}
        """For each, the placeholder that stands for it until the end, and its first use."""

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        module = super().parse_module(allow_implicit_module)
        if self._later_aliases:
            defined = {id(old): self._defined(use) for old, use in self._later_aliases.values()}
            arguments = (argument for block in module.walk_blocks() for argument in block.args)
            for each in (*module.walk(), *arguments):
                each.location = defined.get(id(each.location), each.location)
        return module

    def _defined(self, alias: Span[str]) -> LocationAttr:
        if (location := self.attribute_aliases.get(alias.text)) is None:
            self.raise_error(f"the location alias {alias.text} is never defined", alias)
        if not isinstance(location, LocationAttr):
            self.raise_error(f"the alias {alias.text} is not a location", alias)
        return location

    def _parse_optional_builtin_attr(self) -> Attribute | None:
        self._attribute_depth += 1
        try:
            return super()._parse_optional_builtin_attr()
        finally:
            self._attribute_depth -= 1

    def parse_optional_location(self) -> LocationAttr | None:
        if not self.parse_optional_keyword("loc"):
            return None
        with self.in_parens():
            token = self._current_token
            is_later = (
                token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases
            )
            if not is_later or self._attribute_depth:
                return self._parse_location()
            self._consume_token()
            return self._later_aliases.setdefault(token.text, (UnknownLoc(), token.span))[0]

    def _parse_location(self) -> LocationAttr:
        if (text := self.parse_optional_str_literal()) is not None:
            if self.parse_optional_punctuation(":"):
                return self._parse_line_and_column(text)
            if self._current_token.kind is not MLIRTokenKind.L_PAREN:
                return NameLoc(StringAttr(text), NoneAttr())
            with self.in_parens():
                return NameLoc(StringAttr(text), self._parse_location())
        if not self.parse_optional_keyword("fused"):
            return super()._parse_location()
        metadata: Attribute = NoneAttr()
        if self.parse_optional_punctuation("<"):
            metadata = self.parse_attribute()
            self.parse_punctuation(">")
        parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
        return FusedLoc(tuple(parts), metadata)

    def _parse_line_and_column(self, file: str) -> FileLineColLoc:
        """`3`, `3:5`, `3:5 to :9` or `3:5 to 4:1`. xDSL has no ranges, so the start is kept."""
        line, column = self.parse_integer(False, False), 0
        if self.parse_optional_punctuation(":"):
            column = self.parse_integer(False, False)
            if self.parse_optional_keyword("to"):
                self.parse_optional_integer(False, False)
                self.parse_punctuation(":")
                self.parse_integer(False, False)
        return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
