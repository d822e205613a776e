"""The instruction of a processing engine (PE), and its bits."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from descant.dialects.tabla.opcodes import Opcode

CODES = {
    Opcode.ADD: 1,
    Opcode.SUB: 2,
    Opcode.MUL: 3,
    Opcode.DIV: 4,
    Opcode.LT: 5,
    Opcode.LE: 6,
    Opcode.GT: 7,
    Opcode.GE: 8,
    Opcode.EQ: 9,
    Opcode.NE: 10,
    Opcode.SIGMOID: 16,
    Opcode.GAUSSIAN: 17,
    Opcode.SQRT: 18,
    Opcode.SIGMOID_SYMMETRIC: 19,
    Opcode.LOG: 20,
    Opcode.SQUARE: 21,
    Opcode.PASS: 24,
}
OPCODES = {code: opcode for opcode, code in CODES.items()}


class Kind(IntEnum):
    """Where an operand comes from: the previous result, one of the PE's memories, or a link.

    VeriGOOD calls the memories namespaces: NW holds weights and results, ND the input data, NM
    constants, and NI intermediate values.
    """

    NONE = 0
    ALU = 1
    NW = 2
    ND = 3
    NM = 4
    NI = 5
    NEIGHBOUR = 6
    BUS = 7


class Source(NamedTuple):
    kind: Kind = Kind.NONE
    place: int = 0
    """A word's address. On a link, bit 0 is set between PUs; a bus has its sender above that."""


class Instruction(NamedTuple):
    code: int
    first: Source
    second: Source
    ni: int | None = None
    nw: int | None = None
    punb: bool = False
    penb: bool = False
    pegb: int | None = None
    """The target's position in the PU."""
    pugb: int | None = None


@dataclass(frozen=True)
class Widths:
    """In bits. The fields of the two buses count their enable bits."""

    operand_index: int
    ni_index: int
    nw_index: int
    pegb_field: int
    pugb_field: int

    @property
    def fields(self) -> tuple[int, ...]:
        operand, stores = (3, self.operand_index), (1 + self.ni_index, 1 + self.nw_index)
        return (5, *operand, *operand, *stores, 1, 1, self.pegb_field, self.pugb_field)

    @property
    def total(self) -> int:
        return sum(self.fields)

    def encode(self, instruction: Instruction) -> int:
        code, first, second, *destinations = instruction
        word = 0
        for n, (value, width) in enumerate(
            zip((code, *first, *second, *destinations), self.fields, strict=True)
        ):
            has_enable_bit = n > 4 and width > 1
            word = word << width | (0 if value is None else value | has_enable_bit << width - 1)
        return word

    def decode(self, word: int) -> Instruction:
        values: list[int] = []
        for width in reversed(widths := self.fields):
            word, value = divmod(word, 1 << width)
            values.append(value)
        code, kind0, place0, kind1, place1, ni, nw, punb, penb, pegb, pugb = reversed(values)

        def enabled(value: int, field: int) -> int | None:
            is_set, rest = divmod(value, 1 << widths[field] - 1)
            return rest if is_set else None

        sources = Source(Kind(kind0), place0), Source(Kind(kind1), place1)
        return Instruction(
            code,
            *sources,
            enabled(ni, 5),
            enabled(nw, 6),
            bool(punb),
            bool(penb),
            enabled(pegb, 9),
            enabled(pugb, 10),
        )
