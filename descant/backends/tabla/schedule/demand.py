"""Which PEs need each value, and whether it is sent to them or they all compute it."""

from collections import Counter, defaultdict

from descant.backends.tabla.schedule.placement import Placement, is_replicated
from descant.backends.tabla.schedule.regrouping import Op, RegroupedGraph
from descant.dialects.tabla.opcodes import Opcode


def _repeatable(graph: RegroupedGraph, placement: Placement) -> tuple[set[Op], set[Op]]:
    """The sums that span several PEs, and the ops that need only those and read-only leaves."""
    sums, chains = set[Op](), set[Op]()
    for op in graph.ops:
        if not op.args or op not in placement.pe or op.opcode is Opcode.DIV:
            continue
        if len({*placement.terms.get(op, ())}) > 1:
            sums.add(op)
        elif all(x in sums or x in chains or is_replicated(x) for x in op.args):
            chains.add(op)
    return sums, chains


class Demand:
    def __init__(self, graph: RegroupedGraph, placement: Placement, repeat: bool):
        """With `repeat`, the PEs finish a shared sum, and what follows from it, by themselves."""
        self.wanted: dict[Op, set[int]] = defaultdict(set)
        self.all_reduced: set[Op] = set()
        self.repeated: set[Op] = set()
        """The ops that run on every PE that wants them."""
        self.issues = Counter[int]()
        """The fewest cycles that each PE spends on instructions."""
        sums, chains = _repeatable(graph, placement) if repeat else ((), ())
        for result, pe in zip(graph.results, placement.result_pes, strict=True):
            self.wanted[result.op].add(pe)
        for op in reversed(graph.ops):
            if not op.args or (home := placement.pe.get(op)) is None:
                continue
            wanted = self.wanted[op]
            if op in chains and len(wanted) > 1:
                self.repeated.add(op)
                self.issues.update(wanted)
                for x in op.args:
                    self.wanted[x] |= wanted
                continue
            if op in sums and len(wanted) > 1:
                self.all_reduced.add(op)
            pes = placement.terms.get(op) or [home] * len(op.args)
            for x, pe in zip(op.args, pes, strict=True):
                self.wanted[x].add(pe)
            if op.signs is None:
                self.issues[home] += 1
            else:
                self.issues.update(pes)
                self.issues.subtract({*pes})
            # Reading a link takes an extra cycle.
            self.issues.update(wanted - {home})
        self.extra_operations = sum(
            len(self.wanted[op]) - 1 for op in (*self.repeated, *self.all_reduced)
        )
