"""`descant.save`."""

from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from descant.api.compiling import configured
from descant.api.model import Model, UpstreamModel, expect_model, without_fixed_inputs
from descant.api.plug_ins import BackendLike, has_option, members, resolve, with_options
from descant.backends.tabla.driver import json_writer, lower_to_table
from descant.backends.tabla.graph.json_writer import JsonDialect
from descant.backends.tabla.graph.table import NodeTable
from descant.dialects import is_quantized
from descant.dialects.tabla.limits import MAX_NODES
from descant.passes.pipelines import Stage, lower
from descant.passes.quantization.report import Report
from descant.passes.quantization.stored_report import with_report
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.errors import DescantError, blaming, listing, warn
from descant.support.files import PathLike, at_home, writing
from descant.support.folders import writing_any

_SUFFIXES = (".json", ".mlir", ".onnx", ".srdfg")


@explains_arguments
def save(
    model: Model,
    path: PathLike,
    *,
    stage: Stage | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    dialect: JsonDialect = "current",
    max_nodes: int = MAX_NODES,
    optimize: int = 1,
    divider: bool = False,
    backend: BackendLike | None = None,
    opset: int | None = None,
    target: str | None = None,
) -> None:
    """Write what the suffix says: a TABLA graph (`.json`), IR (`.mlir`), `.onnx` or `.srdfg`.

    IR is lowered to `stage` first, which is upstream MLIR alone if that is "linalg".
    An `.srdfg` is of scalars if the stage is "tabla". `optimize` is the level of any lowering.
    In JSON, `inputs` are embedded with the value of every node, and
    `dialect` may be "legacy". `max_nodes` limits a graph of scalars. A model with symbolic sizes
    is written for the shapes of `inputs`. `divider` lets a quantized TABLA graph divide.
    A `backend` writes what it makes of the model instead: "cpu" writes a bundle for `target`.
    ONNX is written in the oldest opset that will do, unless `opset` names one.
    """
    expect_model(model)
    path = at_home(path)
    if backend is not None:
        if (stage, opset) != (None, None):
            raise DescantError(
                "a back end has a pipeline of its own, so it takes no stage or opset"
            )
        options = {"max_nodes": max_nodes, "optimize": optimize, "divider": divider}
        write_artefact(model, path, backend, inputs, dialect, **options, target=target)
        return
    if target is not None:
        raise DescantError("only the back end 'cpu' has a target")
    write_model(model, path, stage, inputs, dialect, max_nodes, optimize, divider, opset)


@progress.working("Writing")
def write_model(
    model: Model,
    path: PathLike,
    stage: Stage | None,
    inputs: Mapping[str, ArrayLike] | None,
    dialect: JsonDialect,
    max_nodes: int,
    optimize: int,
    divider: bool,
    opset: int | None,
) -> NodeTable | Model:
    """Save, and return what was written."""
    suffix = Path(path).suffix.lower()
    with blaming(path):
        if suffix in (".so", ".o"):
            raise DescantError("a bundle is written by the back end 'cpu', which must be named")
        if suffix not in _SUFFIXES:
            raise DescantError(f"the output's name must end in one of {', '.join(_SUFFIXES)}")
        only_shapes = suffix == ".onnx" or not model.is_flat
        if suffix != ".json" and (dialect != "current" or (inputs and not only_shapes)):
            raise DescantError("inputs and a dialect can be chosen only for a .json output")
        if suffix == ".json" and stage not in (None, "tabla"):
            raise DescantError(f"the stage {stage} can be written only as .mlir")
        if suffix == ".srdfg" and stage == "linalg":
            raise DescantError("the stage linalg can be written only as .mlir")
        if suffix != ".onnx" and opset is not None:
            raise DescantError("an opset can be chosen only for an .onnx output")
        if suffix == ".onnx" and stage not in (None, "graph"):
            raise DescantError("only the stage graph can be written as .onnx")
    if suffix == ".mlir" and (
        stage == "linalg" or (stage is None and type(model) is UpstreamModel)
    ):
        return _write_upstream(model, path, inputs, optimize)
    needs_flat = suffix in (".json", ".srdfg") or stage == "tabla"
    report = model.report
    model, inputs = _specialized(model, inputs, needs_flat=needs_flat)
    model = model if suffix == ".mlir" and stage is None else model.whole()
    with blaming(model.source):
        scaled = any(port.quantized for port in (*model.inputs, *model.outputs))
        if suffix == ".srdfg" and (scaled or is_quantized(model.module)):
            raise DescantError("an .srdfg cannot record the scales of a quantized model")
        if suffix == ".onnx" and scaled:
            raise DescantError("ONNX has no scales on ports; export the model before lowering it")
        if (stage := "tabla" if suffix == ".json" else stage) is not None:
            model = model.with_module(lower(model.module, stage, optimize, divider))
        if isinstance(report, Report) and suffix in (".mlir", ".onnx"):
            model = model.with_module(with_report(model.module, report))
        if suffix == ".onnx":
            from descant.backends.onnx.exporter import write_onnx

            write_onnx(model.module, Path(path), opset)
            return model
        if suffix == ".json":
            writer = json_writer(model.module, dialect, inputs, max_nodes, optimize)
            with writing(path) as stream:
                writer.write(stream)
            return writer.table
        if suffix == ".srdfg":
            return _write_srdfg(model, Path(path), max_nodes, optimize)
        from descant.ir.text import write_ir

        write_ir(model.module, path)
        return model


