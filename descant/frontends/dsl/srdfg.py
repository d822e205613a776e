"""Graphs as PolyMath's `.srdfg` files.

A file names a Python class and function for each node. They are looked up here, never imported.
"""

import io
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from descant.dialects.dataflow import FUNCTIONS
from descant.frontends.dsl import declarations
from descant.frontends.dsl.declarations import Template, destination_of, placeholder
from descant.frontends.dsl.functions import REDUCTIONS
from descant.frontends.dsl.node import Node, no_open_graph, nodes_in
from descant.frontends.dsl.srdfg_schema import Kind, NodeMessage
from descant.frontends.dsl.translate import FUNCTION_OF, in_order
from descant.support.errors import DescantError, check_version
from descant.support.files import PathLike, reading, writing

VERSION = 1
"""Of what we add to the format: the kwargs `writes`, `root_shape`, `has_shape`; mixed lists."""

_PREFIX = "polymath.srdfg."
_BINARY = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor"}
_BINARY |= {"lt", "le", "gt", "ge", "eq", "ne"}
_OPERATORS = _BINARY | {"neg", "pos", "invert"}
_ARITY = {name: function.ARITY for name, function in FUNCTIONS.items()}
_ARITY |= {name: _ARITY[function] for name, function in FUNCTION_OF.items()}
_ARITY |= dict.fromkeys(_BINARY | {*REDUCTIONS, "index", "var_index"}, 2) | {"write": 3}
_ARITY |= dict.fromkeys(("pos", "rsqrt", "log2", "log10", "clip"), 1)
_CLASSES = {"input": declarations.input, "state": declarations.state, "temp": declarations.temp}
_CLASSES |= {"output": declarations.output, "param": declarations.parameter}
_DERIVED = ("domain", "target", "axes", "write_graph", "init_extras", "uid", "root_name", "layout")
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
    return f"nonlinear.{op_name}", f"{_PREFIX}nonlinear._{op_name}"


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
        into.module, into.uuid, into.graph_id = _PREFIX + module, next(self.uuids), graph_id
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
    encoder, message = _Encoder(graph), NodeMessage()
    with no_open_graph():
        encoder.node(message, graph, -1)
    for node in repeated:
        encoder.node(message.nodes.add(), node, message.uuid)
    with writing(path) as stream:
        stream.write(message.SerializeToString())


