"""Reading PolyMath's `.srdfg` files.

A file names a Python class and function for each node. They are looked up here, never imported.
"""

import io
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from descant.dialects.dataflow import FUNCTIONS
from descant.frontends.dsl import declarations
from descant.frontends.dsl.declarations import destination_of, placeholder
from descant.frontends.dsl.functions import REDUCTIONS
from descant.frontends.dsl.node import Node, no_open_graph
from descant.frontends.dsl.program import normalize
from descant.frontends.dsl.srdfg_order import put_in_order
from descant.frontends.dsl.srdfg_schema import BINARY, DERIVED, PREFIX, VERSION, Kind, NodeMessage
from descant.frontends.dsl.translate import FUNCTION_OF, size_parameters
from descant.support.errors import DescantError, check_version, listing
from descant.support.files import MAX_OPS, PathLike, check_nodes, reading
from descant.support.protobufs import parse

_ARITY = {name: function.ARITY for name, function in FUNCTIONS.items()}
_ARITY |= {name: _ARITY[function] for name, function in FUNCTION_OF.items()}
_ARITY |= dict.fromkeys(BINARY | {*REDUCTIONS, "index", "var_index"}, 2) | {"write": 3}
_ARITY |= dict.fromkeys(("pos", "rsqrt", "log2", "log10", "clip", "constant"), 1)
_LISTS_OF = {"writes": str, "root_shape": int, "children": int}
_PLAIN = {"has_shape": int, "write_count": int, "tabla_dtype": str, "np_dtype": str}
_CLASSES = {"input": declarations.input, "state": declarations.state, "temp": declarations.temp}
_CLASSES |= {"output": declarations.output, "param": declarations.parameter}
_LAYERS = tuple(
    f"{PREFIX}templates.{module}."
    for module in ("dnn", "fused_dnn", "gradient_defs", "math", "tensor_transformations")
)


class _UnknownName(DescantError):
    pass


class _Decoder:
    def __init__(self, path: str):
        self.place = path, 0
        self.anywhere: dict[str, Node] = {}
        self.shapes: list[tuple[Node, Any, Mapping[str, Node]]] = []
        self.repeated: list[Node] = []

    def find(self, name: str | bytes, scope: Mapping[str, Node]) -> Node:
        text = name.decode(errors="replace") if isinstance(name, bytes) else name
        if (node := scope.get(text, self.anywhere.get(text))) is None:
            raise _UnknownName(f"it reads {text!r}, which no node is called")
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
            if entry.key not in DERIVED
        }
        _check_keywords(kwargs)
        op_name, kind = message.op_name, message.module.rpartition(".")[2]
        plain = op_name.removeprefix("slice_").removeprefix("index_")
        is_graph = message.nodes and plain not in _ARITY
        if kind in ("placeholder", "parameter", *_CLASSES):
            role = str(kwargs.pop("type_modifier", kind))
            node = _CLASSES.get(role, placeholder)(message.name, type_modifier=role, graph=graph)
            self.shapes.append((node, message, scope))
        elif is_graph or (kind == "Node" and not args):
            node = Node(*args, name=message.name, op_name=op_name, graph=graph)
        elif plain in _ARITY and message.module.startswith(PREFIX):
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
                error.args = (f"node {child.name!r}: {error}",)
                raise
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


def _check_keywords(kwargs: Mapping[str, Any]) -> None:
    for key, value in kwargs.items():
        if key in _LISTS_OF:
            fits = isinstance(value, list) and all(type(x) is _LISTS_OF[key] for x in value)
        else:
            fits = isinstance(value, _PLAIN.get(key, object))
        if not fits:
            raise DescantError(f"its {key!r} holds the wrong kind of value")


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


def _count(message: Any) -> int:
    return len(message.nodes) + sum(_count(child) for child in message.nodes if child.nodes)


class Stored(NamedTuple):
    graph: Node
    repeated: list[Node]
    """The nodes that are stored a second time."""
    was_in_order: bool


def _decode(message: Any, path: str, was_in_order: bool) -> Stored:
    decoder = _Decoder(path)
    with no_open_graph():
        graph = Node(name=message.name)
    graph.place = decoder.place
    decoder.fill(graph, message, ChainMap())
    decoder.finish()
    return Stored(graph, decoder.repeated, was_in_order)


def _decode_in_any_order(message: Any, path: str) -> Stored:
    try:
        return _decode(message, path, was_in_order=True)
    except _UnknownName:
        # Sort only after a failure: where two graphs use one name, the file's order says which is
        # meant.
        put_in_order(message)
    return _decode(message, path, was_in_order=False)


def _layers(message: Any) -> Iterator[str]:
    for child in message.nodes:
        yield from [child.op_name] if child.module.startswith(_LAYERS) else _layers(child)


def _decode_network(message: Any, path: str, layers: Sequence[str]) -> Stored:
    """Some layers are spelt out in index notation. Others mean something only to PolyMath."""
    try:
        stored = _decode_in_any_order(message, path)
        if all(
            getattr(size, "default", None) is not None for size in size_parameters(stored.graph)
        ):
            normalize(stored.graph, {})
    except DescantError:
        raise DescantError(
            f"this is a neural network of PolyMath's layers ({listing(layers)}), which Descant "
            "cannot read; load the ONNX file that it was made from"
        ) from None
    return stored


def read_srdfg(path: PathLike) -> Stored:
    with reading(path) as stream:
        message = parse(NodeMessage, stream.read(), [NodeMessage.NODES_FIELD_NUMBER], MAX_OPS)
        if message is None or not message.module.startswith(PREFIX):
            raise DescantError("this is not an .srdfg file, or it is cut short")
        for entry in message.kwargs:
            if entry.key == "descant_version":
                check_version(entry.value.i32, VERSION, "Descant's .srdfg")
        check_nodes(_count(message), MAX_OPS)
        if layers := [*dict.fromkeys(_layers(message))]:
            return _decode_network(message, str(path), layers)
        return _decode_in_any_order(message, str(path))
