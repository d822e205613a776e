"""The timeline of a program folder, for either accelerator."""

from pathlib import Path

from descant.backends.fpga.design_files import is_design, read_design
from descant.backends.tabla.hardware.program_files import read_program
from descant.viewer.boxes import NO_BOX, Boxes
from descant.viewer.fpga_timeline import timeline_of_design
from descant.viewer.layers import Layers
from descant.viewer.levels import Levels
from descant.viewer.matching import boxes_of_nodes
from descant.viewer.origins import boxes_of_origins
from descant.viewer.page_warnings import PageWarnings
from descant.viewer.scalars import Scalars
from descant.viewer.tabla_timeline import timeline_of_program
from descant.viewer.timeline import Timeline


def read_timeline(
    folder: Path,
    layers: Layers,
    boxes: Boxes,
    levels: Levels,
    scalars: Scalars | None,
    warnings: PageWarnings,
) -> Timeline:
    if not is_design(folder):
        program = read_program(folder)
        with warnings.about(folder):
            found = boxes_of_nodes(program, layers, boxes, levels.in_int8, scalars)
            return timeline_of_program(program, found)
    design = read_design(folder)
    origins = [each.origin for each in design.instructions]
    with warnings.about(folder):
        by_origin = boxes_of_origins(origins, [x.port for x in design.arguments], layers, boxes)
    timeline = timeline_of_design(design, [by_origin.get(x, NO_BOX) for x in origins])
    timeline.facts.append(("Compared with the model", "by the names of its layers and inputs"))
    return timeline
