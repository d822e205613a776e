"""`descant.save`."""

from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from descant.api.model import Model
from descant.backends.tabla.driver import json_writer
from descant.backends.tabla.json_writer import JsonDialect
from descant.backends.tabla.table import NodeTable
from descant.dialects.tabla.limits import MAX_NODES
from descant.passes.pipelines import Stage
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, writing


def save(
    model: Model,
    path: PathLike,
    *,
    stage: Stage | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    dialect: JsonDialect = "current",
    max_nodes: int = MAX_NODES,
) -> None:
    """Write what the suffix says: `.json` for a TABLA graph, `.mlir` for IR.

    IR is lowered to `stage` first. The other options are for JSON: `inputs` are embedded with the
    value of every node, `dialect` may be "legacy", and `max_nodes` limits the graph's size.
    """
    write_model(model, path, stage, inputs, dialect, max_nodes)


def write_model(
    model: Model,
    path: PathLike,
    stage: Stage | None,
    inputs: Mapping[str, ArrayLike] | None,
    dialect: JsonDialect,
    max_nodes: int,
) -> NodeTable | Model:
    """Save, and return what was written."""
    suffix = Path(path).suffix.lower()
    with blaming(path):
        if suffix not in (".json", ".mlir"):
            raise DescantError("the output's name must end in .json or .mlir")
        if suffix != ".json" and (inputs is not None or dialect != "current"):
            raise DescantError("inputs and a dialect can be chosen only for a .json output")
        if suffix == ".json" and stage not in (None, "tabla"):
            raise DescantError(f"the stage {stage} can be written only as .mlir")
    with blaming(model.source):
        if suffix == ".json":
            writer = json_writer(model.lower("tabla").module, dialect, inputs, max_nodes)
            with writing(path) as stream:
                writer.write(stream)
            return writer.table
        from descant.dialects.core.text import write_ir

        lowered = model if stage is None else model.lower(stage)
        write_ir(lowered.module, path)
        return lowered
