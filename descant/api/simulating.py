"""`descant.simulate`: an accelerator's program on a stream of samples."""

import os
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from descant.backends.fpga.design_files import is_design, read_design
from descant.backends.fpga.host import Host
from descant.backends.streaming import Simulation, Streamer, warn_of_overflows
from descant.backends.tabla.hardware.program_files import read_program
from descant.backends.tabla.simulate.simulator import Simulator
from descant.backends.tabla.simulate.streaming import TablaStreamer
from descant.ir.streams import Stream, check_epochs
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, at_home

if TYPE_CHECKING:
    from descant.api.scheduling import Scheduled


@progress.working("Simulating")
def stream_through(streamer: Streamer, inputs: Mapping[str, ArrayLike], epochs: int) -> Simulation:
    stream = Stream.of(streamer.ports, inputs)
    outputs = {name: stream.like_the_inputs(x) for name, x in streamer.run(stream, epochs).items()}
    done = streamer.so_far()
    warn_of_overflows(done.overflows)
    return replace(done, results={**done.results, **outputs})


@contextmanager
def _streamer_of(program: object, rtl: bool) -> Generator[Streamer]:
    folder = Path(at_home(program)) if isinstance(program, str | os.PathLike) else None
    if folder is not None and is_design(folder):
        design = read_design(folder)
        with blaming(folder):
            if not rtl:
                yield Host(design)
                return
            from descant.backends.fpga.verilated import verilated

            with verilated(design, folder) as device:
                yield Host(design, device)
    elif rtl:
        raise DescantError("only a folder that the back end fpga wrote has Verilog to run")
    elif folder is not None:
        read = read_program(folder)
        with blaming(folder):
            yield TablaStreamer(Simulator(read))
    elif isinstance(simulator := getattr(program, "simulator", None), Simulator):
        yield TablaStreamer(simulator)
    else:
        given = type(program).__name__
        raise DescantError(f"expected a program from descant.schedule, or a folder, not {given}")


@explains_arguments
def simulate(
    program: "Scheduled | PathLike",
    inputs: Mapping[str, ArrayLike],
    epochs: int = 1,
    *,
    rtl: bool = False,
) -> Simulation:
    """Stream samples through what `descant.schedule` returned, or through either machine's folder.

    The `inputs` have the samples along their first axis. States and parameters may be given once.
    With `rtl`, Verilator runs the folder's Verilog.
    """
    check_epochs(epochs)
    if not isinstance(inputs, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError("the inputs must be a dict of arrays, by name")
    with _streamer_of(program, rtl) as streamer:
        return stream_through(streamer, inputs, epochs)
