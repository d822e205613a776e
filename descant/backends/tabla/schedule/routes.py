"""Trees over the rings and buses, to broadcast one value or to gather a sum."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.timing import LINK_ISSUE, Link

_FORWARDER_CYCLES, _BUS_CYCLES = 1.5, 0.5
"""The cost, in cycles, of a PE that only forwards a word, and of using a bus once."""
_HEAD_START = 40
"""How many cycles earlier a head should get a word that it must send on to other PUs."""


class Hop(NamedTuple):
    near: int
    """The end that is nearer to the root."""
    far: int
    link: Link


@lru_cache(4096)
def _ring_tree(
    distances: frozenset[int], urgent: int | None, bus: Link, interval: int
) -> list[tuple[int, int]]:
    """Edges between distances from the root: runs along the ring, each but one begun by the bus."""
    hop = Link.PENB.latency

    def runs_for(cuts: tuple[int, ...]) -> list[range]:
        bounds = pairwise([0, *cuts, max(distances) + 1])
        return [
            range(a, max((d for d in distances if a <= d < b), default=a) + 1) for a, b in bounds
        ]

    def length(run: range) -> int:
        return max(hop * (d - run.start) + _HEAD_START * (d == urgent) for d in run)

    def ordered(cuts: tuple[int, ...]) -> list[range]:
        own, *others = runs_for(cuts)
        return [own, *sorted(others, key=length, reverse=True)]

    def cost(runs: list[range]) -> float:
        ends = (
            length(run) + (bus.latency + (n - 1) * interval if n else 0)
            for n, run in enumerate(runs)
        )
        forwarders = sum(map(len, runs)) - len(distances) - 1
        return max(ends) + _FORWARDER_CYCLES * forwarders + _BUS_CYCLES * len(runs)

    starts = sorted(distances - {1})
    best = min(
        (ordered(cuts) for n in range(len(starts) + 1) for cuts in combinations(starts, n)),
        key=cost,
    )
    return [edge for run in best for edge in pairwise([0, *run] if run.start else run)]


def _on_ring(
    ring: range,
    root: int,
    members: set[int],
    links: tuple[Link, Link],
    outward: bool,
    urgent: int | None = None,
) -> Iterator[Hop]:
    start, sign = ring.index(root), 1 if outward else -1
    pes = [ring[(start + sign * distance) % len(ring)] for distance in range(len(ring))]
    if distances := frozenset(pes.index(pe) for pe in members - {root}):
        interval = links[1].interval if outward else LINK_ISSUE
        for near, far in _ring_tree(
            distances, None if urgent is None else pes.index(urgent), links[1], interval
        ):
            yield Hop(pes[near], pes[far], links[far - near > 1])


@lru_cache(4096)
def tree(config: Config, root: int, members: frozenset[int], outward: bool) -> list[Hop]:
    """Each hop comes after the one that reaches its near end."""
    size, by_head = config.pes_per_pu, defaultdict[int, set[int]](set)
    for pe in sorted(members):
        by_head[config.head_of(pe)].add(pe)
    head, within = config.head_of(root), (Link.PENB, Link.PEGB)
    own, others = by_head.pop(head, set()), set(by_head)
    urgent = head if others and head != root else None
    hops = [
        *_on_ring(
            range(head, head + size),
            root,
            own | ({head} if others else set()),
            within,
            outward,
            urgent,
        )
    ]
    hops += _on_ring(range(0, config.num_pes, size), head, others, (Link.PUNB, Link.PUGB), outward)
    for head, pes in by_head.items():
        hops += _on_ring(range(head, head + size), head, pes, within, outward)
    return hops
