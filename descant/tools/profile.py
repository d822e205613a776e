"""`descant profile`."""

from collections.abc import Callable

import click

from descant.api.input_files import BatchFiles
from descant.api.model import Model
from descant.api.profiling import profile
from descant.passes.quantization.histogram import BINS
from descant.support.errors import counted
from descant.tools import paths
from descant.tools.options import batches_option, model_argument


@click.command("profile")
@model_argument
@batches_option
@click.option(
    "-o",
    "--output",
    type=paths.OUTPUT,
    required=True,
    metavar="OUT",
    help="A .json, or Glow's .yaml.",
)
@click.option("--bins", type=int, default=BINS, help=f"Of each histogram (default: {BINS}).")
def command(load: Callable[..., Model], batches: BatchFiles, output: str, bins: int) -> None:
    """Record the range and histogram of each tensor of MODEL on sample data.

    \b
    Example:
      descant profile mlp.onnx --inputs day1.npz day2.npz -o mlp.profile.json
    """
    model = load(examples=None)
    recorded = profile(model, batches.for_model(model), bins=bins)
    recorded.save(output)
    click.echo(f"{output}: {counted(len(recorded.tensors), 'tensor')}")
