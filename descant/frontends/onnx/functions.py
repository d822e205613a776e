"""Operators that are defined by other operators: ONNX's functions, and a model's own."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from descant.frontends.onnx.node import Value
from descant.ir.sizes import spelt_shape
from descant.ir.tensor import Tensor
from descant.support.errors import DescantError

Opsets = Mapping[str, int]


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def full_name(node: onnx.NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else node.op_type


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in owner.opset_import}


def local_functions(model: onnx.ModelProto) -> dict[tuple[str, str, str], onnx.FunctionProto]:
    return {(each.domain, each.name, each.overload): each for each in model.functions}


def function_schema(node: onnx.NodeProto, opsets: Opsets) -> Any:
    domain = domain_of(node.domain)
    try:
        schema: Any = onnx.defs.get_schema(node.op_type, opsets.get(domain, 1), domain)
    except onnx.defs.SchemaError:
        return None
    return schema if schema.has_function or schema.has_context_dependent_function else None


def _type_proto(value: Value) -> onnx.TypeProto:
    if isinstance(value, Tensor):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        return onnx.helper.make_tensor_type_proto(element_type, spelt_shape(value.shape))
    if isinstance(value, list) and value:
        return onnx.helper.make_sequence_type_proto(_type_proto(value[0]))
    return onnx.TypeProto()


def standard_function(
    node: onnx.NodeProto, inputs: Sequence[Value], opsets: Opsets
) -> onnx.FunctionProto:
    """The body that ONNX defines for this node, with its attributes' defaults."""
    if (schema := function_schema(node, opsets)) is None:
        raise DescantError("the operator is not supported")
    fixed: list[int] = schema.function_opset_versions
    versions = fixed or schema.context_dependent_function_opset_versions
    wanted = opsets.get(domain_of(node.domain), 1)
    version = max((each for each in versions if each <= wanted), default=min(versions))
    if fixed:
        data = schema.get_function_with_opset_version(version)
    else:
        types = [_type_proto(value).SerializeToString() for value in inputs]
        build = schema.get_context_dependent_function_with_opset_version
        data = build(version, node.SerializeToString(), types)
    function = onnx.FunctionProto.FromString(data)
    if not function.output:
        raise DescantError("ONNX does not define it for these inputs and attributes")
    function.attribute_proto.extend(
        each.default_value for each in schema.attributes.values() if each.default_value.name
    )
    return function
