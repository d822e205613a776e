"""From `tabla` ops to the node table.

Each tensor becomes an array of node ids. Wiring ops move the ids, and the others append nodes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.backends.tabla.table import FIRST_ID, SINK, SOURCE, NodeTable, Segment
from descant.dialects.core.op import ConstantBase, MovesElements, TensorOp
from descant.dialects.core.origin import Origin, describe
from descant.dialects.core.signature import Port, Role, Signature, returned_values
from descant.dialects.core.types import dtype_of
from descant.dialects.tabla.limits import MAX_NODES, check_node_count, check_size
from descant.dialects.tabla.machine import machine_of
from descant.dialects.tabla.nodes import ALU_OPS, NodesOp, TreeOp
from descant.dialects.tabla.opcodes import Opcode
from descant.dialects.tabla.wiring import WireOp
from descant.support.arrays import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Array,
    DType,
    Shape,
    kind_of,
    widen,
    without_repeats,
)
from descant.support.errors import DescantError, warn


def build_table(
    function: FuncOp, max_nodes: int = MAX_NODES, *, simplify: bool = False
) -> NodeTable:
    """With `simplify`, single nodes that multiply by a literal 0 or 1, or add 0, are left out."""
    check_size(function, max_nodes)
    signature, ops = Signature.of(function), list(function.body.ops)[:-1]
    graph = _Graph(_number_type(function))
    updated = {port.updates for port in signature.results}

    ids: dict[SSAValue, Array] = {}
    for argument, port in zip(function.args, signature.arguments, strict=True):
        if argument.first_use or port.name in updated:
            ids[argument] = graph.add_leaves(port)
    weights = [op for op in ops if isinstance(op, ConstantBase) and op.weight is not None]
    weight_ports = _weight_ports(weights, signature)
    for port in weight_ports:
        graph.add_leaves(port)
    names = _Names([*signature.arguments, *weight_ports], ops)

    for op in ops:
        operands = [ids[operand] for operand in op.operands]
        match op:
            case ConstantBase(weight=None):
                made = graph.add_literals(op.value.array)
            case ConstantBase() if op.weight is not None:
                made = graph.leaves[op.weight.data]
            case MovesElements():
                made = op.move(*operands)
            case NodesOp():
                first = len(graph.segments)
                made = op.expand(graph.add_simplified if simplify else graph.add_nodes, operands)
                graph.segments[first:] = names.rename(graph.segments[first:], op)
            case _:
                raise DescantError(f"{describe(op)}: {op.name} has no place in a TABLA graph")
        ids[op.results[0]] = np.asarray(made)

    graph.results = [ids[value].flatten() for value in returned_values(function)]
    del ids
    graph.finish_results(signature.results)
    check_node_count(graph.count, max_nodes)
    return NodeTable(
        graph.dtype,
        [*signature.arguments, *weight_ports],
        signature.results,
        [
            s if s.name or not s.opcode else replace(s, name=names.claim("result"))
            for s in graph.segments
        ],
        graph.parents(),
        graph.results,
        machine_of(function),
    )


def _number_type(function: FuncOp) -> DType:
    """The narrowest of four types that holds every leaf and node."""
    ops = [op for op in function.body.ops if isinstance(op, TensorOp)]
    leaves = [argument for argument in function.args if argument.first_use]
    dtypes = {*map(dtype_of, leaves), *(op.dtype for op in ops if not op.only_moves())}
    if np.dtype(np.uint64) in dtypes:
        raise DescantError("TABLA's numbers are signed, and cannot hold a uint64")
    is_real = any(kind_of(dtype) == "f" for dtype in dtypes)
    narrow, wide = (FLOAT32, FLOAT64) if is_real else (INT32, INT64)
    chosen = narrow if all(dtype == narrow or dtype.itemsize < 4 for dtype in dtypes) else wide
    for op in ops:
        # Narrow integers are only ever compared and chosen between.
        inexact = kind_of(op.dtype) == "f" or op.dtype.itemsize >= 4
        if (isinstance(op, NodesOp) and inexact and op.dtype != chosen) or (
            isinstance(op, WireOp) and op.rounds
        ):
            warn(
                f"{describe(op)} rounds or wraps to {op.dtype}, but a TABLA graph has one type, "
                f"here {chosen}; results can differ where that rounding matters"
            )
            break
    return chosen


def _weight_ports(weights: Sequence[ConstantBase], signature: Signature) -> list[Port]:
    """A single number goes to the machine's meta memory, and a tensor to its weight memory."""
    ports: dict[str, Port] = {}
    arguments = {port.name for port in signature.arguments}
    for op in weights:
        assert op.weight is not None
        name, array = op.weight.data, op.value.array
        role = Role.PARAM if array.size == 1 else Role.STATE
        known = ports.setdefault(name, Port(name, role, op.shape, op.dtype, array)).default
        if name in arguments or not (known is array or np.array_equal(np.asarray(known), array)):
            raise DescantError(f"two different operands are named {name!r}")
    return list(ports.values())


