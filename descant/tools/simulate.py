"""`descant simulate`."""

import sys
from pathlib import Path

import click
import orjson

from descant.api.input_files import InputFiles
from descant.api.simulating import simulate, stream_through
from descant.backends.fpga.design_files import is_design, read_design
from descant.backends.fpga.host import Host
from descant.backends.streaming import Simulation
from descant.backends.tabla.hardware import transfers
from descant.backends.tabla.hardware.ports import named_results
from descant.backends.tabla.hardware.program_files import read_program
from descant.backends.tabla.hardware.timing import PHASES
from descant.backends.tabla.simulate.reports import trace_of, utilisation
from descant.backends.tabla.simulate.simulator import Run, Simulator
from descant.backends.tabla.simulate.streaming import TablaStreamer
from descant.support.errors import DescantError, blaming
from descant.support.files import writing
from descant.support.tensor_files import write_tensors
from descant.tools import paths
from descant.tools.console import DIFFERENCE, show_arrays
from descant.tools.options import inputs_option


@click.command("simulate")
@click.argument("folder", type=paths.PROGRAM, metavar="DIR")
@inputs_option("Samples along the first axis, to stream in order; by default, the program's own.")
@click.option("--epochs", type=click.IntRange(min=1), default=1, help="Passes over them; 1.")
@click.option("--rtl", is_flag=True, help="Run a generated accelerator's Verilog, under Verilator.")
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
    help="Write the cycles, each issue, and any overflows.",
)
def command(
    folder: str,
    inputs: tuple[str, ...],
    epochs: int,
    rtl: bool,
    phase: int | None,
    output: str | None,
    trace: str | None,
    report: str | None,
) -> None:
    """Run the TABLA program or the accelerator in DIR, exactly in its bits and cycles.

    \b
    Example:
      descant simulate program --trace trace.json
      descant simulate program --inputs data.npz --epochs 3 -o weights.npz
    """
    if not (rtl or is_design(folder)):
        _simulate_tabla(folder, inputs, epochs, phase, output, trace, report)
        return
    if phase is not None or trace is not None:
        raise click.UsageError("--phase and --trace are for TABLA programs")
    if not is_design(folder):
        raise DescantError("only a folder that the back end fpga wrote has Verilog to run")
    done = simulate(
        folder, InputFiles(inputs).for_ports(Host(read_design(Path(folder))).ports), epochs, rtl=rtl
    )
    if output is not None:
        write_tensors(output, done.results)
    if report is not None:
        keys = "cycles", "cycles_per_sample", "samples", "overflows"
        _write_json(report, {key: getattr(done, key) for key in keys})
    show_arrays(done.results)
    click.echo(f"\n{done}")
    if done.overflows:
        sys.exit(DIFFERENCE)


def _simulate_tabla(
    folder: str,
    inputs: tuple[str, ...],
    epochs: int,
    phase: int | None,
    output: str | None,
    trace: str | None,
    report: str | None,
) -> None:
    program, files = read_program(Path(folder)), InputFiles(inputs)
    lacks_values = any(not x.args and x.value is None for x in program.dfg.nodes.values())
    is_stream = bool(inputs) or epochs > 1
    with blaming(folder):
        if lacks_values and output is not None and not inputs:
            raise DescantError("it was scheduled without values, so its results need --inputs")
        simulator = Simulator(program)
        run = simulator.worst_run() if phase is None else simulator.run(phase)
        can_check = program.leaves is not None and not lacks_values
        streamed = None
        if is_stream or can_check:
            streamer = TablaStreamer(simulator, phase)
            streamed = stream_through(streamer, files.for_ports(streamer.ports), epochs)
        results = {} if lacks_values else named_results(program.dfg, run.outputs)
        results = streamed.results if streamed and is_stream else results
    if output is not None:
        write_tensors(output, results)
    if trace is not None:
        trace_of(simulator, run).save(trace)
    if report is not None:
        _write_report(report, run, streamed, is_stream)
    show_arrays(results)
    one = f"{run.cycles:,} cycles, in arbiter phase {run.phase}"
    if not is_stream:
        one += f"; {transfers.write_back_cycles(program):,} more write the results back"
    click.echo(f"\n{streamed if is_stream else one}\n{utilisation(simulator, run)}")
    if is_stream and streamed and streamed.overflows:
        sys.exit(DIFFERENCE)


def _write_report(path: str, run: Run, streamed: Simulation | None, is_stream: bool) -> None:
    figures: dict[str, object] = {
        "cycles": streamed.cycles if streamed and is_stream else run.cycles,
        "cycles_per_sample": run.cycles,
        "load_cycles": transfers.load_cycles(run.program),
        "write_back_cycles": transfers.write_back_cycles(run.program),
        "samples": streamed.samples if streamed else 1,
        "overflows": streamed.overflows if streamed else (),
        "arbiter_phase": run.phase,
        **({} if is_stream else {"outputs": run.outputs}),
        "issue": run.issue,
    }
    _write_json(path, figures)


def _write_json(path: str, figures: dict[str, object]) -> None:
    with writing(path) as stream:
        stream.write(orjson.dumps({"version": 1, **figures}) + b"\n")
