"""Checks on an ONNX model. They are laxer than ONNX's own, which refuses files that people use."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping

import onnx

from descant.frontends.onnx.operators import OPERATORS
from descant.support.errors import DescantError, listing

OLDEST_OPSET = 7


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def check_model(model: onnx.ModelProto) -> dict[str, int]:
    """Check what can be checked before importing, and return the opset of each domain."""
    if not model.graph.output or not model.opset_import:
        raise DescantError("this is not an ONNX model, or it is cut short")
    opsets = {domain_of(entry.domain): entry.version for entry in model.opset_import}
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opsets.setdefault("", newest) <= newest:
        raise DescantError(f"it uses opset {opsets['']}; Descant reads {OLDEST_OPSET} to {newest}")
    unsupported: dict[str, list[str]] = defaultdict(list)
    for node in model.graph.node:
        if domain_of(node.domain) or node.op_type not in OPERATORS:
            operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
            unsupported[operator].append(node.name or next(iter(node.output), ""))
    if unsupported:
        each = (f"{operator} (node {listing(names, 2)})" for operator, names in unsupported.items())
        raise DescantError(f"unsupported operators: {', '.join(each)}")
    return opsets


def check_node(node: onnx.NodeProto, opsets: Mapping[str, int]) -> None:
    """Check a node's inputs and attributes against its operator's definition."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {**opsets, "ai.onnx": opsets[""]}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError as error:
        raise DescantError(str(error).splitlines()[0]) from None


def in_order(graph: onnx.GraphProto, given: Collection[str]) -> list[onnx.NodeProto]:
    """The nodes, each after those that it reads, and otherwise as the file has them."""
    nodes = list(graph.node)
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in given or producers.setdefault(name, position) != position:
                raise DescantError(f"the tensor {name!r} is defined twice")
    for output in graph.output:
        if output.name not in given and output.name not in producers:
            raise DescantError(f"nothing computes the output {output.name!r}")
    users: dict[int, list[int]] = defaultdict(list)
    waiting = [0] * len(nodes)
    for position, node in enumerate(nodes):
        for name in filter(None, node.input):
            if name in producers:
                users[producers[name]].append(position)
                waiting[position] += 1
            elif name not in given:
                raise DescantError(f"{_name(node)} reads {name!r}, which nothing computes")
    ready = [position for position, count in enumerate(waiting) if not count]
    ordered: list[onnx.NodeProto] = []
    while ready:
        position = heapq.heappop(ready)
        ordered.append(nodes[position])
        for user in users[position]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, user)
    if len(ordered) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise DescantError(f"{_name(stuck)} is in a cycle, or depends on one")
    return ordered


def _name(node: onnx.NodeProto) -> str:
    return f"node {node.name or next(iter(node.output), '')!r} ({node.op_type})"
