"""From a graph to a program. `docs/reference/scheduler.md` describes the method."""

from collections import Counter

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.config import NM_WORDS, Config
from descant.backends.tabla.hardware.dfg import Dfg, opcode_of
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.schedule.attempt import bits_for, largest_share
from descant.backends.tabla.schedule.regrouping import Op, RegroupedGraph
from descant.backends.tabla.schedule.search import fastest_attempt, throughput_bound
from descant.dialects.tabla.opcodes import Opcode
from descant.support.errors import DescantError, counted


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


class Schedule:
    """The fastest schedule found. It depends on the graph, and not on its leaves' values."""

    def __init__(self, dfg: Dfg, config: Config):
        _check_operations(dfg, config)
        graph, self.config = RegroupedGraph(dfg), config
        _check_room(dfg, graph, config)
        self.lower_bound = max(
            throughput_bound(graph, config, config.data_pes),
            _depth(graph) + timing.FIRST_ISSUE - 1 + timing.DRAIN,
        )
        """A lower bound on the cycles, which counts no communication."""
        self._best = fastest_attempt(graph, dfg, config)
        self._best.check_fits(dfg)

    def program(self, dfg: Dfg) -> Program:
        """The program with the values of `dfg`, which must have the scheduled graph's nodes."""
        return self._best.program(dfg)
