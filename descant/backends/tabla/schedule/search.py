"""Tries a graph on each layout of PEs that could be the fastest, and keeps the best attempt."""

import gc
from collections.abc import Sequence
from itertools import product
from math import inf

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.config import LANES, Config
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.schedule.attempt import Attempt
from descant.backends.tabla.schedule.demand import Demand
from descant.backends.tabla.schedule.placement import Placement, some_of
from descant.backends.tabla.schedule.regrouping import RegroupedGraph
from descant.backends.tabla.simulate.simulator import Simulator
from descant.support import progress
from descant.support.memory import collector_paused

_SPARE_OPERATIONS = 3000
"""Repeating operations on several PEs may double their number, and add this many more."""
_FEW_ALL_REDUCED = 4
"""More all-reduced sums can crowd the buses, so gathering and broadcasting them is tried too."""
_ARBITER_CYCLES = timing.PHASES
"""Plans that are this close are told apart by simulation, since planning ignores the phase."""


def throughput_bound(graph: RegroupedGraph, config: Config, pes: Sequence[int]) -> int:
    """The cycles that these PEs and their heads need for the inputs, or for the operations."""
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


class _Search:
    def __init__(self, graph: RegroupedGraph, config: Config):
        self._graph, self._config = graph, config
        self.contenders: list[Attempt] = []
        """The attempts that may be the fastest, by planned cycles. If none fits, just one."""

    @property
    def _hopeless_cycles(self) -> float:
        return self.contenders[0].cycles + _ARBITER_CYCLES if self.contenders else inf

    def try_layout(self, pes: Sequence[int]) -> None:
        graph = self._graph
        if throughput_bound(graph, self._config, pes) >= self._hopeless_cycles:
            return
        placement = Placement(graph, self._config, pes)
        demand = Demand(graph, placement, repeat=True)
        if demand.extra_operations <= graph.operations + _SPARE_OPERATIONS:
            # Repeated operations need copies of their leaves, for which there may be no room.
            overflows = self._try(placement, demand)
            is_crowded = overflows or len(demand.all_reduced) > _FEW_ALL_REDUCED
            if not (demand.extra_operations and is_crowded):
                return
        self._try(placement, Demand(graph, placement, repeat=False))

    def _try(self, placement: Placement, demand: Demand) -> bool:
        """Whether the attempt was fast enough, but did not fit."""
        busiest = max(demand.issues.values(), default=0)
        if busiest + timing.FIRST_ISSUE - 1 + timing.DRAIN >= self._hopeless_cycles:
            return False
        attempt = Attempt(self._graph, placement, demand)
        if attempt.cycles >= self._hopeless_cycles and not self.contenders[0].excess:
            return False
        best, *others = sorted(
            [*self.contenders, attempt], key=lambda x: (bool(x.excess), x.cycles)
        )
        self.contenders = [best]
        self.contenders += [x for x in others if x.cycles < self._hopeless_cycles and not x.excess]
        return bool(attempt.excess)


def _by_simulation(contenders: Sequence[Attempt], dfg: Dfg) -> Attempt:
    best, fewest = contenders[0], inf
    for attempt in contenders:
        if attempt.cycles >= fewest:
            break
        if (cycles := Simulator(attempt.program(dfg)).worst_run().cycles) < fewest:
            best, fewest = attempt, cycles
    return best


def fastest_attempt(graph: RegroupedGraph, dfg: Dfg, config: Config) -> Attempt:
    search = _Search(graph, config)
    # Full collections would walk all the tasks again and again, for half of the time.
    with collector_paused():
        for number, pes in enumerate(_layouts(config)):
            progress.report("Trying placements", number, None)
            search.try_layout(pes)
            # Tasks refer to each other, so only a collection frees those of a lost attempt.
            gc.collect(1)
    best, *others = search.contenders
    return _by_simulation(search.contenders, dfg) if others else best
