"""What a report of `descant debug` says of each layer."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from descant.api.fingerprints import compare
from descant.api.model import Model
from descant.debugging.layers import Layers
from descant.debugging.report import VERSION
from descant.passes.analysis.fingerprint import Fingerprint, Match
from descant.support.errors import DescantError, check_version, listing, warn
from descant.support.files import PathLike, read_json_file

Place = tuple[str, str]
"""A box's kind and name."""


@dataclass
class LayerFindings:
    error: float | None = None
    """What the page orders the layers by. None if it is not finite, or was not measured."""
    is_culprit: bool = False
    facts: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])


@dataclass(frozen=True)
class Findings:
    verdict: str
    boxes: dict[Place, LayerFindings]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _place_of(entry: Any) -> Place:
    # The debugger blames an output, with no operator, only where it can name no layer.
    return {"": "output", "input": "input"}.get(entry["op"], "layer"), entry["name"]


def _findings(report: Any) -> Findings:
    boxes: dict[Place, LayerFindings] = defaultdict(LayerFindings)
    for culprit in report["culprits"]:
        box = boxes[_place_of(culprit)]
        box.is_culprit = True
        box.facts.append(("Culprit", str(culprit["kind"])))
        if cause := culprit["cause"]:
            box.facts.append(("Cause", str(cause)))
        else:
            box.facts.append(("Elements that differ", "{failing:,} of {total:,}".format(**culprit)))
        if worst := culprit["max_absolute"]:
            box.error = _finite(error := float(worst["error"]))
            box.facts.append(("Largest difference", f"{error:.3g}"))
    for loss in report["ranking"] or ():
        box = boxes[_place_of(loss)]
        box.error = _finite(error := float(loss["error"]))
        box.facts.append(("Error at the outputs", f"{error:.3g}"))
        box.facts.append(("In its own results", f"{float(loss['own_error']):.3g}"))
    for name in report["kept"] or ():
        boxes["layer", name].facts.append(("Precision", "left in float"))
    if first := report["first_not_finite"]:
        boxes[_place_of(first)].facts.append(("First NaN or infinity", f"on {first['side']}"))
    relation = "agrees with" if report["passed"] else "differs from"
    return Findings(f"{report['backend']} {relation} {report['reference']}", dict(boxes))


def _check(report: Any, found: Findings, layers: Layers, match: Match | None) -> None:
    """Refuse a report that cannot be drawn on the model, and warn of one that may not be its own.

    Another fingerprint is only a warning: a report still helps with a retrained or quantized model.
    """
    model, operators = layers.model, {layer.name: layer.operator for layer in layers}
    sizes = {port.name: port.size for port in model.outputs}
    places = {("layer", name) for name in operators} | {("output", name) for name in sizes}
    places |= {("input", port.name) for port in model.inputs}
    named = [*found.boxes, *(("output", each["result"]) for each in report["outputs"])]
    another = "the report is of another model"
    if strangers := [place[1] for place in named if place not in places]:
        raise DescantError(f"{another}: this one has no {listing(dict.fromkeys(strangers), 3)}")
    for each in (*report["culprits"], *(report["ranking"] or ())):
        if _place_of(each)[0] == "layer" and (own := operators[each["name"]]) != each["op"]:
            raise DescantError(f"{another}: its {each['name']!r} is {each['op']}, not {own}")
    if match is Match.DIFFERENT:
        warn(f"{another}: its ops, wiring or constants differ")
    elif match is Match.ALIKE:
        warn("the report may be of another model: it was made for other inputs")
    totals = {(x["result"], x["total"]) for x in report["outputs"] if not x["cause"]}
    if resized := sorted((name, n) for name, n in totals if (name, sizes[name]) not in totals):
        name, total = resized[0]
        warn(
            f"the report is of another batch size or another model: its {name!r} has "
            f"{total:,} elements, not {sizes[name]:,}"
        )
    if match is Match.SAME:
        return
    ranked = {each["name"] for each in report["ranking"] or ()}
    lacking = [name for name in operators if ranked and name not in ranked]
    # A run that fails names only one output, and `--keep-within` only the floats.
    if report["kept"] is None and not any(each["cause"] for each in report["outputs"]):
        lacking += sorted(sizes.keys() - {name for name, _ in totals})
    if lacking:
        warn(f"the report may be of another model: it lacks {listing(lacking, 3)}")
    elif not any(kind == "layer" for kind, _ in found.boxes):
        warn("the report may be of another model: it names no layer, so only outputs were compared")


def read_findings(path: PathLike, model: Model, layers: Layers) -> Findings:
    report = read_json_file(path)
    try:
        check_version(report["version"], VERSION, "the debugger's report")
        stored = None if report["version"] == 1 else report["fingerprint"]
        match = None if stored is None else compare(Fingerprint.from_json(stored), model)
        _check(report, found := _findings(report), layers, match)
    except (KeyError, OverflowError, TypeError, ValueError):
        raise DescantError("this is not a whole report of `descant debug --report`") from None
    return found
