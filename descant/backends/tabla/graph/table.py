"""A TABLA graph as columns of numpy arrays, at a few bytes for each node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from descant.dialects.tabla.alu import as_word, compute
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.origin import Origin
from descant.ir.signature import Port
from descant.support.arrays import Array, DType, Shape, widen

SOURCE, SINK = 0, 1
FIRST_ID = 2


@dataclass(frozen=True, eq=False)
class Segment:
    """Consecutive nodes of one kind, none of which depends on another.

    They are operators, or leaves of an operand, or else literals.
    """

    start: int
    stop: int
    name: str
    shape: Shape
    opcode: Opcode | None = None
    operand: Port | None = None
    literals: Array | None = None
    elements: Array | None = None
    """Which elements of `shape` are left, if some were dropped as unused."""
    is_added: bool = False
    """Whether they exist only to give a result the form that VeriGOOD's back end needs."""

    @property
    def ids(self) -> slice:
        return slice(self.start, self.stop)

    def elements_of(self, start: int, stop: int) -> Array:
        """The row-major position, within `shape`, of each node in a range of ids."""
        first, last = start - self.start, stop - self.start
        return np.arange(first, last) if self.elements is None else self.elements[first:last]


@dataclass(frozen=True)
class Adjacency:
    """Node n has the neighbours `ids[offsets[n] : offsets[n + 1]]`, in ascending order."""

    offsets: Array
    ids: Array

    @staticmethod
    def of_children(parents: Array, sink_parents: Array) -> Adjacency:
        """The other direction of each edge, but for those that leave the source."""
        count = parents.shape[1]
        # One sort of (parent, child) packed in 64 bits is much faster than a stable argsort.
        edges = np.empty((np.count_nonzero(parents) + len(sink_parents), 2), "<u4")
        filled = 0
        for column in parents:
            users = np.flatnonzero(column)
            edges[filled : filled + len(users), 0] = users
            edges[filled : filled + len(users), 1] = column[users]
            filled += len(users)
        edges[filled:, 0], edges[filled:, 1] = SINK, sink_parents
        edges.view("<u8").sort(axis=0)
        offsets = np.zeros(count + 1, np.int64)
        np.cumsum(np.bincount(edges[:, 1], minlength=count), out=offsets[1:])
        return Adjacency(offsets, edges[:, 0].astype(np.int32))


@dataclass(frozen=True, eq=False)
class NodeTable:
    """Nodes by id. 0 is the source and 1 the sink; every other node follows its parents."""

    dtype: DType
    """The one type in which the graph is evaluated."""
    operands: Sequence[Port]
    """The model's arguments, and then its named weights."""
    results: Sequence[Port]
    segments: Sequence[Segment]
    parents: Array
    """Two rows: each node's left and right operand, or `SOURCE` where it has none."""
    result_ids: Sequence[Array]
    """For each result, its nodes in row-major order."""
    origins: Sequence[Origin]
    """The user's nodes, one for each op. The first is empty."""
    origin_ids: Array
    """For each node, its position in `origins`. Leaves have 0."""
    alu: str | None = None
    """The variant of the ALU whose integer arithmetic it follows, if it was made for one."""

    def __len__(self) -> int:
        return self.parents.shape[1]

    @cached_property
    def sink_parents(self) -> Array:
        return np.concatenate([np.empty(0, np.int32), *self.result_ids])

    @cached_property
    def children(self) -> Adjacency:
        return Adjacency.of_children(self.parents, self.sink_parents)

    def origin_of(self, id: int) -> Origin:
        return self.origins[self.origin_ids[id]]

    def leaf_values(self, segment: Segment, arrays: Sequence[Array | None]) -> Array | None:
        """The values of a segment of leaves, if they are known, given the arguments' arrays."""
        whole = segment.literals
        if segment.operand is not None:
            position = self._positions[segment.operand]
            whole = arrays[position] if position < len(arrays) else segment.operand.default
        if whole is None:
            return None
        flat = widen(whole).reshape(-1)
        return (flat if segment.elements is None else flat[segment.elements]).astype(self.dtype)

    @cached_property
    def _positions(self) -> dict[Port, int]:
        return {operand: position for position, operand in enumerate(self.operands)}

    def evaluate(self, arrays: Sequence[Array]) -> Array:
        """The value of every node."""
        alu = self.alu
        values = np.zeros(len(self), self.dtype if alu is None else np.int32)
        with np.errstate(all="ignore"):
            for segment in self.segments:
                if (opcode := segment.opcode) is None:
                    leaves = np.asarray(self.leaf_values(segment, arrays))
                    values[segment.ids] = (
                        leaves if alu is None else as_word(leaves.astype(np.int64))
                    )
                else:
                    apply = opcode.compute if alu is None else partial(compute, alu, opcode)
                    values[segment.ids] = apply(*values[self.parents[: opcode.arity, segment.ids]])
        if alu is not None:
            values[self.sink_parents] = as_word(values[self.sink_parents])
        return values

    def first_not_finite(self, values: Array) -> str | None:
        """Name the first node whose value the hardware could not hold."""
        if (finite := np.isfinite(values)).all():
            return None
        node = int(finite.argmin())
        segment = next(segment for segment in self.segments if node < segment.stop)
        return f"{segment.name!r} is {values[node]} for these inputs, and TABLA has no such number"

    def distances_to_sink(self) -> Array:
        """The longest path from each node to the sink, in edges."""
        distance = np.zeros(len(self), np.int32)
        distance[self.sink_parents] = 1
        for segment in reversed(self.segments):
            further = distance[segment.ids] + 1
            for column in self.parents[:, segment.ids]:
                np.maximum.at(distance, column, further)
        return distance

    def depth(self) -> int:
        """The most operators on one path."""
        depth = np.zeros(len(self), np.int32)
        for segment in self.segments:
            if segment.opcode is not None:
                depth[segment.ids] = depth[self.parents[:, segment.ids]].max(axis=0) + 1
        return int(depth.max())

    def operator_counts(self) -> Counter[str]:
        counts = Counter[str]()
        for segment in self.segments:
            if segment.opcode is not None:
                counts[segment.opcode.spelling] += segment.stop - segment.start
        return counts
