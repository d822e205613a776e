"""A model on several sizes of a machine, to weigh its cycles against its area."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from descant.api.model import Inputs, Model
from descant.api.scheduling import schedule
from descant.backends.fpga.assemble import assemble
from descant.backends.fpga.backend import FpgaBackend
from descant.backends.fpga.synthesis import Area, estimate
from descant.backends.tabla.hardware.config import Config
from descant.ir.signature import main_function
from descant.support.errors import DescantError, blaming

USUAL_LANES, USUAL_PES = (4, 8, 16, 32, 64, 128), (4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Point:
    size: int
    """Lanes, or processing engines."""
    cycles: int | None = None
    """For one sample in a stream."""
    area: Area | None = None
    """Estimated, and only for the generated machine."""
    refusal: str | None = None


def _sweep(sizes: Sequence[int], measure: Callable[[int], Point]) -> list[Point]:
    """A size that the model does not suit is a row with the reason, unless all are."""
    points: list[Point] = []
    for size in sizes:
        try:
            points.append(measure(size))
        except DescantError as error:
            points.append(Point(size, refusal=str(error)))
    if all(each.refusal for each in points):
        raise DescantError(points[-1].refusal)
    return points


def explore_lanes(model: Model, backend: FpgaBackend, sizes: Sequence[int]) -> list[Point]:
    def measure(lanes: int) -> Point:
        with blaming(model.source):
            design = assemble(main_function(replace(backend, lanes=lanes).lower(model.module)))
        return Point(lanes, design.cycles_per_sample, estimate(design.machine))

    return _sweep(sizes or USUAL_LANES, measure)


def explore_pes(model: Model, inputs: Inputs | None, sizes: Sequence[int]) -> list[Point]:
    def measure(pes: int) -> Point:
        config = Config(pes, min(max(pes // 2, 1), Config.pes_per_pu))
        return Point(pes, schedule(model, inputs, config).cycles)

    return _sweep(sizes or USUAL_PES, measure)
