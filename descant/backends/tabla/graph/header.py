"""The header that Descant puts on a graph's source node, to describe its operands and results."""

import math
from typing import Any

from descant.backends.tabla.graph.table import NodeTable
from descant.dialects.tabla.limits import LARGEST_ID
from descant.ir.quantized import Uniform
from descant.ir.signature import Port, Role
from descant.ir.types import DTYPES, MAX_RANK
from descant.support.arrays import FLOAT64, DType
from descant.support.errors import DescantError, check_version

VERSION = 1

_NUMBER_TYPES = ("float32", "float64", "int32", "int64")


def _scales(uniform: Uniform) -> dict[str, Any]:
    numbers = {"scales": uniform.scales, "zero_points": uniform.zero_points}
    return {"storage": uniform.storage.name, **numbers, "axis": uniform.axis}


def header_of(table: NodeTable) -> dict[str, Any]:
    def entry(port: Port) -> dict[str, Any]:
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

    return {
        "version": VERSION,
        "arithmetic": "real" if table.dtype.kind == "f" else "integer",
        **({} if table.alu is None else {"machine": table.alu}),
        "type": table.dtype.name,
        "operands": [entry(port) for port in table.operands],
        "results": [entry(port) for port in table.results],
    }


def read_header(header: Any) -> tuple[DType, list[Port], list[Port], set[str]]:
    """The type of the nodes, the operands, the results, and which operands have a default."""
    if header is None:
        return FLOAT64, [], [], set()

    def port(entry: Any) -> Port:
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

    try:
        check_version(header["version"], VERSION, "Descant's TABLA header")
        dtype = DTYPES[_NUMBER_TYPES[_NUMBER_TYPES.index(header["type"])]]
        operands, results = ([port(entry) for entry in header[k]] for k in ("operands", "results"))
        defaults = {entry["name"] for entry in header["operands"] if entry.get("default")}
    except (KeyError, TypeError, ValueError):
        raise DescantError("the `descant` header on the source node is damaged") from None
    return dtype, operands, results, defaults
