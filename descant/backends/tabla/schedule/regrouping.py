"""Regroups a graph so that it is easier to spread over the processing engines (PEs).

Chains of additions become sums of many terms, and factors that products share are multiplied once.
Neither changes a bit of the results: addition wraps around, and a product is regrouped only if no
more than its low 16 bits are used.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations

from descant.backends.tabla.hardware.dfg import Dfg, ValueNumbering, opcode_of
from descant.backends.tabla.hardware.instructions import Kind
from descant.dialects.tabla.opcodes import Opcode

_NAMESPACES = {"input": Kind.ND, "state": Kind.NW}
_MOST_FACTORS = 6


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


@dataclass(frozen=True)
class Result:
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


class RegroupedGraph:
    def __init__(self, dfg: Dfg):
        self._shared_products: dict[tuple[Op, Op], Op] = {}
        ops = _distinct_ops(dfg)
        self.results: list[Result] = []
        for id in dfg.results:
            leaves = (ops[n] for n in dfg.nodes[id].args if not dfg.nodes[n].args)
            weight = next((x for x in leaves if x.namespace is Kind.NW), None)
            if weight is None or weight.is_updated or dfg.nodes[id].type != "state":
                weight = None
            else:
                weight.is_updated = True
            self.results.append(Result(id, ops[id], weight))
        self.ops = self._in_order()
        """Each after its arguments."""
        self._find_narrow()
        self._share_factors()
        self.ops = self._in_order()
        self._gather_sums()
        self.ops = self._in_order()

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

    def _share_factors(self) -> None:
        """`rate * (error * x[i])` becomes `(rate * error) * x[i]`."""
        products: dict[Op, list[Op]] = {}
        for op in self.ops:
            if op.opcode is Opcode.MUL and op.is_narrow:
                factors: list[Op] = []
                for x in op.args:
                    is_inner = x.uses == 1 and len(products.get(x, ())) in range(
                        2, _MOST_FACTORS // 2 + 1
                    )
                    factors += products.pop(x) if is_inner else [x]
                products[op] = factors
        long = {
            op: sorted(factors, key=lambda x: x.node)
            for op, factors in products.items()
            if len(factors) > 2
        }
        while long:
            counts = Counter(pair for factors in long.values() for pair in combinations(factors, 2))

            def worth(
                pair: tuple[Op, Op], counts: Counter[tuple[Op, Op]] = counts
            ) -> tuple[bool, int]:
                # A product of two leaves would be made again on each PE.
                return counts[pair] > 1 and bool(pair[0].args or pair[1].args), counts[pair]

            for op, factors in [*long.items()]:
                first, second = max(combinations(factors, 2), key=worth)
                factors.remove(first)
                factors.remove(second)
                factors.insert(0, self._shared(op.node, first, second))
                if len(factors) == 2:
                    op.args = long.pop(op)

    def _shared(self, node: int, first: Op, second: Op) -> Op:
        # The graph's own multiplications cannot be reused, since their arguments are changing.
        if (op := self._shared_products.get((first, second))) is None:
            op = self._shared_products[first, second] = Op(node, Opcode.MUL, [first, second])
        return op

    def _gather_sums(self) -> None:
        updates = {result.op for result in self.results if result.weight is not None}
        inner: set[Op] = set()
        for op in reversed(self.ops):
            if op.opcode not in (Opcode.ADD, Opcode.SUB) or op in inner or op in updates:
                continue
            terms: list[tuple[Op, int]] = []
            pending = [(op, 1)]
            while pending:
                x, sign = pending.pop()
                if x.opcode in (Opcode.ADD, Opcode.SUB) and (x is op or x.uses == 1):
                    inner.add(x)
                    pending += [
                        (x.args[1], -sign if x.opcode is Opcode.SUB else sign),
                        (x.args[0], sign),
                    ]
                else:
                    terms.append((x, sign))
            if len(terms) > 2:
                op.args, op.signs = [x for x, _ in terms], [sign for _, sign in terms]

    @property
    def operations(self) -> int:
        return sum(len(op.args) - 1 if op.signs else 1 for op in self.ops if op.args)

    def leaves(self, namespace: Kind) -> list[Op]:
        return [op for op in self.ops if op.namespace is namespace]
