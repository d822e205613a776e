"""xDSL's parser for upstream MLIR, with the syntax of the ops that it lacks or misreads.

Those become unregistered ops, since the importer asks only for an op's name and parts.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import (
    IndexType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    UnregisteredOp,
    i1,
)
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap
from xdsl.parser import Parser
from xdsl.parser.affine_parser import AffineParser
from xdsl.utils.hints import isa
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from descant.frontends.linalg.constants import ConstantParser
from descant.ir.context import UPSTREAM_DIALECTS

_DIALECTS = ("builtin", "func", "affine", *UPSTREAM_DIALECTS)
_KEYWORDS = ("permutation", "dimensions", "indexing_maps", "kind")
_PAYLOAD = re.compile(r"\{\s*((?:arith|math)\.\w+)\s*(?:\{[^{}]*\}\s*)?\}")
_REGION = re.compile(r"\{\s*\^|\{\s*%|\{\s*linalg\.yield|\(")
_WRAPPER = re.compile(r"\{\s*%\w+ = util\.null : !hal\.fence[^{}]*\}")
_RESULT = re.compile(r"%[-\w$.]+")
_ADVICE = {
    **dict.fromkeys(("torch", "tosa", "stablehlo"), "lower it to linalg on tensors first"),
    "memref": "Descant reads linalg on tensors, from before bufferization",
}


@dataclass
class _Parts:
    operands: list[SSAValue] = field(default_factory=list[SSAValue])
    result_types: list[Attribute] = field(default_factory=list[Attribute])
    attributes: dict[str, Attribute] = field(default_factory=dict[str, Attribute])
    regions: list[Region] = field(default_factory=list[Region])


def _operands(parser: UpstreamParser) -> list[SSAValue]:
    found = parser.parse_optional_undelimited_comma_separated_list
    return found(parser.parse_optional_value, parser.parse_value) or []


def _types(parser: Parser) -> list[Attribute]:
    delimiter = parser.Delimiter
    listed = parser.parse_optional_comma_separated_list(delimiter.PAREN, parser.parse_type)
    return [*(listed or parser.parse_comma_separated_list(delimiter.NONE, parser.parse_type))]


def _structured(parser: UpstreamParser) -> _Parts:
    """Any op of `linalg` with `ins` and `outs`. Its parts come in an order of its own."""
    parts = _Parts()
    while True:
        if (group := parser.parse_optional_keyword_in(("ins", "outs"))) is not None:
            with parser.in_parens():
                parts.operands += (operands := _operands(parser))
                parser.parse_punctuation(":")
                types = _types(parser)
            if types != [x.type for x in operands]:
                parser.raise_error("these are not the types of the operands")
            parts.result_types = types if group == "outs" else []
        elif parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
        elif parser.parse_optional_keyword("dimension"):
            with parser.in_parens():
                parts.attributes["dimension"] = parser.parse_attribute()
        elif key := parser.parse_optional_keyword_in(_KEYWORDS):
            parser.parse_punctuation("=")
            parts.attributes[key] = parser.parse_attribute()
        elif parser.parse_optional_punctuation("<"):
            # Newer releases spell the `kind` so.
            parts.attributes["kind"] = StringAttr(f"<{parser.parse_identifier()}>")
            parser.parse_punctuation(">")
        elif parser.parse_optional_punctuation("->"):
            _types(parser)
        elif (payload := parser.parse_optional_payload()) is not None:
            parts.attributes["payload"] = StringAttr(payload)
        elif parser.is_at_region():
            arguments = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_argument
            )
            parts.regions.append(parser.parse_region(arguments))
        elif attributes := parser.parse_optional_attr_dict():
            parts.attributes |= attributes
        else:
            return parts


def _scalar(parser: UpstreamParser) -> _Parts:
    """`%a, %b fastmath<fast> : T`, with `to U` if it converts."""
    operands = _operands(parser)
    parser.parse_optional_keyword_in(("exact", "nneg"))
    if parser.parse_optional_keyword_in(("fastmath", "overflow")):
        parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_identifier)
    parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    type = _types(parser)[0]
    return _Parts(operands, [parser.parse_type() if parser.parse_optional_keyword("to") else type])


def _test(parser: UpstreamParser) -> _Parts:
    """A predicate such as `math.isnan`, whose result is of `i1`."""
    parts = _scalar(parser)
    (type,) = parts.result_types
    return _Parts(parts.operands, [TensorType(i1, type.shape) if isa(type, TensorType) else i1])


def _comparison(parser: UpstreamParser) -> _Parts:
    predicate = StringAttr(parser.parse_identifier())
    parser.parse_punctuation(",")
    return replace(_test(parser), attributes={"predicate": predicate})


def _constant(parser: UpstreamParser) -> _Parts:
    parser.parse_optional_attr_dict()
    value, type = parser.parse_constant()
    return _Parts([], [type], {"value": value})


def _global(parser: UpstreamParser) -> _Parts:
    """A global: `@name = value : T` in `util`, or `@name(value : T) : T` in `ml_program`."""
    parser.parse_optional_visibility_keyword()
    parts = _Parts()
    if parser.parse_optional_keyword("mutable"):
        parts.attributes["is_mutable"] = UnitAttr()
    parts.attributes |= {"sym_name": parser.parse_symbol_name()} | parser.parse_optional_attr_dict()
    if opening := parser.parse_optional_punctuation("=") or parser.parse_optional_punctuation("("):
        if parser.is_at_dialect_attribute():
            parser.raise_error("its value is kept in another file; write it into this one")
        parts.attributes["value"], _ = parser.parse_constant()
        if opening == "(":
            parser.parse_punctuation(")")
    if parser.parse_optional_punctuation(":"):
        parser.parse_type()
    return parts


def _global_load(parser: UpstreamParser) -> _Parts:
    parser.parse_optional_keyword("immutable")
    symbol = SymbolRefAttr(parser.parse_symbol_name())
    parser.parse_punctuation(":")
    return _Parts([], [parser.parse_type()], {"global": symbol})


def _across_abi(parser: UpstreamParser) -> _Parts:
    """IREE's ops between a buffer of the caller and a tensor. Their fences mean nothing here."""
    if parser.parse_optional_keyword("wait"):
        with parser.in_parens():
            parser.parse_value()
        parser.parse_fat_arrow()
    operand = parser.parse_value()
    parser.parse_optional_str_literal()

    def typed() -> Attribute:
        type = parser.parse_type()
        type = parser.parse_type() if parser.parse_optional_keyword("as") else type
        parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parser.parse_value)
        return type

    parser.parse_punctuation(":")
    typed()
    parser.parse_punctuation("->")
    return _Parts([operand], [typed()])


