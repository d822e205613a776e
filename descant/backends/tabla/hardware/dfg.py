"""The dataflow graph (DFG) that a program computes, and its value in the ALU's arithmetic.

Unlike the node table, it is a dict of single nodes, so it can keep the ids of any compiler's file.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from descant.dialects.tabla.alu import ARITHMETIC, as_word
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.origin import Origin
from descant.support.errors import DescantError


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
    """For a graph of Descant's: its header under `graph`, and the name of each of its `results`."""
    origins: Sequence[tuple[int, Origin]] = ()
    """The first id of each run of nodes that come from one node of the user's model, ascending."""

    @property
    def alu(self) -> str | None:
        """The variant of the ALU that the graph was quantized for, if any."""
        header = self.header and self.header["graph"]
        return header.get("machine") if header else None

    def origin_of(self, id: int) -> Origin:
        run = bisect_right(self.origins, id, key=lambda run: run[0])
        return self.origins[run - 1][1] if run else Origin()

    def describe(self, id: int) -> str:
        """Name a node for a message: a leaf by its name, and an operation as the user did."""
        if (node := self.nodes.get(id)) is not None and not node.args:
            return repr(node.op)
        return str(self.origin_of(id)) or f"node {id}"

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


def in_order(nodes: Mapping[int, DfgNode]) -> dict[int, DfgNode]:
    """Each after its arguments, and by id if that will do."""
    order = sorted(nodes)
    if any(x >= id for id, node in nodes.items() for x in node.args):
        order = TopologicalSorter({id: nodes[id].args for id in order}).static_order()
    if unknown := {x for node in nodes.values() for x in node.args} - nodes.keys():
        raise DescantError(f"dfg.json uses {min(unknown)} without defining it")
    return {id: nodes[id] for id in order}


_BY_SPELLING = {opcode.spelling: opcode for opcode in Opcode} | {"square": Opcode.MUL}


def opcode_of(node: DfgNode) -> Opcode:
    """The hardware's own square only passes its operand on, so a square is a multiplication."""
    return _BY_SPELLING[node.op]


class ValueNumbering:
    """Gives one number to all nodes that compute the same value, in one graph or in several."""

    def __init__(self, *, commute: bool):
        """The ALU's multiplication does not commute, but that of the model does."""
        self._numbers: dict[Hashable, int] = {}
        self._commuting = {opcode for opcode in Opcode if commute and opcode.commutes}

    def of(self, dfg: Dfg, leaf_key: Callable[[int, DfgNode], Hashable]) -> dict[int, int]:
        """The number of each node. Leaves have the same value if they have the same key."""
        found, numbers = dict[int, int](), self._numbers
        for id, node in dfg.nodes.items():
            if not node.args:
                found[id] = numbers.setdefault(leaf_key(id, node), len(numbers))
            elif (opcode := opcode_of(node)) is Opcode.PASS:
                found[id] = found[node.args[0]]
            else:
                first, last = found[node.args[0]], found[node.args[-1]]
                if first > last and opcode in self._commuting:
                    first, last = last, first
                found[id] = numbers.setdefault((opcode, first, last), len(numbers))
        return found
