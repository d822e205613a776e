"""`descant synthesize`."""

import math
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import orjson

from descant.backends.fpga.design import Design
from descant.backends.fpga.design_files import MANIFEST, is_design, read_design
from descant.backends.fpga.synthesis import (
    CAPACITY,
    DEVICE,
    FLIP_FLOPS,
    MEGAHERTZ,
    Synthesis,
    synthesize,
)
from descant.support.errors import DescantError
from descant.support.files import writing
from descant.support.tables import tabulate
from descant.tools import paths

_RESOURCES = {
    "luts": "LUTs",
    "flip_flops": "flip-flops",
    "multipliers": "multipliers",
    "block_rams": "block RAMs",
}


def _facts(design: Design, made: Synthesis, aim: float | None) -> dict[str, Any]:
    clock, cycles = made.megahertz, design.cycles_per_sample
    return {
        "device": DEVICE,
        "machine": asdict(design.machine),
        "used": asdict(made.area) | {"flip_flops": made.flip_flops},
        "available": asdict(CAPACITY) | {"flip_flops": FLIP_FLOPS},
        "target_megahertz": aim,
        "megahertz": clock,
        "cycles_per_sample": cycles,
        "samples_per_second": None if clock is None else clock * 1e6 / cycles,
        "tools": made.tools,
    }


def _show(facts: dict[str, Any]) -> None:
    counts = [(name, facts["used"][x], facts["available"][x]) for x, name in _RESOURCES.items()]
    rows = [(name, f"{used:,}", f"{room:,}", f"{used / room:.0%}") for name, used, room in counts]
    click.echo(f"{facts['machine']['lanes']} lanes on an {DEVICE}")
    click.echo(tabulate(("resource", "used", "of", "share"), rows))
    clock, aim = facts["megahertz"], facts["target_megahertz"]
    if clock is None:
        click.echo("clock: not known, as the design was not placed and routed")
        return
    click.echo(f"clock: {clock:.1f} MHz, which {'meets' if clock >= aim else 'misses'} {aim:g} MHz")
    rate, cycles = facts["samples_per_second"], facts["cycles_per_sample"]
    click.echo(f"samples a second: {rate:,.0f}, at {cycles:,} cycles each")


@click.command("synthesize")
@click.argument("folder", metavar="DIR", type=paths.PROGRAM)
@click.option("--report", metavar="OUT.json", type=paths.OUTPUT, help="Write the figures here too.")
@click.option(
    "--frequency",
    metavar="MHZ",
    type=click.FloatRange(1, 1000),
    help=f"The clock to aim for; {MEGAHERTZ:g} by default.",
)
@click.option("--no-route", is_flag=True, help="Run only Yosys, which gives the area but no clock.")
def command(folder: str, report: str | None, frequency: float | None, no_route: bool) -> None:
    """Synthesise, place and route the accelerator in DIR for an ECP5-85k. It takes minutes.

    \b
    Example:
      descant compile model.onnx --backend fpga --lanes 16 --inputs data.npz -o design
      descant synthesize design --report area.json
    """
    if frequency is not None and math.isnan(frequency):
        raise click.BadParameter("it must be a number", param_hint="'--frequency'")
    if frequency is not None and no_route:
        raise click.UsageError("--frequency has no use with --no-route")
    if not is_design(folder):
        raise DescantError(
            f"{folder}: it has no {MANIFEST}; write one with descant compile --backend fpga"
        )
    design, aim = read_design(folder), None if no_route else frequency or MEGAHERTZ
    # It is opened first, so that a bad path does not cost the whole run.
    with nullcontext() if report is None else writing(report) as stream:
        facts = _facts(design, synthesize(Path(folder, "rtl"), design.machine, aim), aim)
        if stream is not None:
            stream.write(orjson.dumps(facts, option=orjson.OPT_INDENT_2) + b"\n")
    _show(facts)
