"""From a module at any level to a running node table, or to JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import IO

from numpy.typing import ArrayLike
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from descant.backends.binding import bind_inputs
from descant.backends.tabla.graph.expand import build_table
from descant.backends.tabla.graph.json_writer import JsonDialect, JsonWriter
from descant.backends.tabla.graph.table import NodeTable
from descant.dialects.tabla.limits import MAX_NODES
from descant.ir.signature import Signature, main_function
from descant.ir.verification import verify_module
from descant.passes.pipelines import lower


def lower_to_table(
    module: ModuleOp, max_nodes: int = MAX_NODES, optimize: int = 1, divider: bool = False
) -> NodeTable:
    function = main_function(lower(module, "tabla", optimize, divider))
    return build_table(function, max_nodes, simplify=optimize > 0)


def json_writer(
    lowered: ModuleOp,
    dialect: JsonDialect = "current",
    inputs: Mapping[str, ArrayLike] | None = None,
    max_nodes: int = MAX_NODES,
    optimize: int = 1,
) -> JsonWriter:
    """A writer for a module of `tabla` ops. A file's own examples are embedded again."""
    ports = Signature.of(function := main_function(lowered)).arguments
    needed = [port for port in ports if port.default is None]
    if inputs is None and needed and all(port.example is not None for port in needed):
        inputs = {}
    arrays = None if inputs is None else bind_inputs(ports, inputs)
    return JsonWriter(build_table(function, max_nodes, simplify=optimize > 0), dialect, arrays)


@dataclass(frozen=True)
class TablaJsonTarget(Target):
    """`-t tabla-json`. It lowers whatever is not `tabla` yet."""

    name = "tabla-json"

    dialect: JsonDialect = "current"
    max_nodes: int = MAX_NODES
    optimize: int = 0

    def write(self, module: ModuleOp, stream: IO[bytes]) -> None:
        verify_module(module)
        lowered = lower(module, "tabla", self.optimize)
        json_writer(lowered, self.dialect, None, self.max_nodes, self.optimize).write(stream)

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        buffer = BytesIO()
        self.write(module, buffer)
        output.write(buffer.getvalue().decode())
