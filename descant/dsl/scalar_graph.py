"""A lowered graph whose nodes all exist: one read from a file, or copied for a pass to edit.

It runs as any TABLA file does. The node that yields a result lists the keys that it writes in
`kwargs["writes"]`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.graph.header import VERSION
from descant.backends.tabla.graph.node_list import NodeList
from descant.backends.tabla.graph.raise_to_ir import raise_to_ir
from descant.backends.tabla.graph.table import FIRST_ID, SINK, SOURCE
from descant.dialects.tabla.opcodes import Opcode
from descant.frontends.dsl.declarations import placeholder
from descant.frontends.dsl.keys import Elements, group_keys, make_key, split_key
from descant.frontends.dsl.node import Node, no_open_graph, nodes_in
from descant.frontends.dsl.program import argument_value
from descant.frontends.dsl.translate import in_order
from descant.ir.evaluate import Evaluator
from descant.ir.signature import Signature, main_function
from descant.support.arrays import Array
from descant.support.errors import DescantError, listing

OP_NAMES = {opcode: opcode.name.lower() for opcode in Opcode}
OP_NAMES |= {Opcode.DIV: "truediv", Opcode.PASS: "pos"}
_SPELLINGS = {op_name: opcode.spelling for opcode, op_name in OP_NAMES.items()}
_WATCHED = "watched"


class ScalarGraph(Node):
    left_whole = False
    """Whether some of its nodes are not scalars, so that it can be inspected but not run."""

    def __init__(self, name: str):
        with no_open_graph():
            super().__init__(name=name)

    @staticmethod
    def adopt(graph: Node, repeated: Sequence[Node], was_in_order: bool = True) -> "ScalarGraph":
        """Take over the nodes of a file. Unless Descant wrote it, repeated nodes are results."""
        result = ScalarGraph(graph.name)
        result.nodes, result.place = graph.nodes, graph.place
        for node in graph.nodes.values():
            node.graph = result
        if not any("writes" in node.kwargs for node in graph.nodes.values()):
            _tie_results(graph, repeated, was_in_order)
        return result

    def results(self) -> dict[str, Node]:
        """The node that each state or output key ends up with."""
        if self.left_whole:
            raise self.fault(
                "after a pass, a graph with operations left whole cannot be run or saved"
            )
        return {key: node for node in self.nodes.values() for key in node.kwargs.get("writes", ())}

    def module(self) -> ModuleOp:
        return _to_module(self, self.results())

    def evaluate(self, keys: Sequence[str | Node], values: Mapping[str, Any]) -> list[Any]:
        results = self.results()
        found = [self.nodes[find_key(getattr(key, "name", str(key)), self.nodes)] for key in keys]
        watched = {
            make_key(_WATCHED, (position,)): results.get(node.name, node)
            for position, node in enumerate(found)
        }
        function = main_function(_to_module(self, watched))
        given = group_keys(values, ())
        indices: dict[str, list[tuple[int, ...]]] = defaultdict(list)
        for node in in_order(watched.values()):
            if isinstance(node, placeholder):
                name, index = split_key(node.name)
                indices[name].append(index)
        arrays: list[Array] = []
        for port in Signature.of(function).arguments:
            needed = np.array(
                [np.ravel_multi_index(i, port.shape) if i else 0 for i in indices[port.name]]
            )
            known = given if port.example is None else {port.name: port.example} | given
            arrays.append(
                argument_value(self, port, known, needed) if needed.size else np.zeros(port.shape)
            )
        return [value for array in Evaluator.of(function)(*arrays) for value in array.reshape(-1)]


def find_key(key: str, keys: Collection[str]) -> str:
    """A tensor of one element, and a full reduction, go by two keys: `h` and `h/h(4,)`."""
    name, index = split_key(key)
    if key in keys or (index == (0,) and name in keys):
        return key if key in keys else name
    joints = [other for other in keys if other.startswith(f"{key}/{key}(")]
    if joints and (len(joints) == 1 or any(split_key(joints[0])[1])):
        return joints[-1]
    raise DescantError(f"there is no node {key!r}; there are {listing(keys)}")


def is_lowered(graph: Node, repeated: Sequence[Node]) -> bool:
    nodes = graph.nodes.values()
    return all(
        not node.nodes and node.op_name not in ("index", "var_index", "write") for node in nodes
    ) and (bool(repeated) or any(split_key(node.name)[1] for node in nodes))


def _tie_results(graph: Node, repeated: Sequence[Node], was_in_order: bool) -> None:
    """PolyMath records no destination: an update reads its weight, and outputs come in order."""
    weights = {node: node.name for node in graph.nodes.values() if node.op_name == "state"}
    outputs = [node for node in graph.nodes.values() if node.op_name == "output"]
    marked = [n for n in graph.nodes.values() if n.args and n.kwargs.get("children") == [SINK]]
    if not was_in_order:
        repeated = list(filter(set(repeated).__contains__, graph.nodes.values()))
    others: list[Node] = []
    for node in repeated or marked:
        role = node.kwargs.get("tabla_dtype")
        weight = next((arg for arg in nodes_in(node.args) if arg in weights), None)
        if role is None and weight is not None and weight.kwargs.get("write_count", 1):
            role = "state"
        if role == "state" and weight is not None:
            weights[node] = weights[weight]
            node.kwargs["writes"] = [weights[node]]
        elif role != "temp":
            others.append(node)
    if len(others) < len(outputs):
        raise DescantError(f"it has {len(outputs)} output elements, but writes {len(others)}")
    if outputs and len(others) > 1 and not was_in_order:
        raise DescantError("its nodes are out of order, and only their order ties them to outputs")
    for output, node in zip(outputs, others[len(others) - len(outputs) :], strict=True):
        node.kwargs.setdefault("writes", []).append(output.name)


def _ports(keys: Mapping[str, str], leaves: Mapping[str, Node]) -> list[dict[str, Any]]:
    """Header entries for the tensors that these keys, with these roles, are elements of."""
    tensors: dict[tuple[str, str], Elements] = defaultdict(Elements)
    for key, role in keys.items():
        name, index = split_key(key)
        tensors[name, role].indices.append(index)
        if key in leaves and isinstance(whole := leaves[key].kwargs.get("root_shape"), list):
            tensors[name, role].indices.append(tuple(size - 1 for size in whole))
    return [
        {"name": name, "role": role, "shape": elements.shape, "type": "float64"}
        for (name, role), elements in tensors.items()
    ]


def _element(key: str) -> str:
    name, index = split_key(key)
    return f"{name}{index or ''}"


def _to_module(graph: ScalarGraph, results: Mapping[str, Node]) -> ModuleOp:
    leaves = {n.name: n for n in graph.nodes.values() if isinstance(n, placeholder)}
    roles = {key: leaf.type_modifier for key, leaf in leaves.items()}
    operands = {key: role for key, role in roles.items() if role not in ("output", "temp")}
    written = {split_key(key)[0] for key in results}
    untouched = {k: leaves[k] for k in operands if split_key(k)[0] in written and k not in results}
    results = {**results, **untouched}

    listed: list[dict[str, Any]] = []
    ids: dict[Any, int] = {}

    def add(operation: str, parents: list[int], **keys: Any) -> int:
        listed.append({"id": FIRST_ID + len(listed), "operation": operation, "parents": parents})
        listed[-1] |= keys
        return listed[-1]["id"]

    def id_of(arg: Any) -> int:
        if not isinstance(arg, Node | int | float):
            raise graph.fault(f"a lowered node takes nodes and numbers, not {arg!r}")
        key = id(arg) if isinstance(arg, Node) else repr(float(arg))
        if key not in ids:
            ids[key] = add(str(key), [SOURCE], dataType="constant")
        return ids[key]

    defaults: set[str] = set()
    for node in in_order([*(leaves[key] for key in operands), *results.values()]):
        if isinstance(node, placeholder) and node.name in operands:
            value = node.kwargs.get("computed", node.default)
            defaults.update([] if node.default is None else [split_key(node.name)[0]])
            value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
            ids[id(node)] = add(_element(node.name), [SOURCE], value=value)
        elif isinstance(node, placeholder):
            ids[id(node)] = id_of(0)
        elif node.op_name == "cast" and "float" in str(node.kwargs.get("np_dtype")):
            ids[id(node)] = id_of(node.args[0])
        elif node.op_name in _SPELLINGS:
            ids[id(node)] = add(_SPELLINGS[node.op_name], [id_of(arg) for arg in node.args])
        else:
            raise node.fault(f"{node.name!r}: TABLA has no {node.op_name}")

    sink: list[int] = []
    for key, node in results.items():
        entry = listed[id_of(node) - FIRST_ID]
        if "result" in entry or entry["parents"] == [SOURCE]:
            entry = listed[add(Opcode.PASS.spelling, [entry["id"]]) - FIRST_ID]
        entry["result"] = _element(key)
        sink.append(entry["id"])
    header = {
        "version": VERSION,
        "type": "float64",
        "operands": [
            port | {"default": port["name"] in defaults} for port in _ports(operands, leaves)
        ],
        "results": [
            port | ({"updates": port["name"]} if port["role"] == "state" else {})
            for port in _ports({key: roles.get(key, "output") for key in results}, {})
        ],
    }
    nodes = NodeList()
    nodes.extend([{"id": SOURCE, "operation": "source", "parents": [], "descant": header}])
    nodes.extend([{"id": SINK, "operation": "sink", "parents": sink}, *listed])
    return raise_to_ir(nodes)
