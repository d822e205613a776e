"""The header that Descant puts on a graph's source node, to describe its operands and results."""

from typing import Any

from descant.backends.port_entries import entry_of, port_of
from descant.backends.tabla.graph.table import NodeTable
from descant.ir.signature import Port
from descant.ir.types import DTYPES
from descant.support.arrays import FLOAT64, DType
from descant.support.errors import DescantError, check_version

VERSION = 1

_NUMBER_TYPES = ("float32", "float64", "int32", "int64")


def header_of(table: NodeTable) -> dict[str, Any]:
    return {
        "version": VERSION,
        "arithmetic": "real" if table.dtype.kind == "f" else "integer",
        **({} if table.alu is None else {"machine": table.alu}),
        "type": table.dtype.name,
        "operands": [entry_of(port) for port in table.operands],
        "results": [entry_of(port) for port in table.results],
    }


def read_header(header: Any) -> tuple[DType, list[Port], list[Port], set[str]]:
    """The type of the nodes, the operands, the results, and which operands have a default."""
    if header is None:
        return FLOAT64, [], [], set()

    try:
        check_version(header["version"], VERSION, "Descant's TABLA header")
        dtype = DTYPES[_NUMBER_TYPES[_NUMBER_TYPES.index(header["type"])]]
        operands, results = (
            [port_of(entry) for entry in header[k]] for k in ("operands", "results")
        )
        defaults = {entry["name"] for entry in header["operands"] if entry.get("default")}
    except (KeyError, TypeError, ValueError):
        raise DescantError("the `descant` header on the source node is damaged") from None
    return dtype, operands, results, defaults
