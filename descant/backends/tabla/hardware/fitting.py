"""Adapts a graph to the ALU's arithmetic where possible, and proves which values cannot wrap."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from descant.backends.tabla.hardware.dfg import Dfg, DfgNode, opcode_of
from descant.dialects.tabla.alu import RADIX, RESULT_BITS, WORDS
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.origin import Origin

Bounds = tuple[int, int]
"""The least and the greatest value that a node can have on the machine."""

_WORD = WORDS.start, WORDS.stop - 1
_WIDE = -(1 << RESULT_BITS - 1), (1 << RESULT_BITS - 1) - 1


def _within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _exact_bounds(opcode: Opcode, a: Bounds, b: Bounds) -> Bounds | None:
    """None if the ALU may not give the true result."""
    if opcode.compares:
        return 0, 1
    found: Bounds
    if opcode is Opcode.ADD:
        found = a[0] + b[0], a[1] + b[1]
    elif opcode is Opcode.SUB:
        found = a[0] - b[1], a[1] - b[0]
    elif opcode is Opcode.MUL and _within(a, _WORD):
        ends = [x * y for x in a for y in b]
        found = min(ends), max(ends)
    else:
        return a if opcode is Opcode.PASS else None
    return found if _within(found, _WIDE) else None


def _bounds_of(node: DfgNode, known: dict[int, Bounds]) -> Bounds | None:
    if node.args:
        return _exact_bounds(opcode_of(node), known[node.args[0]], known[node.args[-1]])
    return (node.value, node.value) if node.type == "constant" and node.value is not None else _WORD


def _or_any(node: DfgNode, bounds: Bounds | None) -> Bounds:
    return bounds or ((0, 1) if opcode_of(node) is Opcode.SIGMOID else _WIDE)


def unproved(dfg: Dfg) -> tuple[list[int], list[int]]:
    """The operations that may go wrong for some inputs, and the results that may not fit a word."""
    known, doubtful = dict[int, Bounds](), list[int]()
    for id, node in dfg.nodes.items():
        if (bounds := _bounds_of(node, known)) is None:
            doubtful.append(id)
        known[id] = _or_any(node, bounds)
    return doubtful, [id for id in dfg.results if not _within(known[id], _WORD)]


class _Fitter:
    """The old nodes keep their ids and their values."""

    def __init__(self, dfg: Dfg):
        self.dfg, self.nodes = dfg, dict[int, DfgNode]()
        self.origins: list[tuple[int, Origin]] = [*dfg.origins]
        self._bounds: dict[int, Bounds] = {}
        self._fresh: Iterator[int] = count(max(dfg.nodes, default=0) + 1)
        self._literals: dict[int, int] = {}
        self._current = 0

    def run(self) -> Dfg:
        for id, node in self.dfg.nodes.items():
            self._current = id
            self._put(id, self._fitted(node))
        return replace(self.dfg, nodes=self.nodes, origins=self.origins)

    def _put(self, id: int, node: DfgNode) -> int:
        self.nodes[id], self._bounds[id] = node, _or_any(node, _bounds_of(node, self._bounds))
        return id

    def _new(self, node: DfgNode) -> int:
        id, origin = next(self._fresh), self.dfg.origin_of(self._current)
        if self.origins and self.origins[-1][1] != origin:
            self.origins.append((id, origin))
        return self._put(id, node)

    def _op(self, opcode: Opcode, *args: int) -> int:
        return self._new(DfgNode(opcode.spelling, None, args))

    def _literal(self, value: int) -> int:
        if value not in self._literals:
            node = self._fitted(DfgNode(str(value), "constant", (), value))
            self._literals[value] = self._new(node)
        return self._literals[value]

    def _fitted(self, node: DfgNode) -> DfgNode:
        if not node.args:
            return node if node.value is None or node.value in WORDS else self._of_words(node.value)
        if self.dfg.alu is not None:
            # A graph made for the machine already has its operands ordered and its signs handled.
            return node
        if node.op == Opcode.MUL.spelling:
            first, second = (max(-self._bounds[x][0], self._bounds[x][1] + 1) for x in node.args)
            is_misplaced = first > max(WORDS.stop, second)
            return node._replace(args=node.args[::-1]) if is_misplaced else node
        return self._signed(node) if node.op == Opcode.DIV.spelling else node

    def _of_words(self, value: int) -> DfgNode:
        upper, rest = divmod(value, RADIX)
        factors = self._literal(RADIX), self._literal(upper)
        if not rest:
            return DfgNode(Opcode.MUL.spelling, None, factors)
        return DfgNode(
            Opcode.ADD.spelling, None, (self._op(Opcode.MUL, *factors), self._literal(rest))
        )

    def _signed(self, node: DfgNode) -> DfgNode:
        """The divider is unsigned, so it divides the magnitudes, and the signs are put back."""
        signs, magnitudes = list[int](), list[int]()
        for id in node.args:
            if self._bounds[id][0] < 0:
                sides = (self._op(each, id, self._literal(0)) for each in (Opcode.GT, Opcode.LT))
                signs.append(self._op(Opcode.SUB, *sides))
                id = self._op(Opcode.MUL, signs[-1], id)
            magnitudes.append(id)
        if not signs:
            return node
        sign = signs[0] if len(signs) == 1 else self._op(Opcode.MUL, *signs)
        return DfgNode(Opcode.MUL.spelling, node.type, (sign, self._op(Opcode.DIV, *magnitudes)))


def fitted(dfg: Dfg) -> Dfg:
    """With the narrower factor on the left, signed division, and literals built from words."""
    return _Fitter(dfg).run()
