"""Regroups a graph so that it is easier to spread over the processing engines (PEs).

Chains of additions become sums of many terms, and factors that products share are multiplied once.
Neither changes a bit of the results: addition wraps around, and a product is regrouped only if no
more than its low 16 bits are used. Everything is then ordered by the graph's structure, so that its
ids, names and spelling decide nothing.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import combinations

from descant.backends.tabla.hardware.dfg import Dfg, ValueNumbering, opcode_of
from descant.backends.tabla.hardware.instructions import CODES, Kind
from descant.backends.tabla.schedule.canonical import canonical_keys
from descant.dialects.tabla.opcodes import Opcode

_NAMESPACES = {"input": Kind.ND, "state": Kind.NW}
_MOST_FACTORS = 6
"""A longer product is not searched for shared factors."""
_MIRRORED = {Opcode.GT: Opcode.LT, Opcode.GE: Opcode.LE}


@dataclass(eq=False, slots=True)
class Op:
    """A leaf, an operation, or a sum, which has `signs`."""

    node: int
    opcode: Opcode | None = None
    args: list[Op] = field(default_factory=list["Op"])
    signs: list[int] | None = None
    namespace: Kind | None = None
    is_updated: bool = False
    uses: int = 0
    is_narrow: bool = True
    """Whether only its low 16 bits are ever used."""
    key: tuple[int, int] = (0, 0)
    """Its place in an order that depends only on the graph's structure."""

    @property
    def fits_a_word(self) -> bool:
        return self.opcode is None or self.opcode is Opcode.SIGMOID or self.opcode.compares

    @property
    def commutes(self) -> bool:
        """The multiplier cuts its first operand to 16 bits, so the order may matter to it."""
        if self.opcode is Opcode.MUL:
            return self.is_narrow or all(x.fits_a_word for x in self.args)
        return self.signs is not None or (self.opcode is not None and self.opcode.commutes)


@dataclass(frozen=True)
class Result:
    position: int
    """Among the graph's results."""
    node: int
    op: Op
    weight: Op | None
    """The leaf that it overwrites."""


def _distinct_ops(dfg: Dfg) -> dict[int, Op]:
    """The op of each node. Nodes that compute the same value share one."""
    ops, by_number = dict[int, Op](), dict[int, Op]()
    for id, number in ValueNumbering(commute=False).of(dfg, lambda id, _: id).items():
        if number not in by_number:
            if args := (node := dfg.nodes[id]).args:
                opcode = opcode_of(node)
                by_number[number] = Op(id, opcode, [ops[args[0]], ops[args[-1]]][: opcode.arity])
            else:
                by_number[number] = Op(id, namespace=_NAMESPACES.get(node.type or "", Kind.NM))
        ops[id] = by_number[number]
    return ops


def _term_order(op: Op) -> tuple[int, tuple[int, int], int]:
    """Like terms go by the operand that they share with other sums, so that those line up."""
    shared = max(op.args, key=lambda x: (x.uses, x.key), default=op)
    return op.key[0], shared.key, op.key[1]


