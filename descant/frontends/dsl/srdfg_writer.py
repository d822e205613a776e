"""Writing graphs as PolyMath's `.srdfg` files."""

import io
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from descant.frontends.dsl.declarations import Template, destination_of, placeholder
from descant.frontends.dsl.functions import REDUCTIONS
from descant.frontends.dsl.node import Node, no_open_graph, nodes_in
from descant.frontends.dsl.srdfg_schema import BINARY, PREFIX, VERSION, Kind, NodeMessage
from descant.frontends.dsl.translate import in_order
from descant.support.errors import DescantError, blaming
from descant.support.files import MAX_OPS, PathLike, check_nodes, writing

_OPERATORS = BINARY | {"neg", "pos", "invert"}
_INT32 = range(-(2**31), 2**31)


def _python_names(node: Node) -> tuple[str, str | None]:
    """The class and function that PolyMath has for a node."""
    op_name = node.op_name.removeprefix("slice_")
    if isinstance(node, placeholder) or op_name == "write":
        return f"nodes.{op_name}", None
    if node.nodes or isinstance(node, Template) or not node.args:
        return "base.Node", None
    if op_name in ("index", "var_index"):
        return "index.index" if op_name == "index" else "base.var_index", None
    if op_name in REDUCTIONS:
        return f"group_nodes.{op_name}", f"numpy.{op_name}"
    if op_name in _OPERATORS:
        kind = "func_op" if op_name == node.op_name else "slice_op"
        return f"base.{kind}", f"_operator.{op_name}"
    return f"nonlinear.{op_name}", f"{PREFIX}nonlinear._{op_name}"


class _Encoder:
    def __init__(self, graph: Node):
        self.uuids = count(1)
        # The file refers to nodes by name, so two uses of one template need different names.
        self.names = {node: name for name, node in graph.by_name().items()}
        taken = set(self.names.values())
        for node in list(graph.walk())[1:]:
            if node not in self.names:
                spare = (f"{node.name}_{n}" for n in count(len(taken)))
                self.names[node] = next(name for name in spare if name not in taken)
                taken.add(self.names[node])
        for node in in_order(self.names):
            if node not in self.names:
                raise node.fault(f"{node.name!r} is used, but is not a node of {graph.name!r}")
        self.domains: dict[Node, list[Node]] = {}

    def attribute(self, into: Any, value: Any) -> None:
        items = list(value) if isinstance(value, list | tuple) else None
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, Node):
            into.type, into.s = Kind.NODE, self.names[value].encode()
        elif isinstance(value, str):
            into.type, into.s = Kind.STRING, value.encode()
        elif isinstance(value, int) and value in _INT32:
            into.type, into.i32 = Kind.INTEGER, int(value)
        elif isinstance(value, int | float):
            into.type, into.d = Kind.DOUBLE, value
        elif isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            into.type, into.nda.ndarray = Kind.ARRAY, buffer.getvalue()
        elif items is None:
            raise DescantError(f"a {type(value).__name__} cannot be stored in an .srdfg file")
        elif all(isinstance(item, Node) for item in items):
            into.type = Kind.NODES
            into.ss.extend(self.names[item].encode() for item in items)
        elif all(isinstance(item, str) for item in items):
            into.type = Kind.STRINGS
            into.ss.extend(item.encode() for item in items)
        elif all(isinstance(item, int) and item in _INT32 for item in items):
            into.type = Kind.INTEGERS
            into.i32s.extend(items)
        else:
            self.mixed(into, items)

    def mixed(self, into: Any, items: Sequence[Any]) -> None:
        into.type = Kind.DOMAIN
        into.dom.SetInParent()
        for item in items:
            self.attribute(into.dom.domains.add(), item)

    def free_indices(self, node: Node) -> list[Node]:
        sources = node.args[1] if node.op_name in ("var_index", "write") else node.args
        found = {index: None for arg in nodes_in(sources) for index in self.domains.get(arg, ())}
        if node.op_name in REDUCTIONS:
            return [index for index in found if index not in set(node.args[0])]
        return [node] if node.op_name == "index" else list(found)

    def node(self, into: Any, node: Node, graph_id: int) -> None:
        module, target = _python_names(node)
        into.name, into.op_name = self.names.get(node, node.name), node.op_name
        into.module, into.uuid, into.graph_id = PREFIX + module, next(self.uuids), graph_id
        for size in node.shape:
            if isinstance(size, Node):
                into.shape.add(shape_id=self.names[size])
            else:
                into.shape.add(shape_const=int(size))
        for arg in node.args:
            self.attribute(into.args.add(), arg)
        kwargs: dict[str, Any] = {"target": target, **node.kwargs}
        if isinstance(node, placeholder):
            kwargs |= {"root_name": kwargs.get("root_name", into.name)}
            kwargs |= {"has_shape": node.has_shape if node.shape == (1,) else None}
        elif module != "base.Node":
            domain = self.free_indices(node)
            self.domains[node] = [] if node.op_name == "write" else domain
            self.mixed(into.kwargs.add(key="domain").value, domain)
            if node.op_name == "write":
                kwargs |= {"alias": self.names[destination_of(node)]}
                kwargs |= {"write_graph": [node.root().name]}
        if graph_id < 0:
            kwargs["descant_version"] = VERSION
        for key, value in kwargs.items():
            if value is not None:
                self.attribute(into.kwargs.add(key=key).value, value)
        # A pass may have added a node after its user.
        children = set(node.nodes.values())
        for child in filter(children.__contains__, in_order(node.nodes.values())):
            self.node(into.nodes.add(), child, into.uuid)


def write_srdfg(graph: Node, path: PathLike, repeated: Sequence[Node] = ()) -> None:
    """`repeated` are the results of a lowered graph, which the format stores a second time."""
    with blaming(path):
        check_nodes(sum(1 for _ in graph.walk()) - 1 + len(repeated), MAX_OPS)
    encoder, message = _Encoder(graph), NodeMessage()
    with no_open_graph():
        encoder.node(message, graph, -1)
    for node in repeated:
        encoder.node(message.nodes.add(), node, message.uuid)
    with writing(path) as stream:
        stream.write(message.SerializeToString())
