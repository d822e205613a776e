"""The arguments of an ONNX model, whose sizes may be symbolic."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from descant.frontends.containers import item_names
from descant.frontends.onnx.protos import to_dtype
from descant.ir.signature import Port, Role
from descant.ir.sizes import NeedsFixedSizes, symbol
from descant.support.arrays import Array, Shape, show_shape
from descant.support.errors import DescantError, listing

_ANY_RANK: Any = ("...",)
TEXT = np.dtype(object)


def declared_port(value: onnx.ValueInfoProto, role: Role) -> Port:
    """A symbolic size is given by its name, or as `?`. Strings have the type `object`."""
    inner, kinds = value.type, list[str]()
    while (kind := inner.WhichOneof("value")) in ("optional_type", "sequence_type"):
        kinds.append(kind.removesuffix("_type"))
        inner = getattr(inner, kind).elem_type
    tensor = inner.tensor_type
    try:
        if role is Role.INPUT and (kind != "tensor_type" or "sequence" in kinds[:-1]):
            raise DescantError(
                f"it holds a {(kind or 'thing').removesuffix('_type')}, not a tensor"
            )
        is_typed = role is Role.INPUT or tensor.elem_type not in (0, onnx.TensorProto.STRING)
        is_text = role is Role.INPUT and tensor.elem_type == onnx.TensorProto.STRING and not kinds
        dtype = (
            TEXT if is_text else to_dtype(tensor.elem_type if is_typed else onnx.TensorProto.FLOAT)
        )
    except DescantError as error:
        raise DescantError(f"{role} {value.name!r}: {error}") from None
    sizes: Any = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    shape = sizes if tensor.HasField("shape") and not kinds else _ANY_RANK
    return Port(value.name, role, shape, dtype, container=" ".join(kinds) or None)


def declared_inputs(model: onnx.ModelProto, weights: Mapping[str, Array]) -> list[Port]:
    ports: list[Port] = []
    for value in model.graph.input:
        if (default := weights.get(value.name)) is None:
            ports.append(declared_port(value, Role.INPUT))
        # Before IR version 4 every initialiser was listed as an input, and could not be given.
        elif model.ir_version >= 4 and default.dtype.kind != "O":
            role = Role.PARAM if default.size == 1 else Role.STATE
            ports.append(Port(value.name, role, default.shape, default.dtype, default))
    return ports


def resizable_defaults(model: onnx.ModelProto, ports: Sequence[Port]) -> dict[str, Port]:
    """Inputs that have an initialiser, but may be given in another shape."""
    named = {port.name for port in ports if port.default is not None}
    declared = (declared_port(v, Role.INPUT) for v in model.graph.input if v.name in named)
    return {port.name: port for port in declared if is_symbolic(port) and port.shape != _ANY_RANK}


def is_symbolic(port: Port) -> bool:
    return any(isinstance(size, str) for size in tuple[Any, ...](port.shape))


def with_items(ports: Sequence[Port], given: Mapping[str, object]) -> list[Port]:
    """The ports, with a sequence or an optional replaced by a port for each given tensor."""
    found: list[Port] = []
    for port in ports:
        names = item_names(port.name, given) if port.container else []
        is_kept = not names and not (port.container or "").startswith("optional")
        found += [port] if is_kept else (replace(port, name=x, container=None) for x in names)
    return found


def with_shapes(ports: Sequence[Port], shapes: Mapping[str, Shape]) -> list[Port]:
    """Fix the shapes of some ports. Their symbolic sizes then hold for the others too."""
    by_name, symbols = {port.name: port for port in ports}, dict[Any, int]()
    for name, shape in shapes.items():
        if name not in by_name:
            raise DescantError(f"there is no input {name!r}; the inputs are {listing(by_name)}")
        sizes: Sequence[Any] = by_name[name].shape
        pairs: list[tuple[Any, int]] = list(zip(sizes, shape, strict=False))
        clashes = (isinstance(declared, int) and declared != size for declared, size in pairs)
        if sizes != _ANY_RANK and (len(sizes) != len(shape) or any(clashes)):
            raise DescantError(
                f"the input {name!r} must have shape {show_shape(sizes)}, not {show_shape(shape)}"
            )
        symbols |= {d: size for d, size in pairs if isinstance(d, str) and d not in ("?", "...")}
    return [
        replace(port, shape=shapes.get(port.name, tuple(symbols.get(d, d) for d in port.shape)))
        for port in ports
    ]


def with_symbols(ports: Sequence[Port]) -> list[Port]:
    """The ports with an open size for each name. A size without a name is named after its axis."""
    for port in ports:
        if port.shape == _ANY_RANK:
            raise NeedsFixedSizes(f"the input {port.name!r} does not say how many axes it has")

    taken = {size for port in ports for size in tuple[Any, ...](port.shape)}

    def size(port: Port, axis: int, declared: Any) -> int:
        if not isinstance(declared, str):
            return declared
        if declared not in ("?", "-1"):
            return symbol(declared)
        name = f"{port.name}_{axis}"
        while name in taken:
            name += "_"
        return symbol(name)

    return [replace(x, shape=tuple(size(x, *each) for each in enumerate(x.shape))) for x in ports]
