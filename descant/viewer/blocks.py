"""Gathers boxes into blocks that fold, by the parts of their names.

Each list here is in an order in which nothing reads what comes after it. The page's layout needs
that, so layers that share a name are one block only where no path leaves it and comes back.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

_MOST_SIDE_BY_SIDE, _RUNS = 48, 12
_DEEPEST = 16
_PATH_PART, _DOTTED_PART = re.compile(r"/*[^/]+/"), re.compile(r"[^.]+(\.\d+)*\.(?!\d+$)")

Sources = Callable[[int], Iterable[int]]
"""Maps the number of a box to the numbers of the boxes that it reads."""


@dataclass(eq=False)
class Fold:
    """A box, or a block of further folds."""

    name: str
    kind: str = ""
    children: list["Fold"] = field(default_factory=list["Fold"])
    box: int | None = None

    def boxes(self) -> Iterator[int]:
        if self.box is not None:
            yield self.box
        for child in self.children:
            yield from child.boxes()


def _prefix(name: str, start: int) -> str | None:
    """The name up to the end of its next part, as in `/encoder/` or `layer.3.`."""
    found = (_PATH_PART if "/" in name else _DOTTED_PART).match(name, start)
    return name[: found.end()] if found else None


def _groups(folds: Sequence[Fold], start: int, sources: Sources) -> list[list[Fold]]:
    keys = {fold: _prefix(fold.name, start) or fold for fold in folds}
    members: dict[object, list[Fold]] = defaultdict(list)
    for fold, key in keys.items():
        members[key].append(fold)
    key_of_box = {box: key for fold, key in keys.items() for box in fold.boxes()}
    earlier: dict[object, dict[object, None]] = {key: {} for key in members}
    for box, key in key_of_box.items():
        earlier[key] |= {key_of_box[x]: None for x in sources(box) if key_of_box.get(x, key) != key}
    place = {key: n for n, key in enumerate(members)}
    if all(place[x] < place[key] for key in earlier for x in earlier[key]):
        return [*members.values()]
    try:
        return [members[key] for key in TopologicalSorter(earlier).static_order()]
    except CycleError:
        return [[*run] for _, run in groupby(folds, keys.get)]


def _by_prefix(folds: Sequence[Fold], start: int, sources: Sources, depth: int) -> list[Fold]:
    made: list[Fold] = []
    for group in _groups(folds, start, sources) if depth < _DEEPEST else ([x] for x in folds):
        if len(group) == 1:
            made += group
            continue
        prefix = _prefix(group[0].name, start) or ""
        inner = _by_prefix(group, len(prefix), sources, depth + 1)
        made += inner if len(inner) == 1 else [Fold(prefix[:-1], "", _in_runs(inner))]
    return made


def _in_runs(folds: Sequence[Fold]) -> list[Fold]:
    """Where names give no blocks, a long list is cut into runs."""
    if len(folds) <= _MOST_SIDE_BY_SIDE:
        return [*folds]
    size = -(-len(folds) // _RUNS)
    runs = (folds[n : n + size] for n in range(0, len(folds), size))
    return [
        Fold(f"{run[0].name} … {run[-1].name}", "run", _in_runs(run)) if run[1:] else run[0]
        for run in runs
    ]


def folded_by_name(folds: Sequence[Fold], sources: Sources, by_prefix: bool = True) -> list[Fold]:
    return _in_runs(_by_prefix(folds, 0, sources, 0) if by_prefix else folds)
