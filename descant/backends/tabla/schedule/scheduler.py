"""From a graph to a program. `docs/scheduler.md` describes the method."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.config import LANES, NM_WORDS, Config
from descant.backends.tabla.hardware.dfg import Dfg, opcode_of
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.schedule.attempt import Attempt, bits_for, largest_share
from descant.backends.tabla.schedule.demand import Demand
from descant.backends.tabla.schedule.placement import Placement, some_of
from descant.backends.tabla.schedule.regrouping import Op, RegroupedGraph
from descant.backends.tabla.simulate.simulator import Simulator
from descant.dialects.tabla.opcodes import Opcode
from descant.support import progress
from descant.support.errors import DescantError, counted

_MOST_REPEATED = 2
"""Repeating operations on several PEs may add this many for each one in the graph."""
_FEW_ALL_REDUCED = 4
"""More all-reduced sums can crowd the buses, so gathering and broadcasting them is tried too."""
_ARBITER_CYCLES = timing.PHASES
"""Plans that are this close are told apart by simulation, since planning ignores the phase."""


def _check_operations(dfg: Dfg, config: Config) -> None:
    have = {opcode for opcode in Opcode if config.has(opcode)}
    lacking = [id for id, node in dfg.nodes.items() if node.args and opcode_of(node) not in have]
    if lacking:
        counts = Counter(dfg.nodes[id].op for id in lacking)
        listed = ", ".join(f"{counted(count, 'node')} of {op!r}" for op, count in counts.items())
        advice = "; give --divider if it has one" if "/" in counts else ""
        raise DescantError(
            f"{dfg.describe(lacking[0])}: the graph has {listed}, which the machine lacks{advice}"
        )


def _check_room(dfg: Dfg, graph: RegroupedGraph, config: Config) -> None:
    """Refuse a graph that is plainly too large, before any time is spent on it."""
    pes = len(config.data_pes)
    inputs, weights, constants = (
        [op.node for op in graph.leaves(kind)] for kind in (Kind.ND, Kind.NW, Kind.NM)
    )
    outputs = [each.node for each in graph.results if each.weight is None]
    # Constants for which NM has no room go to NW.
    for name, words in ("ND", inputs), ("NW", [*weights, *outputs, *constants[NM_WORDS * pes :]]):
        if len(words) > config.namespace_size * pes:
            raise DescantError(
                f"the graph does not fit: it needs {len(words):,} words of {name}, "
                f"and there are {pes} x {config.namespace_size:,}{largest_share(dfg, words)}"
            )


def _depth(graph: RegroupedGraph) -> int:
    depths: dict[Op, int] = {}
    for op in graph.ops:
        deepest = max((depths[x] for x in op.args), default=0)
        depths[op] = max(deepest + bool(op.args), bits_for(len(op.args)) * (op.signs is not None))
    return max([1, *depths.values()])


def _throughput_bound(graph: RegroupedGraph, config: Config, pes: Sequence[int]) -> int:
    """The cycles that these PEs and their heads need to load the inputs, or to do the operations."""
    workers = len(pes) + len({*map(config.head_of, pes)})
    computing = -(-graph.operations // workers) + timing.FIRST_ISSUE - 1
    words, lanes = len(graph.leaves(Kind.ND)), len({pe % LANES for pe in pes})
    loading = -(-words // lanes) + -(-words // LANES) - 1 + timing.LOAD_LATENCY
    return max(computing, loading) + timing.DRAIN


def _layouts(config: Config) -> list[list[int]]:
    """The PEs with memories of each machine that fits in this one, down to a single PE.

    So a machine tries whatever a smaller one would. The largest come first.
    """
    pus = [
        range(head + 1, head + config.pes_per_pu)
        for head in range(0, config.num_pes, config.pes_per_pu)
    ]
    layouts = [
        [pe for pu in pus[:count] for pe in some_of(pu, size - 1)]
        for count, size in product((8, 4, 2, 1), (8, 4, 2))
        if count <= config.num_pus and size <= config.pes_per_pu
    ]
    return sorted(layouts, key=len, reverse=True)


def _attempts_on(graph: RegroupedGraph, placement: Placement) -> Iterator[Attempt]:
    demand = Demand(graph, placement, repeat=True)
    if demand.extra_operations <= _MOST_REPEATED * graph.operations:
        yield (attempt := Attempt(graph, placement, demand))
        if len(demand.all_reduced) <= _FEW_ALL_REDUCED and not (
            attempt.excess and demand.extra_operations
        ):
            return
    yield Attempt(graph, placement, Demand(graph, placement, repeat=False))


def _contenders(graph: RegroupedGraph, config: Config) -> list[Attempt]:
    """The attempts that may be the fastest, by their planned cycles. Those that fit come first."""
    kept: list[Attempt] = []
    for number, pes in enumerate(_layouts(config)):
        if kept and _throughput_bound(graph, config, pes) >= kept[0].ordering.cycles:
            continue
        progress.report("Trying placements", number, None)
        kept += _attempts_on(graph, Placement(graph, config, pes))
        kept.sort(key=lambda each: (bool(each.excess), each.ordering.cycles))
        slowest = kept[0].ordering.cycles + _ARBITER_CYCLES
        kept[1:] = [x for x in kept[1:] if not x.excess and x.ordering.cycles < slowest]
    return kept


def _fastest(contenders: Sequence[Attempt], dfg: Dfg) -> Attempt:
    best, fewest = contenders[0], float("inf")
    for attempt in contenders if len(contenders) > 1 else ():
        if attempt.ordering.cycles >= fewest:
            break
        if (cycles := Simulator(attempt.program(dfg)).worst_run().cycles) < fewest:
            best, fewest = attempt, cycles
    return best


class Schedule:
    """The fastest schedule found. It depends on the graph, and not on its leaves' values."""

    def __init__(self, dfg: Dfg, config: Config):
        _check_operations(dfg, config)
        graph, self.config = RegroupedGraph(dfg), config
        _check_room(dfg, graph, config)
        self.lower_bound = max(
            _throughput_bound(graph, config, config.data_pes),
            _depth(graph) + timing.FIRST_ISSUE - 1 + timing.DRAIN,
        )
        """On the cycles. It counts no communication."""
        self._best = _fastest(_contenders(graph, config), dfg)
        self._best.check_fits(dfg)

    def program(self, dfg: Dfg) -> Program:
        """The program with the values of `dfg`, which must have the scheduled graph's nodes."""
        return self._best.program(dfg)
