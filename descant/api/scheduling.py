"""From a model to a TABLA program that has been checked."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import orjson
from numpy.typing import ArrayLike

from descant.api.compiling import compile
from descant.api.model import Model, without_fixed_inputs
from descant.backends.tabla.driver import json_writer
from descant.backends.tabla.graph.json_reader import read_nodes
from descant.backends.tabla.graph.node_list import NodeList
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.hardware_files import write_hardware_files
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.hardware.program_files import write_program
from descant.backends.tabla.schedule.reading import placed_results, to_dfg
from descant.backends.tabla.schedule.scheduler import Schedule
from descant.backends.tabla.simulate.simulator import Run, Simulator
from descant.passes.pipelines import lower
from descant.support.errors import DescantError, DescantWarning, blaming, counted, warn
from descant.support.files import PathLike
from descant.support.folders import writing_folder

MAX_NODES = 2_000_000
"""Each takes about 2 kB, and 60 microseconds."""
LEAST_BUILT_PES = 32


def nodes_of(model: Model, divider: bool) -> NodeList:
    """A JSON file is read as it is, so that its ids and its sink's order are kept."""
    if model.source is not None and model.source.lower().endswith(".json"):
        return read_nodes(model.source, MAX_NODES)
    text, nodes = BytesIO(), NodeList()
    with warnings.catch_warnings():
        # Whatever the machine cannot hold is an error here.
        warnings.filterwarnings("ignore", ".*integer", DescantWarning)
        json_writer(lower(model.module, "tabla", divider=divider), max_nodes=MAX_NODES).write(text)
    nodes.extend(orjson.loads(text.getvalue()))
    return nodes


@dataclass(frozen=True)
class Scheduled:
    program: Program
    run: Run
    """In the arbiters' worst phase."""
    lower_bound: int

    def save(self, folder: PathLike, name: str) -> None:
        if self.program.config.num_pes < LEAST_BUILT_PES:
            warn(f"VeriGOOD's Verilog cannot load a machine of fewer than {LEAST_BUILT_PES} PEs")
        with writing_folder(folder) as draft:
            write_program(self.program, draft)
            write_hardware_files(self.program, name, self.run.nw, draft)


def schedule(model: Model, inputs: Mapping[str, ArrayLike] | None, config: Config) -> Scheduled:
    concrete = model.specialize(inputs or {}).whole()
    given = inputs and without_fixed_inputs(concrete, inputs)
    with blaming(model.source):
        dfg = to_dfg(nodes_of(concrete, config.divider), given)
        if not dfg.results:
            raise DescantError("the graph has no results")
        plan = Schedule(dfg, config)
        program = plan.program(dfg)
        run = Simulator(program).worst_run()
        for node, found, expected in zip(dfg.results, run.outputs, dfg.evaluate(), strict=True):
            if found != expected:
                raise DescantError(
                    f"a fault in Descant: node {node} comes out as {found}, not {expected}"
                )
        _compare_with_interpreter(concrete, given, dfg, run, config)
    return Scheduled(program, run, plan.lower_bound)


def _compare_with_interpreter(
    model: Model, inputs: Mapping[str, ArrayLike] | None, dfg: Dfg, run: Run, config: Config
) -> None:
    """The schedule is right by now. This tells whether the machine's arithmetic suits the model."""
    with warnings.catch_warnings(action="ignore", category=DescantWarning):
        expected = compile(model, "tabla", divider=config.divider)(inputs)
    for each, found in placed_results(dfg, run.outputs):
        name = each.port.name
        differs = np.ravel(found) != np.ravel(expected[name])
        if (wrong := np.sort(each.elements[differs[each.elements]])).size:
            warn(
                f"on the machine, "
                f"{name!r} differs from the model's in {counted(wrong.size, 'element')}, "
                f"such as {found.flat[wrong[0]]} for {expected[name].flat[wrong[0]]:.7g}: it "
                "stores 16 bits, multiplies by 16, divides whole numbers, and its sigmoid is 0 or 1"
            )
