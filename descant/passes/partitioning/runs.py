"""Ordering a graph's ops so that the device changes as seldom as it can.

Each run of ops on one device is a partition, and an order of the ops rules out cycles between
partitions. It never hurts to make a run as long as it can be, so the only choice is which device
goes next. The search is breadth first, over the sets of ops that are done.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from xdsl.ir import Operation

_WIDTH = 64
"""The beam width. With two devices there are only two candidates, and the result is optimal. With
more the problem is NP-hard, and the search keeps the candidates that have got furthest."""


@dataclass(frozen=True)
class _Way:
    done: int
    """A bit for each op."""
    ready: tuple[int, ...]
    run: tuple[int, ...] = ()
    before: "_Way | None" = None


def fewest_runs(devices: Mapping[Operation, Hashable]) -> list[list[Operation]]:
    """The ops in runs of one device each. An op reads only from its own run and earlier ones."""
    ops, device_of = [*devices], [*devices.values()]
    numbers: dict[object, int] = {op: n for n, op in enumerate(ops)}
    sources = [{numbers[x.owner] for x in op.operands if x.owner in numbers} for op in ops]
    readers: list[list[int]] = [[] for _ in ops]
    for number, each in enumerate(sources):
        for source in each:
            readers[source].append(number)

    def extended(way: _Way, device: Hashable) -> _Way:
        done, run = way.done, [n for n in way.ready if device_of[n] == device]
        ready = [n for n in way.ready if device_of[n] != device]
        for number in run:
            done |= 1 << number
            for reader in readers[number]:
                if all(done >> source & 1 for source in sources[reader]):
                    (run if device_of[reader] == device else ready).append(reader)
        return _Way(done, tuple(ready), tuple(run), way)

    ways = [_Way(0, tuple(n for n, each in enumerate(sources) if not each))]
    while ways[0].ready:
        longer = (
            extended(way, device)
            for way in ways
            for device in dict.fromkeys(device_of[n] for n in way.ready)
        )
        distinct = {way.done: way for way in longer}
        ways = sorted(distinct.values(), key=lambda way: -way.done.bit_count())[:_WIDTH]

    runs, way = list[list[Operation]](), ways[0]
    while way.before is not None:
        runs.append([ops[n] for n in way.run])
        way = way.before
    return runs[::-1]
