"""`descant view`."""

from collections.abc import Callable
from pathlib import Path

import click

from descant.api.model import Model
from descant.tools import paths
from descant.tools.options import model_argument


@click.command("view")
@model_argument
@click.option(
    "-o",
    "--output",
    type=paths.OUTPUT,
    required=True,
    metavar="OUT.html",
    help="The page to write.",
)
@click.option(
    "--profile",
    type=paths.INPUT,
    metavar="FILE",
    help="From `descant profile`: show histograms, and the model in int8.",
)
@click.option(
    "--report",
    type=paths.INPUT,
    metavar="FILE",
    help="From `descant debug --report`: show each layer's error.",
)
@click.option(
    "--schedule",
    type=paths.PROGRAM,
    metavar="DIR",
    help="From `descant schedule` or `descant compile --backend fpga`: show a timeline.",
)
def command(
    load: Callable[..., Model],
    output: str,
    profile: str | None,
    report: str | None,
    schedule: str | None,
) -> None:
    """Draw MODEL, with each layer at every level, as one page that works offline.

    \b
    Example:
      descant view mlp.onnx --profile mlp.profile.json -o mlp.html
    """
    if Path(output).suffix.lower() not in (".html", ".htm", ""):
        raise click.UsageError("the page's name must end in .html")
    from descant.viewer.page import write_page

    program = None if schedule is None else Path(schedule)
    write_page(load(examples=None), output, profile=profile, report=report, schedule=program)
    click.echo(f"wrote {output}")
