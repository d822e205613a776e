"""Respells a model that Glow wrote with its own operators, for `operators/glow.py`.

Glow notes the type of each operand and result in attributes such as `o0_shape`, and that of each
weight and input in its doc string, as `$elemKind:i8$qScale:0.5$qOffset:-3`.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
from onnx import helper

from descant.frontends.onnx.operators.glow import DOMAIN, FUSED_ROWS, KINDS, QUANTIZED
from descant.frontends.onnx.protos import attribute_value
from descant.support.errors import DescantError

_PREFIX = "Glow_"
_NOTE = re.compile(
    r"(\w+_)?[io]\d+_(elemKind|shape|strides|qScale|qOffset)|NodeOpt_.*|partitionName"
)

Fields = Mapping[str, Any]


def fields_of(name: str | bytes, description: str | bytes) -> Fields:
    # protobuf hands over as bytes what is not UTF-8.
    if isinstance(name, bytes) or isinstance(description, bytes):
        raise DescantError("it is damaged: a tensor's name or doc string is not text")
    if short := re.fullmatch(r"(u?i\d+\w*):([-+.\deE]+):(-?\d+)", description):
        return dict(zip(("elemKind", "qScale", "qOffset"), short.groups(), strict=True))
    return dict(re.findall(r"\$(\w+):([^$]*)", description))


def quantization_in(name: str, fields: Fields) -> Fields | None:
    """The attributes of `ToFloats` and `ToIntegers`, if the tensor is quantized."""
    if "strides" in fields:
        raise DescantError(f"{name!r} has strides of its own, which are not supported")
    if (kind := fields.get("elemKind", "float")) in KINDS or kind in FUSED_ROWS:
        return None if kind in KINDS else {"kind": kind}
    try:
        if kind in QUANTIZED:
            return {
                "kind": kind,
                "scale": float(fields["qScale"]),
                "offset": int(fields["qOffset"]),
            }
    except (KeyError, TypeError, ValueError):
        raise DescantError(f"{name!r} lacks its scale or its offset") from None
    raise DescantError(f"{name!r} is of Glow's kind {kind}, which is not supported")


def _respelt(node: onnx.NodeProto, floats: dict[str, str]) -> Iterator[onnx.NodeProto]:
    """`floats` has the name under which each quantized tensor's floats are."""
    given = {each.name: attribute_value(each, None) for each in node.attribute}
    if "Predicate" in given:
        raise DescantError(f"node {node.name!r} has a predicate, which is not supported")
    result = {key[3:]: x for key, x in given.items() if key.startswith("o0_")}
    made = helper.make_node(
        node.op_type, [floats.get(x, x) for x in node.input], node.output, node.name
    )
    made.attribute.extend(each for each in node.attribute if not _NOTE.fullmatch(each.name))
    if node.op_type == "Identity" and node.input:
        # It saves an output, which has the integers.
        made.input[0] = node.input[0]
    elif node.op_type.startswith(_PREFIX) or node.op_type == "ScatterData":
        made.op_type, made.domain = node.op_type.removeprefix(_PREFIX), DOMAIN
        for each in made.attribute:
            each.name = each.name[:1].lower() + each.name[1:]
        if "shape" in result:
            made.attribute.append(
                helper.make_attribute("shape", result["shape"], attr_type=onnx.AttributeProto.INTS)
            )
        made.attribute.append(helper.make_attribute("kind", result.get("elemKind", "")))
        if node.output and (rounding := quantization_in(name := node.output[0], result)):
            made.output[0] = f"{name}.exact"
            yield helper.make_node("ToIntegers", made.output[:1], [name], domain=DOMAIN, **rounding)
            yield _as_floats(name, rounding, floats)
    elif made.input != node.input:
        raise DescantError(
            f"node {node.name!r} is ONNX's, and cannot read Glow's quantized tensors"
        )
    yield made


def _as_floats(name: str, rounding: Fields, floats: dict[str, str]) -> onnx.NodeProto:
    floats[name] = f"{name}.floats"
    return helper.make_node("ToFloats", [name], [floats[name]], domain=DOMAIN, **rounding)


def is_glows(model: onnx.ModelProto) -> bool:
    return any(str(node.op_type).startswith(_PREFIX) for node in model.graph.node)


def respell(model: onnx.ModelProto) -> None:
    graph, floats = model.graph, dict[str, str]()
    described = {
        x.name: fields_of(x.name, x.doc_string) for x in (*graph.input, *graph.initializer)
    }
    found = ((name, quantization_in(name, fields)) for name, fields in described.items())
    nodes = [_as_floats(name, rounding, floats) for name, rounding in found if rounding]
    read = {name for node in graph.node for name in node.input} | {x.name for x in graph.output}
    for node in graph.node:
        if any(
            isinstance(x, bytes)
            for x in (
                node.name,
                node.op_type,
                *node.input,
                *node.output,
                *(a.name for a in node.attribute),
            )
        ):
            raise DescantError("the model is damaged: it has a name that is not text")
        # Glow lists every result, such as the positions of a pool's maxima.
        while len(node.output) > 1 and node.output[-1] not in read:
            node.output.pop()
        nodes += _respelt(node, floats)
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.add(domain=DOMAIN, version=1)
