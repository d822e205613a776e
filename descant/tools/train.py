"""`descant train`."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import click

from descant.api.input_files import BatchFiles
from descant.api.model import Model
from descant.api.training.loop import Trainer
from descant.api.training.train import accelerator, prepared
from descant.support.errors import DescantError, blaming, listing
from descant.tools import paths
from descant.tools.options import (
    backend_options,
    batches_option,
    lanes_option,
    model_argument,
    with_lanes,
)
from descant.tools.training_options import LOSS_CHOICE, Training, training_options

_COUNT = click.IntRange(min=1)


@click.command("train")
@model_argument
@batches_option
@click.option("--loss", type=LOSS_CHOICE, required=True, help="`output` if the model gives one.")
@click.option(
    "-o", "--output", metavar="OUT", type=paths.NEW_MODEL, help="The trained model: .onnx or .mlir."
)
@training_options
@click.option("--epochs", type=_COUNT, help="Passes over the data; 1 by default.")
@click.option("--steps", type=_COUNT, help="Or the number of batches, a resumed run's included.")
@click.option("--shuffle", is_flag=True, help="Take the samples in a new order in each epoch.")
@click.option("--dropout", is_flag=True, help="Let the Dropout nodes of an ONNX model drop.")
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Decides the orders, and what is dropped."
)
@click.option(
    "--checkpoint",
    "checkpoint_file",
    metavar="FILE",
    type=paths.OUTPUT,
    help="Keep the run in this file.",
)
@click.option(
    "--checkpoint-every", "every", type=_COUNT, default=100, help="In steps; 100 by default."
)
@click.option("--resume", is_flag=True, help="Go on from the checkpoint, if there is one.")
@backend_options("interpreter")
@lanes_option
def command(
    load: Callable[..., Model],
    batches: BatchFiles,
    loss: str,
    output: str | None,
    training: Training,
    epochs: int | None,
    steps: int | None,
    shuffle: bool,
    dropout: bool,
    seed: int,
    checkpoint_file: str | None,
    every: int,
    resume: bool,
    backend: str,
    threads: int,
    lanes: int | None,
) -> None:
    """Train MODEL on samples of its inputs and of `target`.

    \b
    Example:
      descant train cnn.onnx --inputs digits.npz --loss softmax_cross_entropy \\
        --optimizer adam --epochs 10 --shuffle -o trained.onnx
    """
    chosen = with_lanes(backend, lanes)
    checkpoint = None if checkpoint_file is None else Path(checkpoint_file)
    if epochs and steps:
        raise click.UsageError("give --epochs or --steps, not both")
    if checkpoint is None and (resume or output is None):
        raise click.UsageError("give --checkpoint" + ("" if resume else " or -o, to keep the work"))
    if (machine := accelerator(chosen)) and checkpoint is not None:
        raise click.UsageError("fixed-point formats are for a whole run, so it keeps no checkpoint")
    _check_paths(None if output is None else Path(output), checkpoint, resume)
    model = load(examples=None, dropout=dropout)
    samples, recipe = prepared(
        model, batches.for_model(model), training.recipe(loss, shuffle, seed), chosen
    )
    if machine is not None:
        from descant.api.training.on_machine import MachineTrainer

        trainer = MachineTrainer(model, samples, recipe, machine)
        done = trainer.simulate(steps or trainer.steps_in(epochs or 1), _show_loss)
        click.echo(f"{trainer.fixed and trainer.fixed.report}\n{done}")
    else:
        trainer = Trainer(model, samples, recipe, backend, threads)
        if resume and checkpoint is not None and checkpoint.exists():
            trainer.resume(checkpoint)
            click.echo(f"{checkpoint}: resumed after step {trainer.step:,}")
        losses = trainer.train(steps or trainer.steps_in(epochs or 1), checkpoint, every)
        if losses:
            first, last = losses[0], fmean(losses[-trainer.steps_per_epoch :])
            summary = (
                f"{first / recipe.batch:.4g} in the first batch, "
                f"{last / recipe.batch:.4g} over the last epoch"
            )
            click.echo(f"step {trainer.step:,}: the loss per sample was {summary}")
    if output is not None:
        trainer.export(Path(output), load(examples=None) if dropout else model)
        click.echo(f"{output}: trained {listing(trainer.weights, 12)}")


def _show_loss(step: int, loss: float) -> None:
    click.echo(f"step {step:,}: the loss per sample is {loss:.4g}")


def _check_paths(output: Path | None, checkpoint: Path | None, resume: bool) -> None:
    """Check the output paths up front, so that a bad one does not waste the training."""
    for path in filter(None, (output, checkpoint)):
        with blaming(path):
            if not path.resolve().parent.is_dir() or path.is_dir():
                raise DescantError("cannot write it: it must be a file in a folder that exists")
            if path is output and path.suffix.lower() not in (".onnx", ".mlir"):
                raise DescantError("the trained model is written as .onnx or .mlir")
            if path is checkpoint and path.exists() and not resume:
                raise DescantError("it exists; give --resume to go on from it, or remove it")
    if output is None or checkpoint is None or output.suffix.lower() != ".mlir":
        return
    if checkpoint.resolve() == output.with_suffix(".safetensors").resolve():
        raise DescantError(f"{checkpoint}: the trained model needs that name; choose another")
