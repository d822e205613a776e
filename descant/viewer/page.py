"""From a model, and what is known of it, to one HTML file."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from descant.api.model import Model
from descant.dialects.flow import FlowOp
from descant.ir.sizes import NeedsFixedSizes
from descant.passes.quantization.profile import read_profile
from descant.support import progress
from descant.support.files import PathLike, writing
from descant.viewer.boxes import Boxes
from descant.viewer.findings import read_findings
from descant.viewer.histograms import fitted_profile, histograms_of
from descant.viewer.layers import Layers
from descant.viewer.levels import Levels
from descant.viewer.page_warnings import PageWarnings
from descant.viewer.precision import precisions_of, rows_of
from descant.viewer.scalars import scalars_of
from descant.viewer.schedules import read_timeline

_SCRIPTS = "elements outline layout graph parts details timeline search main".split()


def _form_to_draw(model: Model, prefers_flat: bool) -> Model:
    """With its branches and loops, unless a report or a schedule is of the unrolled model."""
    has_flow = model.has_general_form and any(isinstance(x, FlowOp) for x in model.module.walk())
    if prefers_flat or not has_flow:
        try:
            return model.flat()
        except NeedsFixedSizes:
            if not model.has_general_form:
                raise
    return model.general().sized_for({})


def _contents(
    model: Model, profile_file: PathLike | None, report: PathLike | None, schedule: Path | None
) -> dict[str, Any]:
    concrete = _form_to_draw(model, (report, schedule) != (None, None)).whole()
    boxes, warnings = Boxes(layers := Layers(concrete)), PageWarnings()
    profile = None if profile_file is None else read_profile(profile_file)
    with warnings.about(profile_file):
        profile = profile and fitted_profile(profile, concrete, layers)
        histograms = {} if profile is None else histograms_of(layers, profile)
    with warnings.about(report):
        findings = None if report is None else read_findings(report, concrete, layers, boxes)
    levels = Levels(layers, profile)
    lowered = levels["tabla"].module
    scalars = None if lowered is None else scalars_of(lowered, boxes)
    timeline = schedule and read_timeline(schedule, layers, boxes, levels, scalars, warnings)
    written = scalars and scalars.operations_by_box(len(boxes))
    precisions, long_lists = precisions_of(boxes, levels), dict[str, int]()
    listings = {name: level.listings(long_lists) for name, level in levels.items()}

    def of_layer(name: str) -> dict[str, Any]:
        return {
            "levels": {level: each.get(name) for level, each in listings.items()},
            "nodes": dict(levels["tabla"].node_counts(name).most_common()),
        }

    return {
        "title": Path(model.source or "model").name,
        "boxes": [
            vars(box)
            | (of_layer(box.name) if box.kind == "layer" else {"levels": {}, "nodes": {}})
            | {
                "precision": precisions.get(number),
                "histogram": histograms.get(box.name if box.kind == "layer" else number),
                "written": written and written[number],
            }
            for number, box in enumerate(boxes)
        ],
        "outline": boxes.outline,
        "long_lists": [*long_lists],
        "absences": {name: level.absence for name, level in levels.items()},
        "in_int8": levels.in_int8 is not None,
        "quantization": levels.report
        and {"rows": rows_of(levels.report, boxes), "note": levels.report.note},
        "warnings": warnings,
        "findings": findings,
        "timeline": timeline and timeline.as_json(),
    }


def _asset(name: str) -> str:
    return files("descant.viewer").joinpath("assets", name).read_text("utf-8")


@progress.working("Drawing")
def write_page(
    model: Model,
    path: PathLike,
    *,
    profile: PathLike | None = None,
    report: PathLike | None = None,
    schedule: Path | None = None,
) -> None:
    contents = _contents(model, profile, report, schedule)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    page = Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # The user's text is only ever in here, and without a `<` it cannot end the element.
        contents=json.dumps(contents, default=vars, separators=(",", ":")).replace("<", "\\u003c"),
    )
    with writing(path) as stream:
        stream.write(page.encode())
