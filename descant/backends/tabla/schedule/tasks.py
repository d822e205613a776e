"""The tasks of each PE, in no order yet, and the words that pass between the PEs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from descant.backends.tabla.hardware.config import NM_WORDS
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.hardware.timing import Link
from descant.backends.tabla.schedule.all_reduce import Partial, all_reduce
from descant.backends.tabla.schedule.demand import Demand
from descant.backends.tabla.schedule.placement import Placement, is_replicated
from descant.backends.tabla.schedule.regrouping import Op, RegroupedGraph
from descant.backends.tabla.schedule.routes import tree
from descant.dialects.tabla.opcodes import Opcode


@dataclass(eq=False, slots=True)
class Value:
    """A number on one PE."""

    pe: int
    node: int
    kind: Kind = Kind.NI
    """Where it is read from, if it is not the previous result."""
    place: int = 0
    maker: Task | None = None
    readers: list[tuple[Task, int]] = field(default_factory=list[tuple["Task", int]])
    """Each task that reads it, with its sign if the task is a sum."""
    sends: list[tuple[Link, Value]] = field(default_factory=list[tuple[Link, "Value"]])
    stores: list[Value] = field(default_factory=list["Value"])
    """The words of NW that it overwrites."""
    rank: int = 0
    """The cycles from here to the end, if nothing had to wait."""
    unread: int = 0
    is_ready: bool = False


@dataclass(eq=False, slots=True)
class Task:
    """One operation or, with no opcode, a sum, which takes its terms in any order."""

    opcode: Opcode | None
    args: Sequence[Value]
    result: Value
    left: int
    """The number of arguments that are not ready or, for a sum, of terms left to add."""
    terms: list[tuple[Value, int]] = field(default_factory=list[tuple[Value, int]])
    rank: int = 0
    is_queued: bool = False


Term = tuple[Value, int]
"""A term of a sum, and its sign."""


class Tasks:
    def __init__(self, graph: RegroupedGraph, placement: Placement, demand: Demand):
        self._placement, self._demand, self.config = placement, demand, placement.config
        self.values: list[Value] = []
        """Each after those that it comes from."""
        self.memories: dict[Kind, list[list[Value]]] = {
            kind: [[] for _ in range(self.config.num_pes)] for kind in (Kind.ND, Kind.NW, Kind.NM)
        }
        self._copies: dict[tuple[Op, int], Value] = {}
        for op in graph.ops:
            if op in demand.repeated:
                for pe in sorted(demand.wanted[op]):
                    args = [self._at(x, pe) for x in op.args]
                    opcode = None if op.signs else op.opcode
                    self._copies[op, pe] = self._task(opcode, args, op.node, op.signs or (1, 1))
            elif op in demand.all_reduced:
                self._all_reduce(op)
            elif op in placement.pe:
                self._add(op, placement.pe[op])

        self.outputs: list[Value] = []
        """The word of NW for each result."""
        stored: list[Value] = []
        for result, pe in zip(graph.results, placement.result_pes, strict=True):
            stored.append(self._in_flight(self._at(result.op, pe)))
            self.outputs.append(
                Value(pe, -1, Kind.NW) if result.weight is None else self._leaf(result.weight, pe)
            )
        counts = [*map(len, self.memories[Kind.NW])]
        for value, word in zip(stored, self.outputs, strict=True):
            value.stores.append(word)
            if word.node < 0:
                word.place, counts[word.pe] = counts[word.pe], counts[word.pe] + 1
        self._rank()

    def _new(self, pe: int, node: int, kind: Kind = Kind.NI) -> Value:
        self.values.append(value := Value(pe, node, kind))
        return value

    def _task(
        self, opcode: Opcode | None, args: Sequence[Value], node: int, signs: Sequence[int] = (1, 1)
    ) -> Value:
        result = self._new(args[0].pe, node)
        result.maker = Task(opcode, args, result, len(args))
        for x, sign in zip(args, signs, strict=False):
            x.readers.append((result.maker, sign))
            x.unread += 1
        return result

    def _in_flight(self, value: Value) -> Value:
        """The value as an instruction's result, since only those can be sent or stored."""
        return value if value.kind is Kind.NI else self._task(Opcode.PASS, [value], value.node)

    def _send(self, value: Value, link: Link, receiver: int) -> Value:
        value.sends.append((link, copy := self._new(receiver, value.node)))
        return copy

    def _leaf(self, op: Op, pe: int) -> Value:
        if (op, pe) not in self._copies:
            assert op.namespace is not None
            is_full = op.namespace is Kind.NM and len(self.memories[Kind.NM][pe]) == NM_WORDS
            words = self.memories[kind := Kind.NW if is_full else op.namespace][pe]
            words.append(value := self._new(pe, op.node, kind))
            self._copies[op, pe], value.place = value, len(words) - 1
        return self._copies[op, pe]

    def _at(self, op: Op, pe: int) -> Value:
        if (op, pe) in self._copies:
            return self._copies[op, pe]
        assert is_replicated(op)
        if self.config.is_head(pe):
            source = self._in_flight(self._at(op, pe + self.config.pes_per_pu - 1))
            self._copies[op, pe] = self._send(source, Link.PENB, pe)
        elif op.args:
            self._copies[op, pe] = self._task(
                op.opcode, [self._leaf(x, pe) for x in op.args], op.node
            )
        else:
            self._leaf(op, pe)
        return self._copies[op, pe]

    def _add(self, op: Op, pe: int) -> None:
        if not op.args:
            value = self._leaf(op, pe)
        elif op.signs is None:
            value = self._task(op.opcode, [self._at(x, pe) for x in op.args], op.node)
        else:
            value, _ = self._gather(op, self._terms(op), pe)
        self._broadcast(op, value, self._demand.wanted[op])

    def _broadcast(self, op: Op, value: Value, pes: set[int]) -> None:
        self._copies[op, value.pe] = value
        if len(pes) > (value.pe in pes):
            reached = {value.pe: self._in_flight(value)}
            for near, far, link in tree(self.config, value.pe, frozenset(pes), True):
                reached[far] = self._copies[op, far] = self._send(reached[near], link, far)

    def _terms(self, op: Op) -> dict[int, list[Term]]:
        terms: dict[int, list[Term]] = defaultdict(list)
        for x, sign, pe in zip(op.args, op.signs or (), self._placement.terms[op], strict=True):
            terms[pe].append((self._at(x, pe), sign))
        return terms

    def _total(self, op: Op, terms: Sequence[Term]) -> Term:
        """A partial sum has the sign of its terms if those agree, and is positive otherwise."""
        if len(terms) == 1:
            return terms[0]
        values, signs = zip(*terms, strict=True)
        return self._task(None, values, op.node, signs), max(signs)

    def _gather(self, op: Op, terms: dict[int, list[Term]], root: int) -> Term:
        for near, far, link in reversed(tree(self.config, root, frozenset(terms), False)):
            value, sign = self._total(op, terms[far])
            terms.setdefault(near, []).append(
                (self._send(self._in_flight(value), link, near), sign)
            )
        return self._total(op, terms[root])

    def _all_reduce(self, op: Op) -> None:
        """Over the ring of one PU, or else over that of the heads, which serve their own PUs."""
        config, terms, wanted = self.config, self._terms(op), self._demand.wanted[op]
        heads = {*map(config.head_of, [*terms, *wanted])}
        if len(heads) == 1:
            ring, links = range(min(heads), min(heads) + config.pes_per_pu), (Link.PENB, Link.PEGB)
        else:
            ring, links = range(0, config.num_pes, config.pes_per_pu), (Link.PUNB, Link.PUGB)
        given: dict[int, dict[int, list[Term]]] = defaultdict(dict)
        for pe, own in terms.items():
            given[config.place_on(links[0], pe)][pe] = own
        served: dict[int, set[int]] = defaultdict(set)
        for pe in sorted(wanted):
            served[config.place_on(links[0], pe)].add(pe)

        sums = {Partial(n, frozenset([n])): self._gather(op, given[n], ring[n]) for n in given}
        members = frozenset(given)
        for step in all_reduce(len(ring), members, frozenset(served), *links):
            value, sign = sums[step.remote]
            copy = self._send(self._in_flight(value), step.link, ring[step.result.position])
            local = [sums[step.local]] if step.local.members else []
            sums[step.result] = self._total(op, [*local, (copy, sign)])
        for position, pes in served.items():
            self._broadcast(op, sums[Partial(position, members)][0], pes)

    def _rank(self) -> None:
        for value in reversed(self.values):
            onward = [task.rank for task, _ in value.readers] + [
                link.latency + x.rank for link, x in value.sends
            ]
            value.rank = max(onward, default=0)
            if (task := value.maker) is not None:
                task.rank = value.rank + (len(task.args).bit_length() if task.opcode is None else 1)
