"""The text of an `.mlir` file, which is Descant's own IR or upstream MLIR."""

import io

from xdsl.dialects.builtin import ArrayAttr, ModuleOp

from descant.frontends.linalg.detection import is_upstream
from descant.ir.context import new_context
from descant.ir.dense_syntax import DensePrinter
from descant.ir.signature import Signature, main_function
from descant.ir.text import parse_ir, read_ir_text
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


def upstream_ports(signature: Signature) -> Signature:
    from descant.passes.conversion.prepare_for_linalg import standing_alone

    return standing_alone(signature)


def read_back(module: ModuleOp, ports: Signature) -> ModuleOp:
    """A module that was lowered to upstream MLIR, with the names and roles that it lost."""
    function = main_function(back := from_upstream(upstream_text(module), "linalg"))
    function.arg_attrs, function.res_attrs = (
        ArrayAttr(port.encode() for port in side) if side else None
        for side in (ports.arguments, ports.results)
    )
    return back
