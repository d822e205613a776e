"""`descant schedule`."""

from collections.abc import Callable
from dataclasses import replace

import click

from descant.api.model import Model
from descant.api.plug_ins import resolve
from descant.api.scheduling import MAX_NODES, schedule
from descant.backends.tabla.hardware.config import Config
from descant.support.errors import blaming, counted
from descant.support.files import read_json_file
from descant.tools import paths
from descant.tools.options import divider_option, inputs_option, load_with_inputs, model_argument
from descant.tools.training_options import LOSS_CHOICE, Training, training_options


@click.command("schedule")
@model_argument
@inputs_option("One sample or a data set, for the hardware's files; by default, the graph's.")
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
@click.option("--train", "loss", type=LOSS_CHOICE, help="Train on this loss, in fixed point.")
@training_options
@click.option(
    "--epochs",
    type=click.IntRange(min=1),
    help="Choose the formats for this many epochs; 1 by default.",
)
def command(
    load: Callable[..., Model],
    inputs: tuple[str, ...],
    output: str,
    config_file: str | None,
    divider: bool,
    loss: str | None,
    training: Training,
    epochs: int | None,
) -> None:
    """Turn MODEL into instructions and memory images for the TABLA machine.

    \b
    Example:
      descant schedule linear.onnx --inputs sample.npz -o program
      descant schedule model.onnx --train regression --inputs data.npz -o program
    """
    with blaming(config_file):
        config = Config() if config_file is None else Config.of(read_json_file(config_file))
    model, given = load_with_inputs(
        load, inputs, **({"examples": None} if loss else {"max_nodes": MAX_NODES})
    )
    values = given if inputs else None
    config = replace(config, divider=True) if divider else config
    if loss is None:
        if training.is_given or epochs:
            raise click.UsageError("the options of training need --train LOSS")
        done = schedule(model, values, config)
    elif values is None:
        raise click.UsageError("--train needs --inputs, from which it chooses the formats")
    else:
        from descant.api.training.on_machine import MachineTrainer
        from descant.api.training.train import prepared

        samples, recipe = prepared(model, [values], training.recipe(loss), "tabla")
        trainer = MachineTrainer(model, samples, recipe, resolve("tabla"))
        done = trainer.scheduled(trainer.steps_in(epochs or 1), config, holds_data=True)
        click.echo(trainer.fixed and trainer.fixed.report)
    done.save(output)
    streams = done.program.streams
    click.echo(
        f"{output}: {done.run.cycles:,} cycles (lower bound {done.lower_bound:,}); "
        f"{counted(sum(map(len, streams)), 'instruction')} "
        f"on {counted(sum(map(bool, streams)), 'PE')}"
    )
