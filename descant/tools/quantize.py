"""`descant quantize`."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import click

from descant.api.calibration_data import pieces
from descant.api.input_files import BatchFiles
from descant.api.model import Model
from descant.api.quantizing import quantize
from descant.api.saving import save
from descant.passes.fixed_point.machines import MACHINES
from descant.passes.quantization.quantize_weights import BLOCK_SIZE, Activations, Weights
from descant.passes.quantization.settings import (
    BiasPrecision,
    Calibration,
    Precision,
    Schema,
    Settings,
    Tables,
)
from descant.support.arrays import show_shape
from descant.support.errors import listing, warn
from descant.tools import paths
from descant.tools.options import batches_option, divider_option, model_argument, opset_option


def _choice(name: str, choices: object, help: str) -> Callable[[Callable[..., None]], Any]:
    default, type = getattr(Settings, name), click.Choice(get_args(choices))
    return click.option(
        f"--{name.replace('_', '-')}", type=type, default=default, show_default=True, help=help
    )


@click.command("quantize")
@model_argument
@batches_option
@click.option(
    "--profile", type=paths.INPUT, metavar="FILE", help="Take the ranges from this profile."
)
@click.option(
    "-o",
    "--output",
    type=paths.NEW_MODEL,
    required=True,
    metavar="OUT",
    help="A .mlir, QDQ .onnx or TABLA .json file.",
)
@_choice(
    "precision",
    Literal[Precision, "fixed"],
    "The type of what is kept between layers; `fixed` is for a whole program with its states.",
)
@click.option(
    "--machine", type=click.Choice(MACHINES), default="tabla", help="For fixed: the accelerator."
)
@click.option(
    "--epochs", type=click.IntRange(min=1), default=1, help="For fixed: passes over the data."
)
@_choice("schema", Schema, "How a range becomes a scale and a zero point.")
@_choice("calibration", Calibration, "Which part of each range to keep.")
@click.option("--percentile", default=Settings.percentile, help="For that calibration.")
@click.option(
    "--per-channel/--per-tensor",
    default=True,
    help="A scale for each output channel of a weight (the default), or one for all.",
)
@_choice("tables", Tables, "How to store embedding tables.")
@click.option(
    "--skip", multiple=True, metavar="NAME", help="Leave a node, or a kind of operator, in float."
)
@click.option(
    "--reduce-range", is_flag=True, help="Weights of 7 bits, which x86 multiplies faster."
)
@click.option(
    "--symmetric-weights/--asymmetric-weights",
    default=True,
    help="Weights without a zero point (the default), or with one.",
)
@_choice("bias_precision", BiasPrecision, "The type in which biases are stored.")
@click.option("--calibrate-constants", is_flag=True, help="Apply the calibration to weights too.")
@click.option(
    "--backend", metavar="NAME", help="Quantize only what this back end takes in integers."
)
@click.option(
    "--min-snr",
    type=float,
    metavar="DB",
    help="Leave the fewest layers in float, so that each output keeps this SNR.",
)
@click.option("--require-all", is_flag=True, help="Fail if a node that is not skipped stays float.")
@click.option(
    "--weights",
    type=click.Choice(get_args(Weights)),
    help="Quantize only the weights, in blocks; it needs no data.",
)
@click.option(
    "--block-size",
    default=BLOCK_SIZE,
    show_default=True,
    help="For --weights: how many share a scale.",
)
@click.option(
    "--activations",
    type=click.Choice(get_args(Activations)),
    help="For --weights: int8 rounds the input of each matrix multiplication as the model runs.",
)
@opset_option
@divider_option
def command(
    load: Callable[..., Model],
    batches: BatchFiles,
    output: str,
    opset: int | None,
    divider: bool,
    **options: Any,
) -> None:
    """Quantize MODEL, and report on each layer.

    \b
    Example:
      descant quantize mlp.onnx --inputs samples.npz -o mlp.int8.onnx
      descant quantize mlp.onnx --inputs samples.npz --shape x=1x64 -o mlp.json
      descant quantize generator.onnx --weights int4 --activations int8 -o generator.mlir
    """
    model = load(examples=None)
    small = quantize(model, batches.for_model(model), **options)
    pending = () if small.is_flat else batches
    sample = next((piece for batch in pending for piece in pieces(model, batch)), None)
    is_open = not output.lower().endswith(".json") and small.has_general_form
    chosen = small if sample is None or is_open else small.specialize(sample)
    if chosen is not small and any(type(n) is not int for x in model.inputs for n in x.shape):
        shapes = (f"{port.name}={show_shape(port.shape)}" for port in chosen.inputs)
        warn(f"the file is for the shapes {listing(shapes)}; choose others with --shape")
    chosen.report = small.report
    save(chosen, output, divider=divider, opset=opset)
    click.echo(small.report)
