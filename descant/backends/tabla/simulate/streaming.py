"""Samples through a program, one after another, with the weights carried in its memory."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from descant.backends.streaming import (
    MOST_OVERFLOWS,
    Overflow,
    Simulation,
    words_of,
)
from descant.backends.tabla.hardware import transfers
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.hardware.ports import arrays_of, interface_of
from descant.backends.tabla.hardware.program import NO_NODE, Images
from descant.backends.tabla.simulate.overflows import GraphChecker
from descant.backends.tabla.simulate.simulator import Simulator
from descant.dialects.tabla.alu import WORD_BITS
from descant.ir.signature import Port, Role
from descant.ir.streams import Stream
from descant.support import progress
from descant.support.arrays import INT32, Array
from descant.support.errors import DescantError, listing


def _flat(lists: Iterable[Iterable[int]]) -> Array:
    return np.fromiter(chain(*lists), np.intp)


@dataclass
class _Words:
    """The words of all memories in one row, and which of them hold each leaf of the graph."""

    wires: Array
    nodes: Array

    def of(self, ids: Array) -> tuple[Array, Array]:
        """The wires that hold any of these leaves, and for each the leaf's position among them."""
        order = np.argsort(ids)
        held = np.flatnonzero(np.isin(self.nodes, ids))
        return self.wires[held], order[np.searchsorted(ids[order], self.nodes[held])]


class TablaStreamer:
    def __init__(self, simulator: Simulator, phase: int | None = None):
        self._simulator = simulator
        run = simulator.worst_run() if phase is None else simulator.run(phase)
        program, wiring = run.program, run.wiring
        if (leaves := program.leaves) is None:
            raise DescantError("it does not say which word holds which input; schedule it again")
        self.first_run, self.program = run, program
        self.interface = interface_of(program.dfg)
        self.ports: list[Port] = [each.port for each in self.interface.operands]
        self.samples = 0
        self.overflows: list[Overflow] = []
        self._wiring, self._values = wiring, wiring.values_for(program)
        self._checker = GraphChecker(program.dfg)
        nw = [
            wires[: len(ids)] for wires, ids in zip(wiring.loaded[Kind.NW], leaves.nw, strict=True)
        ]
        self._words = _Words(
            _flat([*wiring.loaded[Kind.ND], *nw, *wiring.loaded[Kind.NM]]),
            _flat([*leaves.nd, *leaves.nw, *leaves.nm]),
        )
        self._before, self._after = _flat(wiring.loaded[Kind.NW]), _flat(wiring.stored)
        self._results = _flat([[wiring.stored[pe][index] for _, pe, index in program.outputs]])
        self._last = np.zeros((0, len(self._results)), INT32)
        self._settings: dict[str, Array] = {}
        # The scheduler drops leaves that no result needs, and may merge equal literals.
        nodes = program.dfg.nodes
        self._own = np.array([id for id, node in nodes.items() if not node.args], np.intp)
        self._own_words = np.array([nodes[id].value or 0 for id in self._own.tolist()], INT32)
        self._own_wires = np.array([self._checker.wires[id] for id in self._own.tolist()], np.intp)
        self._held, self._held_places = self._words.of(self._own)

    def _check_values(self, stream: Stream) -> None:
        given, nodes = {*stream.samples, *stream.settings, *self._settings}, self.program.dfg.nodes
        absent = [x for x in self.interface.operands if len(x.ids) and x.port.name not in given]
        # The program's own sample does not go with a data set.
        missing = [
            x.port.name
            for x in absent
            if (x.port.role is Role.INPUT and x.port.default is None and stream.samples)
            or any(nodes[id].value is None for id in x.ids.tolist())
        ]
        if missing:
            raise DescantError(f"no value is given for {listing(missing)}")
        if any(node.value is None and node.type == "constant" for node in nodes.values()):
            raise DescantError("it was scheduled only for its cycles, as its numbers are no words")

    def sample_words(self, stream: Stream) -> tuple[Array, Array]:
        """The leaves of the inputs, and a row of their words for each sample."""
        given = [x for x in self.interface.operands if x.port.name in stream.samples]
        words = [
            words_of(x.port, stream.samples[x.port.name], WORD_BITS, x.elements) for x in given
        ]
        return _flat(x.ids for x in given), np.hstack([np.empty((stream.count, 0), INT32), *words])

    def port_words(self, stream: Stream) -> list[Array]:
        """For each AXI port, a row of words for each sample."""
        assert self.program.leaves is not None
        ids, words = self.sample_words(stream)
        columns, nodes = {id: n for n, id in enumerate(ids.tolist())}, self.program.dfg.nodes

        def column(id: int) -> Array:
            fixed = 0 if id == NO_NODE else nodes[id].value or 0
            return words[:, columns[id]] if id in columns else np.full(stream.count, fixed)

        return [
            np.array([*map(column, port)], INT32).reshape(-1, stream.count).T
            for port in self.program.leaves.ports
        ]

    def run(self, stream: Stream, epochs: int = 1) -> dict[str, Array]:
        """The outputs, stacked by sample. A state starts from its setting only once."""
        self._check_values(stream)
        for each in self.interface.operands:
            if (name := each.port.name) in stream.settings and name not in self._settings:
                wires, places = self._words.of(each.ids)
                words = words_of(each.port, stream.settings[name][None], WORD_BITS, each.elements)
                self._values[wires] = words[0, places]
                self._settings[name] = stream.settings[name]
        ids, words = self.sample_words(stream)
        wires, places = self._words.of(ids)
        outputs = [x for x in self.interface.results if x.port.updates is None]
        kept, total = list[Array](), self.samples + epochs * stream.count
        for _ in range(epochs):
            for chunk in self._wiring.circuit.chunks(stream.count):
                self._last = self._run_chunk(wires, words[chunk][:, places])
                kept += [self._last] if outputs else []
                progress.report("Streaming", self.samples, total)
        only_outputs = replace(self.interface, results=outputs)
        found = arrays_of(self.program.dfg, only_outputs, np.vstack(kept or [self._last]), {})
        return {each.port.name: array for each, array in found}

    def _run_chunk(self, wires: Array, samples: Array) -> Array:
        values, evaluate = self._values, self._wiring.circuit.evaluate
        leaves, results = np.tile(self._own_words, (len(samples), 1)), list[Array]()
        for sample, own in zip(samples, leaves, strict=True):
            values[wires] = sample
            own[self._held_places] = values[self._held]
            evaluate(values)
            results.append(values[self._results])
            values[self._before] = values[self._after]
        if (room := MOST_OVERFLOWS - len(self.overflows)) and not self._checker.is_proved:
            graph_values = self._checker.values(self._own_wires, leaves.T)
            self.overflows += islice(self._checker.overflows(graph_values, self.samples), room)
        self.samples += len(samples)
        return np.array(results)

    def so_far(self) -> Simulation:
        updates = replace(
            self.interface, results=[x for x in self.interface.results if x.port.updates]
        )
        found = arrays_of(self.program.dfg, updates, self._last[-1:], self._settings)
        states = {str(each.port.updates): array[0, ...] for each, array in found}
        ends = transfers.load_cycles(self.program), transfers.write_back_cycles(self.program)
        cycles = self._simulator.stream_cycles(self.samples, self.first_run.phase) + sum(ends)
        figures = self.samples, cycles, self.first_run.cycles, *ends
        return Simulation(states, (*self.overflows,), *figures)

    @property
    def nw(self) -> Images:
        return [self._values[[*wires]].tolist() for wires in self._wiring.loaded[Kind.NW]]
