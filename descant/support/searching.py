"""Finding a small subset that is enough, with few trials."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

_T = TypeVar("_T")


def fewest(ranked: Sequence[_T], is_enough: Callable[[tuple[_T, ...]], bool]) -> tuple[_T, ...]:
    """Take the shortest prefix that is enough, and then drop each item that is not needed."""
    suffices, order = cache(is_enough), tuple(ranked)
    kept = order[: bisect_left(range(len(order)), True, key=lambda count: suffices(order[:count]))]
    for item in reversed(kept):
        kept = fewer if suffices(fewer := tuple(each for each in kept if each != item)) else kept
    return kept
