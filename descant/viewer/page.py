"""From a model, and what is known of it, to one HTML file."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from descant.api.model import Model
from descant.backends.tabla.hardware.program_files import read_program
from descant.debugging.layers import Layers
from descant.passes.quantization.profile import read_profile
from descant.support import progress
from descant.support.files import PathLike, writing
from descant.viewer.boxes import boxes_of
from descant.viewer.findings import read_findings
from descant.viewer.histograms import fitted_profile, histograms_of
from descant.viewer.layout import BOX_HEIGHT, BOX_WIDTH, lay_out
from descant.viewer.levels import levels_of
from descant.viewer.matching import boxes_of_nodes
from descant.viewer.page_warnings import PageWarnings
from descant.viewer.scalars import scalars_of
from descant.viewer.timeline import timeline_of

_SCRIPTS = ("elements.js", "graph.js", "details.js", "timeline.js", "main.js")


def _contents(
    model: Model, profile_file: PathLike | None, report: PathLike | None, schedule: Path | None
) -> dict[str, Any]:
    layers = Layers(concrete := model.flat().whole())
    module = layers.model.module
    profile = None if profile_file is None else read_profile(profile_file)
    program = None if schedule is None else read_program(schedule)
    warnings = PageWarnings()
    with warnings.about(profile_file):
        profile = profile and fitted_profile(profile, concrete, layers)
        histograms = {} if profile is None else histograms_of(layers, profile)
    with warnings.about(report):
        findings = None if report is None else read_findings(report, concrete, layers)
    levels, in_int8 = levels_of(module, profile)
    boxes = boxes_of(layers, levels)
    lowered = levels["tabla"].module
    scalars = None if lowered is None else scalars_of(lowered, boxes)
    with warnings.about(schedule):
        timeline = program and timeline_of(
            program, boxes_of_nodes(program.dfg, module, in_int8, scalars, boxes)
        )
    written = scalars and scalars.operations_by_box(len(boxes))
    layout = lay_out(len(boxes), ((x, n) for n, box in enumerate(boxes) for x in box.reads))
    found = findings.boxes if findings else {}
    return {
        "title": Path(model.source or "model").name,
        "size": (BOX_WIDTH, BOX_HEIGHT),
        "boxes": [
            vars(box)
            | {
                "centre": layout.centres[number],
                "histogram": histograms.get(box.name if box.kind == "layer" else number),
                "findings": found.get((box.kind, box.name)),
                "written": written and written[number],
            }
            for number, box in enumerate(boxes)
        ],
        "edges": sorted((*ends, bends) for ends, bends in layout.bends.items()),
        "absences": {name: level.absence for name, level in levels.items()},
        "in_int8": in_int8 is not None,
        "warnings": warnings,
        "verdict": findings and findings.verdict,
        "timeline": timeline,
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
    script = "\n".join(map(_asset, _SCRIPTS))
    page = Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # The user's text is only ever in here, and without a `<` it cannot end the element.
        contents=json.dumps(contents, default=vars, separators=(",", ":")).replace("<", "\\u003c"),
    )
    with writing(path) as stream:
        stream.write(page.encode())
