"""`descant schedule`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from descant.api.model import Model
from descant.api.scheduling import MAX_NODES, schedule
from descant.backends.tabla.hardware.config import Config
from descant.support.errors import blaming, counted
from descant.support.files import read_json_file
from descant.support.tensor_files import read_tensors
from descant.tools import paths
from descant.tools.options import divider_option, inputs_option, model_argument


@click.command("schedule")
@model_argument
@inputs_option("The values for the memory images; by default, those in a TABLA graph.")
@click.option(
    "-o",
    "--output",
    type=paths.NEW_PROGRAM,
    required=True,
    metavar="DIR",
    help="The folder for the program.",
)
@click.option(
    "--config",
    "config_file",
    type=paths.INPUT,
    metavar="FILE.json",
    help="The hardware's sizes; by default, 8 units of 8 engines.",
)
@divider_option
def command(
    load: Callable[..., Model],
    inputs: tuple[str, ...],
    output: str,
    config_file: str | None,
    divider: bool,
) -> None:
    """Turn MODEL into instructions and memory images for the TABLA machine.

    \b
    Example:
      descant schedule linear.onnx --inputs sample.npz -o program
    """
    with blaming(config_file):
        config = Config() if config_file is None else Config.of(read_json_file(config_file))
    values = read_tensors(inputs) if inputs else None
    model = load(examples=values, max_nodes=MAX_NODES)
    done = schedule(model, values, replace(config, divider=True) if divider else config)
    done.save(output, Path(model.source or "graph").stem)
    streams = done.program.streams
    click.echo(
        f"{output}: {done.run.cycles:,} cycles (lower bound {done.lower_bound:,}); "
        f"{counted(sum(map(len, streams)), 'instruction')} "
        f"on {counted(sum(map(bool, streams)), 'PE')}"
    )
