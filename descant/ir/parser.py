"""xDSL's parser, mended to read the names that its printer writes, and to bound its work.

It also takes the ops of a block in any order.
"""

import re
from collections.abc import Generator
from contextlib import contextmanager
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue, TypeAttribute
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from descant.ir.migration import migrate
from descant.ir.origin import describe
from descant.support.errors import DescantError
from descant.support.ordering import topologically_sorted

_MOST_INTEGER_BITS = (1 << 24) - 1
"""As in MLIR."""
_MOST_DENSE_ELEMENTS = 1 << 26
"""Of the builtin attribute, which expands a splat. Our constants have an attribute of their own."""
_MOST_ALIASED_CHARACTERS = 1 << 24
_ALIAS_KINDS = (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT)
_PLAIN_TENSOR = re.compile(r"tensor<\w+>")


class _Lexer(MLIRLexer):
    # The stock pattern backtracks, so each character of an unclosed string doubles its time.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def __init__(self, input: Input):
        super().__init__(input)
        self.alias_lengths: dict[str, int] = {}
        self.aliased_characters = 0

    def lex(self) -> MLIRToken:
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


class _Parser(Parser):
    def __init__(self, context: Context, text: str, file: str):
        # With no text, so that the stock lexer does not read even the first token.
        super().__init__(context, "", file)
        self._own_lexer = _Lexer(Input(text, file))
        self._parser_state = ParserState(self._own_lexer)
        self._first_uses: dict[str, Span[str]] = {}
        self._tensor_types: dict[str, TypeAttribute | None] = {}

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        try:
            module = super().parse_module(allow_implicit_module)
        except ParseError as error:
            # The stock parser points at the end of the file.
            if error.msg.startswith("values used but not defined"):
                use = self._first_uses[next(iter(self.forward_ssa_references))]
                self.raise_error(error.msg, use)
            raise
        for block in list(module.walk_blocks()):
            _put_in_order(block)
        migrate(module)
        return module

    def resolve_operand(self, operand: UnresolvedOperand, type: Attribute) -> SSAValue:
        if operand.operand_name not in self.ssa_values:
            self._first_uses.setdefault(operand.operand_name, operand.span)
        return super().resolve_operand(operand, type)

    def _parse_optional_builtin_parametrized_type(self) -> TypeAttribute | None:
        # A model spells a few types over and over, which is a third of the time to parse it.
        if (spelt := _PLAIN_TENSOR.match(self._own_lexer.input.content, self.pos)) is None:
            return super()._parse_optional_builtin_parametrized_type()
        if spelt[0] in self._tensor_types:
            self._resume_from(spelt.end())
        else:
            self._tensor_types[spelt[0]] = super()._parse_optional_builtin_parametrized_type()
        return self._tensor_types[spelt[0]]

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


def _put_in_order(block: Block) -> None:
    """All ops are pure, so only the terminator's place means anything."""
    ops = list(block.ops)[:-1]
    positions: dict[Operation | Block, int] = {op: position for position, op in enumerate(ops)}
    ordered = topologically_sorted(
        ops, lambda op: (positions[x.owner] for x in op.operands if x.owner in positions), describe
    )
    if ordered != ops and (terminator := block.last_op) is not None:
        block.insert_ops_before([block.detach_op(op) for op in ordered], terminator)


def new_parser(context: Context, text: str, file: str) -> Parser:
    return _Parser(context, text, file)


@contextmanager
def refusing_invalid_ir() -> Generator[None]:
    """What the parser raises, besides a `ParseError`, for text that is at fault."""
    try:
        yield
    except RecursionError:
        raise DescantError("the IR is nested too deeply") from None
    except (VerifyException, ValueError, OverflowError) as error:
        raise DescantError(f"the IR is not valid: {error}") from None
