"""One way to run a graph: its instructions, the memory that they need, and their program."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from descant.backends.tabla.graph.names import split_element
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.instructions import Instruction, Kind, Widths
from descant.backends.tabla.hardware.program import NO_NODE, Leaves, Output, Program
from descant.backends.tabla.schedule.demand import Demand
from descant.backends.tabla.schedule.encoding import encode_slots
from descant.backends.tabla.schedule.loading import plan_loading
from descant.backends.tabla.schedule.ordering import Ordering
from descant.backends.tabla.schedule.placement import Placement
from descant.backends.tabla.schedule.regrouping import RegroupedGraph
from descant.backends.tabla.schedule.tasks import Tasks, Value
from descant.support.errors import DescantError


def bits_for(count: int) -> int:
    return max((count - 1).bit_length(), 1)


def largest_share(dfg: Dfg, ids: Iterable[int]) -> str:
    """For a message: the tensor, or the user's node, to which most of these nodes belong."""
    owners = Counter(
        dfg.describe(id) if node.args else repr(split_element(node.op)[0])
        for id in ids
        if (node := dfg.nodes.get(id)) is not None
    )
    return "".join(f"; the largest share is for {name}" for name, _ in owners.most_common(1))


class Attempt:
    def __init__(self, graph: RegroupedGraph, placement: Placement, demand: Demand):
        self._results = graph.results
        self.tasks = Tasks(graph, placement, demand)
        self.loading = plan_loading(self.tasks.memories[Kind.ND])
        self.ordering = Ordering(self.tasks, self.loading.arrivals)
        self.cycles = self.ordering.cycles

    @cached_property
    def instructions(self) -> list[list[Instruction]]:
        return [encode_slots(slots, self.tasks.config) for slots in self.ordering.slots]

    @cached_property
    def words(self) -> dict[str, int]:
        """The words that each memory needs, on the PE that needs the most."""
        stores = [x.ni for each in self.instructions for x in each if x.ni is not None]
        return {
            "ND": max(map(len, self.loading.images)),
            "NW": max(
                *map(len, self.tasks.memories[Kind.NW]), *(x.place + 1 for x in self.tasks.outputs)
            ),
            "NM": max(map(len, self.tasks.memories[Kind.NM])),
            "NI": max(stores, default=-1) + 1,
        }

    @property
    def excess(self) -> dict[str, int]:
        """The size of each memory that is too small."""
        config = self.tasks.config
        limits = {
            "ND": config.namespace_size,
            "NW": config.namespace_size,
            "NI": config.namespace_interim_size,
        }
        return {name: most for name, most in limits.items() if self.words[name] > most}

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
            + largest_share(dfg, fullest)
        )

    def program(self, dfg: Dfg) -> Program:
        config = self.tasks.config

        def nodes_in(words: Iterable[Iterable[Value]]) -> list[list[int]]:
            return [[word.node for word in each] for each in words]

        buses = config.bus_fields
        operand = max(*buses, bits_for(max(self.words.values())))
        widths = Widths(
            operand,
            bits_for(self.words["NI"]),
            bits_for(max(self.words["ND"], self.words["NW"])),
            *buses,
        )
        streams = [[*map(widths.encode, each)] for each in self.instructions]
        nodes = [[slot.result.node for slot in slots] for slots in self.ordering.slots]
        leaves = Leaves(
            nodes_in(self.loading.images),
            nodes_in(self.tasks.memories[Kind.NW]),
            nodes_in(self.tasks.memories[Kind.NM]),
            [[NO_NODE if id is None else id for id in each] for each in self.loading.ports],
        )
        words = {
            x.position: word for x, word in zip(self._results, self.tasks.outputs, strict=True)
        }
        outputs = [Output(node, words[n].pe, words[n].place) for n, node in enumerate(dfg.results)]
        loads = self.loading.instructions
        empty = Program(config, widths, streams, nodes, [], [], [], [], loads, dfg, outputs, leaves)
        return empty.with_values(dfg)
