"""Finding a small subset that is enough, with few trials."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

_T = TypeVar("_T")


def fewest(ranked: Sequence[_T], is_enough: Callable[[tuple[_T, ...]], bool]) -> tuple[_T, ...]:
    """The first items until they are enough, less each that then turns out not to be needed."""
    suffices, order = cache(is_enough), tuple(ranked)
    kept = order[: bisect_left(range(len(order)), True, key=lambda count: suffices(order[:count]))]
    for item in reversed(kept):
        kept = fewer if suffices(fewer := tuple(each for each in kept if each != item)) else kept
    return kept
