"""Where an op came from, in the user's words. It is kept in the op's location."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue


@dataclass(frozen=True)
class Origin:
    """Spelt `loc("fc1"("Gemm"))` for an ONNX node, and `loc("h"("model.py":7:0))` for Python.

    The op that yields one of the model's own tensors has that name fused on:
    `loc(fused["fc1"("Gemm"), "hidden:0"])`.
    """

    node: str = ""
    operator: str = ""
    file: str = ""
    line: int = 0
    tensor: str = ""

    @staticmethod
    def of(op: Operation) -> Origin:
        return Origin.decode(op.location)

    @staticmethod
    def decode(location: Attribute) -> Origin:
        match location:
            case FileLineColLoc():
                return Origin(file=location.filename.data, line=location.line.data)
            case NameLoc(location=NameLoc() as operator):
                return Origin(location.desc.data, operator.desc.data)
            case NameLoc():
                return replace(Origin.decode(location.location), node=location.desc.data)
            case FusedLoc(locations=ArrayAttr(data=(first, second))):
                node, tensor = Origin.decode(first), Origin.decode(second)
                return Origin(node.node, node.operator, node.file, node.line, tensor.node)
            case _:
                return Origin()

    # xDSL verifies each attribute that is made, and the ops of one node all ask for the same.
    @lru_cache(maxsize=4096)  # noqa: B019
    def location(self) -> LocationAttr:
        detail: Attribute = NoneAttr()
        if self.file:
            detail = FileLineColLoc(StringAttr(self.file), IntAttr(self.line), IntAttr(0))
        elif self.operator:
            detail = NameLoc(StringAttr(self.operator), NoneAttr())
        elif not self.node and not self.tensor:
            return UNKNOWN_LOC
        node = NameLoc(StringAttr(self.node), detail)
        if not self.tensor:
            return node
        return FusedLoc(ArrayAttr([node, NameLoc(StringAttr(self.tensor), NoneAttr())]), NoneAttr())

    def __str__(self) -> str:
        name = self.node or self.tensor
        if self.file:
            return f"{self.file}:{self.line}" + (f": {name!r}" if name else "")
        operator = f" ({self.operator})" if self.operator else ""
        return f"node {name!r}{operator}" if name or operator else ""


def inner_location(op: Operation) -> LocationAttr:
    """For the ops built on an op's behalf: its origin, without the name of the tensor it yields."""
    return replace(Origin.of(op), tensor="").location()


def describe(op: Operation) -> str:
    """Name an op for a message: as the user did, or else as the IR does."""
    if origin := str(Origin.of(op)):
        return origin
    hint = op.results[0].name_hint if op.results else None
    return f"%{hint} ({op.name})" if hint else op.name


def hint_name(value: SSAValue, name: str) -> None:
    """Let the value print with a name like the user's, unless it has one."""
    # The printer tells equal names apart by a `_1` suffix, so ours must not end in one.
    word = re.sub(r"(_\d+)+$", "", re.sub(r"[^A-Za-z0-9]+", "_", name)[-40:].strip("_"))
    if value.name_hint is None and word[:1].isalpha():
        value.name_hint = word


def tensor_name(value: SSAValue) -> str:
    """The name that the user's model has for a result, if it has one."""
    return Origin.of(op).tensor if isinstance(op := value.owner, Operation) else ""
