"""What a report of `descant debug` says of each layer."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from descant.api.fingerprints import compare
from descant.api.model import Model
from descant.debugging.report import VERDICTS, VERSION
from descant.passes.analysis.fingerprint import Fingerprint, Match
from descant.support.errors import DescantError, check_version, counted, listing, warn
from descant.support.files import PathLike, read_json_file
from descant.viewer.boxes import Boxes
from descant.viewer.layers import Layers

Facts = list[tuple[str, str]]
_ANOTHER = "the report is of another model"


@dataclass(frozen=True)
class Named:
    name: str
    box: int | None
    """None if quantizing or exporting made the layer a part of another."""


@dataclass(frozen=True)
class Culprit:
    kind: str
    verdict: str
    members: list[Named]
    """The layers at fault. There are several if they fail only together."""
    facts: Facts


@dataclass(frozen=True)
class Loss:
    layer: Named
    error: float | None
    """None if it is not finite."""
    shown: str


@dataclass
class Findings:
    summary: list[str]
    culprits: list[Culprit] = field(default_factory=list[Culprit])
    ranking: list[Loss] = field(default_factory=list[Loss])
    facts: dict[int, Facts] = field(default_factory=lambda: defaultdict(list))
    """The facts to show for each box, by its number."""


class _Places:
    """Finds the box for a name in the report, and refuses a name that the model never had."""

    def __init__(self, layers: Layers, boxes: Boxes):
        self._ports = {(boxes[n].kind, port.name): n for n, port in boxes.ports.items()}
        self.nodes = {name: (boxes.numbers[x], op) for name, (x, op) in layers.of_node.items()}
        self._before = {x.name: x.operator for x in layers.report.layers} if layers.report else {}
        """The layers of the float model that this one was quantized from."""
        self.strangers: dict[str, None] = {}
        self.conflicts: list[str] = []
        self.has_layer = False

    def layer(self, name: str, operator: str | None = None) -> Named:
        self.has_layer = True
        box, own = self.nodes.get(name, (None, self._before.get(name)))
        if own is None:
            self.strangers[name] = None
        elif operator not in (None, own, self._before.get(name)):
            self.conflicts.append(f"its {name!r} is {operator}, not {own}")
        return Named(name, box)

    def port(self, kind: str, name: str) -> Named:
        if (box := self._ports.get((kind, name))) is None:  # pyright: ignore[reportArgumentType]
            self.strangers[name] = None
        return Named(name, box)

    def of(self, entry: Any) -> Named:
        # The debugger blames an output, with no operator, only where it can name no layer.
        kind = {"": "output", "input": "input"}.get(entry["op"])
        return self.port(kind, entry["name"]) if kind else self.layer(entry["name"], entry["op"])


def _culprit(entry: Any, places: _Places) -> Culprit:
    kind, members = entry["kind"], [places.of(entry)]
    # For one wrong layer, the list also has nodes that the importer folded away.
    if kind != "layer" and len(entry["layers"]) > 1:
        members = [*map(places.layer, entry["layers"])]
    where = f" in {entry['result']}"
    if cause := entry["cause"]:
        facts = [("Cause", str(cause))]
    else:
        facts = [("Elements that differ", "{failing:,} of {total:,}".format(**entry) + where)]
    if worst := entry["max_absolute"]:
        facts.append(("Largest difference", f"{float(worst['error']):.3g}{where}"))
    group = f", in a group of {counted(len(members), 'layer')}" * (len(members) > 1)
    return Culprit(kind, VERDICTS[kind] + group, members, facts)


def _findings(report: Any, places: _Places) -> Findings:
    relation = "agrees with" if report["passed"] else "differs from"
    found = Findings([f"{report['backend']} {relation} {report['reference']}."])

    def note(named: Named, *facts: tuple[str, str]) -> None:
        if named.box is not None:
            found.facts[named.box] += facts

    if not report["complete"]:
        found.summary.append("The search was stopped, so there may be more culprits.")
    if blamed := report["pass"]:
        found.summary.append(f"The first pass to change the result is {blamed['name']}.")
    found.culprits = [_culprit(entry, places) for entry in report["culprits"]]
    for entry in report["ranking"] or ():
        error, own = float(entry["error"]), float(entry["own_error"])
        loss = Loss(places.of(entry), error if math.isfinite(error) else None, f"{error:.3g}")
        found.ranking.append(loss)
        note(loss.layer, ("Error at the outputs", loss.shown), ("In its own results", f"{own:.3g}"))
    for name in report["kept"] or ():
        note(places.layer(name), ("Precision", "left in float"))
    if first := report["first_not_finite"]:
        note(places.of(first), ("First NaN or infinity", f"on {first['side']}"))
        found.summary.append(f"The first to make a NaN or an infinity is {first['name']}.")
    for each in report["outputs"]:
        places.port("output", each["result"])
    return found


def _check(report: Any, places: _Places, layers: Layers, match: Match | None) -> None:
    """Refuse a report that cannot be drawn on the model, and warn of one that may not be its own.

    Another fingerprint is only a warning: a report still helps with a retrained or quantized model.
    """
    if places.strangers:
        raise DescantError(f"{_ANOTHER}: this one has no {listing(places.strangers, 3)}")
    if places.conflicts:
        raise DescantError(f"{_ANOTHER}: {places.conflicts[0]}")
    if match is Match.DIFFERENT and layers.report is not None:
        warn("the report is not of this quantized model, so only names were compared")
    elif match is Match.DIFFERENT:
        warn(f"{_ANOTHER}: its ops, wiring or constants differ")
    elif match is Match.ALIKE:
        warn("the report may be of another model: it was made for other inputs")
    sizes = {port.name: port.size for port in layers.model.outputs}
    totals = {(x["result"], x["total"]) for x in report["outputs"] if not x["cause"]}
    known = {x for x in totals if type(sizes[x[0]]) is int}
    if resized := sorted((name, n) for name, n in known if (name, sizes[name]) not in totals):
        name, total = resized[0]
        warn(
            f"the report is of another batch size or another model: its {name!r} has "
            f"{total:,} elements, not {sizes[name]:,}"
        )
    if match is Match.SAME or (match is not None and layers.report is not None):
        return
    ranked = {each["name"] for each in report["ranking"] or ()}
    lacking = [x.name for x in layers.outermost if ranked and x.name not in ranked]
    # A run that fails names only one output, and `--keep-within` only the floats.
    if report["kept"] is None and not any(each["cause"] for each in report["outputs"]):
        lacking += sorted(sizes.keys() - {name for name, _ in totals})
    if lacking:
        warn(f"the report may be of another model: it lacks {listing(lacking, 3)}")
    elif not places.has_layer:
        warn("the report may be of another model: it names no layer, so only outputs were compared")


def read_findings(path: PathLike, model: Model, layers: Layers, boxes: Boxes) -> Findings:
    report, places = read_json_file(path), _Places(layers, boxes)
    try:
        check_version(report["version"], VERSION, "the debugger's report")
        stored = None if report["version"] == 1 else report["fingerprint"]
        match = None if stored is None else compare(Fingerprint.from_json(stored), model)
        if match is Match.DIFFERENT and stored and stored["fixes_inputs"] and not model.is_flat:
            # The debugger saw only the branches that its inputs took.
            match = None
        found = _findings(report, places)
        _check(report, places, layers, match)
    except (KeyError, OverflowError, TypeError, ValueError):
        raise DescantError("this is not a whole report of `descant debug --report`") from None
    if match is None:
        found.summary.append("Only its names and sizes could be compared with the model.")
    return found
