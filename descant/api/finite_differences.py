"""Measuring a gradient by central differences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from descant.support.arrays import Array

_STEPS = (1e-5, 1e-6, 1e-7, 1e-4, 1e-3)
"""Tried in turn, until one neither crosses a kink nor drowns in rounding."""
_ROUNDING = 16 * float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Comparison:
    """The worst of the elements of a tensor that were checked."""

    name: str
    size: int
    checked: int
    kinks: int
    """Elements left out: the slopes to the left and right differ, or are lost in rounding."""
    error: float
    """The difference beyond rounding, as a share of the tensor's largest gradient."""
    index: tuple[int, ...]
    derived: float
    measured: float


@dataclass(frozen=True)
class _Slopes:
    left: float
    right: float
    noise: float

    @property
    def central(self) -> float:
        return (self.left + self.right) / 2

    @property
    def bend(self) -> float:
        return max(abs(self.right - self.left) - 2 * self.noise, 0)


def _slopes(x: Array, place: int, step: float, terms: Callable[[], Array], base: Array) -> _Slopes:
    centre, sides = x.flat[place], list[float]()
    step *= abs(centre) if abs(centre) > 1 or 0 < abs(centre) < 100 * step else 1
    changed = np.zeros(base.shape, bool)
    for moved in (centre - step, centre + step):
        x.flat[place] = moved
        change = terms() - base
        changed |= change != 0
        sides.append(float(change.sum() / (moved - centre)))
    x.flat[place] = centre
    sizes = np.abs(base[changed] if changed.any() else base)
    return _Slopes(sides[0], sides[1], _ROUNDING * float(np.linalg.norm(sizes)) / step)


def _is_kink(wide: _Slopes, narrow: _Slopes) -> bool:
    """Whether the function is not smooth here.

    With a step 100 times smaller, a smooth function bends that much less and is no steeper.
    """
    jumps = abs(narrow.central) - narrow.noise > 30 * (abs(wide.central) + wide.noise)
    return jumps or narrow.bend > wide.bend / 3


def compare(
    name: str,
    x: Array,
    derived: Array,
    terms: Callable[[], Array],
    tolerance: float,
    steepest: float,
    elements: int,
    random: np.random.Generator,
) -> Comparison:
    """Compare with the gradient of the sum of `terms()`, which depend on the array x.

    `steepest` is the largest gradient of any tensor.
    """
    flat, base = np.ravel(derived), terms()
    places = random.permutation(x.size)[:elements].tolist()
    # Most of an embedding table has no gradient, so half of the places are those with the most.
    if elements < x.size:
        largest = np.argsort(-np.nan_to_num(np.abs(flat), nan=np.inf))[: (elements + 1) // 2]
        places = [*dict.fromkeys([*largest.tolist(), *places])][:elements]
    scale = float(np.abs(flat[np.isfinite(flat)]).max(initial=0))

    def error_of(slopes: _Slopes, place: int) -> float:
        excess = abs(slopes.central - flat[place]) - slopes.noise
        error = 0.0 if excess <= 0 else excess / max(scale, abs(slopes.central))
        return float(np.nan_to_num(error, nan=np.inf))

    def is_clear(slopes: _Slopes) -> bool:
        # A gradient that is zero but for rounding, as before a batch norm, has no scale to go by.
        return scale <= 1e-9 * steepest or slopes.noise <= 1e-3 * max(scale, abs(slopes.central))

    outcomes: list[tuple[float, float, int, float]] = []
    with np.errstate(all="ignore"):
        for place in places:
            tried: list[_Slopes] = []
            for step in _STEPS:
                tried.append(_slopes(x, place, step, terms, base))
                if is_clear(tried[-1]) and error_of(tried[-1], place) <= tolerance:
                    break
            if not (clear := [*filter(is_clear, tried)]):
                continue
            best = min(clear, key=lambda slopes: error_of(slopes, place))
            error = error_of(best, place)
            if not (error > tolerance and _is_kink(tried[0], tried[2])) and not np.isnan(
                best.central
            ):
                outcomes.append(
                    (error, abs(best.central - float(flat[place])), place, best.central)
                )
    counts = x.size, len(outcomes), len(places) - len(outcomes)
    if not outcomes:
        return Comparison(name, *counts, 0, (), 0, 0)
    error, _, place, measured = max(outcomes)
    index = tuple(map(int, np.unravel_index(place, x.shape)))
    return Comparison(name, *counts, error, index, float(flat[place]), measured)
