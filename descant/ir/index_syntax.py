"""The text of index notation: `(i < 4, j < 3)` and `%x[i, 2 * j + 1]`.

Open sizes are written as in `(i < n - 1)` and `%x[i + {past}]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from descant.ir.size_attr import parse_size
from descant.ir.sizes import at_most, below, is_open
from descant.ir.subscripts import Read

_LETTERS = "ijklmnpq"
_DIVISIONS = {
    "floordiv": AffineBinaryOpKind.FloorDiv,
    "ceildiv": AffineBinaryOpKind.CeilDiv,
    "mod": AffineBinaryOpKind.Mod,
}


def _index_name(position: int) -> str:
    return _LETTERS[position] if position < len(_LETTERS) else f"i{position}"


def spell(expression: AffineExpr) -> str:
    match expression:
        case AffineDimExpr(position=position):
            return _index_name(position)
        case AffineConstantExpr(value=size) if is_open(size):
            return f"{{{size}}}"
        case AffineBinaryOpExpr(kind=AffineBinaryOpKind.Add, lhs=lhs, rhs=rhs):
            if isinstance(rhs, AffineConstantExpr) and not is_open(rhs.value) and rhs.value < 0:
                return f"{spell(lhs)} - {-rhs.value}"
            return f"{spell(lhs)} + {_spell_factor(rhs)}"
        case AffineBinaryOpExpr(kind=kind, lhs=lhs, rhs=rhs):
            return f"{_spell_factor(lhs)} {kind.get_token()} {spell(rhs)}"
        case _:
            return str(expression)


def _spell_factor(expression: AffineExpr) -> str:
    is_sum = isinstance(expression, AffineBinaryOpExpr) and (
        expression.kind is AffineBinaryOpKind.Add
    )
    return f"({spell(expression)})" if is_sum else spell(expression)


def print_indices(printer: Printer, extents: Sequence[int], first: int = 0) -> None:
    bounds = (f"{_index_name(n)} < {extent}" for n, extent in enumerate(extents, first))
    printer.print_string(f" ({', '.join(bounds)})")


def print_optional_indices(printer: Printer, extents: Sequence[int]) -> None:
    if extents:
        print_indices(printer, extents)


def print_reduction(printer: Printer, domain: Sequence[int], combiner: str, kept: int) -> None:
    """Print `(i < 4) sum (j < 3)`, where the first `kept` indices are the result's axes."""
    print_optional_indices(printer, domain[:kept])
    printer.print_string(f" {combiner}")
    print_indices(printer, domain[kept:], kept)


def print_read(printer: Printer, read: Read) -> None:
    printer.print_operand(read.tensor)
    if read.subscripts:
        with printer.in_square_brackets():
            printer.print_list(
                read.subscripts,
                lambda subscript: (
                    print_read(printer, subscript)
                    if isinstance(subscript, Read)
                    else printer.print_string(spell(subscript))
                ),
            )


def print_reads(printer: Printer, reads: Sequence[Read]) -> None:
    printer.print_list(reads, lambda read: print_read(printer, read))


def print_types(printer: Printer, op: Operation) -> None:
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    printer.print_function_type(op.operand_types, op.result_types)


def print_reads_and_types(printer: Printer, op: Operation, reads: Sequence[Read]) -> None:
    printer.print_string(" ")
    print_reads(printer, reads)
    print_types(printer, op)


@dataclass(frozen=True)
class ParsedRead:
    """A read whose tensor has no type yet, since the types come at the end of the op."""

    subscripts: "list[AffineExpr | ParsedRead]"


