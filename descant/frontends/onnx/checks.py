"""Checks on an ONNX model. They are laxer than ONNX's own, which refuses files that people use."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import onnx

from descant.frontends.onnx.custom import custom_operators
from descant.frontends.onnx.functions import full_name, function_schema, local_functions, opsets_of
from descant.frontends.onnx.operators import OPERATORS
from descant.frontends.onnx.unrolling import check_extent
from descant.support.errors import DescantError, listing
from descant.support.ordering import topologically_sorted

OLDEST_OPSET, NEWEST_OPSET = 7, 29
"""Older opsets are converted. A newer one may have changed what an operator means."""
_BLOCKED_LAYOUT = "com.microsoft.nchwc"


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]


def _every_node(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in _subgraphs(node):
            yield from _every_node(graph.node)


def _check_text(*names: object) -> None:
    # protobuf hands over as bytes what is not UTF-8.
    if not all(isinstance(name, str) for name in names):
        raise DescantError("the model is damaged: it has a name that is not text")


def _check_expansion(model: onnx.ModelProto) -> None:
    """Count without expanding. A subgraph may never be entered, so it is counted on import."""
    local = local_functions(model)
    sizes: dict[tuple[str, str, str], int] = {}

    def size_of(nodes: Sequence[onnx.NodeProto], depth: int) -> int:
        check_extent(total := len(nodes), depth)
        for node in nodes if local else ():
            if (key := (node.domain, node.op_type, node.overload)) in local:
                if key not in sizes:
                    sizes[key] = size_of(local[key].node, depth + 1)
                check_extent(total := total + sizes[key] - 1, depth)
        return total

    size_of(model.graph.node, 0)


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model in a supported opset. ONNX's own converter upgrades one that is too old."""
    if not 0 < (opset := opsets_of(model).get("", OLDEST_OPSET)) < OLDEST_OPSET:
        return model
    try:
        # The converter takes for granted what the checker checks.
        onnx.checker.check_model(model)
        return onnx.version_converter.convert_version(model, OLDEST_OPSET)
    except (
        RuntimeError,
        ValueError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        onnx.version_converter.ConvertError,
    ) as error:
        cause = str(error).partition("\n")[0].rpartition("failed: ")[2]
        raise DescantError(
            f"it uses opset {opset}, from which ONNX cannot convert it: {cause}"
        ) from None


def check_model(model: onnx.ModelProto) -> dict[str, int]:
    """Check what can be checked before importing, and return the opset of each domain."""
    graph = model.graph
    if not model.HasField("graph") or not model.opset_import:
        raise DescantError("this is not an ONNX model, or it is cut short")
    if not graph.output:
        raise DescantError("its graph has no outputs")
    if model.ir_version > onnx.IR_VERSION:
        raise DescantError(
            f"this is version {model.ir_version} of ONNX's format, and the installed package reads "
            f"up to version {onnx.IR_VERSION}; upgrade onnx"
        )
    _check_text(*(value.name for value in (*graph.input, *graph.output, *graph.initializer)))
    _check_text(*(entry.domain for entry in model.opset_import))
    opsets, newest = opsets_of(model), min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
    if not OLDEST_OPSET <= opsets.setdefault("", newest) <= newest:
        raise DescantError(f"it uses opset {opsets['']}; Descant reads 1 to {newest}")
    _check_expansion(model)
    local = local_functions(model)
    known = OPERATORS.keys() | custom_operators().keys()
    unsupported: dict[str, list[str]] = defaultdict(list)
    for node in _every_node(chain(graph.node, *(function.node for function in model.functions))):
        _check_text(node.name, node.op_type, node.domain, *node.input, *node.output)
        _check_text(*(attribute.name for attribute in node.attribute))
        is_local = (node.domain, node.op_type, node.overload) in local
        if not (is_local or full_name(node) in known or function_schema(node, opsets)):
            unsupported[full_name(node)].append(node.name or next(iter(node.output), ""))
    if unsupported:
        each = (f"{operator} (node {listing(names, 2)})" for operator, names in unsupported.items())
        advice = "a plug-in can define an operator, as docs/guides/extending.md shows"
        if any(name.startswith(_BLOCKED_LAYOUT) for name in unsupported):
            advice = (
                "onnxruntime laid it out for one processor, so save it with ORT_ENABLE_EXTENDED"
            )
        raise DescantError(f"unsupported operators: {', '.join(each)}; {advice}")
    return opsets


def check_node(node: onnx.NodeProto, opsets: Mapping[str, int]) -> None:
    """Check a node's inputs and attributes against its operator's definition."""
    if _subgraphs(node) or any(attribute.ref_attr_name for attribute in node.attribute):
        return
    if node.domain == "ai.onnx" or node.op_type == "Constant":
        # The checker knows neither that name of the default domain, nor where external data is.
        return
    if full_name(node) in OPERATORS and not onnx.defs.has(node.op_type, node.domain):
        return
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {"ai.onnx.ml": 1, **opsets}
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError as error:
        if "is deprecated" not in str(error):
            raise DescantError(str(error).splitlines()[0]) from None


def names_read(node: onnx.NodeProto) -> list[str]:
    """The names that a node reads, with those that its subgraphs take from outside."""
    names = list(node.input)
    for graph in _subgraphs(node):
        inner = {value.name for value in (*graph.input, *graph.initializer)}
        inner.update(name for each in graph.node for name in each.output)
        read = [name for each in graph.node for name in names_read(each)]
        names += (
            name for name in (*read, *(out.name for out in graph.output)) if name not in inner
        )
    return [name for name in names if name]


def in_order(
    nodes: Sequence[onnx.NodeProto], given: Container[str], outputs: Iterable[str]
) -> list[onnx.NodeProto]:
    """The nodes, each after those that it reads, and otherwise as the file has them."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, position) != position:
                raise DescantError(f"the tensor {name!r} is defined twice")
    for output in outputs:
        if output not in given and output not in producers:
            raise DescantError(f"nothing computes the output {output!r}")

    def sources(node: onnx.NodeProto) -> Iterator[int]:
        for name in names_read(node):
            if name in producers:
                yield producers[name]
            elif name not in given:
                raise DescantError(f"{_name(node)} reads {name!r}, which nothing computes")

    return topologically_sorted(nodes, sources, _name)


def _name(node: onnx.NodeProto) -> str:
    return f"node {node.name or next(iter(node.output), '')!r} ({node.op_type})"
