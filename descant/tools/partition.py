"""`descant partition`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click
from xdsl.dialects.builtin import ModuleOp

from descant.api.model import Model
from descant.api.plug_ins import in_order_of_choice, resolve
from descant.api.saving import save
from descant.passes.partitioning.partition import Strategy
from descant.runtime import Device, partition, plan_of
from descant.support.errors import blaming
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
@click.option(
    "--backend",
    metavar="NAME,NAME",
    help="The back ends of the devices. Each op goes to the first that supports it.",
)
@click.option("--devices", type=_COUNT, help="How many there are; with --backend, of each: 1.")
@click.option("--memory", metavar="32MiB", help=f"Of each device; with --backend, {Device.memory}.")
@click.option(
    "--strategy",
    type=click.Choice(get_args(Strategy)),
    default="balanced",
    help="balanced by default.",
)
@click.option(
    "--min-devices", type=_COUNT, default=1, help="Use this many devices, even if fewer would do."
)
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
    load: Callable[..., Model],
    backend: str | None,
    devices: int | None,
    memory: str | None,
    output: str | None,
    **options: Any,
) -> None:
    """Cut MODEL into parts for several devices, and print the plan.

    \b
    Example:
      descant partition model.onnx --devices 2 --memory 32MiB -o plan.dot
      descant partition model.onnx --backend tabla,cpu
    """
    suffix = Path(output or "").suffix.lower()
    if output is not None and suffix not in (".mlir", ".dot"):
        raise click.UsageError("the output's name must end in .mlir or .dot")
    if backend is None and (devices is None or memory is None):
        raise click.UsageError("give --devices and --memory, or --backend")
    backends = [Device.backend] if backend is None else in_order_of_choice(backend)
    size = Device.memory if memory is None else memory
    listed = [Device(each, size) for each in backends for _ in range(devices or 1)]
    model = partition(load(examples=None), listed, **options)
    if backend is not None and len(backends) == 1:
        # Nothing has asked it yet whether it supports the ops.
        for each in plan_of(model).partitions:
            with blaming(model.source):
                resolve(backend).lower(ModuleOp([each.function.clone()]))
    plan = plan_of(model)
    if output is not None and suffix == ".dot":
        with writing(output) as stream:
            stream.write(plan.dot().encode())
    elif output is not None:
        save(model, output)
    click.echo(plan)
