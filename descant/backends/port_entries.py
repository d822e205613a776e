"""A model's ports as the entries of a JSON file."""

import math
from typing import Any

from descant.dialects.tabla.limits import LARGEST_ID
from descant.ir.quantized import Uniform
from descant.ir.signature import Port, Role
from descant.ir.types import DTYPES, MAX_RANK


def _scales(uniform: Uniform) -> dict[str, Any]:
    numbers = {"scales": uniform.scales, "zero_points": uniform.zero_points}
    return {"storage": uniform.storage.name, **numbers, "axis": uniform.axis}


def entry_of(port: Port) -> dict[str, Any]:
    return {
        "name": port.name,
        "role": port.role.value,
        "shape": port.shape,
        "type": port.dtype.name,
        **({} if port.default is None else {"default": True}),
        **({} if port.updates is None else {"updates": port.updates}),
        **({} if port.labels is None else {"labels": port.labels}),
        **({} if port.quantized is None else {"quantized": _scales(port.quantized)}),
    }


def port_of(entry: Any) -> Port:
    """A damaged entry raises KeyError, TypeError or ValueError."""
    name, shape, updates = entry["name"], tuple(entry["shape"]), entry.get("updates")
    if not (
        isinstance(name, str)
        and isinstance(updates, str | None)
        and all(type(size) is int and size >= 0 for size in shape)
        and len(shape) <= MAX_RANK
        and math.prod(size or 1 for size in shape) <= LARGEST_ID
    ):
        raise ValueError
    labels = tuple(map(str, entry["labels"])) if "labels" in entry else None
    role, dtype = Role(entry["role"]), DTYPES[entry["type"]]
    if (scaled := entry.get("quantized")) is not None:
        numbers = scaled["scales"], scaled["zero_points"], scaled["axis"]
        scaled = Uniform.of(DTYPES[scaled["storage"]], *numbers)
    return Port(name, role, shape, dtype, updates=updates, labels=labels, quantized=scaled)
