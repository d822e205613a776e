"""Which nodes of a TABLA file make up which operand and result.

Our files say so in their header. In others it follows from the leaves' names and the structure.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from descant.backends.tabla.graph.header import read_header
from descant.backends.tabla.graph.names import has_bare_name, split_element
from descant.backends.tabla.graph.node_list import Leaf, NodeList
from descant.dialects.tabla.limits import LARGEST_ID, MAX_NODES
from descant.ir.signature import Port, Role
from descant.ir.types import MAX_RANK
from descant.support.arrays import FLOAT64, Array, DType, show_shape
from descant.support.errors import DescantError

_ROLES = {"state": Role.STATE, "model": Role.STATE, "param": Role.PARAM, "constant": Role.PARAM}


@dataclass(frozen=True)
class Placed:
    """An operand or result, the nodes that are its elements, and their row-major positions."""

    port: Port
    ids: Array
    elements: Array


@dataclass(frozen=True)
class Interface:
    dtype: DType
    operands: list[Placed]
    results: list[Placed]
    literal_ids: Array
    literals: Array


class _Elements:
    """The nodes named after one tensor."""

    def __init__(self) -> None:
        self.ids = array("q")
        self.indices = array("q")
        self.ranks: set[int] = set()

    def index_rows(self, name: str) -> Array:
        if len(self.ranks) > 1 or max(self.ranks, default=0) > MAX_RANK:
            raise DescantError(f"the elements of {name!r} differ in their number of indices")
        return np.array(self.indices).reshape(len(self.ids), max(self.ranks, default=0))

    def place(self, port: Port) -> Placed:
        rows, elements = self.index_rows(port.name), np.zeros(len(self.ids), np.int64)
        if self.ids and (rows.size or not has_bare_name(port.shape)):
            if rows.shape[1] != len(port.shape) or (rows >= port.shape).any():
                raise DescantError(
                    f"an element of {port.name!r} lies outside its shape, {show_shape(port.shape)}"
                )
            elements = np.ravel_multi_index(tuple(rows.T), port.shape)
        return Placed(port, np.array(self.ids), np.asarray(elements))


def _group(named: Iterable[tuple[int, str]], declared: Sequence[Port]) -> dict[str, _Elements]:
    bare = {port.name for port in declared if has_bare_name(port.shape)}
    known = {port.name for port in declared}
    groups: dict[str, _Elements] = defaultdict(_Elements)
    for id, text in named:
        name, index = (text, ()) if text in bare else split_element(text)
        while declared and name not in known and len(index) > 1 and text.endswith("]"):
            # The name itself ends like an index.
            name, index = f"{name}[{index[0]}]", index[1:]
        if index and max(index) > LARGEST_ID:
            raise DescantError(f"node {id}: the index of {text!r} is too large")
        group = groups[name]
        group.ids.append(id)
        group.indices.extend(index)
        group.ranks.add(len(index))
    return groups


def find_interface(nodes: NodeList) -> Interface:
    dtype, declared, results, defaults = read_header(nodes.header)
    names = {port.name for port in declared}
    leaves: dict[int, Leaf] = {}
    literals: dict[int, float] = {}
    for leaf in nodes.leaves:
        if leaf.text in names or (number := _literal(leaf)) is None:
            leaves[leaf.id] = leaf
        else:
            literals[leaf.id] = number
    groups = _group(((id, leaves[id].text) for id in sorted(leaves)), declared)
    if nodes.header is None:
        declared = [_infer(name, group, leaves) for name, group in groups.items()]
    elif stray := groups.keys() - names:
        raise DescantError(f"the leaf {min(stray)!r} is not one of the header's operands")
    operands = [
        _with_values(groups[port.name].place(port), leaves, port.name in defaults)
        for port in declared
    ]
    placed = _infer_results(nodes, operands) if nodes.header is None else _find(nodes, results)
    values = _numbers(list(literals.values()), dtype, "a literal")
    return Interface(dtype, operands, placed, np.array(list(literals), np.int64), values)


def _literal(leaf: Leaf) -> float | None:
    # PolyMath overwrites the role of a leaf that it copies to a temporary or an output.
    if leaf.role not in ("constant", "temp", "output"):
        return None
    for parse in (int, float):
        try:
            number = parse(leaf.text)
        except ValueError:
            continue
        return number if isinstance(number, int) or math.isfinite(number) else None
    return None


def _infer(name: str, group: _Elements, leaves: Mapping[int, Leaf]) -> Port:
    shape = tuple((group.index_rows(name).max(axis=0) + 1).tolist())
    if math.prod(shape) > max(MAX_NODES, len(group.ids)):
        raise DescantError(f"{name!r} would be {show_shape(shape)}, which is too large")
    roles = (_ROLES.get(leaves[id].role or "") for id in group.ids)
    return Port(name, next(filter(None, roles), Role.INPUT), shape, FLOAT64)


def _numbers(values: list[Any], dtype: DType, what: str) -> Array:
    try:
        with np.errstate(over="raise"):
            converted = np.array(values, dtype)
        if dtype.kind not in "iub" or converted.tolist() == values:
            return converted
    except (OverflowError, FloatingPointError, ValueError, TypeError):
        pass
    raise DescantError(f"the value of {what} does not fit in {dtype}")


def _with_values(operand: Placed, leaves: Mapping[int, Leaf], is_default: bool) -> Placed:
    port, values = operand.port, [leaves[id].value for id in operand.ids.tolist()]
    if None in values:
        return operand
    # Elements that have no node are never read, so any number will do for them.
    whole = np.broadcast_to(np.zeros((), port.dtype), port.shape)
    if values:
        whole = np.zeros(port.shape, port.dtype)
        whole.put(operand.elements, _numbers(values, port.dtype, repr(port.name)))
    port = replace(port, default=whole) if is_default else replace(port, example=whole)
    return replace(operand, port=port)


def _find(nodes: NodeList, declared: Sequence[Port]) -> list[Placed]:
    named = ((id, nodes.result_names.get(id, "")) for id in nodes.sink_parents or ())
    groups = _group(named, declared)
    results = [groups[port.name].place(port) for port in declared]
    for result in results:
        if not result.port.size == len(result.ids) == len(np.unique(result.elements)):
            raise DescantError(f"the sink lacks one node for each element of {result.port.name!r}")
    return results


def _infer_results(nodes: NodeList, operands: Sequence[Placed]) -> list[Placed]:
    """Updates take their weight's name. The format records no other, so the rest are `output`."""
    weight_of = {
        id: (operand.port, element)
        for operand in operands
        if operand.port.role is Role.STATE
        for id, element in zip(operand.ids.tolist(), operand.elements.tolist(), strict=True)
    }
    roles = {leaf.id: leaf.role for leaf in nodes.leaves} | nodes.roles
    parents = dict(zip(nodes.ids, zip(nodes.lhs, nodes.rhs, strict=True), strict=True))
    updates: dict[Port, dict[int, int]] = defaultdict(dict)
    outputs: list[int] = []
    for id in nodes.sink_parents or ():
        role = roles.get(id)
        weight = next((weight_of[p] for p in parents[id] if p in weight_of), None)
        if _ROLES.get(role or "") is Role.STATE and weight is not None:
            updates[weight[0]][weight[1]] = id
            # A second write to the weight reads this one.
            weight_of[id] = weight
        elif role != "temp":
            outputs.append(id)
    results = [
        Placed(
            Port(port.name, Role.STATE, port.shape, FLOAT64, updates=port.name),
            np.array(list(updates[port].values())),
            np.array(list(updates[port])),
        )
        for port in (operand.port for operand in operands)
        if port in updates
    ]
    if outputs:
        port = Port("output", Role.OUTPUT, (len(outputs),), FLOAT64)
        results.append(Placed(port, np.array(outputs), np.arange(len(outputs))))
    return results
