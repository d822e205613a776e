"""`descant.debug`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from descant.api.calibration_data import as_batches
from descant.api.model import Inputs, Model, expect_model
from descant.api.plug_ins import BackendLike, name_of, resolve
from descant.debugging import precision
from descant.debugging.comparators import COMPARATORS, Comparator, Finding, Kind
from descant.debugging.comparing import Tolerance
from descant.debugging.pass_blame import blame_pass
from descant.debugging.report import Culprit, Report
from descant.debugging.trials import Side, Trials
from descant.ir.signature import main_function
from descant.passes.checking import Passes, pass_instances
from descant.passes.rewriting.selection import selector
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.arrays import Array, kind_of, widen
from descant.support.errors import DescantError, blaming, listing


def _options(given: bool | Mapping[str, Any]) -> Mapping[str, Any] | None:
    return given if isinstance(given, Mapping) else {} if given else None


@explains_arguments
@progress.working("Comparing")
def debug(
    model: Model,
    inputs: Iterable[Inputs] | Inputs,
    backend: BackendLike = "cpu",
    *,
    reference: BackendLike = "interpreter",
    comparator: Comparator = "bisect",
    atol: float | None = None,
    rtol: float | None = None,
    steps: float | None = None,
    fp16: bool | Mapping[str, Any] = False,
    quantize: bool | Mapping[str, Any] = False,
    passes: Passes = (),
    max_culprits: int = 20,
    rank: bool = False,
    keep_within: float | None = None,
) -> Report:
    """Compare a back end with a reference on some sets of inputs, and find what is to blame.

    `fp16`, `quantize` and `passes` change only the side under test. See `docs/guides/debugging.md`.
    """
    expect_model(model)
    side = Side(resolve(backend), _options(fp16), _options(quantize), pass_instances(passes))
    tolerance, chosen = Tolerance(atol, rtol, steps, side.precision), resolve(reference)
    if comparator not in COMPARATORS or max_culprits < 1:
        raise DescantError(
            f"the comparator must be one of {listing(COMPARATORS)}, and max_culprits at least 1"
        )
    if (rank or keep_within is not None) and side.precision is None:
        raise DescantError("to rank layers or keep some in float, choose --fp16 or --quantize")
    groups: dict[Model, dict[int, Inputs]] = {}
    for number, feed in enumerate(as_batches(inputs)):
        if not isinstance(feed, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise DescantError(f"a set of inputs is a dict of arrays, not {type(feed).__name__}")
        groups.setdefault(model.specialize(feed), {})[number] = feed
    if not groups or (len(groups) > 1 and (rank or keep_within is not None)):
        raise DescantError(
            "to rank layers, all inputs must be of one shape"
            if groups
            else "there are no inputs to try"
        )

    label = name_of(backend) + (f" in {side.precision}" if side.precision else "")
    report = Report(label, name_of(reference), comparator)
    with blaming(model.source):
        for concrete, feeds in groups.items():
            report.subject = report.subject or (concrete, next(iter(feeds.values())))
            if keep_within is not None and not any(
                kind_of(p.dtype) == "f" for p in concrete.outputs
            ):
                raise DescantError("--keep-within goes by the float outputs, and there are none")
            if (
                side.fp16
                and side.fp16.get("only")
                and not any(
                    map(
                        selector(main_function(concrete.module), side.fp16["only"]),
                        concrete.module.walk(),
                    )
                )
            ):
                tolerance = replace(tolerance, precision=None)
            trials = Trials(concrete.whole(), feeds, side, chosen, tolerance)
            if rank or keep_within is not None:
                report.ranking = precision.rank(trials)
            if keep_within is None:
                _search(trials, report, max_culprits)
            else:
                report.kept, report.model = precision.keep_within(
                    trials, report.ranking or (), keep_within
                )
                kept = Trials(
                    trials.layers.model,
                    feeds,
                    side.keeping(report.kept),
                    chosen,
                    Tolerance(keep_within),
                )
                # A label may flip at any tolerance.
                floats = {port.name for port in concrete.outputs if kind_of(port.dtype) == "f"}
                report.outputs = [
                    x for x in kept.whole().differences if x.result in floats or x.cause
                ]
            report.compilations += trials.compilations
    report.culprits.sort(key=lambda each: get_args(Kind).index(each.kind))
    return report


def _search(trials: Trials, report: Report, most: int) -> None:
    report.outputs += (whole := trials.whole()).differences
    findings: list[Finding] = []
    for finding in COMPARATORS[report.comparator](trials, whole):
        findings.append(finding)
        if sum(each.kind != "inherited" for each in findings) == most:
            report.is_complete = False
            break
    known = {(each.name, each.kind) for each in report.culprits}
    culprits = [Culprit.of(finding, trials.layers) for finding in findings]
    report.culprits += [each for each in culprits if (each.name, each.kind) not in known]
    if findings and report.faulty_pass is None:
        # A back end may refuse a piece of a model that it runs whole, which says nothing of a pass.
        failed = [each for each in (findings[0].trial, whole) if each.failure is not None]
        ran = (each for each in failed if each.failure and not each.failure.cause)
        report.faulty_pass = blame_pass(trials, next(ran, failed[0]))
    if report.first_not_finite is None:
        broken = (each for each in culprits if each.difference.not_finite)
        if (first := next(broken, None)) is not None:
            report.first_not_finite = {"name": first.name, "op": first.op, "side": report.backend}
        else:
            report.first_not_finite = _first_in_reference(trials, report.reference)


def _has(array: Array, test: np.ufunc) -> bool:
    return kind_of(array.dtype) == "f" and bool(test(widen(array)).any())


def _first_in_reference(trials: Trials, side: str) -> dict[str, str] | None:
    """The reference's first layer to make a NaN or an infinity.

    Only the kind that the outputs have counts, since a mask may make infinities on purpose.
    """
    outputs = [x for each in trials.expected.values() for x in each.values()]
    if (
        test := next((t for t in (np.isnan, np.isinf) if any(_has(x, t) for x in outputs)), None)
    ) is None:
        return None
    named = [(port.name, "input", [port.name]) for port in trials.model.inputs]
    named += [(x.name, x.operator, [*trials.layers.results_of([x])]) for x in trials.layers]
    for name, op, results in named:
        if any(_has(known[each], test) for known in trials.values.values() for each in results):
            return {"name": name, "op": op, "side": side}
    return None
