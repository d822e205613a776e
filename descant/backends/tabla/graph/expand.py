"""From `tabla` ops to the node table.

Each tensor becomes an array of node ids. Wiring ops move the ids, and the others append nodes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.backends.tabla.graph.table import NodeTable, Segment
from descant.backends.tabla.graph.table_builder import TableBuilder
from descant.dialects.tabla.alu import alu_of
from descant.dialects.tabla.limits import MAX_NODES, check_node_count, check_size
from descant.dialects.tabla.nodes import NodesOp, TreeOp
from descant.dialects.tabla.wiring import WireOp
from descant.ir.constants import ConstantBase
from descant.ir.movement import MovesElements
from descant.ir.op import TensorOp
from descant.ir.origin import Origin, describe
from descant.ir.signature import Port, Role, Signature, returned_values
from descant.ir.types import dtype_of
from descant.support.arrays import FLOAT32, FLOAT64, INT32, INT64, Array, DType, kind_of
from descant.support.errors import DescantError, warn


def build_table(
    function: FuncOp, max_nodes: int = MAX_NODES, *, simplify: bool = False
) -> NodeTable:
    """With `simplify`, single nodes that multiply by a literal 0 or 1, or add 0, are left out."""
    check_size(function, max_nodes)
    signature, ops = Signature.of(function), list(function.body.ops)[:-1]
    origins = [Origin(), *map(Origin.of, ops)]
    graph, alu = TableBuilder(number_type(function), len(origins)), alu_of(function)
    updated = {port.updates for port in signature.results}

    ids: dict[SSAValue, Array] = {}
    for argument, port in zip(function.args, signature.arguments, strict=True):
        if argument.first_use or port.name in updated:
            ids[argument] = graph.add_leaves(port)
    weights = [op for op in ops if isinstance(op, ConstantBase) and op.weight is not None]
    weight_ports = _weight_ports(weights, signature)
    for port in weight_ports:
        graph.add_leaves(port)
    names = _Names([*signature.arguments, *weight_ports], origins)

    for position, op in enumerate(ops, 1):
        operands = [ids[operand] for operand in op.operands]
        match op:
            case ConstantBase(weight=None) if alu is None:
                made = graph.add_literals(op.value.array)
            case ConstantBase(weight=None):
                first, graph.origin = len(graph.segments), position
                made = graph.add_words(op.value.array)
                graph.segments[first:] = [
                    x if x.opcode is None else replace(x, name=names.claim("literal"))
                    for x in graph.segments[first:]
                ]
            case ConstantBase() if op.weight is not None:
                made = graph.leaves[op.weight.data]
            case MovesElements():
                made = op.move(*operands)
            case NodesOp():
                first, graph.origin = len(graph.segments), position
                made = op.expand(graph.add_simplified if simplify else graph.add_nodes, operands)
                graph.segments[first:] = names.rename(graph.segments[first:], op, origins[position])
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
        [replace(s, name=names.claim("result")) if s.is_added else s for s in graph.segments],
        graph.parents(),
        graph.results,
        origins,
        graph.origin_ids(),
        alu,
    )


def number_type(function: FuncOp) -> DType:
    """The narrowest of four types that holds every leaf and node."""
    if alu_of(function) is not None:
        return INT32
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
    """A single number is a `param`, held with the constants, and a tensor is a `state`."""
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
    """Distinct names for segments. The intermediate results of `h` are `h.1`, `h.2` and so on."""

    def __init__(self, operands: Sequence[Port], origins: Sequence[Origin]):
        self.taken = {port.name for port in operands}
        self.reserved = {origin.tensor for origin in origins}
        self.suffixes = Counter[str]()

    def claim(self, base: str, *, is_owner: bool = False) -> str:
        name = base
        while name in self.taken or (name in self.reserved and not is_owner):
            self.suffixes[base] += 1
            name, is_owner = f"{base}.{self.suffixes[base]}", False
        self.taken.add(name)
        return name

    def rename(self, segments: Sequence[Segment], op: NodesOp, origin: Origin) -> list[Segment]:
        base = origin.tensor or origin.node or op.result.name_hint or op.name.split(".")[1]
        last = self.claim(base, is_owner=bool(origin.tensor))
        if isinstance(op, TreeOp) and not op.shape and op.node_count() == op.terms - 1:
            # As in PolyMath, the additions of a full sum are numbered by their place in the queue.
            renamed, first = [], op.terms
            for segment in segments:
                elements = segment.elements_of(segment.start, segment.stop) + first
                shape, first = (2 * op.terms - 1,), first + segment.shape[0]
                renamed.append(replace(segment, name=last, shape=shape, elements=elements))
        else:
            renamed = [replace(segment, name=self.claim(base)) for segment in segments[:-1]]
            renamed += [replace(segment, name=last) for segment in segments[-1:]]
        return renamed
