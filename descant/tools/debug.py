"""`descant debug`."""

import sys
from collections.abc import Callable
from typing import Any, get_args

import click

from descant.api.input_files import BatchFiles
from descant.api.model import Model
from descant.api.saving import save
from descant.debugging.comparators import Comparator
from descant.debugging.session import debug
from descant.tools import paths
from descant.tools.console import DIFFERENCE
from descant.tools.options import BACKEND_HELP, batches_option, load_with_inputs, model_argument

_AMOUNT = click.FloatRange(min=0)


@click.command("debug")
@model_argument
@batches_option
@click.option("--backend", default="cpu", metavar="NAME", help=f"Under test; cpu. {BACKEND_HELP}")
@click.option("--reference", default="interpreter", metavar="NAME", help="interpreter by default.")
@click.option(
    "--comparator",
    type=click.Choice(get_args(Comparator), case_sensitive=False),
    default="bisect",
    help="bisect by default.",
)
@click.option("--atol", "--threshold", type=_AMOUNT, help="Allow this much in each element.")
@click.option("--rtol", type=_AMOUNT, help="Allow this share of the reference's element.")
@click.option("--steps", type=_AMOUNT, help="Allow this many quantization steps.")
@click.option("--fp16", is_flag=True, help="Convert the side under test to fp16.")
@click.option("--clip-fp16", is_flag=True, help="The same, and clip where it would overflow.")
@click.option("--fp16-tables", is_flag=True, help="Give its fused tables fp16 scales and offsets.")
@click.option("--fp16-sums", is_flag=True, help="The same, and add up their rows in fp16.")
@click.option("--quantize", is_flag=True, help="Quantize it to int8, calibrated on the inputs.")
@click.option(
    "-p", "--passes", default="", metavar="PIPELINE", help="Run these passes on it first."
)
@click.option(
    "--max-culprits",
    type=click.IntRange(min=1),
    default=20,
    help="Stop after this many culprits; 20 by default.",
)
@click.option("--rank", is_flag=True, help="Order the layers by what each loses in that precision.")
@click.option(
    "--keep-within",
    type=_AMOUNT,
    metavar="TOLERANCE",
    help="Leave layers in float until no output is further off.",
)
@click.option(
    "-o",
    "--output",
    type=paths.NEW_MODEL,
    metavar="OUT",
    help="For --keep-within: the model, as .onnx or .mlir.",
)
@click.option(
    "--report", "report_file", type=paths.OUTPUT, metavar="OUT.json", help="Write all the figures."
)
@click.option("--dump", metavar="DIR", help="Write each culprit as a model, with its tensors.")
def command(
    load: Callable[..., Model],
    batches: BatchFiles,
    fp16: bool,
    clip_fp16: bool,
    fp16_tables: bool,
    fp16_sums: bool,
    passes: str,
    output: str | None,
    report_file: str | None,
    dump: str | None,
    **options: Any,
) -> None:
    """Name the layer of MODEL, or the pass, that makes a back end differ from the interpreter.

    The exit status is 1 if they differ.

    \b
    Example:
      descant debug model.onnx --inputs a.npz b.npz --backend cpu --report report.json
      descant debug model.onnx --inputs a.npz --fp16 --keep-within 0.01 -o mixed.onnx
    """
    if output is not None and options["keep_within"] is None:
        raise click.UsageError("-o is for the model that --keep-within finds")
    half: dict[str, Any] = {
        "clip": clip_fp16,
        "fp16_tables": fp16_tables or fp16_sums,
        "fp16_sums": fp16_sums,
    }
    if not (fp16 or clip_fp16):
        half["only"] = ["sparse_lengths_sum"]
    model, _ = load_with_inputs(load, next(iter(batches.groups), []))
    feeds = [*batches.for_model(model)]
    is_half = fp16 or clip_fp16 or half["fp16_tables"]
    report = debug(model, feeds or [{}], fp16=is_half and half, passes=passes or (), **options)
    if report_file is not None:
        report.save(report_file)
    if output is not None and report.model is not None and report.passed:
        save(report.model, output)
    folders = report.dump(dump) if dump is not None else []
    click.echo(report)
    for folder in folders:
        click.echo(f"wrote {folder}")
    sys.exit(0 if report.passed else DIFFERENCE)
