"""From a list of scalar nodes back to `tabla` ops.

Nodes with one opcode at one depth become one op, so the IR grows with the depth of the graph and
not with its size.
"""

from collections.abc import Iterator

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Block, SSAValue

from descant.backends.tabla.graph.interface import Placed, find_interface
from descant.backends.tabla.graph.node_list import CAST, LEAF, NodeList
from descant.backends.tabla.graph.table import FIRST_ID, SINK, SOURCE, Adjacency
from descant.dialects.tabla import wiring
from descant.dialects.tabla.nodes import alu_op
from descant.dialects.tabla.opcodes import OPCODES, Opcode
from descant.ir.builder import Builder
from descant.ir.signature import Signature, make_module
from descant.ir.subscripts import Read
from descant.ir.types import dtype_of, size_of, tensor_type
from descant.support.arrays import Array
from descant.support.errors import DescantError


class _Rows:
    """The nodes in order of id, with each parent given by its row."""

    def __init__(self, nodes: NodeList):
        order = np.argsort(nodes.ids, kind="stable")
        self.ids = np.asarray(nodes.ids)[order]
        if self.ids[:FIRST_ID].tolist() != [SOURCE, SINK] or nodes.sink_parents is None:
            raise DescantError("node 0 must be the source, and node 1 the sink")
        if (repeated := self.ids[1:][np.diff(self.ids) == 0]).size:
            raise DescantError(f"two nodes have the id {repeated[0]}")
        self.codes = np.asarray(nodes.codes)[order]
        self.parents = np.stack([self.of(np.asarray(p)[order]) for p in (nodes.lhs, nodes.rhs)])
        if (self.of(np.asarray(nodes.sink_parents)) < FIRST_ID).any():
            raise DescantError("the source or the sink is listed as a result")
        self._drop_casts()

    def of(self, ids: Array) -> Array:
        rows = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        if (dangling := ids[self.ids[rows] != ids]).size:
            raise DescantError(f"node {dangling[0]} is listed as a parent, but does not exist")
        return rows.astype(np.int32)

    def _drop_casts(self) -> None:
        """The 1 or 0 of a comparison is the same in any type."""
        casts = np.flatnonzero(self.codes == CAST)
        comparisons = [code for code, opcode in enumerate(OPCODES) if opcode.compares]
        if (unknown := casts[~np.isin(self.codes[self.parents[0, casts]], comparisons)]).size:
            raise DescantError(f"node {self.ids[unknown[0]]}: its `cast` does not say to what type")
        self.codes[casts] = OPCODES.index(Opcode.PASS)

    def groups(self) -> Iterator[tuple[Opcode, Array]]:
        """The operators by depth, and then by opcode."""
        children = Adjacency.of_children(self.parents, np.empty(0, np.int32))
        waiting = np.count_nonzero(self.parents, axis=0)
        ready = np.flatnonzero(self.codes == LEAF)
        while ready.size:
            if ready.size == 1:
                # In a long chain, numpy's calls would take longer than the work.
                users = children.ids[children.offsets[ready[0]] : children.offsets[ready[0] + 1]]
                if users.size == waiting[users[:1]].sum() == 1:
                    waiting[ready := users] = 0
                    yield OPCODES[self.codes[ready[0]]], ready
                    continue
            starts = children.offsets[ready]
            counts = children.offsets[ready + 1] - starts
            edges = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
            users, uses = np.unique(children.ids[edges], return_counts=True)
            waiting[users] -= uses
            ready = users[waiting[users] == 0]
            codes = self.codes[ready]
            for code in np.unique(codes):
                yield OPCODES[code], ready[codes == code]
        if (stuck := np.flatnonzero(waiting)).size:
            raise DescantError(f"node {self.ids[stuck[0]]} is in a cycle, or depends on one")


class _Homes:
    """Which element of which value each node is."""

    def __init__(self, count: int, builder: Builder):
        self.builder = builder
        self.values: list[SSAValue] = []
        self.value_of = np.zeros(count, np.int32)
        self.element_of = np.zeros(count, np.int32)

    def add(self, value: SSAValue, rows: Array, elements: Array | None = None) -> None:
        self.value_of[rows] = len(self.values)
        self.element_of[rows] = np.arange(len(rows)) if elements is None else elements
        self.values.append(value)

    def collect(self, values: Array, elements: Array, type: TensorType) -> SSAValue:
        if not len(values):
            empty = np.empty(type.get_shape(), dtype_of(type))
            return self.builder.emit(wiring.ConstantOp(empty))
        if len(values) == 1 and (whole := self.values[values[0]]).type is type:
            return whole
        needed, which = np.unique(values, return_inverse=True)
        parts = [self.values[value] for value in needed]
        starts = np.cumsum([0, *map(size_of, parts)])
        picks = (starts[which] + elements).astype(np.int32)
        takes_all = starts[-1] == len(picks) and np.array_equal(picks, np.arange(len(picks)))
        if takes_all and [part.type for part in parts] == [type]:
            return parts[0]
        return self.builder.emit(wiring.PackOp(parts, type, None if takes_all else picks))


def raise_to_ir(nodes: NodeList) -> ModuleOp:
    rows, interface, builder = _Rows(nodes), find_interface(nodes), Builder()
    signature = Signature(
        tuple(operand.port for operand in interface.operands),
        tuple(result.port for result in interface.results),
    )
    block = Block(arg_types=[tensor_type(port.shape, port.dtype) for port in signature.arguments])
    homes = _Homes(len(rows.ids), builder)
    for argument, operand in zip(block.args, interface.operands, strict=True):
        homes.add(argument, rows.of(operand.ids), operand.elements)
    if len(interface.literals):
        literals = builder.emit(wiring.ConstantOp(interface.literals))
        homes.add(literals, rows.of(interface.literal_ids))

    for opcode, group in rows.groups():
        if not opcode.can_give(interface.dtype):
            raise DescantError(f"node {rows.ids[group[0]]}: integers have no {opcode.spelling!r}")
        type = tensor_type(group.shape, interface.dtype)
        reads = [
            Read.whole(homes.collect(homes.value_of[parents], homes.element_of[parents], type))
            for parents in rows.parents[: opcode.arity, group]
        ]
        homes.add(builder.emit(alu_op(opcode, group.shape, reads, interface.dtype)), group)

    arguments = [port.name for port in signature.arguments]

    def assemble(result: Placed) -> SSAValue:
        # The elements of a state that no node updates stay as they were.
        port, made = result.port, rows.of(result.ids)
        values = np.full(port.size, arguments.index(port.updates) if port.updates else 0)
        elements = np.arange(port.size)
        values[result.elements] = homes.value_of[made]
        elements[result.elements] = homes.element_of[made]
        return homes.collect(values, elements, tensor_type(port.shape, port.dtype))

    results = [assemble(result) for result in interface.results]
    block.add_ops(builder.ops)
    return make_module(block, signature, results)
