"""What a report of `descant debug` says of each layer."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from descant.debugging.report import VERSION
from descant.support.errors import DescantError, blaming, check_version, listing
from descant.support.files import PathLike, read_json_file


@dataclass
class LayerFindings:
    error: float | None = None
    """What the page orders the layers by. None if it is not finite, or was not measured."""
    is_culprit: bool = False
    facts: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])


@dataclass(frozen=True)
class Findings:
    verdict: str
    layers: dict[str, LayerFindings]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _findings(report: Any) -> Findings:
    check_version(report["version"], VERSION, "the debugger's report")
    layers: dict[str, LayerFindings] = defaultdict(LayerFindings)
    for culprit in report["culprits"]:
        layer = layers[culprit["name"]]
        layer.is_culprit = True
        layer.facts.append(("Culprit", str(culprit["kind"])))
        layer.facts.append(("Elements that differ", "{failing:,} of {total:,}".format(**culprit)))
        if worst := culprit["max_absolute"]:
            layer.error = _finite(error := float(worst["error"]))
            layer.facts.append(("Largest difference", f"{error:.3g}"))
    for loss in report["ranking"] or ():
        layer = layers[loss["name"]]
        layer.error = _finite(error := float(loss["error"]))
        layer.facts.append(("Error at the outputs", f"{error:.3g}"))
        layer.facts.append(("In its own results", f"{float(loss['own_error']):.3g}"))
    for name in report["kept"] or ():
        layers[name].facts.append(("Precision", "left in float"))
    if first := report["first_not_finite"]:
        layers[first["name"]].facts.append(("First NaN or infinity", f"on {first['side']}"))
    relation = "agrees with" if report["passed"] else "differs from"
    return Findings(f"{report['backend']} {relation} {report['reference']}", dict(layers))


def read_findings(path: PathLike, names: Collection[str]) -> Findings:
    with blaming(path):
        report = read_json_file(path)
        try:
            found = _findings(report)
        except (KeyError, OverflowError, TypeError, ValueError):
            raise DescantError("this is not a whole report of `descant debug --report`") from None
        if strangers := [name for name in found.layers if name not in names]:
            raise DescantError(
                f"the report is of another model: this one has no {listing(strangers, 3)}"
            )
        return found