class _Decoder:
    def __init__(self, path: str):
        self.place = path, 0
        self.anywhere: dict[str, Node] = {}
        self.shapes: list[tuple[Node, Any, Mapping[str, Node]]] = []
        self.repeated: list[Node] = []

    def find(self, name: str | bytes, scope: Mapping[str, Node]) -> Node:
        text = name.decode(errors="replace") if isinstance(name, bytes) else name
        if (node := scope.get(text, self.anywhere.get(text))) is None:
            raise DescantError(f"it reads {text!r}, which no earlier node is called")
        return node

    def value(self, attribute: Any, scope: Mapping[str, Node], text_kind: Kind) -> Any:
        kind = attribute.type
        if not kind:
            # The oldest files do not say which field is meant.
            guesses = {"s": text_kind, "d": Kind.DOUBLE, "i32s": Kind.INTEGERS}
            kind = next((k for key, k in guesses.items() if getattr(attribute, key)), Kind.INTEGER)
        match kind:
            case Kind.NODE:
                return self.find(attribute.s, scope)
            case Kind.NODES:
                return [self.find(name, scope) for name in attribute.ss]
            case Kind.STRING:
                return attribute.s.decode(errors="replace")
            case Kind.STRINGS:
                return [text.decode(errors="replace") for text in attribute.ss]
            case Kind.INTEGER | Kind.DOUBLE | Kind.BOOL:
                return attribute.d if kind == Kind.DOUBLE else attribute.i32 or int(attribute.b)
            case Kind.INTEGERS | Kind.DOUBLES:
                return [*attribute.i32s, *attribute.ds]
            case Kind.ARRAY | Kind.ARRAYS:
                arrays = attribute.ndas if kind == Kind.ARRAYS else [attribute.nda]
                loaded = [_load_array(array.ndarray) for array in arrays]
                return loaded if kind == Kind.ARRAYS else loaded[0]
            case Kind.DOMAIN:
                return [self.value(part, scope, text_kind) for part in attribute.dom.domains]
            case Kind.MAP:
                return {e.key: self.value(e.value, scope, text_kind) for e in attribute.mapping}
            case _:
                raise DescantError(f"it has an attribute of the unknown type {kind}")

    def make(self, message: Any, graph: Node, scope: Mapping[str, Node]) -> Node:
        args = [self.value(arg, scope, Kind.NODE) for arg in message.args]
        kwargs = {
            entry.key: self.value(entry.value, scope, Kind.STRING)
            for entry in message.kwargs
            if entry.key not in _DERIVED
        }
        op_name, kind = message.op_name, message.module.rpartition(".")[2]
        plain = op_name.removeprefix("slice_").removeprefix("index_")
        is_graph = message.nodes and plain not in _ARITY
        if kind in ("placeholder", "parameter", *_CLASSES):
            role = str(kwargs.pop("type_modifier", kind))
            node = _CLASSES.get(role, placeholder)(message.name, type_modifier=role, graph=graph)
            self.shapes.append((node, message, scope))
        elif is_graph or (kind == "Node" and not args):
            node = Node(*args, name=message.name, op_name=op_name, graph=graph)
        elif plain in _ARITY and message.module.startswith(_PREFIX):
            _check_arguments(plain, args)
            op_name = op_name.removeprefix("index_")
            node = Node(*args, name=message.name, op_name=op_name, graph=graph)
        else:
            raise DescantError(f"{message.module} ({op_name}) is not supported")
        node.kwargs, node.place = kwargs | node.kwargs, self.place
        if plain == "write" and isinstance(tensor := destination_of(node), placeholder):
            tensor.record(node)
            # Recording suggests another name, which a later node of the file may have.
            node.set_name(message.name)
        return node

    def fill(self, graph: Node, message: Any, outer: ChainMap[str, Node]) -> None:
        scope = outer.new_child()
        for child in message.nodes:
            known = self.anywhere.get(child.name)
            if child.name in graph.nodes:
                self.repeated.append(graph.nodes[child.name])
                continue
            # A template and its caller both list the tensors that they share.
            if known is not None and known.op_name == child.op_name and "nodes." in child.module:
                continue
            try:
                node = self.make(child, graph, scope)
            except DescantError as error:
                raise DescantError(f"node {child.name!r}: {error}") from None
            scope[child.name] = self.anywhere[child.name] = node
            if (
                not isinstance(node, placeholder)
                and node.op_name.removeprefix("slice_") not in _ARITY
            ):
                self.fill(node, child, scope)

    def finish(self) -> None:
        """Shapes come last, since an output's may be computed after it is declared."""
        for node, message, scope in self.shapes:
            shape = [
                self.find(s.shape_id, scope) if s.shape_id else s.shape_const for s in message.shape
            ]
            is_one = len(shape) == 1 and isinstance(shape[0], int) and shape[0] == 1
            if node.kwargs.pop("has_shape", not is_one):
                node.set_shape(shape)


def _check_arguments(op_name: str, args: Sequence[Any]) -> None:
    lists = [op_name in REDUCTIONS, op_name in ("var_index", "write"), False][: _ARITY[op_name]]
    if [isinstance(arg, list) for arg in args] != lists or (
        op_name in REDUCTIONS and any(getattr(i, "op_name", "") != "index" for i in args[0])
    ):
        raise DescantError(f"these are not the arguments of a {op_name}")
    tensor = args[-1] if op_name == "write" else args[0]
    if op_name in ("var_index", "write") and not isinstance(tensor, Node):
        raise DescantError(f"a {op_name} needs a tensor")
    if op_name == "write" and not isinstance(destination_of(tensor), placeholder):
        raise DescantError("only a state, output or temp can be written")


def _load_array(data: bytes) -> Any:
    try:
        if (array := np.lib.format.read_array(io.BytesIO(data))).dtype.kind in "fiub":
            return array
    except Exception:  # numpy's header parser raises many kinds.
        pass
    raise DescantError("it holds an array that is damaged, or is not of numbers")


def read_srdfg(path: PathLike) -> tuple[Node, list[Node]]:
    """The graph, and the nodes that are stored a second time."""
    with reading(path) as stream:
        try:
            message = NodeMessage.FromString(stream.read())
        except DecodeError:
            message = NodeMessage()
        if not message.module.startswith(_PREFIX):
            raise DescantError("this is not an .srdfg file, or it is cut short")
        for entry in message.kwargs:
            if entry.key == "descant_version":
                check_version(entry.value.i32, VERSION, "Descant's .srdfg")
        decoder = _Decoder(str(path))
        with no_open_graph():
            graph = Node(name=message.name)
        graph.place = decoder.place
        decoder.fill(graph, message, ChainMap())
        decoder.finish()
        return graph, decoder.repeated
