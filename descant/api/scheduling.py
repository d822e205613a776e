"""From a model to a TABLA program that has been checked."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from descant.api.compiling import compile
from descant.api.model import Model, without_fixed_inputs
from descant.backends.tabla.driver import lower_to_table
from descant.backends.tabla.graph.json_reader import read_nodes
from descant.backends.tabla.hardware.config import LEAST_BUILT_PES, Config
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.hardware_files import write_hardware_files
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.hardware.program_files import write_program
from descant.backends.tabla.hardware.results import placed_results
from descant.backends.tabla.schedule.from_graphs import dfg_of_file, dfg_of_table
from descant.backends.tabla.schedule.scheduler import Schedule
from descant.backends.tabla.simulate.simulator import Run, Simulator
from descant.passes.pipelines import STAGES
from descant.support import progress
from descant.support.errors import DescantError, DescantWarning, blaming, counted, warn
from descant.support.files import PathLike
from descant.support.folders import writing_folder

MAX_NODES = 2_000_000
"""Scheduling takes about 2 kB and 60 microseconds for each node."""
_OPTIMIZE = 1


def dfg_of(model: Model, inputs: Mapping[str, ArrayLike] | None, divider: bool = False) -> Dfg:
    """A JSON file is read as it is, so that its ids and its sink's order are kept."""
    if model.source is not None and model.source.lower().endswith(".json"):
        return dfg_of_file(read_nodes(model.source, MAX_NODES), inputs)
    dfg = dfg_of_table(lower_to_table(model.module, MAX_NODES, _OPTIMIZE, divider), inputs)
    # A model that comes lowered may have been optimised at any level before.
    is_lowered = any(op.dialect_name() in STAGES[1:] for op in model.module.walk())
    return dfg if is_lowered else replace(dfg, optimize=_OPTIMIZE)


@dataclass(frozen=True)
class Scheduled:
    program: Program
    run: Run
    """The slowest run, over the phases of the bus arbiters."""
    lower_bound: int

    def save(self, folder: PathLike, name: str) -> None:
        if self.program.config.num_pes < LEAST_BUILT_PES:
            warn(f"VeriGOOD's Verilog cannot load a machine of fewer than {LEAST_BUILT_PES} PEs")
        with writing_folder(folder) as written:
            write_program(self.program, written)
            write_hardware_files(self.program, name, self.run.nw, written)


@progress.working("Scheduling")
def schedule(model: Model, inputs: Mapping[str, ArrayLike] | None, config: Config) -> Scheduled:
    concrete = model.specialize(inputs or {}).whole()
    given = inputs and without_fixed_inputs(concrete, inputs)
    with blaming(model.source):
        dfg = dfg_of(concrete, given, config.divider)
        if not dfg.results:
            raise DescantError("the graph has no results")
        plan = Schedule(dfg, config)
        program = plan.program(dfg)
        run = Simulator(program).worst_run()
        for node, found, expected in zip(dfg.results, run.outputs, dfg.evaluate(), strict=True):
            if found != expected:
                raise DescantError(
                    f"a fault in Descant: {dfg.describe(node)} comes out as {found}, not {expected}"
                )
        _compare_with_model(concrete, given, dfg, run, config)
    return Scheduled(program, run, plan.lower_bound)


def _compare_with_model(
    model: Model, inputs: Mapping[str, ArrayLike] | None, dfg: Dfg, run: Run, config: Config
) -> None:
    """Warn if the program, though it computes its graph correctly, differs from the model."""
    with warnings.catch_warnings(action="ignore", category=DescantWarning):
        expected = compile(model, "tabla", divider=config.divider)(inputs)
    for each, found in placed_results(dfg, run.outputs):
        name = each.port.name
        differs = np.ravel(found) != np.ravel(expected[name])
        if (wrong := np.sort(each.elements[differs[each.elements]])).size:
            warn(
                f"on the machine, {name!r} differs from the model's in "
                f"{counted(wrong.size, 'element')}, "
                f"such as {found.flat[wrong[0]]} for {expected[name].flat[wrong[0]]:.7g}: it "
                "stores 16 bits, multiplies by 16, divides whole numbers, and its sigmoid is 0 or 1"
            )
