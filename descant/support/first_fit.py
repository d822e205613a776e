"""Gives out ranges of an address space, each in the first gap that is large enough."""

import sys
from bisect import bisect_left


def _start_in(gap: tuple[int, int], size: int, alignment: int) -> int | None:
    start = gap[0] + -gap[0] % alignment
    return start if start + size <= gap[1] else None


class FirstFit:
    def __init__(self) -> None:
        self.size = 0
        """The end of the highest range that was ever taken."""
        self._gaps = [(0, sys.maxsize)]
        self._floors: dict[tuple[int, int], int] = {}
        """By size and alignment, where to start searching, so that small gaps are passed once."""

    def take(self, size: int, alignment: int) -> int:
        if not size:
            return 0
        n = bisect_left(self._gaps, (self._floors.get((size, alignment), 0), 0))
        while (start := _start_in(self._gaps[n], size, alignment)) is None:
            n += 1
        first, stop = self._gaps[n]
        self._gaps[n : n + 1] = [(a, b) for a, b in ((first, start), (start + size, stop)) if a < b]
        self._floors[size, alignment], self.size = start, max(self.size, start + size)
        return start

    def release(self, start: int, size: int) -> None:
        if not size:
            return
        gaps, stop = self._gaps, start + size
        n = bisect_left(gaps, (start, 0))
        if gaps[n][0] == stop:
            stop = gaps.pop(n)[1]
        if n and gaps[n - 1][1] == start:
            start = gaps.pop(n := n - 1)[0]
        gaps.insert(n, (start, stop))
        for request, floor in self._floors.items():
            if start < floor and _start_in((start, stop), *request) is not None:
                self._floors[request] = start
