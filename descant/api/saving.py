"""`descant.save`."""

from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from descant.api.model import Model, expect_model
from descant.backends.tabla.driver import json_writer, lower_to_table
from descant.backends.tabla.json_writer import JsonDialect
from descant.backends.tabla.table import NodeTable
from descant.dialects.tabla.limits import MAX_NODES
from descant.passes.pipelines import Stage
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, writing

_SUFFIXES = (".json", ".mlir", ".srdfg")


def save(
    model: Model,
    path: PathLike,
    *,
    stage: Stage | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    dialect: JsonDialect = "current",
    max_nodes: int = MAX_NODES,
    optimize: int = 1,
) -> None:
    """Write what the suffix says: a TABLA graph (`.json`), IR (`.mlir`) or PolyMath's `.srdfg`.

    IR is lowered to `stage` first, and an `.srdfg` is of scalars if that is "tabla". `optimize` is
    the level of any lowering. In JSON, `inputs` are embedded with the value of every node, and
    `dialect` may be "legacy". `max_nodes` limits a graph of scalars.
    """
    expect_model(model)
    write_model(model, path, stage, inputs, dialect, max_nodes, optimize)


def write_model(
    model: Model,
    path: PathLike,
    stage: Stage | None,
    inputs: Mapping[str, ArrayLike] | None,
    dialect: JsonDialect,
    max_nodes: int,
    optimize: int,
) -> NodeTable | Model:
    """Save, and return what was written."""
    suffix = Path(path).suffix.lower()
    with blaming(path):
        if suffix not in _SUFFIXES:
            raise DescantError(f"the output's name must end in one of {', '.join(_SUFFIXES)}")
        if suffix != ".json" and (inputs is not None or dialect != "current"):
            raise DescantError("inputs and a dialect can be chosen only for a .json output")
        if suffix == ".json" and stage not in (None, "tabla"):
            raise DescantError(f"the stage {stage} can be written only as .mlir")
    with blaming(model.source):
        if suffix == ".json":
            writer = json_writer(model.module, dialect, inputs, max_nodes, optimize)
            with writing(path) as stream:
                writer.write(stream)
            return writer.table
        lowered = model if stage is None else model.lower(stage, optimize)
        if suffix == ".srdfg":
            return _write_srdfg(lowered, Path(path), max_nodes, optimize)
        from descant.dialects.core.text import write_ir

        write_ir(lowered.module, path)
        return lowered


def _write_srdfg(model: Model, path: Path, max_nodes: int, optimize: int) -> NodeTable | Model:
    from descant.dsl.files import program_of, store_graph
    from descant.dsl.lowered import LoweredGraph

    if any(op.dialect_name() == "tabla" for op in model.module.walk()):
        table = lower_to_table(model.module, max_nodes, optimize)
        store_graph(LoweredGraph(path.stem, model.module, table=table), path)
        return table
    store_graph(program_of(model.module, path.stem), path)
    return model
