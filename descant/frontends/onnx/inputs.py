"""The arguments of an ONNX model, with every size known."""

from collections.abc import Mapping

import onnx

from descant.dialects.core.signature import Port, Role
from descant.frontends.onnx.protos import to_dtype
from descant.support.arrays import Array, Shape, show_shape
from descant.support.errors import DescantError, listing

Declared = tuple[int | str, ...] | None
"""Sizes and the names of symbolic ones, `?` if unnamed; None if even the rank is unknown."""


def declared_shape(value: onnx.ValueInfoProto) -> Declared:
    if not value.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in value.type.tensor_type.shape.dim
    )


def input_ports(
    model: onnx.ModelProto, weights: Mapping[str, Array], shapes: Mapping[str, Shape]
) -> list[Port]:
    # Before IR version 4 every initialiser had to be listed as an input, and could not be given.
    inputs = [v for v in model.graph.input if v.name not in weights or model.ir_version >= 4]
    declared = {value.name: declared_shape(value) for value in inputs}
    symbols = _bind_symbols(declared, shapes)
    ports: list[Port] = []
    for value in inputs:
        name = value.name
        if (default := weights.get(name)) is not None:
            role = Role.PARAM if default.size == 1 else Role.STATE
            ports.append(Port(name, role, default.shape, default.dtype, default))
            continue
        try:
            if not value.type.HasField("tensor_type"):
                raise DescantError("it is not a tensor")
            dtype = to_dtype(value.type.tensor_type.elem_type)
            shape = shapes[name] if name in shapes else _resolve(name, declared[name], symbols)
        except DescantError as error:
            raise DescantError(f"input {name!r}: {error}") from None
        ports.append(Port(name, Role.INPUT, shape, dtype))
    return ports


def _bind_symbols(declared: Mapping[str, Declared], shapes: Mapping[str, Shape]) -> dict[str, int]:
    symbols: dict[str, int] = {}
    for name, shape in shapes.items():
        if name not in declared:
            raise DescantError(f"there is no input {name!r}; the inputs are {listing(declared)}")
        if (sizes := declared[name]) is None:
            continue
        pairs = list(zip(sizes, shape, strict=False))
        if len(sizes) != len(shape) or any(isinstance(d, int) and d != size for d, size in pairs):
            raise DescantError(
                f"the input {name!r} must have shape {show_shape(sizes)}, not {show_shape(shape)}"
            )
        symbols |= {d: size for d, size in pairs if isinstance(d, str) and d != "?"}
    return symbols


def _resolve(name: str, declared: Declared, symbols: Mapping[str, int]) -> Shape:
    sizes = [symbols.get(d, d) if isinstance(d, str) else d for d in declared or ()]
    known = tuple(size for size in sizes if isinstance(size, int))
    if declared is not None and len(known) == len(sizes):
        return known
    example = "x".join(str(size if isinstance(size, int) else 1) for size in sizes) or "1x3"
    spelt = "unknown" if declared is None else show_shape(declared)
    raise DescantError(f"its shape is {spelt}; give the sizes, as in --shape {name}={example}")
