"""Putting the nodes of a file in order."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from descant.support.errors import DescantError

NodeT = TypeVar("NodeT")


def topologically_sorted(
    nodes: Sequence[NodeT],
    reads: Callable[[NodeT], Iterable[int]],
    describe: Callable[[NodeT], str],
) -> list[NodeT]:
    """The nodes, each after those whose positions `reads` gives, and otherwise as they were."""
    readers: list[list[int]] = [[] for _ in nodes]
    waiting = [0] * len(nodes)
    for position, node in enumerate(nodes):
        for source in reads(node):
            readers[source].append(position)
            waiting[position] += 1
    ready = [position for position, count in enumerate(waiting) if not count]
    ordered: list[NodeT] = []
    while ready:
        position = heapq.heappop(ready)
        ordered.append(nodes[position])
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise DescantError(f"{describe(stuck)} is in a cycle, or depends on one")
    return ordered
