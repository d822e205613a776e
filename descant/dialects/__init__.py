"""The dialects: `graph`, `quant`, `dataflow`, `cpu` and `tabla`, over what they share in `core`."""

from collections.abc import Callable
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect


def _lazily(module: str, name: str) -> Callable[[], Dialect]:
    return lambda: getattr(import_module(module), name)


DIALECTS: dict[str, Callable[[], Dialect]] = {
    "descant": _lazily("descant.ir.array_attr", "Descant"),
    "graph": _lazily("descant.dialects.graph", "Graph"),
    "quant": _lazily("descant.dialects.quant", "Quant"),
    "dataflow": _lazily("descant.dialects.dataflow", "Dataflow"),
    "cpu": _lazily("descant.dialects.cpu", "Cpu"),
    "tabla": _lazily("descant.dialects.tabla", "Tabla"),
}


def new_context() -> Context:
    """A context that knows every dialect a model can hold."""
    context = Context()
    context.register_dialect("builtin", _lazily("xdsl.dialects.builtin", "Builtin"))
    context.register_dialect("func", _lazily("xdsl.dialects.func", "Func"))
    for name, factory in DIALECTS.items():
        context.register_dialect(name, factory)
    return context


def is_quantized(module: ModuleOp) -> bool:
    return any(op.dialect_name() == "quant" for op in module.walk())
