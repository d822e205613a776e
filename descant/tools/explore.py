"""`descant explore`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from descant.api.exploring import Point, explore_lanes, explore_pes
from descant.api.model import Model
from descant.api.plug_ins import resolve
from descant.api.training.train import fixed_for
from descant.backends.fpga.backend import FpgaBackend
from descant.support.charts import line_chart
from descant.support.files import writing
from descant.support.tables import tabulate
from descant.tools import paths
from descant.tools.options import inputs_option, load_with_inputs, model_argument
from descant.tools.training_options import LOSS_CHOICE, Training, training_options

_BAR = 24


def _sizes(_context: click.Context, _option: click.Parameter, given: str | None) -> list[int]:
    return sorted({click.IntRange(min=1)(each) or 1 for each in given.split(",")}) if given else []


@click.command("explore")
@model_argument
@click.option("--backend", default="fpga", metavar="NAME", help="fpga (the default), or tabla.")
@inputs_option("The data for the fixed-point formats. TABLA can do without, for a graph as it is.")
@click.option("--train", "loss", type=LOSS_CHOICE, help="Explore a step of training on this loss.")
@training_options
@click.option("--sweep", metavar="N,N,...", callback=_sizes, help="The lanes, or the PEs, to try.")
@click.option("-o", "--output", type=paths.OUTPUT, metavar="OUT.svg", help="Draw the chart too.")
def command(
    load: Callable[..., Model],
    backend: str,
    inputs: tuple[str, ...],
    loss: str | None,
    training: Training,
    sweep: Sequence[int],
    output: str | None,
) -> None:
    """Compare the cycles of MODEL on several sizes of a machine.

    \b
    Example:
      descant explore mlp.onnx --inputs data.npz -o sizes.svg
      descant explore step.json --backend tabla --sweep 16,32,64
    """
    chosen = resolve(backend)
    if chosen.name not in ("fpga", "tabla"):
        raise click.UsageError("only the back ends fpga and tabla have sizes to explore")
    if (loss is None and training.is_given) or (loss is not None and not inputs):
        raise click.UsageError("the options of training need --train LOSS and --inputs")
    if output is not None and Path(output).suffix.lower() != ".svg":
        raise click.UsageError("the chart's name must end in .svg")
    model, data = load_with_inputs(load, inputs, **({"examples": None} if loss else {}))
    if inputs:
        model = fixed_for(chosen, model, data, None if loss is None else training.recipe(loss), 1)
    if isinstance(chosen, FpgaBackend):
        unit, points = "lanes", explore_lanes(model.flat(), chosen, sweep)
    else:
        unit, points = "PEs", explore_pes(model, None, sweep)
    if output is not None:
        drawn = {
            f"{x.size} {unit}": (x.area.luts if x.area else x.size, x.cycles)
            for x in points
            if x.cycles
        }
        across = "LUTs, estimated" if unit == "lanes" else "Processing engines"
        with writing(output) as stream:
            stream.write(line_chart(drawn, across, "Cycles for each sample").encode())
    click.echo(_table(points, unit))


def _table(points: Sequence[Point], unit: str) -> str:
    slowest, has_area = max(x.cycles or 0 for x in points), any(x.area for x in points)
    header = [unit, "cycles", *["LUTs*", "multipliers*", "block RAMs*"] * has_area, ""]

    def row(x: Point) -> list[str]:
        area = (x.area.luts, x.area.multipliers, x.area.block_rams) if x.area else ()
        bar = "#" * -(-_BAR * (x.cycles or 0) // slowest)
        return [*(f"{number:,}" for number in (x.size, x.cycles, *area)), bar]

    lines = [tabulate(header, [row(x) for x in points if x.cycles])]
    lines += (f"{x.size} {unit}: {x.refusal}" for x in points if x.refusal)
    lines += ["* Estimated for an ECP5; `descant synthesize` measures them."] * has_area
    return "\n".join(lines)