class IndexParser:
    """Parses one op, and remembers the indices that it declares."""

    def __init__(self, parser: Parser):
        self.parser = parser
        self.domain: list[int] = []
        self._names: list[str] = []
        self._operands: list[UnresolvedOperand] = []

    def optional_indices(self) -> None:
        self.parser.parse_optional_comma_separated_list(self.parser.Delimiter.PAREN, self._bound)

    def reduction(self) -> tuple[str, int]:
        """Parse `(i < 4) sum (j < 3)`, and return the combiner and how many indices are kept."""
        self.optional_indices()
        kept = len(self.domain)
        combiner = self.parser.parse_identifier(context_msg=" (a combiner, such as 'sum')")
        self.parser.parse_comma_separated_list(self.parser.Delimiter.PAREN, self._bound)
        return combiner, kept

    def check_rank(self, op: Operation, kept: int) -> None:
        for type in op.result_types:
            if isinstance(type, TensorType) and type.get_num_dims() != kept:
                self.parser.raise_error(f"{kept} indices are kept, so the result cannot be {type}")

    def _bound(self) -> None:
        start = self.parser.pos
        name = self.parser.parse_identifier()
        if name in self._names:
            self.parser.raise_error(f"the index '{name}' is declared twice", start)
        self.parser.parse_punctuation("<")
        extent = parse_size(self.parser)
        if below(extent, 0) or at_most(1 << 62, extent):
            self.parser.raise_error(f"the range of '{name}' is negative or too large", start)
        self._names.append(name)
        self.domain.append(extent)

    def reads(self) -> list[ParsedRead]:
        return self.parser.parse_comma_separated_list(self.parser.Delimiter.NONE, self.read)

    def read(self) -> ParsedRead:
        return self._read_of(self.parser.parse_unresolved_operand())

    def _read_of(self, tensor: UnresolvedOperand) -> ParsedRead:
        self._operands.append(tensor)
        square = self.parser.Delimiter.SQUARE
        subscripts = self.parser.parse_optional_comma_separated_list(square, self._subscript)
        return ParsedRead(subscripts or [])

    def _subscript(self) -> AffineExpr | ParsedRead:
        tensor = self.parser.parse_optional_unresolved_operand()
        return self._sum() if tensor is None else self._read_of(tensor)

    def _sum(self) -> AffineExpr:
        total = self._product()
        while True:
            if self.parser.parse_optional_punctuation("+"):
                total += self._product()
            elif self.parser.parse_optional_punctuation("-"):
                total -= self._product()
            else:
                return total

    def _product(self) -> AffineExpr:
        start = self.parser.pos
        product = self._factor()
        while True:
            if self.parser.parse_optional_punctuation("*"):
                kind = AffineBinaryOpKind.Mul
            elif word := self.parser.parse_optional_keyword_in(_DIVISIONS):
                kind = _DIVISIONS[word]
            else:
                return product
            try:
                product = AffineExpr.binary(kind, product, self._factor())
            except (NotImplementedError, ZeroDivisionError):
                self.parser.raise_error("a subscript multiplies and divides by constants", start)

    def _factor(self) -> AffineExpr:
        start = self.parser.pos
        if self.parser.parse_optional_punctuation("-"):
            return -self._factor()
        if self.parser.parse_optional_punctuation("("):
            inner = self._sum()
            self.parser.parse_punctuation(")")
            return inner
        if self.parser.parse_optional_punctuation("{"):
            size = parse_size(self.parser)
            self.parser.parse_punctuation("}")
            return AffineExpr.constant(size)
        if (name := self.parser.parse_optional_identifier()) is None:
            return AffineExpr.constant(self.parser.parse_integer(allow_boolean=False))
        if name not in self._names:
            self.parser.raise_error(f"'{name}' is not one of this op's indices", start)
        return AffineExpr.dimension(self._names.index(name))

    def resolve(self, reads: Sequence[ParsedRead], types: Sequence[Attribute]) -> list[Read]:
        """Give the reads their tensors, whose types are listed in the order they were written."""
        values = iter(self.parser.resolve_operands(self._operands, types, self.parser.pos))

        def resolved(read: ParsedRead) -> Read:
            tensor = next(values)
            parts = (resolved(s) if isinstance(s, ParsedRead) else s for s in read.subscripts)
            return Read(tensor, tuple(parts))

        return [resolved(read) for read in reads]
