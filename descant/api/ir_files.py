"""The text of an `.mlir` file, which is Descant's own IR or upstream MLIR."""

import io

from xdsl.dialects.builtin import ArrayAttr, ModuleOp

from descant.frontends.linalg.detection import is_upstream
from descant.ir.context import UPSTREAM_DIALECTS, new_context, plugin_dialects
from descant.ir.dense_syntax import DensePrinter
from descant.ir.signature import VERSION_KEY, Signature, main_function
from descant.ir.text import parse_ir, read_ir_text
from descant.ir.types import dtype_of, tensor_type, type_of
from descant.passes.pipelines.steps import CLEAN_UP, named
from descant.support.files import PathLike, reading_text


def read_mlir(path: PathLike) -> ModuleOp:
    with reading_text(path) as stream:
        text = read_ir_text(stream)
        return from_upstream(text, str(path)) if is_upstream(text) else parse_ir(text, path)


def from_upstream(text: str, file: str) -> ModuleOp:
    """The same function in `dataflow`."""
    from descant.frontends.linalg.importer import import_upstream

    module, context = import_upstream(text, file), new_context()
    for each in named("convert-graph-to-dataflow"), *CLEAN_UP:
        each.apply(context, module)
    return module


def upstream_text(module: ModuleOp) -> str:
    DensePrinter(text := io.StringIO()).print_op(module)
    return text.getvalue() + "\n"


def is_upstream_ir(module: ModuleOp) -> bool:
    """Whether it is as `convert-dataflow-to-linalg` leaves it."""
    if VERSION_KEY in module.attributes:
        return False
    dialects = {op.dialect_name() for op in module.walk()} - {"builtin", "func"}
    if not dialects:
        return is_upstream(upstream_text(module))
    return dialects <= {*UPSTREAM_DIALECTS} - plugin_dialects().keys()


def upstream_ports(module: ModuleOp, before: Signature) -> Signature | None:
    """The ports of the model that was lowered to this, unless another pass changed them."""
    from descant.passes.conversion.prepare_for_linalg import standing_alone

    ports, function = standing_alone(before), main_function(module).function_type
    found = [
        (x.get_shape(), dtype_of(x)) for x in map(type_of, (*function.inputs, *function.outputs))
    ]
    types = (tensor_type(x.shape, x.dtype) for x in (*ports.arguments, *ports.results))
    return ports if found == [(x.get_shape(), dtype_of(x)) for x in types] else None


def read_back(module: ModuleOp, ports: Signature | None) -> ModuleOp:
    """A module that was lowered to upstream MLIR, with the names and roles that it lost."""
    function = main_function(back := from_upstream(upstream_text(module), "linalg"))
    if ports is not None:
        function.arg_attrs, function.res_attrs = (
            ArrayAttr(port.encode() for port in side) if side else None
            for side in (ports.arguments, ports.results)
        )
    return back
