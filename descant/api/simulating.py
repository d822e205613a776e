"""`descant.simulate`: a TABLA program on a stream of samples."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from descant.backends.tabla.hardware import transfers
from descant.backends.tabla.hardware.program_files import read_program
from descant.backends.tabla.simulate.overflows import Overflow, warn_of_overflows
from descant.backends.tabla.simulate.simulator import Run, Simulator
from descant.backends.tabla.simulate.streaming import Streamer
from descant.ir.streams import Stream, check_epochs
from descant.support import progress
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, counted
from descant.support.files import PathLike

if TYPE_CHECKING:
    from descant.api.scheduling import Scheduled


@dataclass(frozen=True)
class Simulation:
    results: Mapping[str, Array]
    """Each final state by its name, and each output stacked by sample, in the model's units."""
    overflows: tuple[Overflow, ...]
    samples: int
    cycles: int
    """Of the whole job, which loads the weights, runs the samples, and writes the weights back."""
    cycles_per_sample: int
    """For the first sample, which by default is the slowest."""
    load_cycles: int
    write_back_cycles: int

    def __str__(self) -> str:
        between = self.cycles - self.load_cycles - self.write_back_cycles
        return (
            f"{self.cycles:,} cycles: {self.load_cycles:,} to load the weights, {between:,} for "
            f"{counted(self.samples, 'sample')}, and {self.write_back_cycles:,} to write back"
        )


def summary(simulator: Simulator, streamer: Streamer, outputs: Mapping[str, Array]) -> Simulation:
    run, count = streamer.first_run, streamer.samples
    ends = transfers.load_cycles(run.program), transfers.write_back_cycles(run.program)
    cycles = simulator.stream_cycles(count, run.phase) + sum(ends)
    results = {**streamer.state, **outputs}
    return Simulation(results, tuple(streamer.overflows), count, cycles, run.cycles, *ends)


@progress.working("Simulating")
def stream_through(
    simulator: Simulator, inputs: Mapping[str, ArrayLike], epochs: int, run: Run | None = None
) -> Simulation:
    streamer = Streamer(run or simulator.worst_run())
    stream = Stream.of(streamer.ports, inputs)
    outputs = {name: stream.like_the_inputs(x) for name, x in streamer.run(stream, epochs).items()}
    warn_of_overflows(streamer.overflows)
    return summary(simulator, streamer, outputs)


def simulate(
    program: "Scheduled | PathLike", inputs: Mapping[str, ArrayLike], epochs: int = 1
) -> Simulation:
    """Stream samples through what `descant.schedule` returned, or through a program's folder.

    The `inputs` have the samples along their first axis. States and parameters may be given once.
    """
    check_epochs(epochs)
    if not isinstance(inputs, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError("the inputs must be a dict of arrays, by name")
    if isinstance(program, str | os.PathLike):
        read = read_program(Path(program))
        with blaming(program):
            return stream_through(Simulator(read), inputs, epochs)
    if not isinstance(simulator := getattr(program, "simulator", None), Simulator):
        given = type(program).__name__
        raise DescantError(f"expected a program from descant.schedule, or its folder, not {given}")
    return stream_through(simulator, inputs, epochs)
