"""How the two JSON dialects spell an element of a tensor: `w(3, 12)`, or the older `w[3][12]`."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from descant.backends.tabla.graph.text_columns import Piece, naturals
from descant.ir.signature import Port
from descant.support.arrays import Array, Shape
from descant.support.errors import DescantError

_ELEMENT = re.compile(r"(.*?)(?:\(([0-9]+,|[0-9]+(?:, ?[0-9]+)+)\)|((?:\[[0-9]+\])+))", re.DOTALL)


def has_bare_name(shape: Shape) -> bool:
    return shape in ((), (1,))


def index_pieces(shape: Shape, elements: Array, *, legacy: bool = False) -> list[Piece]:
    """The text that follows the name, for each of these row-major positions."""
    if has_bare_name(shape):
        return []
    opening, between, closing = (b"[", b"][", b"]") if legacy else (b"(", b", ", b")")
    if len(shape) == 1:
        return [opening, naturals(elements), closing if legacy else b",)"]
    pieces: list[Piece] = []
    for index in np.unravel_index(elements, shape):
        pieces += [between if pieces else opening, naturals(index)]
    return [*pieces, closing]


def element_names(name: str, shape: Shape, elements: Array) -> list[str]:
    """The whole names of these row-major positions, in the current dialect."""
    if has_bare_name(shape):
        return [name] * len(elements)
    columns = (column.tolist() for column in np.unravel_index(elements, shape))
    return [f"{name}{index}" for index in zip(*columns, strict=True)]


def literal_text(number: float, operand_names: Collection[str]) -> str:
    text = str(int(number)) if abs(number) < 2**53 and number == int(number) else repr(number)
    # An ONNX tensor may well be called "1", and the older dialect gives both one role.
    while text in operand_names and "e" not in text:
        text += "0" if "." in text else ".0"
    return text


def split_element(text: str) -> tuple[str, tuple[int, ...]]:
    """The name and the index, in either dialect. A bare name has the empty index."""
    if (match := _ELEMENT.fullmatch(text)) is None:
        return text, ()
    name, current, legacy = match.groups()
    parts = current.rstrip(",").split(",") if current else legacy[1:-1].split("][")
    return name, tuple(map(int, parts))


def check_distinct(ports: Sequence[Port], *, legacy: bool = False) -> None:
    """Refuse a tensor whose name is also the name of another's element."""
    tensors = {port.name for port in ports if not has_bare_name(port.shape)}
    for port in ports:
        name, index = split_element(port.name)
        if index and (legacy or has_bare_name(port.shape)) and name in tensors:
            raise DescantError(f"in TABLA's JSON, {port.name!r} would be an element of {name!r}")
