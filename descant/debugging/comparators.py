"""Three ways to go from a wrong model to its wrong layers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from descant.debugging.layers import Layer
from descant.debugging.trials import Trial, Trials

Comparator = Literal["bisect", "intermediate", "recursive"]
Kind = Literal["layer", "fused", "drift", "inherited"]
"""The likeliest cause comes first."""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    layers: Sequence[Layer]
    trial: Trial


def _boundary(
    passing: int, failing: int, known: Trial, attempt: Callable[[int], Trial]
) -> tuple[int, Trial]:
    """A place that fails, beside one that passes."""
    while abs(failing - passing) > 1:
        middle = (passing + failing) // 2
        if (trial := attempt(middle)).failure:
            failing, known = middle, trial
        else:
            passing = middle
    return failing, known


def _shortest_group(trials: Trials, run: Sequence[Layer], known: Trial) -> Finding:
    """Of some layers that fail, though the last does not by itself."""
    first, known = _boundary(len(run) - 1, 0, known, lambda first: trials.of(run[first:]))
    group = trials.layers.ancestors(run[-1], run[first:])
    # With all its results in sight, a group cannot fuse. What still goes wrong has built up.
    is_fused = len(group) > 1 and not trials.of(group, trials.layers.results_of(group)).failure
    return Finding("fused" if is_fused else "drift", group, known)


def _first_fault(trials: Trials, start: int, known: Trial) -> tuple[int, Finding]:
    """Among the layers from `start` on, which are known to fail. Also returns where it ends."""
    layers = trials.layers
    end, known = _boundary(start, len(layers), known, lambda end: trials.of(layers[start:end]))
    alone = known if len(known.layers) == 1 else trials.of(layers[end - 1 : end])
    if alone.failure:
        return end, Finding("layer", alone.layers, alone)
    return end, _shortest_group(trials, layers[start:end], known)


def bisect(trials: Trials, whole: Trial) -> Iterator[Finding]:
    start, known = 0, whole
    if whole.failure and not trials.layers:
        yield Finding("drift", (), whole)
    while known.failure and start < len(trials.layers):
        start, finding = _first_fault(trials, start, known)
        yield finding
        if start < len(trials.layers):
            known = trials.of(trials.layers[start:])


def intermediate(trials: Trials, whole: Trial) -> Iterator[Finding]:
    """Look at all results at once. If any is wrong, try each layer alone."""
    layers = trials.layers[:]
    exposed = trials.of(layers, trials.layers.results_of(layers)) if layers else whole
    if not (whole.failure or exposed.failure):
        return
    is_explained = False
    for trial in (trials.of([layer]) for layer in layers):
        if trial.failure:
            is_explained = True
            yield Finding("layer", trial.layers, trial)
    if not is_explained:
        yield from bisect(trials, whole) if whole.failure else [Finding("drift", layers, exposed)]


def recursive(trials: Trials, whole: Trial) -> Iterator[Finding]:
    """Run each layer with all that leads to it, from the model's inputs."""
    layers, wrong = trials.layers, set[Layer]()
    for layer in layers:
        chain = layers.ancestors(layer, layers[:])
        if not (trial := trials.of(chain, layers.results_of([layer]))).failure:
            continue
        if (alone := trials.of([layer])).failure:
            yield Finding("layer", [layer], alone)
        elif wrong.isdisjoint(chain):
            yield _shortest_group(trials, chain, trial)
        else:
            yield Finding("inherited", [layer], trial)
        wrong.add(layer)
    if not wrong:
        yield from bisect(trials, whole)


COMPARATORS: dict[str, Callable[[Trials, Trial], Iterator[Finding]]] = {
    each.__name__: each for each in (bisect, intermediate, recursive)
}
