"""From a graph to a program. `docs/machine.md` describes the method."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from descant.backends.tabla.graph.names import split_element
from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.config import LANES, NM_WORDS, Config
from descant.backends.tabla.hardware.dfg import Dfg, opcode_of
from descant.backends.tabla.hardware.instructions import Kind, Widths
from descant.backends.tabla.hardware.program import NO_NODE, Leaves, Output, Program
from descant.backends.tabla.schedule.encoding import encode_slots
from descant.backends.tabla.schedule.loading import Loading, plan_loading
from descant.backends.tabla.schedule.ordering import Ordering
from descant.backends.tabla.schedule.placement import Placement
from descant.backends.tabla.schedule.regrouping import Op, RegroupedGraph
from descant.backends.tabla.schedule.tasks import Tasks, Value
from descant.dialects.tabla.opcodes import Opcode
from descant.support import progress
from descant.support.errors import DescantError, counted


def _bits_for(count: int) -> int:
    return max((count - 1).bit_length(), 1)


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


def _largest_share(dfg: Dfg, ids: Iterable[int]) -> str:
    """For a message: the tensor, or the user's node, to which most of these nodes belong."""
    owners = Counter(
        dfg.describe(id) if node.args else repr(split_element(node.op)[0])
        for id in ids
        if (node := dfg.nodes.get(id)) is not None
    )
    return "".join(f"; the largest share is for {name}" for name, _ in owners.most_common(1))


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
                f"and there are {pes} x {config.namespace_size:,}{_largest_share(dfg, words)}"
            )


def lower_bound(graph: RegroupedGraph, config: Config) -> int:
    """A bound on the cycles, from the operations' number and depth, and the inputs' loading."""
    depths: dict[Op, int] = {}
    for op in graph.ops:
        deepest = max((depths[x] for x in op.args), default=0)
        depths[op] = max(deepest + bool(op.args), _bits_for(len(op.args)) * (op.signs is not None))
    computing = (
        max(-(-graph.operations // config.num_pes), *depths.values(), 1) + timing.FIRST_ISSUE - 1
    )
    words, lanes = len(graph.leaves(Kind.ND)), len({pe % LANES for pe in config.data_pes})
    loading = -(-words // lanes) + -(-words // LANES) - 1 + timing.LOAD_LATENCY
    return max(computing, loading) + timing.DRAIN


@dataclass
class _Attempt:
    tasks: Tasks
    loading: Loading
    ordering: Ordering

    def __post_init__(self) -> None:
        config = self.tasks.config
        self.instructions = [encode_slots(slots, config) for slots in self.ordering.slots]
        stores = [x for each in self.instructions for x in each]
        self.words = {
            "ND": max(map(len, self.loading.images)),
            "NW": max(
                *map(len, self.tasks.memories[Kind.NW]), *(x.place + 1 for x in self.tasks.outputs)
            ),
            "NM": max(map(len, self.tasks.memories[Kind.NM])),
            "NI": max((x.ni + 1 for x in stores if x.ni is not None), default=0),
        }
        limits = {
            "ND": config.namespace_size,
            "NW": config.namespace_size,
            "NI": config.namespace_interim_size,
        }
        self.excess = {name: most for name, most in limits.items() if self.words[name] > most}
        """The size of each memory that is too small."""

    def _nodes_stored(self, name: str, pe: int) -> list[int]:
        if name == "NI":
            pairs = zip(self.ordering.slots[pe], self.instructions[pe], strict=True)
            return [slot.result.node for slot, each in pairs if each.ni is not None]
        nodes = [word.node for word in self.tasks.memories[Kind[name]][pe]]
        if name == "NW":
            nodes += [x.result.node for x in self.ordering.slots[pe] if x.store is not None]
        return nodes

    def check_fits(self, dfg: Dfg) -> None:
        if not self.excess:
            return
        needs = (f"{self.words[x]:,} words of {x}, of {most:,}" for x, most in self.excess.items())
        first, pes = next(iter(self.excess)), range(self.tasks.config.num_pes)
        fullest = max((self._nodes_stored(first, pe) for pe in pes), key=len)
        raise DescantError(
            f"the graph does not fit: one PE needs {' and '.join(needs)}"
            + _largest_share(dfg, fullest)
        )


class Schedule:
    """The fastest schedule found. It depends on the graph, and not on its leaves' values."""

    def __init__(self, dfg: Dfg, config: Config):
        _check_operations(dfg, config)
        graph, self.config = RegroupedGraph(dfg), config
        _check_room(dfg, graph, config)
        self.lower_bound = lower_bound(graph, config)
        self._best = min(
            self._attempts(graph), key=lambda each: (bool(each.excess), each.ordering.cycles)
        )
        self._best.check_fits(dfg)

    def _attempts(self, graph: RegroupedGraph) -> Iterator[_Attempt]:
        """Try all PEs and then fewer, which communicate less, while that could be faster."""
        pes, fewest = self.config.data_pes, float("inf")
        while pes and graph.operations / len(pes) + timing.DRAIN < 0.8 * fewest:
            progress.report("Trying placements", len(self.config.data_pes) - len(pes), None)
            tasks = Tasks(graph, Placement(graph, self.config, pes))
            loading = plan_loading(tasks.memories[Kind.ND])
            yield (attempt := _Attempt(tasks, loading, Ordering(tasks, loading.arrivals)))
            fewest, pes = min(fewest, attempt.ordering.cycles), pes[: len(pes) // 2]

    def program(self, dfg: Dfg) -> Program:
        """The program with the values of `dfg`, which must have the scheduled graph's nodes."""
        best, config = self._best, self.config

        def nodes_in(words: Iterable[Iterable[Value]]) -> list[list[int]]:
            return [[word.node for word in each] for each in words]

        buses = config.bus_fields
        operand = max(*buses, _bits_for(max(best.words.values())))
        widths = Widths(
            operand,
            _bits_for(best.words["NI"]),
            _bits_for(max(best.words["ND"], best.words["NW"])),
            *buses,
        )
        streams = [[*map(widths.encode, each)] for each in best.instructions]
        nodes = [[slot.result.node for slot in slots] for slots in best.ordering.slots]
        leaves = Leaves(
            nodes_in(best.loading.images),
            nodes_in(best.tasks.memories[Kind.NW]),
            nodes_in(best.tasks.memories[Kind.NM]),
            [[NO_NODE if id is None else id for id in each] for each in best.loading.ports],
        )
        outputs = [
            Output(node, word.pe, word.place)
            for node, word in zip(dfg.results, best.tasks.outputs, strict=True)
        ]
        loads = best.loading.instructions
        empty = Program(config, widths, streams, nodes, [], [], [], [], loads, dfg, outputs, leaves)
        return empty.with_values(dfg)
