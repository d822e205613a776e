"""The back end `tabla`, which evaluates a graph of scalar nodes, or writes it as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from descant.backends.backend import Backend
from descant.backends.executable import Kernel
from descant.backends.tabla.driver import json_writer
from descant.backends.tabla.graph.expand import build_table, number_type
from descant.backends.tabla.graph.json_writer import JsonDialect
from descant.backends.tabla.machine_kernel import machine_kernel
from descant.dialects.tabla.limits import MAX_NODES, check_size
from descant.ir.signature import main_function
from descant.passes.pipelines.lower_to_tabla import LowerToTabla
from descant.support.arrays import INT64, Array
from descant.support.errors import warn


@dataclass(frozen=True)
class TablaBackend(Backend):
    name = "tabla"
    suffix = ".json"

    max_nodes: int = MAX_NODES
    optimize: int = 1
    divider: bool = False
    dialect: JsonDialect = "current"
    arithmetic: Literal["model", "machine"] = "model"
    """With "machine", a graph of whole numbers is run as the hardware would run it."""
    examples: Mapping[str, ArrayLike] | None = field(default=None, compare=False)
    """Inputs to embed in the JSON, with the value of every node."""

    def pipeline(self) -> LowerToTabla:
        return LowerToTabla(self.optimize, self.divider)

    def verify(self, lowered: ModuleOp) -> None:
        check_size(function := main_function(lowered), self.max_nodes)
        number_type(function)

    def compile(self, lowered: ModuleOp) -> Kernel:
        table = build_table(main_function(lowered), self.max_nodes, simplify=self.optimize > 0)
        on_machine = cache(lambda: machine_kernel(table, self.divider or table.alu == "divider"))
        if self.arithmetic == "machine":
            return on_machine()
        exact = table.alu and replace(table, alu=None, dtype=INT64)

        def kernel(*arrays: Array) -> list[Array]:
            values, results = table.evaluate(arrays), table.sink_parents
            if exact and (exact.evaluate(arrays)[results] != values[results]).any():
                # This one is slower to make, and says what overflowed.
                return [*on_machine()(*arrays)]
            if fault := table.first_not_finite(values):
                warn(f"{fault}, so the results may differ from the model's")
            return [
                values[ids].reshape(port.shape).astype(port.dtype)
                for port, ids in zip(table.results, table.result_ids, strict=True)
            ]

        return kernel

    def write(self, lowered: ModuleOp, path: Path) -> str:
        writer = json_writer(lowered, self.dialect, self.examples, self.max_nodes, self.optimize)
        with path.open("wb") as stream:
            writer.write(stream)
        return f"{len(writer.table):,} nodes, depth {writer.table.depth()}"
