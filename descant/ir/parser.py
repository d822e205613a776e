"""xDSL's parser, mended to read the names that its printer writes, and to bound its work.

It also takes pure ops in any order, and remembers where each op is written.
"""

import re
from collections.abc import Generator
from contextlib import contextmanager
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue, TypeAttribute
from xdsl.parser import ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from descant.ir.location_syntax import LocationParser
from descant.ir.migration import migrate
from descant.ir.op_order import put_in_order
from descant.ir.properties import string_attr
from descant.ir.resources import ResourceParser
from descant.ir.verification import OpError, verify_module
from descant.support.errors import DescantError

_MOST_INTEGER_BITS = (1 << 24) - 1
"""As in MLIR."""
_MOST_DENSE_ELEMENTS = 1 << 26
"""Of the builtin attribute, which expands a splat. Our constants have an attribute of their own."""
_MOST_ALIASED_CHARACTERS = 1 << 24
_ALIAS_KINDS = (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT)
_PLAIN_TENSOR = re.compile(r"tensor<\w+>")
_RESULTS = re.compile(r"%[^=]*=\s*")
_USUAL_TOKEN = re.compile(
    r"[ \n]*+([A-Za-z_][\w$.]*+|%[A-Za-z_][-\w$.]*+|%\d++|->|[:,()\[\]<>=}]|\{(?!-))", re.ASCII
)
_KINDS = {kind.value[0]: kind for kind in MLIRTokenKind if kind.value in (*":,()[]<>={}", "->")}
_KINDS["%"] = MLIRTokenKind.PERCENT_IDENT
_NAME = r'(descant\.\w+) = "([^"\\\n\v\f]*)"'
_NAMES = re.compile(rf"\{{{_NAME}(?:, {_NAME})*\}}", re.ASCII)
_BAD_VALUES = (VerifyException, ValueError, OverflowError)
"""What the constructors of ops and attributes raise."""


class InvalidText(DescantError):
    """IR that is spelt correctly, but is not valid. A fault of spelling is xDSL's `ParseError`."""

    span: Span[str] | None = None


def _invalid(message: str, span: Span[str] | None) -> InvalidText:
    error = InvalidText(message)
    error.span = span
    return error


class _Lexer(MLIRLexer):
    # The stock pattern backtracks, so each character of an unclosed string doubles its time.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def __init__(self, input: Input):
        super().__init__(input)
        self.alias_lengths: dict[str, int] = {}
        self.aliased_characters = 0

    def lex(self) -> MLIRToken:
        # One pattern finds the usual tokens in a third of the stock lexer's time.
        if (found := _USUAL_TOKEN.match(self.input.content, self.pos)) is not None:
            start, self.pos = found.span(1)
            kind = _KINDS.get(found[1][0], MLIRTokenKind.BARE_IDENT)
            return Token(kind, Span(start, self.pos, self.input))
        token = super().lex()
        if self.alias_lengths and token.kind in _ALIAS_KINDS:
            self.aliased_characters += self.alias_lengths.get(token.text, 0)
        if token.kind is not MLIRTokenKind.BYTES_LIT:
            return token
        # The printer escapes letters outside ASCII, and the stock lexer takes them for bytes.
        try:
            StringLiteral.from_span(token.span).bytes_contents.decode()
        except UnicodeDecodeError:
            return token
        return Token(MLIRTokenKind.STRING_LIT, token.span)


