"""From a graph to a program. `docs/machine.md` describes the method."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.config import LANES, NM_WORDS, Config
from descant.backends.tabla.hardware.dfg import Dfg, opcode_of
from descant.backends.tabla.hardware.instructions import Kind, Widths
from descant.backends.tabla.hardware.memory import weight_streams
from descant.backends.tabla.hardware.program import Output, Program
from descant.backends.tabla.schedule.encoding import encode_slots
from descant.backends.tabla.schedule.loading import Loading, plan_loading
from descant.backends.tabla.schedule.ordering import Ordering
from descant.backends.tabla.schedule.placement import Placement
from descant.backends.tabla.schedule.regrouping import Op, RegroupedGraph
from descant.backends.tabla.schedule.tasks import Tasks, Value
from descant.dialects.tabla.alu import ARITHMETIC
from descant.dialects.tabla.opcodes import Opcode
from descant.support import progress
from descant.support.errors import DescantError, counted


def _bits_for(count: int) -> int:
    return max((count - 1).bit_length(), 1)


def _check_operations(dfg: Dfg, config: Config) -> None:
    have = ARITHMETIC.keys() - (() if config.divider else {Opcode.DIV})
    lacking = Counter(
        node.op for node in dfg.nodes.values() if node.args and opcode_of(node) not in have
    )
    if lacking:
        counts = ", ".join(f"{counted(count, 'node')} of {op!r}" for op, count in lacking.items())
        advice = "; give --divider if it has one" if "/" in lacking else ""
        raise DescantError(f"the graph has {counts}, which the machine lacks{advice}")


def _check_room(graph: RegroupedGraph, config: Config) -> None:
    """Before any time is spent on a graph that is plainly too large."""
    outputs, pes = sum(each.weight is None for each in graph.results), len(config.data_pes)
    constants = max(len(graph.leaves(Kind.NM)) - NM_WORDS * pes, 0)
    for name, words in (
        ("ND", len(graph.leaves(Kind.ND))),
        ("NW", len(graph.leaves(Kind.NW)) + outputs + constants),
    ):
        if words > config.namespace_size * pes:
            raise DescantError(
                f"the graph does not fit: it needs {words:,} words of {name}, "
                f"and there are {pes} x {config.namespace_size:,}"
            )


def lower_bound(graph: RegroupedGraph, config: Config) -> int:
    """No order of these operations takes less: by their number, their depth, or their load."""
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
        self.excess = [
            f"{self.words[name]:,} words of {name}, of {most:,}"
            for name, most in limits.items()
            if self.words[name] > most
        ]


class Schedule:
    """It depends on the graph alone, and not on the values of its leaves."""

    def __init__(self, dfg: Dfg, config: Config):
        _check_operations(dfg, config)
        graph, self.config = RegroupedGraph(dfg), config
        _check_room(graph, config)
        self.lower_bound = lower_bound(graph, config)
        self._best = min(
            self._attempts(graph), key=lambda each: (bool(each.excess), each.ordering.cycles)
        )
        if self._best.excess:
            raise DescantError(
                f"the graph does not fit: one PE needs {' and '.join(self._best.excess)}"
            )

    def _attempts(self, graph: RegroupedGraph) -> Iterator[_Attempt]:
        """On all PEs, and then on fewer, whose words have less far to go, while that may pay."""
        pes, fewest = self.config.data_pes, float("inf")
        while pes and graph.operations / len(pes) + timing.DRAIN < 0.8 * fewest:
            progress.report("Scheduling", len(self.config.data_pes) - len(pes), None)
            tasks = Tasks(graph, Placement(graph, self.config, pes))
            loading = plan_loading(tasks.memories[Kind.ND])
            yield (attempt := _Attempt(tasks, loading, Ordering(tasks, loading.arrivals)))
            fewest, pes = min(fewest, attempt.ordering.cycles), pes[: len(pes) // 2]

    def program(self, dfg: Dfg) -> Program:
        """With the values of this graph, which has the nodes of the one that was scheduled."""
        best, config = self._best, self.config

        def number(node: int | None) -> int:
            return 0 if node is None else dfg.nodes[node].value or 0

        def images(words: Iterable[Iterable[Value]]) -> list[list[int]]:
            return [[number(word.node) for word in each] for each in words]

        buses = 1 + _bits_for(config.pes_per_pu), 1 + _bits_for(config.num_pus)
        operand = max(*buses, _bits_for(max(best.words.values())))
        widths = Widths(
            operand,
            _bits_for(best.words["NI"]),
            _bits_for(max(best.words["ND"], best.words["NW"])),
            *buses,
        )
        streams = [[*map(widths.encode, each)] for each in best.instructions]
        nodes = [[slot.result.node for slot in slots] for slots in best.ordering.slots]
        nd = images(best.loading.images)
        nw, nm = (images(best.tasks.memories[kind]) for kind in (Kind.NW, Kind.NM))
        outputs = [
            Output(node, word.pe, word.place)
            for node, word in zip(dfg.results, best.tasks.outputs, strict=True)
        ]
        program = Program(
            config, widths, streams, nodes, nd, nw, nm, [], best.loading.instructions, dfg, outputs
        )
        ports = zip(weight_streams(program.loaded_nw), best.loading.ports, strict=True)
        return replace(
            program, axi_streams=[[*rows, *map(number, sample)] for rows, sample in ports]
        )
