"""The dialects that a model can hold: Descant's own, and those of plug-ins."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from xdsl.context import Context
from xdsl.ir import Dialect, Operation
from xdsl.irdl import IRDLOperation

from descant.support.errors import DescantError, InvalidOp
from descant.support.plugins import load_installed

DialectFactory = Callable[[], Dialect]


def _lazily(module: str, name: str) -> DialectFactory:
    return lambda: getattr(import_module(module), name)


DIALECTS: dict[str, DialectFactory] = {
    "descant": _lazily("descant.ir.array_attr", "Descant"),
    "graph": _lazily("descant.dialects.graph", "Graph"),
    "quant": _lazily("descant.dialects.quant", "Quant"),
    "dataflow": _lazily("descant.dialects.dataflow", "Dataflow"),
    "size": _lazily("descant.dialects.size", "Size"),
    "flow": _lazily("descant.dialects.flow", "Flow"),
    "cpu": _lazily("descant.dialects.cpu", "Cpu"),
    "simd": _lazily("descant.dialects.simd", "Simd"),
    "tabla": _lazily("descant.dialects.tabla", "Tabla"),
}
UPSTREAM_DIALECTS = ("linalg", "tensor", "arith", "math", "scf", "cf")
"""Those of MLIR itself that a model can be lowered to, and read from."""
_FROM_XDSL = {
    "builtin": _lazily("xdsl.dialects.builtin", "Builtin"),
    "func": _lazily("xdsl.dialects.func", "Func"),
}
_registered: dict[str, DialectFactory] = {}


def register_dialect(dialect: Dialect) -> None:
    """Let every reader of IR accept the ops, types and attributes of an xDSL dialect."""
    if not isinstance(dialect, Dialect):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"expected an xdsl.ir.Dialect, not {dialect!r:.40}")
    if dialect.name in DIALECTS or dialect.name in _FROM_XDSL:
        raise DescantError(f"Descant has a dialect called {dialect.name} already")
    for op in dialect.operations:
        if issubclass(op, IRDLOperation) and "get_irdl_definition" not in vars(op):
            raise DescantError(f"the op {op.__name__} must be marked with @irdl_op_definition")
        if op.dialect_name() != dialect.name:
            raise DescantError(f"the name of the op {op.name} must start with '{dialect.name}.'")
    _registered[dialect.name] = lambda: dialect
    dialect_named.cache_clear()
    op_named.cache_clear()


def plugin_dialects() -> dict[str, DialectFactory]:
    load_installed()
    return dict(_registered)


def new_context() -> Context:
    """A context that knows every dialect a model can hold."""
    context = Context()
    for name, factory in (_FROM_XDSL | DIALECTS | plugin_dialects()).items():
        context.register_dialect(name, factory)
    return context


@cache
def dialect_named(name: str) -> Dialect | None:
    """One of Descant's dialects, or of its plug-ins'."""
    factory = DIALECTS.get(name) or plugin_dialects().get(name)
    return None if factory is None else factory()


@cache
def op_named(name: str) -> type[Operation]:
    """The class of an op, for code that lies below its dialect and so cannot import it."""
    dialect = name.partition(".")[0]
    if (known := dialect_named(dialect)) is None:
        raise InvalidOp(f"{name} is of no known dialect; its plug-in must call register_dialect")
    if (found := next((op for op in known.operations if op.name == name), None)) is None:
        raise InvalidOp(f"the dialect {dialect} has no op {name}")
    return found