class IRParser(LocationParser, ResourceParser):
    def __init__(self, context: Context, text: str, file: str):
        # With no text, so that the stock lexer does not read even the first token.
        super().__init__(context, "", file)
        self._own_lexer = _Lexer(Input(text, file))
        self._parser_state = ParserState(self._own_lexer)
        self._op_starts: dict[Operation, int] = {}
        self._first_uses: dict[str, Span[str]] = {}
        self._tensor_types: dict[str, TypeAttribute | None] = {}

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        try:
            # Without an implicit module, the stock parser reads no aliases and no trailer.
            with self._refusing_invalid_ir():
                module = super().parse_module(allow_implicit_module=True)
        except ParseError as error:
            # The stock parser points at the end of the file.
            if error.msg.startswith("values used but not defined"):
                use = self._first_uses[next(iter(self.forward_ssa_references))]
                self.raise_error(error.msg, use)
            raise
        if not allow_implicit_module and module not in self._op_starts:
            self.raise_error(
                "builtin.module operation expected", self.span_of(next(iter(module.ops)))
            )
        if self._first_uses:
            with self._refusing_invalid_ir():
                put_in_order(module)
        migrate(module)
        return module

    def verify(self, module: ModuleOp) -> None:
        try:
            verify_module(module)
        except OpError as error:
            raise _invalid(str(error), self.span_of(error.op)) from None

    def span_of(self, op: Operation) -> Span[str] | None:
        """Where the op's name starts, which is where MLIR points, if this parser made the op."""
        if (start := self._op_starts.get(op)) is None:
            return None
        return self._name_after(start)

    def _name_after(self, start: int) -> Span[str]:
        text = self._own_lexer.input
        at = results.end() if (results := _RESULTS.match(text.content, start)) else start
        return Span(at, at, text)

    @contextmanager
    def _refusing_invalid_ir(self) -> Generator[None]:
        try:
            yield
        except RecursionError:
            raise InvalidText("the IR is nested too deeply") from None
        except OpError as error:
            raise _invalid(str(error), self.span_of(error.op)) from None
        except _BAD_VALUES as error:
            raise _invalid(f"the IR is not valid: {error}", self._name_after(self.pos)) from error

    def parse_operation(self) -> Operation:
        start = self.pos
        try:
            op = super().parse_operation()
        except _BAD_VALUES as error:
            raise _invalid(f"the IR is not valid: {error}", self._name_after(start)) from error
        self._op_starts[op] = start
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError as error:
            dialect, dot, _ = name.partition(".")
            if not dot or dialect in self.ctx.registered_dialect_names:
                raise
            self.raise_error(f"{error.msg}; load a plug-in that registers the dialect {dialect}")

    def resolve_operand(self, operand: UnresolvedOperand, type: Attribute) -> SSAValue:
        if operand.operand_name not in self.ssa_values:
            self._first_uses.setdefault(operand.operand_name, operand.span)
        return super().resolve_operand(operand, type)

    def parse_optional_type(self) -> TypeAttribute | None:
        # A model spells a few types over and over, which is a third of the time to parse it.
        if (spelt := _PLAIN_TENSOR.match(self._own_lexer.input.content, self.pos)) is None:
            return super().parse_optional_type()
        if spelt[0] in self._tensor_types:
            self._resume_from(spelt.end())
        else:
            self._tensor_types[spelt[0]] = super().parse_optional_type()
        return self._tensor_types[spelt[0]]

    def parse_optional_dictionary_attr_dict(self) -> dict[str, Attribute]:
        # Most ops have only the user's names, which are half of the tokens of a file.
        if (spelt := _NAMES.match(self._own_lexer.input.content, self.pos)) is not None:
            entries = re.findall(_NAME, spelt[0])
            if len(names := {key: string_attr(text) for key, text in entries}) == len(entries):
                self._resume_from(spelt.end())
                return {**names}
        return super().parse_optional_dictionary_attr_dict()

    def _parse_alias_def(self) -> None:
        lexer, name = self._own_lexer, self._current_token
        before = lexer.aliased_characters
        super()._parse_alias_def()
        if (aliased := lexer.aliased_characters - before) > _MOST_ALIASED_CHARACTERS:
            self.raise_error(
                f"the alias expands to over {_MOST_ALIASED_CHARACTERS:,} characters", name.span
            )
        lexer.alias_lengths[name.text] = aliased + self.pos - name.span.end

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start, type = self.pos, super()._parse_optional_integer_or_float_type()
        if isa(type, IntegerType) and type.bitwidth > _MOST_INTEGER_BITS:
            self.raise_error(f"an integer has at most {_MOST_INTEGER_BITS:,} bits", start)
        return type

    def _parse_dense_literal_type(self):
        start, type = self.pos, super()._parse_dense_literal_type()
        if prod(type.get_shape()) > _MOST_DENSE_ELEMENTS:
            self.raise_error(
                f"a builtin dense attribute has at most {_MOST_DENSE_ELEMENTS:,} elements", start
            )
        return type


def new_parser(context: Context, text: str, file: str) -> IRParser:
    return IRParser(context, text, file)
