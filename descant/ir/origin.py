"""Where an op came from, in the user's words.

Profiles and options find ops by these names, so they are attributes, which printing keeps:

    {descant.node = "fc1", descant.operator = "Gemm", descant.tensor = "hidden"}

A file and a line serve messages only, and are the op's location.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    BytesAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.irdl import IRDLOperation

from descant.ir.context import DIALECTS
from descant.ir.properties import string_attr

NODE = "descant.node"
OPERATOR = "descant.operator"
TENSOR = "descant.tensor"
"""A string, or for an op with several results a list of them."""
NAME_ATTRIBUTES = frozenset((NODE, OPERATOR, TENSOR))
_NUMBERED, _NO_LETTERS = re.compile(r"(_\d+)+$"), re.compile(r"[^A-Za-z0-9]+")


def text_of(attribute: Attribute | None) -> str | None:
    if type(attribute) is StringAttr:
        return attribute.data
    # Stock `xdsl-opt` parses escaped letters outside ASCII as bytes.
    return attribute.data.decode(errors="replace") if type(attribute) is BytesAttr else None


@dataclass(frozen=True)
class Origin:
    """An ONNX node and its operator, or a place in a Python file."""

    node: str = ""
    operator: str = ""
    file: str = ""
    line: int = 0
    tensor: str = ""
    """The model's own name for the op's first result."""

    @staticmethod
    def of(op: Operation) -> Origin:
        place = Origin.of_location(op.location)
        if NAME_ATTRIBUTES.isdisjoint(op.attributes):
            return place
        node, operator = (text_of(op.attributes.get(key)) or "" for key in (NODE, OPERATOR))
        tensor = next(iter(_tensor_names(op)), "")
        return Origin(node, operator, place.file, place.line, tensor)

    @staticmethod
    def of_location(location: Attribute) -> Origin:
        """Version 1 of the IR had the names here: `loc(fused["fc1"("Gemm"), "hidden"])`."""
        if location is UNKNOWN_LOC:
            return _UNKNOWN
        match location:
            case FileLineColLoc():
                return Origin(file=location.filename.data, line=location.line.data)
            case NameLoc(location=NameLoc() as operator):
                return Origin(location.desc.data, operator.desc.data)
            case NameLoc():
                return replace(Origin.of_location(location.location), node=location.desc.data)
            case FusedLoc(locations=ArrayAttr(data=(first, second))):
                return replace(Origin.of_location(first), tensor=Origin.of_location(second).node)
            case _:
                return _UNKNOWN

    def location(self) -> LocationAttr:
        return _line_location(self.file, self.line) if self.file else UNKNOWN_LOC

    def node_attributes(self) -> dict[str, Attribute]:
        """The names that all the ops of one node share."""
        names = (NODE, self.node), (OPERATOR, self.operator)
        return {key: string_attr(name) for key, name in names if name}

    def __str__(self) -> str:
        name = self.node or self.tensor
        if self.file:
            return f"{self.file}:{self.line}" + (f": {name!r}" if name else "")
        operator = f" ({self.operator})" if self.operator else ""
        return f"node {name!r}{operator}" if name or operator else ""


_UNKNOWN = Origin()


@lru_cache(maxsize=4096)
def _line_location(file: str, line: int) -> LocationAttr:
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(0))


def _tensor_names(op: Operation) -> list[str]:
    if (names := op.attributes.get(TENSOR)) is None:
        has_names = NODE in op.attributes or OPERATOR in op.attributes
        return [] if has_names else [Origin.of_location(op.location).tensor]
    return [text_of(name) or "" for name in (names if isinstance(names, ArrayAttr) else [names])]


def tensor_name(value: SSAValue) -> str:
    """The name that the user's model has for a result, if it has one."""
    names = _tensor_names(value.op)[value.index :] if isinstance(value, OpResult) else []
    return names[0] if names else ""


def name_tensor(value: SSAValue, name: str) -> None:
    """Record the model's own name for a result. An empty name removes it."""
    assert isinstance(value, OpResult)
    op = value.op
    names = [name if result is value else tensor_name(result) for result in op.results]
    if not any(names):
        op.attributes.pop(TENSOR, None)
    else:
        strings = [string_attr(name) for name in names]
        op.attributes[TENSOR] = strings[0] if len(names) == 1 else ArrayAttr(strings)


def is_declared(op: Operation, key: str) -> bool:
    """Whether the op's class gives an attribute or a property of this name a meaning."""
    if not isinstance(op, IRDLOperation):
        return False
    definition = op.get_irdl_definition()
    return key in definition.attributes or key in definition.properties


def inherited_attributes(op: Operation) -> dict[str, Attribute]:
    """What an op hands on to those that replace it: its node, and what Descant does not know."""
    kept = {
        key: value
        for key, value in op.attributes.items()
        if key in (NODE, OPERATOR)
        or not (key.partition(".")[0] in DIALECTS or is_declared(op, key))
    }
    if op.location is UNKNOWN_LOC or NODE in kept:
        return kept
    return Origin.of(op).node_attributes() | kept


def name_of(op: Operation) -> str:
    """As the IR spells it, also if its dialect is unknown."""
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def describe(op: Operation) -> str:
    """Name an op for a message: as the user did, or else as the IR does."""
    if origin := str(Origin.of(op)):
        return origin
    hint = op.results[0].name_hint if op.results else None
    return f"%{hint} ({name_of(op)})" if hint else name_of(op)


def hint_name(value: SSAValue, name: str) -> None:
    """Let the value print with a name like the user's, unless it has one."""
    # The printer tells equal names apart by a `_1` suffix, so ours must not end in one.
    word = _NUMBERED.sub("", _NO_LETTERS.sub("_", name)[-40:].strip("_"))
    if value.name_hint is None and word[:1].isalpha():
        value.name_hint = word