def _barrier(parser: UpstreamParser) -> _Parts:
    parser.parse_keyword("join")
    with parser.in_parens():
        operands = _operands(parser)
        parser.parse_punctuation(":")
        types = _types(parser)
    parser.parse_fat_arrow()
    parser.parse_value()
    parser.parse_punctuation(":")
    parser.parse_type()
    return _Parts(operands, types)


def _buffer_size(parser: UpstreamParser) -> _Parts:
    with parser.in_angle_brackets():
        buffer = parser.parse_value()
        parser.parse_punctuation(":")
        parser.parse_type()
    with parser.in_square_brackets():
        axis = parser.parse_attribute()
    parser.parse_punctuation(":")
    parser.parse_type()
    return _Parts([buffer], [IndexType()], {"axis": axis})


def _generate(parser: UpstreamParser) -> _Parts:
    sizes, body = _operands(parser), parser.parse_region()
    parser.parse_punctuation(":")
    return _Parts(sizes, [parser.parse_type()], regions=[body])


_Syntax = Callable[["UpstreamParser"], _Parts]
_SYNTAX: dict[str, _Syntax] = {
    "arith.constant": _constant,
    "tensor.generate": _generate,
    "hal.tensor.barrier": _barrier,
    "hal.buffer_view.dim": _buffer_size,
    **dict.fromkeys(("hal.tensor.import", "hal.tensor.export"), _across_abi),
    **dict.fromkeys(("util.global", "ml_program.global"), _global),
    **dict.fromkeys(("util.global.load", "ml_program.global_load_const"), _global_load),
    **dict.fromkeys(("math.isnan", "math.isinf", "math.isfinite"), _test),
    **dict.fromkeys(("arith.cmpi", "arith.cmpf"), _comparison),
    "tensor.bitcast": _scalar,
}
_LEFT_TO_XDSL = ("arith.select", "linalg.yield", "linalg.index", "linalg.pack", "linalg.unpack")
_BY_DIALECT: dict[str, _Syntax] = {"linalg": _structured, "arith": _scalar, "math": _scalar}
_LIKE_FUNC: dict[str, type[Operation]] = {"util.func": FuncOp, "util.return": ReturnOp}


