"""A graph of scalars as the machine sees it, and its meaning in the machine's arithmetic."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from descant.dialects.tabla.alu import ARITHMETIC, as_word
from descant.dialects.tabla.opcodes import Opcode


class DfgNode(NamedTuple):
    op: str
    """An operation's spelling, or a leaf's name."""
    type: str | None
    """A leaf that is neither `input` nor `state` is held as a constant. A result that is `state`
    may overwrite its weight."""
    args: tuple[int, ...] = ()
    value: int | None = None


@dataclass(frozen=True)
class Dfg:
    nodes: Mapping[int, DfgNode]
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


def opcode_of(node: DfgNode) -> Opcode:
    """The machine's own square only passes its operand on, so that is a product."""
    return _BY_SPELLING[node.op]
