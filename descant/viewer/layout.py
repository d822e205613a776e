"""Where the boxes of a graph go, and the way that each edge takes between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fast_sugiyama import from_edges

BOX_WIDTH, BOX_HEIGHT = 196, 58
_COLUMN, _ROW = 230, 92
_EDGE_ROOM = 0.15
"""What an edge takes of a row that it passes, as a share of a column."""

Point = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    centres: list[Point]
    bends: dict[tuple[int, int], list[Point]]
    """For each edge, a point in each row that it passes."""


def lay_out(count: int, edges: Iterable[tuple[int, int]]) -> Layout:
    """Edges point down. Parts that no edge joins stand side by side."""
    # The library numbers its bends from 0 up, so the boxes go by negative numbers.
    pairs = [(~source, ~target) for source, target in dict.fromkeys(edges)]
    parts: Any = pairs and from_edges(
        pairs, vertex_spacing=_COLUMN, dummy_vertices=True, dummy_size=_EDGE_ROOM
    )
    centres: dict[int, Point] = {}
    bends: dict[tuple[int, int], list[Point]] = {}
    left = 0
    for positions, _, _, steps in parts:
        least, top = min(x for _, (x, _) in positions), max(y for _, (_, y) in positions)
        points: dict[int, Point] = {
            each: (round(left + x - least), round((top - y) / _COLUMN) * _ROW)
            for each, (x, y) in positions
        }
        centres |= {~each: point for each, point in points.items() if each < 0}
        after: dict[int, int] = dict(steps)
        for source, target in (step for step in steps if step[0] < 0):
            passed: list[Point] = []
            while target >= 0:
                passed.append(points[target])
                target = after[target]
            bends[~source, ~target] = passed
        left = max(x for x, _ in points.values()) + _COLUMN
    for row, alone in enumerate(sorted(set(range(count)) - centres.keys())):
        centres[alone] = left, row * _ROW
    return Layout([centres[each] for each in range(count)], bends)
