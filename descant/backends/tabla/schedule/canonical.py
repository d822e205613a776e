"""Numbers the vertices of a graph by its structure alone, by partition refinement.

Vertices start in cells by their kind, and a cell is split while its members differ in their edges
to some cell. What then remains together is taken to be interchangeable: one member is singled out,
and the splitting goes on. The largest part of a split is never visited again for it, so the work
is O(edges x log vertices).
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

_COUNT_BITS = 24
"""A vertex's edges to a cell are counted in one integer, with this many bits for each label."""


class _Partition:
    def __init__(self, kinds: Sequence[tuple[int, ...]], edges: Iterable[tuple[int, int, int]]):
        self._neighbours: list[list[tuple[int, int]]] = [[] for _ in kinds]
        for tail, head, label in edges:
            self._neighbours[tail].append((head, 1 << 2 * label * _COUNT_BITS))
            self._neighbours[head].append((tail, 1 << (2 * label + 1) * _COUNT_BITS))
        self.cells: list[set[int]] = []
        self.cell_of = [0] * len(kinds)
        self._unvisited = deque[int]()
        by_kind: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for vertex, kind in enumerate(kinds):
            by_kind[kind].add(vertex)
        for kind in sorted(by_kind):
            self.add_cell(by_kind[kind])

    def add_cell(self, members: set[int]) -> None:
        for vertex in members:
            self.cell_of[vertex] = len(self.cells)
        self._unvisited.append(len(self.cells))
        self.cells.append(members)

    def refine(self) -> None:
        cells, cell_of = self.cells, self.cell_of
        while self._unvisited:
            counts: dict[int, int] = {}
            for vertex in cells[self._unvisited.popleft()]:
                for other, weight in self._neighbours[vertex]:
                    if len(cells[cell_of[other]]) > 1:
                        counts[other] = counts.get(other, 0) + weight
            touched: dict[int, dict[int, set[int]]] = {}
            for vertex, count in counts.items():
                touched.setdefault(cell_of[vertex], {}).setdefault(count, set()).add(vertex)
            for cell, by_count in sorted(touched.items()):
                self._split(cell, [by_count[count] for count in sorted(by_count)])

    def _split(self, cell: int, parts: list[set[int]]) -> None:
        rest = self.cells[cell]
        for part in parts:
            rest -= part
        self.cells[cell] = largest = max(rest, *parts, key=len)
        for part in (rest, *parts):
            if part and part is not largest:
                self.add_cell(part)


def canonical_keys(
    kinds: Sequence[tuple[int, ...]], edges: Iterable[tuple[int, int, int]]
) -> list[tuple[int, int]]:
    """For each vertex: its class of look-alikes, and a number of its own.

    An edge is its two vertices and a small label.
    """
    partition = _Partition(kinds, edges)
    partition.refine()
    classes, cell = [*partition.cell_of], 0
    while cell < len(partition.cells):
        if len(members := partition.cells[cell]) > 1:
            partition.add_cell({members.pop()})
            partition.refine()
        else:
            cell += 1
    return [*zip(classes, partition.cell_of, strict=True)]
