"""Builds a node table, and gives its results the form that VeriGOOD's back end needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from descant.backends.tabla.graph.table import FIRST_ID, SINK, SOURCE, Segment
from descant.dialects.tabla.alu import RADIX, WORDS
from descant.dialects.tabla.opcodes import OPCODES, Opcode
from descant.ir.signature import Port
from descant.support.arrays import Array, DType, Shape, widen, without_repeats
from descant.support.errors import warn


class TableBuilder:
    """Each `add_` method returns the ids of its nodes, in the shape of their tensor."""

    def __init__(self, dtype: DType, origin_count: int):
        self.dtype = dtype
        self.origin: int | Array = 0
        """The origin of the next nodes, as in `NodeTable.origin_ids`: one for all, or one each."""
        self.count = FIRST_ID
        self.segments: list[Segment] = []
        self.leaves: dict[str, Array] = {}
        self.results: list[Array] = []
        self._parents = [np.zeros((2, FIRST_ID), np.int32)]
        self._origin_dtype = np.min_scalar_type(origin_count)
        self._origin_ids = [np.zeros(FIRST_ID, self._origin_dtype)]
        self._literals: dict[float | None, int] = {}

    def _append(self, segment: Segment, *operands: Array) -> Array:
        size = segment.stop - segment.start
        if size:
            parents = np.zeros((2, *segment.shape), np.int32)
            for row, operand in enumerate(operands):
                parents[row] = operand
            self._parents.append(parents.reshape(2, size))
            origin = 0 if segment.opcode is None else self.origin
            self._origin_ids.append(np.full(size, origin, self._origin_dtype))
            self.segments.append(segment)
            self.count = segment.stop
        return np.arange(segment.start, segment.stop, dtype=np.int32).reshape(segment.shape)

    def _segment(self, name: str, shape: Shape) -> Segment:
        return Segment(self.count, self.count + int(np.prod(shape)), name, shape)

    def add_leaves(self, port: Port) -> Array:
        ids = self._append(replace(self._segment(port.name, port.shape), operand=port))
        self.leaves[port.name] = ids
        return ids

    def add_nodes(self, opcode: Opcode, /, *operands: Array) -> Array:
        segment = replace(self._segment("", operands[0].shape), opcode=opcode)
        return self._append(segment, *operands)

    def add_simplified(self, opcode: Opcode, /, *operands: Array) -> Array:
        """Leave out single nodes that add a literal 0, or multiply by a literal 0 or 1.

        Canonicalization does that only for whole arrays, and so misses a convolution's padding.
        """
        identity = self._literals.get(opcode.identity)
        zero = self._literals.get(0) if opcode is Opcode.MUL else None
        if identity is None and zero is None:
            return self.add_nodes(opcode, *operands)
        ids = np.full(operands[0].shape, -1, np.int32)
        for other, known in (operands, operands[::-1]) if opcode.commutes else (operands,):
            np.copyto(ids, other, where=known == identity)
            np.copyto(ids, known, where=known == zero)
        needed = ids < 0
        if needed.all():
            return self.add_nodes(opcode, *operands)
        ids[needed] = self.add_nodes(opcode, *(operand[needed] for operand in operands))
        if needed.any():
            elements = np.flatnonzero(needed)
            self.segments[-1] = replace(self.segments[-1], shape=ids.shape, elements=elements)
        return ids

    def add_literals(self, array: Array) -> Array:
        """There is one node for each distinct number."""
        compact = widen(without_repeats(array)).astype(self.dtype) + 0  # -0.0 + 0 is 0.0
        distinct, which = np.unique(compact, return_inverse=True)
        numbers = distinct.tolist()
        new = [number for number in numbers if number not in self._literals]
        segment = replace(self._segment("", (len(new),)), literals=np.array(new, self.dtype))
        self._literals.update(zip(new, self._append(segment).tolist(), strict=True))
        ids = np.array([self._literals[number] for number in numbers], np.int32)
        return np.broadcast_to(ids[which].reshape(compact.shape), array.shape)

    def add_words(self, array: Array) -> Array:
        """Integer literals for the machine, whose memories cannot hold the longer ones."""
        distinct, which = np.unique(compact := without_repeats(array), return_inverse=True)
        is_long = (distinct < WORDS.start) | (distinct >= WORDS.stop)
        if not is_long.any():
            return self.add_literals(array)
        upper, rest = np.divmod(distinct[is_long], RADIX)
        radix = self.add_literals(np.full(len(upper), RADIX))
        ids = self.add_literals(np.where(is_long, 0, distinct)).copy()
        scaled = self.add_nodes(Opcode.MUL, radix, self.add_words(upper))
        ids[is_long] = self.add_simplified(Opcode.ADD, scaled, self.add_literals(rest))
        return np.broadcast_to(ids[which].reshape(compact.shape), array.shape)

    def parents(self) -> Array:
        if len(self._parents) > 1:
            self._parents = [np.concatenate(self._parents, axis=1)]
        return self._parents[0]

    def origin_ids(self) -> Array:
        if len(self._origin_ids) > 1:
            self._origin_ids = [np.concatenate(self._origin_ids)]
        return self._origin_ids[0]

    def _add_in_place_of(self, originals: Array, opcode: Opcode, /, *operands: Array) -> Array:
        """Nodes that give the values of `originals` another form, and so have their origins."""
        self.origin = self.origin_ids()[originals]
        segment = replace(self._segment("", originals.shape), opcode=opcode, is_added=True)
        return self._append(segment, *operands)

    def finish_results(self, ports: Sequence[Port]) -> None:
        """Give each result element a node that only the sink reads, as the back end needs."""
        self._prune([self.leaves[port.updates] for port in ports if port.updates is not None])
        before = self.count
        for port, ids in zip(ports, self.results, strict=True):
            if port.updates is not None:
                self._start_from_weight(port, ids)
        if self.count > before:
            self._prune([])
            before = self.count
        parents, codes = self.parents(), self._codes()
        taken = codes < 0
        taken[parents] = True
        for ids in self.results:
            again = np.ones(len(ids), bool)
            again[np.unique(ids, return_index=True)[1]] = False
            again |= taken[ids]
            taken[ids] = True
            # Computing a value again costs the same one node as passing it on, and adds no depth.
            originals, wanted = ids.copy(), codes[ids]
            for code in np.unique(wanted[again]):
                chosen = again & (wanted == code)
                opcode = Opcode.PASS if code < 0 else OPCODES[code]
                sources = [originals[chosen]] if code < 0 else parents[:, originals[chosen]]
                ids[chosen] = self._add_in_place_of(
                    originals[chosen], opcode, *sources[: opcode.arity]
                )
        if self.count > before:
            self._prune([])

    def _start_from_weight(self, port: Port, ids: Array) -> None:
        """The back end stores an update over its first operand, so that must be the weight."""
        weights, parents = self.leaves[port.updates or ""].reshape(-1), self.parents()
        lhs, rhs = parents[:, ids]
        wrong = (lhs != weights) & (ids != weights)
        if not wrong.any():
            return
        add, codes = self._add_in_place_of, self._codes()[ids]
        for code, opcode in enumerate(OPCODES):
            if opcode.commutes:
                swap = wrong & (rhs == weights) & (codes == code)
                ids[swap] = add(ids[swap], opcode, rhs[swap], lhs[swap])
                wrong &= ~swap
        if wrong.any() and self.dtype.kind == "f":
            warn(
                f"TABLA updates a weight by an operation on it, so the new value v of "
                f"{port.updates!r} is stored as w - (w - v), which loses a v much smaller than w; "
                "write the update as w - step, or make it a plain output"
            )
        values, weights = ids[wrong], weights[wrong]
        ids[wrong] = add(values, Opcode.SUB, weights, add(values, Opcode.SUB, weights, values))

    def _codes(self) -> Array:
        """Each node's place in `OPCODES`, or -1."""
        codes = np.full(self.count, -1, np.int8)
        for segment in self.segments:
            if segment.opcode is not None:
                codes[segment.ids] = OPCODES.index(segment.opcode)
        return codes

    def _prune(self, also_keep: Sequence[Array]) -> None:
        """Drop the nodes that no result needs: the back end wants every node to have a child."""
        parents = self.parents()
        live = np.zeros(self.count, bool)
        for ids in ([SOURCE, SINK], *self.results, *also_keep):
            live[ids] = True
        for segment in reversed(self.segments):
            if segment.opcode is not None:
                mask, operands = live[segment.ids], parents[:, segment.ids]
                live[operands if mask.all() else operands[:, mask]] = True
        if live.all():
            return
        new_id = np.cumsum(live, dtype=np.int32) - 1
        self._parents = [new_id[parents[:, live]]]
        self._origin_ids = [self.origin_ids()[live]]
        self.results = [new_id[ids] for ids in self.results]
        self.leaves = {name: new_id[ids] for name, ids in self.leaves.items()}
        segments, self.segments, self.count = self.segments, [], FIRST_ID
        for segment in segments:
            mask, elements = live[segment.ids], segment.elements
            if not mask.all():
                elements = segment.elements_of(segment.start, segment.stop)[mask]
            if kept := int(mask.sum()):
                start, self.count = self.count, self.count + kept
                moved = replace(segment, start=start, stop=self.count, elements=elements)
                self.segments.append(moved)
