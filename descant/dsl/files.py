"""PolyMath's ways in and out: TABLA JSON, `.srdfg` and ONNX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.driver import lower_to_table
from descant.backends.tabla.graph.json_writer import JsonWriter
from descant.dialects.tabla.limits import MAX_NODES
from descant.dsl.lowered import LoweredGraph, NodeDicts, operand_values
from descant.dsl.scalar_graph import ScalarGraph, is_lowered
from descant.frontends.dsl.from_ir import to_program
from descant.frontends.dsl.keys import group_keys
from descant.frontends.dsl.node import Node
from descant.frontends.dsl.program import bind_sizes, declared, normalize, to_module
from descant.frontends.roles import assign_roles
from descant.ir.signature import main_function
from descant.passes import pipelines
from descant.support.errors import blaming
from descant.support.files import PathLike, writing


def module_of(graph: Node, sizes: Mapping[str, Any]) -> ModuleOp:
    """The IR of a program or a lowered graph."""
    if isinstance(graph, ScalarGraph):
        return graph.module()
    operands = declared(graph).values()
    is_sized = all(x.has_shape and all(type(size) is int for size in x.shape) for x in operands)
    return to_module(graph if is_sized and not sizes else normalize(graph, sizes))


def generate_tabla(
    graph: Node,
    input_dict: Mapping[str, Any] | None,
    filepath: PathLike,
    context_dict: Mapping[str, Any] | None = None,
    add_kwargs: bool = False,
    debug: bool = True,
    *,
    optimize: int = 0,
    max_nodes: int = MAX_NODES,
) -> tuple[NodeDicts, Node]:
    """Write the TABLA JSON for the sizes in `input_dict`; return its nodes and the lowered graph.

    With `add_kwargs`, the values in `context_dict` are embedded. They may be whole arrays, or
    elements under lowered keys.
    """
    program = None
    values = group_keys(context_dict or {}, ())
    if isinstance(graph, ScalarGraph):
        module = graph.module()
    else:
        implied = bind_sizes(graph, {**values, **(input_dict or {})})
        program = normalize(graph, {n.name: v for n, v in implied.items()} | dict(input_dict or {}))
        module = to_module(program)
    table = lower_to_table(module, max_nodes, optimize)
    arrays = operand_values(graph, table, values) if add_kwargs and values else None
    writer = JsonWriter(table, inputs=arrays)
    with writing(filepath) as stream:
        writer.write(stream)
    listed = NodeDicts(writer)
    kwargs = listed if add_kwargs else None
    return listed, LoweredGraph(graph.name, module, program, table=table, listed=kwargs)


def store_graph(graph: Node, path: PathLike) -> None:
    from descant.frontends.dsl.srdfg_writer import write_srdfg

    graph = graph.flattened().copy() if isinstance(graph, LoweredGraph) else graph
    results = graph.results().values() if isinstance(graph, ScalarGraph) else ()
    write_srdfg(graph, path, list(results))


def pb_store(graph: Node, directory: PathLike, outname: str | None = None) -> None:
    """Write `<graph name>.srdfg`, or `outname`, in a folder."""
    own_name = graph.name.replace("/", "_").replace("\\", "_")
    store_graph(graph, Path(directory) / (outname or f"{own_name}.srdfg"))


def pb_load(path: PathLike, verbose: bool = False) -> Node:
    from descant.frontends.dsl.srdfg_reader import read_srdfg

    graph, repeated, was_in_order = read_srdfg(path)
    if not is_lowered(graph, repeated):
        return graph
    with blaming(path):
        return ScalarGraph.adopt(graph, repeated, was_in_order)


def program_of(module: ModuleOp, name: str) -> Node:
    """The program for a module of `graph` or `dataflow` ops."""
    return to_program(main_function(pipelines.lower(module, "dataflow", optimize=0)), name)


def from_onnx(
    filepath: PathLike,
    infer_shapes: bool = True,
    use_filename: bool = True,
    lower: bool = False,
    verbose: bool = False,
    rename_nodes: bool = True,
) -> Node:
    """An ONNX model as a graph. Shapes are always inferred, and names are never changed."""
    from descant.frontends.onnx.importer import OnnxModel
    from descant.frontends.onnx.protos import ModelFolder, read_model

    with blaming(filepath):
        model = read_model(filepath)
        module, _ = OnnxModel(model, ModelFolder(Path(filepath))).specialize({})
        assign_roles(module, guess=True)
        graph = program_of(module, Path(filepath).stem if use_filename else model.graph.name)
    return LoweredGraph.of_program(normalize(graph, {}), ()) if lower else graph
