"""Loading a model that is written in index notation."""

from collections.abc import Mapping
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from descant.dsl.files import module_of, pb_load
from descant.dsl.scalar_graph import ScalarGraph
from descant.frontends.dsl.node import Node
from descant.frontends.dsl.program import bind_sizes, declared
from descant.support.arrays import Shape
from descant.support.errors import DescantError, listing
from descant.support.user_code import run_file


def read_program(path: Path) -> Node:
    if path.suffix.lower() == ".srdfg":
        return pb_load(path)
    found = run_file(path)
    graphs = {name: g for name, g in found.items() if isinstance(g, Node) and g.graph is None}
    if "graph" in graphs:
        return graphs["graph"]
    if len(set(graphs.values())) != 1:
        has = f"several graphs, {listing(graphs)}" if graphs else "no graph at its top level"
        raise DescantError(f"it has {has}; assign the one to compile to a variable called `graph`")
    return next(iter(graphs.values()))


def program_module(
    graph: Node, sizes: Mapping[str, float], shapes: Mapping[str, Shape]
) -> ModuleOp:
    operands = {} if isinstance(graph, ScalarGraph) else declared(graph)
    scalars = [name for name, node in operands.items() if not node.has_shape]
    if unknown := set(sizes).difference(scalars):
        raise DescantError(
            f"there is no size {listing(sorted(unknown))}; there are {listing(scalars)}"
        )
    implied = bind_sizes(graph, {}, shapes)
    return module_of(graph, {node.name: size for node, size in implied.items()} | dict(sizes))
