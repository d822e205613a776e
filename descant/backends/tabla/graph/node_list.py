"""The nodes of a TABLA file as they were read: checked one by one, and in no special order."""

from array import array
from collections.abc import Iterable
from typing import Any, NamedTuple

from descant.backends.tabla.graph.table import SINK, SOURCE
from descant.dialects.tabla.opcodes import OPCODES
from descant.support.errors import DescantError

LEAF = -1
CAST = len(OPCODES)
"""PolyMath's `cast`, which does not record its type."""

# PolyMath writes the operators that it has no symbol for under their Python names.
_PYTHON_NAMES = {"truediv": "/", "le": "<=", "ge": ">=", "eq": "==", "ne": "!="}
_CODES = {opcode.spelling: (code, opcode.arity) for code, opcode in enumerate(OPCODES)}
_CODES.update({name: _CODES[symbol] for name, symbol in _PYTHON_NAMES.items()}, cast=(CAST, 1))


class Leaf(NamedTuple):
    id: int
    text: str
    role: str | None
    value: float | None


class NodeList:
    def __init__(self) -> None:
        self.ids = array("q")
        self.codes = array("b")
        self.lhs = array("q")
        self.rhs = array("q")
        self.leaves: list[Leaf] = []
        self.roles: dict[int, str] = {}
        """The role of each operator node that has one."""
        self.result_names: dict[int, str] = {}
        self.sink_parents: array[int] | None = None
        self.header: Any = None

    def extend(self, nodes: Iterable[Any]) -> None:
        for node in nodes:
            try:
                self._add(node)
            except (KeyError, TypeError, OverflowError):
                raise DescantError(
                    "a node needs an integer `id`, a list of `parents`, and text as its "
                    f"`operation` and `dataType`; found {str(node)[:100]}"
                ) from None

    def _add(self, node: dict[str, Any]) -> None:
        id, parents, role = node["id"], node["parents"], node.get("dataType")
        operation = node["operation"]
        if not (isinstance(id, int) and isinstance(parents, list) and isinstance(role, str | None)):
            raise TypeError
        code, lhs, rhs = LEAF, SOURCE, SOURCE
        if id in (SOURCE, SINK):
            if operation != ("source", "sink")[id]:
                raise DescantError("node 0 must be the source, and node 1 the sink")
            if id == SOURCE:
                self.header = node.get("descant")
            else:
                self.sink_parents = array("q", parents)
        elif parents == [SOURCE]:
            value = node.get("value", node.get("computed"))
            if not isinstance(value, int | float | None):
                raise DescantError(f"node {id}: its value {value!r} is not a number")
            self.leaves.append(Leaf(id, str(operation), role, value))
        else:
            if operation not in _CODES:
                raise DescantError(f"node {id}: TABLA has no operation {operation!r}")
            code, arity = _CODES[operation]
            if len(parents) != arity or SOURCE in parents or SINK in parents:
                raise DescantError(f"node {id}: {operation!r} takes {arity} nodes, not {parents}")
            lhs, rhs = parents if arity == 2 else (parents[0], SOURCE)
            if "result" in node:
                self.result_names[id] = str(node["result"])
            if role is not None:
                self.roles[id] = role
        self.ids.append(id)
        self.codes.append(code)
        self.lhs.append(lhs)
        self.rhs.append(rhs)
