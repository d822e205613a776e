"""Which layers lose most in a lower precision, and which to keep out of it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from descant.api.compiling import compile
from descant.api.model import Model
from descant.debugging.comparing import Scale, Tolerance, compare
from descant.debugging.layers import Layer
from descant.debugging.trials import Arrays, Trials, feed_for
from descant.support import progress
from descant.support.arrays import kind_of
from descant.support.errors import DescantError, DescantWarning
from descant.support.searching import fewest


@dataclass(frozen=True)
class Loss:
    name: str
    op: str
    error: float
    """The largest in any float output, when only this layer is in the lower precision."""
    own_error: float
    """The same in the layer's own results."""


def largest_error(expected: Arrays, actual: Arrays) -> float:
    floats = {name: x for name, x in expected.items() if kind_of(x.dtype) == "f" and name in actual}
    found = (
        compare(name, 0, x, actual[name], Tolerance(0), Scale()).max_absolute
        for name, x in floats.items()
    )
    return max((each.error for each in found if each is not None), default=0)


def _loss_of(trials: Trials, position: int) -> Loss:
    layers = trials.layers
    layer, affected = layers[position], list[Layer]()
    seen = {layer}
    for later in layers[position + 1 :]:
        if any(layers.maker.get(x) in seen for x in layers.inputs_of([later])):
            seen.add(later)
            affected.append(later)
    piece = layers.piece([layer], layers.results_of([layer]))
    rest = layers.piece(affected, layers.results_of(affected, affected))
    samples = [feed_for(piece, known) for known in trials.values.values()]
    error = own_error = 0.0
    try:
        run, run_rest = trials.side.compile(piece, samples), compile(rest)
        for known in trials.values.values():
            own = run(feed_for(piece, known))
            outputs = own | run_rest(feed_for(rest, known | own))
            own_error = max(own_error, largest_error(known, own))
            error = max(
                error, largest_error({name: known[name] for name in layers.returned}, outputs)
            )
    except DescantError:
        error = own_error = float("inf")
    return Loss(layer.name, layer.operator, error, own_error)


def rank(trials: Trials) -> list[Loss]:
    losses: list[Loss] = []
    with warnings.catch_warnings(action="ignore", category=DescantWarning):
        for position in range(len(trials.layers)):
            losses.append(_loss_of(trials, position))
            progress.report("Ranking", len(losses), len(trials.layers))
    return sorted(losses, key=lambda each: (-each.error, -each.own_error))


def keep_within(
    trials: Trials, ranking: Sequence[Loss], limit: float
) -> tuple[tuple[str, ...], Model]:
    """The fewest of the worst layers that keep the error within the limit, and that model."""

    def keeping(names: Sequence[str]) -> Model:
        with warnings.catch_warnings(action="ignore", category=DescantWarning):
            return trials.side.keeping(names).lowered(trials.layers.model, [*trials.feeds.values()])

    def is_enough(names: tuple[str, ...]) -> bool:
        trials.compilations += 1
        progress.report("Choosing layers", trials.compilations, None)
        run = compile(keeping(names), trials.side.backend)
        return all(
            largest_error(trials.expected[n], run(feed)) <= limit
            for n, feed in trials.feeds.items()
        )

    kept = fewest([each.name for each in ranking], is_enough)
    return kept, keeping(kept)
