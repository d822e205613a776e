"""`descant simulate`."""

from pathlib import Path

import click
import orjson

from descant.backends.tabla.hardware.program_files import read_program
from descant.backends.tabla.hardware.results import named_results
from descant.backends.tabla.hardware.timing import PHASES
from descant.backends.tabla.simulate.reports import trace_of, utilisation
from descant.backends.tabla.simulate.simulator import Simulator
from descant.support.errors import blaming
from descant.support.files import writing
from descant.support.tensor_files import write_tensors
from descant.tools import paths
from descant.tools.console import show_arrays


@click.command("simulate")
@click.argument("folder", type=paths.PROGRAM, metavar="DIR")
@click.option(
    "--phase",
    type=click.IntRange(0, PHASES - 1),
    help="The phase of the bus arbiters; the slowest by default.",
)
@click.option(
    "-o",
    "--output",
    type=paths.OUTPUT,
    metavar="OUT",
    help="Save the results as .npz or .safetensors.",
)
@click.option(
    "--trace",
    type=paths.OUTPUT,
    metavar="OUT.json",
    help="Write a Chrome trace, at a microsecond for a cycle.",
)
@click.option(
    "--report",
    type=paths.OUTPUT,
    metavar="OUT.json",
    help="Write the cycles, each issue, and the raw outputs.",
)
def command(
    folder: str, phase: int | None, output: str | None, trace: str | None, report: str | None
) -> None:
    """Run the TABLA program in DIR, with the arithmetic and the timing of the Verilog.

    \b
    Example:
      descant simulate program --trace trace.json
    """
    program = read_program(Path(folder))
    with blaming(folder):
        simulator = Simulator(program)
        run = simulator.worst_run() if phase is None else simulator.run(phase)
        results = named_results(program.dfg, run.outputs)
    if output is not None:
        write_tensors(output, results)
    if trace is not None:
        trace_of(simulator, run).save(trace)
    if report is not None:
        figures = {
            "cycles": run.cycles,
            "arbiter_phase": run.phase,
            "outputs": run.outputs,
            "issue": run.issue,
        }
        with writing(report) as stream:
            stream.write(orjson.dumps({"version": 1, **figures}) + b"\n")
    show_arrays(results)
    click.echo(
        f"\n{run.cycles:,} cycles, in arbiter phase {run.phase}\n{utilisation(simulator, run)}"
    )