class _Names:
    """Distinct names for segments. What leads up to `h` is called `h.1`, `h.2` and so on."""

    def __init__(self, operands: Sequence[Port], ops: Sequence[Operation]):
        self.taken = {port.name for port in operands}
        self.reserved = {Origin.of(op).tensor for op in ops}
        self.suffixes = Counter[str]()

    def claim(self, base: str, *, is_owner: bool = False) -> str:
        name = base
        while name in self.taken or (name in self.reserved and not is_owner):
            self.suffixes[base] += 1
            name, is_owner = f"{base}.{self.suffixes[base]}", False
        self.taken.add(name)
        return name

    def rename(self, segments: Sequence[Segment], op: NodesOp) -> list[Segment]:
        origin = Origin.of(op)
        base = origin.tensor or origin.node or op.result.name_hint or op.name.split(".")[1]
        last = self.claim(base, is_owner=bool(origin.tensor))
        if isinstance(op, TreeOp) and not op.shape and op.node_count() == op.terms - 1:
            # As in PolyMath, the joints of a full sum go by their place in the queue.
            renamed, first = [], op.terms
            for segment in segments:
                elements = segment.elements_of(segment.start, segment.stop) + first
                shape, first = (2 * op.terms - 1,), first + segment.shape[0]
                renamed.append(replace(segment, name=last, shape=shape, elements=elements))
        else:
            renamed = [replace(segment, name=self.claim(base)) for segment in segments[:-1]]
            renamed += [replace(segment, name=last) for segment in segments[-1:]]
        return [replace(segment, maker=origin.node) for segment in renamed]


class _Graph:
    """A node table under construction."""

    def __init__(self, dtype: DType):
        self.dtype = dtype
        self.count = FIRST_ID
        self.segments: list[Segment] = []
        self.leaves: dict[str, Array] = {}
        self.results: list[Array] = []
        self._parents = [np.zeros((2, FIRST_ID), np.int32)]
        self._literals: dict[float | None, int] = {}

    def _append(self, segment: Segment, *operands: Array) -> Array:
        size = segment.stop - segment.start
        if size:
            parents = np.zeros((2, *segment.shape), np.int32)
            for row, operand in enumerate(operands):
                parents[row] = operand
            self._parents.append(parents.reshape(2, size))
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
        """This reaches what no array op can, such as the products with a convolution's padding."""
        identity = self._literals.get(ALU_OPS[opcode].IDENTITY)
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

    def parents(self) -> Array:
        if len(self._parents) > 1:
            self._parents = [np.concatenate(self._parents, axis=1)]
        return self._parents[0]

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
                opcode = Opcode.PASS if code < 0 else _OPCODES[code]
                sources = [originals[chosen]] if code < 0 else parents[:, originals[chosen]]
                ids[chosen] = self.add_nodes(opcode, *sources[: opcode.arity])
        if self.count > before:
            self._prune([])

    def _start_from_weight(self, port: Port, ids: Array) -> None:
        """The back end stores an update over its first operand, so that must be the weight."""
        weights, parents = self.leaves[port.updates or ""].reshape(-1), self.parents()
        lhs, rhs = parents[:, ids]
        wrong = (lhs != weights) & (ids != weights)
        if not wrong.any():
            return
        add, codes = self.add_nodes, self._codes()[ids]
        for code, opcode in enumerate(_OPCODES):
            if opcode.commutes:
                swap = wrong & (rhs == weights) & (codes == code)
                ids[swap] = add(opcode, rhs[swap], lhs[swap])
                wrong &= ~swap
        if wrong.any() and self.dtype.kind == "f":
            warn(
                f"TABLA updates a weight by an operation on it, so the new value v of "
                f"{port.updates!r} is stored as w - (w - v), which loses a v much smaller than w; "
                "write the update as w - step, or make it a plain output"
            )
        ids[wrong] = add(Opcode.SUB, weights[wrong], add(Opcode.SUB, weights[wrong], ids[wrong]))

    def _codes(self) -> Array:
        """Each node's place in `_OPCODES`, or -1."""
        codes = np.full(self.count, -1, np.int8)
        for segment in self.segments:
            if segment.opcode is not None:
                codes[segment.ids] = _OPCODES.index(segment.opcode)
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


_OPCODES = list(Opcode)
