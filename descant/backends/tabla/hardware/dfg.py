"""A graph of scalars as the machine sees it, and its meaning in the machine's arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from descant.dialects.tabla.opcodes import Opcode

_SIGMOID_EDGE = 1024
"""The ALU drops the table's 7 fraction bits, which leaves 1 only from here on."""


def as_word(value: int) -> int:
    return (value + 0x8000 & 0xFFFF) - 0x8000


def _wrapped(value: int) -> int:
    return (value + 0x80000000 & 0xFFFFFFFF) - 0x80000000


def _divide(a: int, b: int) -> int:
    return _wrapped((a & 0xFFFFFFFF) // (b & 0xFFFFFFFF)) if b else 0


ARITHMETIC: dict[Opcode, Callable[[int, int], int]] = {
    Opcode.ADD: lambda a, b: _wrapped(a + b),
    Opcode.SUB: lambda a, b: _wrapped(a - b),
    Opcode.MUL: lambda a, b: _wrapped(as_word(a) * b),
    Opcode.DIV: _divide,
    Opcode.LT: lambda a, b: int(a < b),
    Opcode.LE: lambda a, b: int(a <= b),
    Opcode.GT: lambda a, b: int(a > b),
    Opcode.GE: lambda a, b: int(a >= b),
    Opcode.EQ: lambda a, b: int(a == b),
    Opcode.NE: lambda a, b: int(a != b),
    Opcode.SIGMOID: lambda a, _: int(as_word(a) >= _SIGMOID_EDGE),
    Opcode.PASS: lambda a, _: a,
}
"""The operations that the Verilog really has."""


class Node(NamedTuple):
    op: str
    """An operation's spelling, or a leaf's name."""
    type: str | None
    """A leaf that is neither `input` nor `state` is held as a constant. A result that is `state`
    may overwrite its weight."""
    args: tuple[int, ...] = ()
    value: int | None = None


@dataclass(frozen=True)
class Dfg:
    nodes: Mapping[int, Node]
    """By id. Each comes after its arguments."""
    results: Sequence[int]
    """In the sink's order."""
    header: Any = None
    """What a graph of ours says of its operands and results."""

    def evaluate(self) -> list[int]:
        """The results, as the memory holds them."""
        values: dict[int, int] = {}
        for id, node in self.nodes.items():
            if node.args:
                first, last = values[node.args[0]], values[node.args[-1]]
                values[id] = ARITHMETIC[opcode_of(node)](first, last)
            else:
                values[id] = node.value or 0
        return [as_word(values[id]) for id in self.results]


_BY_SPELLING = {opcode.spelling: opcode for opcode in Opcode} | {"square": Opcode.MUL}


def opcode_of(node: Node) -> Opcode:
    """The machine's own square only passes its operand on, so that is a product."""
    return _BY_SPELLING[node.op]
