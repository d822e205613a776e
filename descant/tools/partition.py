"""`descant partition`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from descant.api.model import Model
from descant.api.saving import save
from descant.passes.partitioning.partition import Strategy
from descant.runtime import Device, partition, plan_of
from descant.support.files import writing
from descant.tools import paths
from descant.tools.options import model_argument

_COUNT = click.IntRange(1, 1024)


def _assignments(
    _context: click.Context, _option: click.Parameter, given: list[str]
) -> dict[str, int]:
    pairs = [text.rpartition("=") for text in given]
    if not all(name and device.isdecimal() for name, _, device in pairs):
        raise click.BadParameter("each is like fc1=0")
    return {name: int(device) for name, _, device in pairs}


@click.command("partition")
@model_argument
@click.option("--devices", type=_COUNT, required=True, help="How many there are.")
@click.option("--memory", required=True, metavar="32MiB", help="Of each device.")
@click.option(
    "--strategy",
    type=click.Choice(get_args(Strategy)),
    default="balanced",
    help="balanced by default.",
)
@click.option("--min-devices", type=_COUNT, default=1, help="Use so many, even if fewer would do.")
@click.option("--contexts", type=_COUNT, default=1, help="Requests to keep room for; 1 by default.")
@click.option("--join-lookups", is_flag=True, help="Send a partition's results as one tensor.")
@click.option(
    "--assign",
    multiple=True,
    metavar="NODE=DEVICE",
    callback=_assignments,
    help="Place nodes yourself.",
)
@click.option("--saturate", is_flag=True, help="Copy the model onto the idle devices.")
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    type=paths.NEW_MODEL,
    help="The model as .mlir, or the plan as .dot.",
)
def command(
    load: Callable[..., Model], devices: int, memory: str, output: str | None, **options: Any
) -> None:
    """Cut MODEL into parts for several devices, and print the plan.

    \b
    Example:
      descant partition model.onnx --devices 2 --memory 32MiB -o plan.dot
    """
    suffix = Path(output or "").suffix.lower()
    if output is not None and suffix not in (".mlir", ".dot"):
        raise click.UsageError("the output's name must end in .mlir or .dot")
    plan = plan_of(
        model := partition(load(examples=None), [Device(memory=memory)] * devices, **options)
    )
    if output is not None and suffix == ".dot":
        with writing(output) as stream:
            stream.write(plan.dot().encode())
    elif output is not None:
        save(model, output)
    click.echo(plan)
