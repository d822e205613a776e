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
    """Bisect to a failing position that is next to a passing one."""
    while abs(failing - passing) > 1:
        middle = (passing + failing) // 2
        if (trial := attempt(middle)).failure:
            failing, known = middle, trial
        else:
            passing = middle
    return failing, known


def _shortest_group(trials: Trials, run: Sequence[Layer], known: Trial) -> Finding:
    """Narrow down a run of layers that fails, although its last layer passes by itself."""
    first, known = _boundary(len(run) - 1, 0, known, lambda first: trials.of(run[first:]))
    group = trials.layers.ancestors(run[-1], run[first:])
    # Returning every result prevents fusion, so a failure that remains is accumulated error.
    is_fused = len(group) > 1 and not trials.of(group, trials.layers.results_of(group)).failure
    return Finding("fused" if is_fused else "drift", group, known)


def _faults_among(trials: Trials, suspects: Sequence[Layer]) -> Iterator[Finding]:
    """Each fault is set aside once it is found, and the other layers may still fuse."""
    while suspects and (known := trials.of(suspects)).failure:
        end, known = _boundary(
            0, len(suspects), known, lambda end, run=suspects: trials.of(run[:end])
        )
        alone = known if end == 1 else trials.of(suspects[end - 1 : end])
        found = (
            Finding("layer", alone.layers, alone)
            if alone.failure
            else _shortest_group(trials, suspects[:end], known)
        )
        yield found
        suspects = [each for each in suspects if each not in found.layers]


def _or_unexplained(findings: Iterator[Finding], trial: Trial) -> Iterator[Finding]:
    yield next(findings, Finding("drift", (), trial))
    yield from findings


def bisect(trials: Trials, whole: Trial) -> Iterator[Finding]:
    if whole.failure:
        yield from _or_unexplained(_faults_among(trials, trials.layers), whole)


def intermediate(trials: Trials, whole: Trial) -> Iterator[Finding]:
    """Look at all results at once. If any is wrong, try each layer alone."""
    layers = trials.layers
    exposed = trials.of(layers, layers.results_of(layers)) if layers else whole

    def findings() -> Iterator[Finding]:
        sound: list[Layer] = []
        for layer in layers:
            if (trial := trials.of([layer])).failure:
                yield Finding("layer", [layer], trial)
            else:
                sound.append(layer)
        yield from _faults_among(trials, sound)

    if whole.failure or exposed.failure:
        yield from _or_unexplained(findings(), whole if whole.failure else exposed)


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
