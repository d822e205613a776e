"""Whole programs: binding their sizes, evaluating them, and making a module of them."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.frontends.dsl.declarations import Template, destination_of, placeholder
from descant.frontends.dsl.functions import REDUCTIONS
from descant.frontends.dsl.keys import Elements, group_keys, split_key
from descant.frontends.dsl.node import Node
from descant.frontends.dsl.terms import Affine, Term, axes_of, extents
from descant.frontends.dsl.translate import Translation, dependencies, size_parameters
from descant.ir.evaluate import Evaluator
from descant.ir.signature import Port, Role, Signature, make_module
from descant.ir.types import shape_of
from descant.support.arrays import FLOAT64, Array, Shape, show_shape
from descant.support.errors import DescantError, listing


def declared(graph: Node) -> dict[str, placeholder]:
    return {name: node for name, node in graph.by_name().items() if isinstance(node, placeholder)}


def last_writes(graph: Node) -> dict[Node, Node]:
    """For each tensor that is written, its final version, in order of first write."""
    return {destination_of(node): node for node in graph.walk() if node.op_name == "write"}


def bind_sizes(
    graph: Node, values: Mapping[str, Any], shapes: Mapping[str, Shape] | None = None
) -> dict[Node, Any]:
    """The size parameters that are given by name, or by the shape of an operand."""
    operands, parameters = declared(graph), size_parameters(graph)
    sizes: dict[Node, Any] = {}
    for name, value in values.items():
        if (node := operands.get(name)) is not None and node in parameters:
            array = _numbers(node, value)
            if array.size != 1:
                raise node.fault(f"the size {name!r} must be one number")
            sizes[node] = int(number) if (number := array.item()) % 1 == 0 else number
    found_shapes = {
        name: value.shape if isinstance(value, Elements) else _numbers(operands[name], value).shape
        for name, value in values.items()
        if name in operands
    }
    for name, shape in (found_shapes | dict(shapes or {})).items():
        if (node := operands.get(name)) is not None and node.type_modifier in ("input", "state"):
            is_data_set = len(shape) == len(node.shape) + 1 and shape[-1] != 1
            for size, found in zip(node.shape, shape[is_data_set:] or (1,), strict=False):
                if isinstance(size, placeholder) and "is_bound" not in size.kwargs:
                    sizes.setdefault(size, found)
    return sizes


def _numbers(node: Node, value: Any) -> Array:
    try:
        if (array := np.asarray(value)).dtype.kind in "fiub":
            return array.astype(FLOAT64, copy=False)
    except ValueError:
        pass
    raise node.fault(f"the value of {node.name!r} is not an array of real numbers")


def argument_value(
    node: Node, port: Port, values: Mapping[str, Any], needed: Array | None = None
) -> Array:
    """`needed` lists the row-major positions that are read, if not all are."""
    if (value := values.get(port.name, port.default)) is None:
        raise node.fault(f"no value is given for {port.name!r}")
    if isinstance(value, Elements):
        array = value.to_array(port.name, port.shape)
        if len(set(value.indices)) == array.size:
            return array
        if port.default is None and np.isnan(array if needed is None else array.take(needed)).any():
            raise node.fault(f"{port.name!r} has {array.size} elements, and some have no key")
        return np.where(np.isnan(array), 0 if port.default is None else port.default, array)
    array = _numbers(node, value)
    if array.shape != port.shape and not array.size == port.size == 1:
        raise node.fault(
            f"{port.name!r} must have shape {show_shape(port.shape)}, not {show_shape(array.shape)}"
        )
    return array.reshape(port.shape)


def evaluate(graph: Node, keys: Sequence[str | Node], given: Mapping[str, Any]) -> list[Any]:
    nodes, finals = graph.by_name(), last_writes(graph)
    values = group_keys(given, nodes)
    if unknown := values.keys() - (operands := declared(graph)).keys():
        raise DescantError(
            f"{graph.name!r} has no operand {listing(sorted(unknown))}; it has {listing(operands)}"
        )
    wanted: list[tuple[Node, tuple[int, ...]]] = []
    for key in keys:
        if isinstance(key, Node) and key.root() is graph.root():
            wanted.append((finals.get(key, key), ()))
            continue
        name = key if isinstance(key, str) else key.name
        name, index = (name, ()) if name in nodes else split_key(name)
        node = nodes[name] if name in nodes else graph[name]
        wanted.append((finals.get(node, node), index))

    translation = Translation(graph, bind_sizes(graph, values))
    distinct = list(dict.fromkeys(node for node, _ in wanted))
    translation(distinct)
    tensors = [translation.terms.tensor(translation.values[node]) for node in distinct]
    arrays = [argument_value(node, port, values) for node, port in translation.arguments.items()]
    run = Evaluator(translation.block.args, translation.terms.builder.ops, tensors)
    results = dict(zip(distinct, run(*arrays), strict=True))
    return [_fetch(translation, node, index, results[node]) for node, index in wanted]


def _fetch(translation: Translation, node: Node, index: tuple[int, ...], array: Array) -> Any:
    value = translation.values[node]
    if not index:
        if not isinstance(value, Affine | Term):
            return value
        is_boxed = isinstance(value, Term) and value.is_boxed
        return np.array(array, ndmin=1) if array.ndim or is_boxed else array[()]
    if node.op_name in REDUCTIONS and not array.ndim:
        terms = prod(extents(axes_of([translation.values[each] for each in node.args[0]])))
        # PolyMath keys a full reduction by its last node: n terms, then n - 1 partial results.
        index = (0,) if index == (2 * terms - 2,) else index
    array = np.atleast_1d(array)
    if len(index) != array.ndim or any(i >= n for i, n in zip(index, array.shape, strict=True)):
        raise node.fault(f"{node.name!r} has no element {index}; its shape is {array.shape}")
    return array[index]


def normalize(graph: Node, sizes: Mapping[str, Any]) -> Node:
    """A copy with these parameters fixed, and numbers in the shapes that they decide."""
    graph = graph.copy()
    operands = declared(graph)
    for name, value in sizes.items():
        if (node := operands.get(name)) is not None:
            array = _numbers(node, value)
            is_whole = array.size == 1 and array.item() % 1 == 0
            node.kwargs["default"] = int(array.item()) if is_whole else array.squeeze()[()]
            node.kwargs["is_bound"] = True
    translation = Translation(graph, {})
    translation(_expressions(graph))
    for node, value in translation.values.items():
        if node.op_name != "index" and (node.has_shape or not isinstance(node, placeholder)):
            node.shape = extents(axes_of([value])) or (1,)
    for tensor, write in last_writes(graph).items():
        if write.shape != (1,):
            tensor.set_shape(write.shape)
    return graph


def _expressions(graph: Node) -> list[Node]:
    """The nodes that have a value, which graphs and templates do not."""
    return [
        node
        for node in graph.walk()
        if isinstance(node, placeholder)
        or (node.args and not node.nodes and not isinstance(node, Template))
    ]


def to_module(
    graph: Node, sizes: Mapping[Node, Any] | None = None, *, keep_unused: bool = False
) -> ModuleOp:
    """The program as a function, whose results are its outputs and the states that it writes.

    With `keep_unused`, each expression that nothing reads is a result too.
    """
    finals = last_writes(graph)
    results = {tensor: write for tensor, write in finals.items() if tensor.op_name != "temp"}
    if keep_unused:
        expressions = _expressions(graph)
        used = {other for node in expressions for other in dependencies(node)}
        for node in expressions:
            is_leaf = isinstance(node, placeholder) or node.op_name in ("index", "var_index")
            if node not in used and not is_leaf and node.op_name != "write":
                results[node] = node
    elif not results:
        raise graph.fault(f"{graph.name!r} writes no state or output, so it has no result")
    translation = Translation(graph, sizes or {})
    translation(results.values())
    tensors = [translation.terms.tensor(translation.values[node]) for node in results.values()]

    def port(node: Node, shape: Shape) -> Port:
        if node.op_name == "state":
            return Port(node.name, Role.STATE, shape, FLOAT64, updates=node.name)
        return Port(node.name, Role.OUTPUT, shape, FLOAT64)

    ports = tuple(
        port(node, shape_of(tensor)) for node, tensor in zip(results, tensors, strict=True)
    )
    if ports and not any(port.size for port in ports):
        raise graph.fault(f"every result of {graph.name!r} is empty at these sizes")
    try:
        signature = Signature(tuple(translation.arguments.values()), ports)
    except DescantError as error:
        raise graph.fault(str(error)) from None
    translation.block.add_ops(translation.terms.builder.ops)
    return make_module(translation.block, signature, tensors)