@cache
def _op_class(name: str, syntax: _Syntax) -> type[Operation]:
    class Parsed(UnregisteredOp.with_name(name)):
        @classmethod
        def parse(cls, parser: Parser) -> Self:
            assert isinstance(parser, UpstreamParser)
            return cls.create(**vars(syntax(parser)))

    return Parsed


class _SemiAffineParser(AffineParser):
    """In `affine.apply`, a size may multiply or divide another."""

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        kinds = {kind.get_token(): kind for kind in AffineBinaryOpKind}
        if binop.text in "+-":
            return super()._create_binop_expr(lhs, rhs, binop)
        return AffineBinaryOpExpr(kinds[binop.text], lhs, rhs)


class UpstreamParser(ConstantParser):
    def __init__(self, text: str, file: str):
        context, known = Context(allow_unregistered=True), get_all_dialects()
        for name in _DIALECTS:
            context.register_dialect(name, known[name])
        super().__init__(context, text, file)

    def _get_op_by_name(self, name: str) -> type[Operation]:
        dialect = name.partition(".")[0]
        syntax = _SYNTAX.get(name) or _BY_DIALECT.get(dialect)
        if syntax is not None and name not in _LEFT_TO_XDSL:
            return _op_class(name, syntax)
        op = _LIKE_FUNC.get(name) or self.ctx.get_optional_op(
            name, dialect_stack=self._parser_state.dialect_stack
        )
        if op is None or issubclass(op, UnregisteredOp):
            advice = f"; {_ADVICE[dialect]}" if dialect in _ADVICE else ""
            self.raise_error(f"{name} cannot be imported{advice}", self.pos - len(name))
        return op

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        """Skips the wrapper through which IREE calls a function that takes fences."""
        if (wrapper := _WRAPPER.match(self.lexer.input.content, self.pos)) is None:
            return super().parse_optional_region(arguments)
        self._resume_from(wrapper.end())
        return Region()

    def parse_operation(self) -> Operation:
        start = self.pos
        try:
            return super().parse_operation()
        except (AssertionError, LookupError, NotImplementedError, TypeError):
            # xDSL's parsers for its own ops assume well-formed text.
            self.raise_error("this op is malformed", start)

    def parse_affine_map(self) -> AffineMap:
        return _SemiAffineParser(self._parser_state).parse_affine_map()

    def parse_optional_value(self) -> SSAValue | None:
        """An operand whose type comes later, if at all. It is defined already."""
        return self._parse_optional_operand_without_type()

    def parse_value(self) -> SSAValue:
        return self.expect(self.parse_optional_value, "expected a value")

    def result_name(self, op: Operation) -> str:
        """The name of the op's first result in the text. A name hint would drop its numbers."""
        found = _RESULT.match(self.lexer.input.content, self._op_starts[op])
        return found[0] if found else ""

    def is_at_dialect_attribute(self) -> bool:
        return self._current_token.kind is MLIRTokenKind.HASH_IDENT

    def is_at_region(self) -> bool:
        return bool(_REGION.match(self.lexer.input.content, self.pos))

    def parse_optional_payload(self) -> str | None:
        """`{ arith.addf }`, the short form of a body."""
        if (found := _PAYLOAD.match(self.lexer.input.content, self.pos)) is None:
            return None
        self._resume_from(found.end())
        return found[1]

    def parse_fat_arrow(self) -> None:
        self.parse_punctuation("=")
        self.parse_punctuation(">")
