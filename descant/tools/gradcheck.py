"""`descant gradcheck`."""

import sys
from collections.abc import Callable

import click

from descant.api.gradient_check import gradcheck
from descant.api.model import Model
from descant.tools.console import DIFFERENCE
from descant.tools.options import inputs_option, load_with_inputs, model_argument
from descant.tools.training_options import LOSS_CHOICE, wrt_option


@click.command("gradcheck")
@model_argument
@inputs_option("Where to check; float inputs that are left out are random.")
@wrt_option
@click.option("--loss", type=LOSS_CHOICE, help="Check this loss, and not a mix of all outputs.")
@click.option("--tolerance", default=1e-6, help="A share of each tensor's largest gradient; 1e-6.")
@click.option(
    "--elements", type=click.IntRange(min=0), default=100, help="Of each tensor; 100, or 0 for all."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Decides all that is random.")
def command(
    load: Callable[..., Model],
    inputs: tuple[str, ...],
    wrt: tuple[str, ...],
    loss: str | None,
    tolerance: float,
    elements: int,
    seed: int,
) -> None:
    """Compare the gradients of MODEL with central differences, in float64.

    The exit status is 1 if they differ.

    \b
    Example:
      descant gradcheck mlp.onnx --shape x=4x64
    """
    model, arrays = load_with_inputs(load, inputs)
    report = gradcheck(
        model,
        arrays,
        wrt or None,
        loss=loss,
        tolerance=tolerance,
        elements=elements or None,
        seed=seed,
    )
    click.echo(report)
    sys.exit(0 if report.passed else DIFFERENCE)
