"""Chooses the processing engine (PE) of each operation.

An operation on a weight runs on the PE that holds the weight. One whose operand has few other users
runs where that operand was computed. Any other is deferred: it is placed with the sum or the result
that it leads to, and those are spread evenly. Inputs, constants and weights that never change are
loaded on every PE that needs them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from descant.backends.tabla.hardware.config import LANES, Config
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.schedule.regrouping import Op, RegroupedGraph
from descant.dialects.tabla.opcodes import Opcode

_FEW_USES = 4
"""A value with more users is broadcast, so they need not be on its PE."""
_LEAVES_ON_A_HEAD = 6
"""A head has no memory, so each leaf that it uses must be sent to it."""
_WORD_CYCLES, _SPREAD_CYCLES = 3, 40
"""Estimates of the cycles that a word costs each PE on its way, and that a broadcast takes."""

Bundle = list[tuple[Op, int]]
"""The deferred terms of one sum, each with its number of operations."""


def is_replicated(op: Op) -> bool:
    """Whether each PE makes its own copy: of a read-only leaf, or of one operation on such."""
    if not op.args:
        return not op.is_updated
    is_simple = op.uses > 1 and op.signs is None and op.opcode is not Opcode.DIV
    return is_simple and not any(x.args or x.is_updated for x in op.args)


def _cut_evenly(sizes: Sequence[int], parts: int) -> list[int]:
    """For each size in turn, the part that its middle falls in."""
    total = 2 * sum(sizes)
    return [
        (2 * end - size) * parts // total
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def _evenly(bundle: Bundle, pes: Sequence[int]) -> Iterator[tuple[Op, int]]:
    pes = pes[: len(bundle)]
    for (op, _), part in zip(
        bundle, _cut_evenly([size for _, size in bundle], len(pes)), strict=True
    ):
        yield op, pes[part]


def _kept_together(
    bundles: Sequence[Bundle], groups: Sequence[Sequence[int]]
) -> Iterator[tuple[Op, int]]:
    """Give each bundle whole groups of PEs, or each group whole bundles, and so on within it."""
    if len(bundles) <= len(groups):
        for n, bundle in enumerate(bundles):
            own = groups[n * len(groups) // len(bundles) : (n + 1) * len(groups) // len(bundles)]
            yield from _evenly(bundle, [pe for group in own for pe in group])
        return
    parts = _cut_evenly([sum(size for _, size in bundle) for bundle in bundles], len(groups))
    for part, members in groupby(zip(parts, bundles, strict=True), lambda pair: pair[0]):
        own, pes = [bundle for _, bundle in members], groups[part]
        if len(pes) == 1:
            yield from ((op, pes[0]) for bundle in own for op, _ in bundle)
        else:
            yield from _kept_together(own, [[pe] for pe in pes])


def some_of(group: Sequence[int], count: int) -> list[int]:
    """Neighbours within a PU. PUs that share lanes take different ones, which load in parallel."""
    start = group[0] // LANES * count
    return sorted(group[(start + n) % len(group)] for n in range(count))


def _without_spares(groups: Sequence[Sequence[int]], sums: int) -> Sequence[Sequence[int]]:
    """For sums of one size: drop the PEs that would not lighten the busiest one."""
    if sums <= len(groups):
        return groups[: len(groups) // sums * sums]
    size, each = len(groups[0]), -(-sums // len(groups))
    count = size // each * each or -(-each // -(-each // size))
    return [some_of(group, count) for group in groups]


def _by_inputs(bundles: Sequence[Bundle]) -> list[Bundle]:
    """Sums of the same inputs become neighbours, so that fewer copies of those are loaded."""
    numbers: dict[Op, int] = {}

    def inputs(bundle: Bundle) -> list[int]:
        leaves = (x for op, _ in bundle for x in op.args if x.namespace is Kind.ND)
        return sorted(numbers.setdefault(x, len(numbers)) for x in leaves)

    return sorted(bundles, key=inputs)


class Placement:
    def __init__(self, graph: RegroupedGraph, config: Config, pes: Sequence[int]):
        """Only `pes` are given inputs and weights."""
        self.config, self._pes = config, pes
        self._groups = [[*group] for _, group in groupby(pes, lambda pe: pe // config.pes_per_pu)]
        self.pe: dict[Op, int] = {}
        """The PE of each operation and updated weight. For a sum, that of its last addition."""
        self.terms: dict[Op, list[int]] = {}
        """For each sum, where each of its terms is added in."""
        self._deferred: dict[Op, int] = {}
        """For each deferred op, the number of operations that will be placed with it."""
        self._anchors: dict[Op, Op] = {}
        """For each deferred op, a value that it depends on and that is placed already."""
        self._load = Counter[int]()
        self._head_leaves = Counter[int]()

        levels: dict[Op, int] = {}
        stages: dict[int, list[Op]] = defaultdict(list)
        for op in graph.ops:
            levels[op] = max((levels[x] for x in op.args), default=0) + (op.signs is not None)
            if op.args and not is_replicated(op):
                stages[levels[op]].append(op)
        for _, ops in sorted(stages.items()):
            self._place_sums([op for op in ops if op.signs is not None])
            for op in ops:
                if op.signs is None:
                    self._place(op)
        left = [op for op in dict.fromkeys(x.op for x in graph.results) if op not in self.pe]
        for op, pe in _evenly([(op, self._deferred.get(op, 1)) for op in left], pes):
            self._assign(op, pe)
        self.result_pes = [self._result_pe(each.op, each.weight) for each in graph.results]

    def _with_memory(self, pe: int) -> int:
        return pe + self.config.is_head(pe)

    def _result_pe(self, op: Op, weight: Op | None) -> int:
        pe = self._with_memory(self.pe.get(op, self._pes[0]))
        return pe if weight is None else self.pe.setdefault(weight, pe)

    def _home(self, op: Op) -> int | None:
        return next((self.pe[x] for x in op.args if x.is_updated and x in self.pe), None)

    def _place(self, op: Op) -> None:
        made = [x for x in op.args if x.args and x in self.pe]
        close = [self.pe[x] for x in made if x.uses <= _FEW_USES]
        anchor = next(
            (self._anchors[x] for x in op.args if x in self._anchors), made[0] if made else None
        )
        if op.opcode is Opcode.DIV:
            self._assign(op, 0)
        elif (pe := self._home(op)) is not None:
            self._assign(op, pe)
        elif close:
            self._assign(op, min(close, key=lambda pe: (self.config.is_head(pe), self._load[pe])))
        elif op.uses == 1:
            self._deferred[op] = 1 + sum(self._deferred.get(x, 0) for x in op.args)
            if anchor is not None:
                self._anchors[op] = anchor
        elif anchor is not None and anchor.uses < len(self._pes):
            self._assign(op, self.pe[anchor])
        else:
            self._assign(op, min(self._pes, key=self._load.__getitem__))

    def _assign(self, root: Op, pe: int) -> None:
        """Place an operation, and with it the deferred ones that it depends on."""
        pending = [(root, pe)]
        while pending:
            op, pe = pending.pop()
            if op in self.pe or (is_replicated(op) and op is not root):
                continue
            if op.opcode is not Opcode.DIV:
                pe = pe if (home := self._home(op)) is None else home
                if self.config.is_head(pe) and not (
                    op.args and all(x.args and x in self.pe for x in op.args)
                ):
                    self._head_leaves[pe] += 1
                    pe += (
                        self._head_leaves[pe] > _LEAVES_ON_A_HEAD
                        or op in self._deferred
                        or any(x.is_updated for x in op.args)
                    )
            if not is_replicated(op):
                self.pe[op] = pe
            self._load[pe] += 1
            pending += [(x, self._with_memory(pe)) for x in op.args]

    def _spread_by_rows(self, bundles: Sequence[Bundle]) -> dict[Op, int]:
        """Put each sum on a few neighbouring PEs, unless that leaves many idle."""
        sizes = {op: size for bundle in bundles for op, size in bundle}
        are_alike = len({sum(size for _, size in bundle) for bundle in bundles}) == 1
        groups = _without_spares(self._groups, len(bundles)) if are_alike else self._groups
        together = dict(_kept_together(bundles, groups))
        loads = Counter[int]()
        for op, pe in together.items():
            loads[pe] += sizes[op]
        if max(loads.values()) <= sum(sizes.values()) / len(self._pes) + _SPREAD_CYCLES / 2:
            return together
        return dict(_evenly([*sizes.items()], self._pes))

    def _cycles(self, bundles: Sequence[Bundle], choice: dict[Op, int]) -> float:
        """An estimate, from the busiest PE and the words that pass between PEs."""
        loads = Counter[int]()
        words: dict[object, set[int]] = defaultdict(set)
        for number, bundle in enumerate(bundles):
            for op, size in bundle:
                loads[choice[op]] += size + 1
                words[number].add(choice[op])
                if op in self._anchors:
                    words[self._anchors[op]].update((choice[op], self.pe[self._anchors[op]]))
        moving = [pes for pes in words.values() if len(pes) > 1]
        for pes in moving:
            heads = set(map(self.config.head_of, pes))
            for pe in pes | (heads if len(heads) > 1 else set()):
                loads[pe] += _WORD_CYCLES
        is_spread = any(len(pes) > 1 for key, pes in words.items() if isinstance(key, Op))
        return max(loads.values()) + _SPREAD_CYCLES * is_spread

    def _place_sums(self, sums: Sequence[Op]) -> None:
        def is_free(x: Op) -> bool:
            return x not in self.pe and not is_replicated(x)

        bundles = [[(x, self._deferred.get(x, 1)) for x in op.args if is_free(x)] for op in sums]
        if bundles := _by_inputs([each for each in bundles if each]):
            rows = self._spread_by_rows(bundles)
            columns = rows | {
                op: self._with_memory(self.pe[self._anchors[op]])
                for op in rows
                if op in self._anchors
            }
            for op, pe in min(
                columns, rows, key=lambda choice: self._cycles(bundles, choice)
            ).items():
                self._assign(op, pe)
        for number, op in enumerate(sums):
            placed = [x for x in op.args if x in self.pe]
            # A value that is broadcast anyway is added where the other terms are, as leaves are.
            fewest = max(min((x.uses for x in placed), default=0), _FEW_USES)
            if len(fixed := {x for x in placed if x.uses <= fewest}) < len(placed) - _FEW_USES:
                fixed = set(placed)
            held = [self.pe[x] for x in placed if x in fixed]
            # Many leaves take PEs of their own.
            loose = len(op.args) - len(held)
            hosts = [*dict.fromkeys(map(self._with_memory, held))]
            if loose > _SPREAD_CYCLES * len(hosts) / 4:
                count = min(max(len(self._pes) // len(sums), 1), -(-loose // _FEW_USES))
                hosts = [self._pes[(number * count + n) % len(self._pes)] for n in range(count)]
            places = (hosts[n * len(hosts) // loose] for n in range(loose))
            self.terms[op] = [self.pe[x] if x in fixed else next(places) for x in op.args]
            self._load.update(self.terms[op])
            self.pe[op] = self._root(self.terms[op], number)

    def _root(self, pes: Sequence[int], turn: int) -> int:
        """The PE that finishes a sum: the last on the ring. Sums over all PUs rotate the heads."""
        heads = sorted(set(map(self.config.head_of, pes)))
        if len(heads) == 1:
            return max(pes)
        return heads[-1 - turn % len(heads) * (len(heads) == self.config.num_pus)]
