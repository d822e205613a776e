"""`descant.schedule`: from a model to a TABLA program that has been checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from descant.api.fixed_point import for_one_sample, streams_of
from descant.api.model import Inputs, Model, expect_model
from descant.backends.streaming import (
    warn_of_overflows,
)
from descant.backends.tabla.driver import lower_to_table
from descant.backends.tabla.graph.json_reader import read_nodes
from descant.backends.tabla.hardware.config import LEAST_BUILT_PES, Config
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.fitting import fitted
from descant.backends.tabla.hardware.hardware_files import write_hardware_files
from descant.backends.tabla.hardware.program import Images, Program
from descant.backends.tabla.hardware.program_files import write_program
from descant.backends.tabla.schedule.capacity import check_capacity
from descant.backends.tabla.schedule.from_graphs import dfg_of_file, dfg_of_table
from descant.backends.tabla.schedule.scheduler import Schedule
from descant.backends.tabla.simulate.simulator import Run, Simulator
from descant.backends.tabla.simulate.streaming import TablaStreamer
from descant.ir.signature import main_function
from descant.ir.streams import Stream
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, warn
from descant.support.files import PathLike
from descant.support.folders import writing_folder

MAX_NODES = 2_000_000
"""Scheduling takes about 2 kB and 60 microseconds for each node."""


def dfg_of(model: Model, inputs: Inputs | None, divider: bool = False) -> Dfg:
    """A JSON file is read as it is, so that its ids and its sink's order are kept."""
    is_tabla = any(op.dialect_name() == "tabla" for op in model.module.walk())
    if is_tabla and model.source is not None and model.source.lower().endswith(".json"):
        return dfg_of_file(read_nodes(model.source, MAX_NODES), inputs)
    return dfg_of_table(lower_to_table(model.module, MAX_NODES, divider=divider), inputs)


@dataclass(frozen=True)
class Scheduled:
    """A program for TABLA. `descant.simulate` runs it."""

    simulator: Simulator
    lower_bound: int
    stream: Stream | None = None
    """The data that the hardware's files hold."""
    name: str = "graph"

    @property
    def program(self) -> Program:
        return self.simulator.program

    @property
    def run(self) -> Run:
        """The slowest run of one sample, over the phases of the bus arbiters."""
        return self.simulator.worst_run()

    @property
    def cycles(self) -> int:
        return self.run.cycles

    @cached_property
    def _streamed(self) -> tuple[Images, list[Array] | None]:
        """The weight memory (NW) after the last sample, and the input words of all samples.

        It warns of any overflow.
        """
        if any(not x.args and x.value is None for x in self.program.dfg.nodes.values()):
            return self.run.nw, None
        streamer, stream = TablaStreamer(self.simulator), self.stream or Stream({}, {}, 1)
        streamer.run(stream)
        warn_of_overflows(streamer.overflows)
        return streamer.nw, streamer.port_words(stream) if stream.count > 1 else None

    def check(self) -> None:
        """Check that the encoded program computes the graph, and warn of any overflow."""
        dfg = self.program.dfg
        for node, found, expected in zip(
            dfg.results, self.run.outputs, dfg.evaluate(), strict=True
        ):
            if found != expected:
                raise DescantError(
                    f"a fault in Descant: {dfg.describe(node)} comes out as {found}, not {expected}"
                )
        _ = self._streamed

    def save(self, folder: PathLike, name: str | None = None) -> None:
        """Write the program, and the files for a build of the hardware, some of them by `name`."""
        if self.program.config.num_pes < LEAST_BUILT_PES:
            warn(f"VeriGOOD's Verilog cannot load a machine of fewer than {LEAST_BUILT_PES} PEs")
        final_nw, samples = self._streamed
        with writing_folder(folder) as written:
            write_program(self.program, written)
            write_hardware_files(self.program, name or self.name, final_nw, written, samples)


def _concrete(model: Model, inputs: Inputs | None) -> Model:
    """Specialise the model for the inputs or, if they hold many samples, for the first."""
    try:
        return model.specialize(inputs or {}).whole()
    except DescantError:
        if not inputs:
            raise
        return for_one_sample(model, inputs)


@explains_arguments
@progress.working("Scheduling")
def schedule(
    model: Model, inputs: Inputs | None = None, config: Mapping[str, Any] | Config | None = None
) -> Scheduled:
    """Make a program for TABLA, whose `config` has the keys that `docs/reference/machine.md` lists.

    The `inputs` are one sample or many along a first axis, and the values of states and
    parameters. Without them a graph is still scheduled, for its cycles or to be given data later.
    """
    expect_model(model)
    config = config if isinstance(config, Config) else Config.of({} if config is None else config)
    if not isinstance(inputs, Mapping | None):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError("the inputs must be a dict of arrays, by name")
    concrete = _concrete(model, inputs)
    with blaming(model.source):
        check_capacity(main_function(concrete.module), config)
        stream = streams_of(concrete, [inputs])[0] if inputs else None
        first = stream and {**stream.settings, **stream.sample(0)}
        dfg = fitted(dfg_of(concrete, first, config.divider))
        if not dfg.results:
            raise DescantError("the graph has no results")
        plan, name = Schedule(dfg, config), Path(model.source or "graph").stem
        done = Scheduled(Simulator(plan.program(dfg)), plan.lower_bound, stream, name)
        done.check()
    return done