@progress.working("Writing")
def write_artefact(
    model: Model,
    path: PathLike,
    backend: BackendLike,
    inputs: Mapping[str, ArrayLike] | None,
    dialect: JsonDialect,
    **options: object,
) -> str:
    """Have a back end write what it makes of the model, and return what it says of that."""
    chosen = configured(backend, 1, **options)
    if not chosen.writes:
        raise DescantError(f"the back end {chosen.name!r} runs models, and has nothing to write")
    if dialect != "current":
        if not has_option(chosen, "dialect"):
            raise DescantError(f"the back end {chosen.name!r} has no dialect to choose")
        chosen = resolve(chosen, dialect=dialect)
    if chosen.fixed_point is not None:
        from descant.api.fixed_point import for_machine

        model, inputs = for_machine(model, inputs, 1, chosen.fixed_point), None
    model, inputs = _specialized(model, inputs, needs_flat=not chosen.runs_any_model)
    if len(members(chosen)) == 1:
        # The inputs of a partition are not the model's.
        chosen = with_options(chosen, {} if inputs is None else {"examples": inputs})
    with blaming(model.source):
        lowered = chosen.lower(model.module)
        with writing_any(path) as draft:
            return chosen.save(lowered, draft) or f"written by {chosen.name}"


def _specialized(
    model: Model, inputs: Mapping[str, ArrayLike] | None, *, needs_flat: bool
) -> tuple[Model, Mapping[str, ArrayLike] | None]:
    if inputs is None:
        return model.general() if not needs_flat and model.has_general_form else model.flat(), None
    model = model.specialize(inputs) if needs_flat else model.sized_for(inputs)
    if fixed := [name for name in model.fixed_inputs if name in inputs]:
        warn(f"the values of {listing(fixed)} decide shapes, so they are saved as constants")
    return model, without_fixed_inputs(model, inputs)


def _write_upstream(
    model: Model, path: PathLike, inputs: Mapping[str, ArrayLike] | None, optimize: int
) -> Model:
    if inputs is not None or type(model) is not UpstreamModel:
        model = _specialized(model, inputs, needs_flat=False)[0].lower("linalg", optimize)
    with writing(path) as stream:
        stream.write(str(model).encode())
    return model


def _write_srdfg(model: Model, path: Path, max_nodes: int, optimize: int) -> NodeTable | Model:
    from descant.dsl.files import program_of, store_graph
    from descant.dsl.lowered import LoweredGraph

    if any(op.dialect_name() == "tabla" for op in model.module.walk()):
        table = lower_to_table(model.module, max_nodes, optimize)
        store_graph(LoweredGraph(path.stem, model.module, table=table), path)
        return table
    store_graph(program_of(model.module, path.stem), path)
    return model