class RegroupedGraph:
    def __init__(self, dfg: Dfg):
        ops = _distinct_ops(dfg)
        self.results: list[Result] = []
        for position, id in enumerate(dfg.results):
            leaves = (ops[n] for n in dfg.nodes[id].args if not dfg.nodes[n].args)
            weight = next((x for x in leaves if x.namespace is Kind.NW), None)
            if weight is None or weight.is_updated or dfg.nodes[id].type != "state":
                weight = None
            else:
                weight.is_updated = True
            self.results.append(Result(position, id, ops[id], weight))
        self.ops = self._in_order()
        """Each after its arguments."""
        self._find_narrow()
        for step in self._merge_commuted, self._gather_chains, self._sort, self._share_factors:
            step()
            self.ops = self._in_order()
        self.operations = sum(len(op.args) - 1 if op.signs else 1 for op in self.ops if op.args)

    def _in_order(self) -> list[Op]:
        """Depth first from the results, so that what is used together lies together."""
        order: list[Op] = []
        uses = Counter(result.op for result in self.results)
        seen: set[Op] = set()
        pending = [(op, False) for op in reversed(uses)]
        while pending:
            op, is_done = pending.pop()
            if is_done:
                order.append(op)
            elif op not in seen:
                seen.add(op)
                uses.update(op.args)
                pending += [(op, True), *((x, False) for x in reversed(op.args))]
        for op in order:
            op.uses = uses[op]
        return order

    def _find_narrow(self) -> None:
        for op in reversed(self.ops):
            passes_on = op.is_narrow and op.opcode in (Opcode.ADD, Opcode.SUB, Opcode.MUL)
            for position, x in enumerate(op.args):
                is_cut = position == 0 and op.opcode in (Opcode.MUL, Opcode.SIGMOID)
                x.is_narrow &= passes_on or is_cut

    def _merge_commuted(self) -> None:
        """`a + b` and `b + a` become one op, as do `a < b` and `b > a`."""
        firsts: dict[Hashable, Op] = {}
        merged: dict[Op, Op] = {}
        for op in self.ops:
            if op.opcode is not None:
                op.args = [merged.get(x, x) for x in op.args]
                if op.opcode in _MIRRORED:
                    op.opcode, op.args = _MIRRORED[op.opcode], op.args[::-1]
                operands = frozenset(op.args) if op.commutes else tuple(op.args)
                merged[op] = first = firsts.setdefault((op.opcode, operands), op)
                first.is_narrow &= op.is_narrow
        self.results = [
            Result(x.position, x.node, merged.get(x.op, x.op), x.weight) for x in self.results
        ]

    def _gather_chains(self) -> None:
        """Each tree of additions, or of narrow multiplications, becomes one op."""
        updates = {result.op for result in self.results if result.weight is not None}
        inner: set[Op] = set()
        for op in reversed(self.ops):
            if op.opcode in (Opcode.ADD, Opcode.SUB) and op not in updates:
                opcodes = (Opcode.ADD, Opcode.SUB)
            else:
                opcodes = (Opcode.MUL,) if op.is_narrow else ()
            if op in inner or op.opcode not in opcodes:
                continue
            terms: list[tuple[Op, int]] = []
            pending = [(op, 1)]
            while pending:
                x, sign = pending.pop()
                if x.opcode in opcodes and (x is op or x.uses == 1):
                    inner.add(x)
                    pending += [
                        (x.args[1], -sign if x.opcode is Opcode.SUB else sign),
                        (x.args[0], sign),
                    ]
                else:
                    terms.append((x, sign))
            if len(terms) > 2:
                op.args = [x for x, _ in terms]
                if op.opcode is not Opcode.MUL:
                    op.opcode, op.signs = Opcode.ADD, [sign for _, sign in terms]

    def _sort(self) -> None:
        """Put the results, and the operands that commute, in the order of the graph's structure."""
        updates = [(x.op, x.weight) for x in self.results if x.weight is not None]
        ops = self.ops
        vertex, stores = {op: n for n, op in enumerate(ops)}, Counter(x.op for x in self.results)
        kinds = [
            (CODES[op.opcode] if op.opcode else 0, op.namespace or 0, stores[op]) for op in ops
        ]
        # Operands that can change places have the same label.
        edges = [(vertex[op], vertex[weight], 2) for op, weight in updates]
        for op in ops:
            signs = op.signs or ([1] * len(op.args) if op.commutes else (1, -1))
            edges += [
                (vertex[op], vertex[x], sign < 0) for x, sign in zip(op.args, signs, strict=False)
            ]
        for op, key in zip(ops, canonical_keys(kinds, edges), strict=True):
            op.key = key
        for op in ops:
            if op.signs is not None:
                pairs = zip(op.args, op.signs, strict=True)
                terms = sorted(pairs, key=lambda term: (_term_order(term[0]), term[1]))
                op.args, op.signs = [x for x, _ in terms], [sign for _, sign in terms]
            elif op.commutes:
                op.args.sort(key=lambda x: x.key)
        self.results.sort(key=lambda x: (x.op.key, x.weight.key if x.weight else ()))

    def _share_factors(self) -> None:
        """Multiply two at a time: `rate * error * x[i]` becomes `(rate * error) * x[i]`."""
        depths: dict[Op, int] = {}
        for op in self.ops:
            depths[op] = max((depths[x] + 1 for x in op.args), default=0)
        products: dict[tuple[Op, Op], Op] = {}

        def product(node: int, first: Op, second: Op) -> Op:
            if (op := products.get((first, second))) is None:
                op = products[first, second] = Op(node, Opcode.MUL, [first, second])
                depths[op] = max(depths[first], depths[second]) + 1
            return op

        def worth(pair: tuple[Op, Op]) -> tuple[bool, int, int]:
            # A product of two leaves would be made again on each PE.
            is_shared = counts[pair] > 1 and bool(pair[0].args or pair[1].args)
            return is_shared, counts[pair], -max(depths[x] for x in pair)

        long = [op for op in self.ops if op.opcode is Opcode.MUL and len(op.args) > 2]
        for op in long:
            factors = deque(op.args)
            while len(factors) > _MOST_FACTORS:
                factors.append(product(op.node, factors.popleft(), factors.popleft()))
            op.args = [*factors]
        while long:
            counts = Counter(pair for op in long for pair in combinations(op.args, 2))
            for op in long:
                first, second = max(combinations(op.args, 2), key=worth)
                op.args.remove(first)
                op.args.remove(second)
                op.args.insert(0, product(op.node, first, second))
            long = [op for op in long if len(op.args) > 2]

    def leaves(self, namespace: Kind) -> list[Op]:
        return [op for op in self.ops if op.namespace is namespace]
