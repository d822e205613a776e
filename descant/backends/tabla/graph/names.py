"""How the two JSON dialects spell an element of a tensor: `w(3, 12)`, or the older `w[3][12]`."""

import re

import numpy as np

from descant.backends.tabla.graph.text_columns import Piece, naturals
from descant.support.arrays import Array, Shape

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


def split_element(text: str) -> tuple[str, tuple[int, ...]]:
    """The name and the index, in either dialect. A bare name has the empty index."""
    if (match := _ELEMENT.fullmatch(text)) is None:
        return text, ()
    name, current, legacy = match.groups()
    parts = current.rstrip(",").split(",") if current else legacy[1:-1].split("][")
    return name, tuple(map(int, parts))
