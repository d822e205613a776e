"""From a module at any level to a running node table, or to JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import IO

from numpy.typing import ArrayLike
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from descant.backends.executable import Kernel, bind_inputs
from descant.backends.tabla.expand import build_table
from descant.backends.tabla.json_writer import JsonDialect, JsonWriter
from descant.dialects.core.signature import Signature, main_function, verify_module
from descant.dialects.tabla.limits import MAX_NODES
from descant.passes.pipelines import lower
from descant.support.arrays import Array
from descant.support.errors import warn


def compile_kernel(module: ModuleOp, max_nodes: int = MAX_NODES) -> Kernel:
    table = build_table(main_function(lower(module, "tabla")), max_nodes)

    def kernel(*arrays: Array) -> list[Array]:
        values = table.evaluate(arrays)
        if fault := table.first_not_finite(values):
            warn(f"{fault}, so the results may differ from the model's")
        return [
            values[ids].reshape(port.shape).astype(port.dtype)
            for port, ids in zip(table.results, table.result_ids, strict=True)
        ]

    return kernel


def json_writer(
    module: ModuleOp,
    dialect: JsonDialect = "current",
    inputs: Mapping[str, ArrayLike] | None = None,
    max_nodes: int = MAX_NODES,
) -> JsonWriter:
    """A writer for a module of `tabla` ops. A file's own examples are embedded again."""
    function = main_function(module)
    ports = Signature.of(function).arguments
    needed = [port for port in ports if port.default is None]
    if inputs is None and needed and all(port.example is not None for port in needed):
        inputs = {}
    arrays = None if inputs is None else bind_inputs(ports, inputs)
    return JsonWriter(build_table(function, max_nodes), dialect, arrays)


@dataclass(frozen=True)
class TablaJsonTarget(Target):
    """`-t tabla-json`. It lowers whatever is not `tabla` yet."""

    name = "tabla-json"

    dialect: JsonDialect = "current"
    max_nodes: int = MAX_NODES

    def write(self, module: ModuleOp, stream: IO[bytes]) -> None:
        verify_module(module)
        if any(op.dialect_name() in ("graph", "dataflow") for op in module.walk()):
            module = lower(module, "tabla")
        json_writer(module, self.dialect, max_nodes=self.max_nodes).write(stream)

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        buffer = BytesIO()
        self.write(module, buffer)
        output.write(buffer.getvalue().decode())
