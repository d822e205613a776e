"""From the text of upstream MLIR to a model. Its ops are still of `graph` and `dataflow` both."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from xdsl.dialects.builtin import (
    ModuleOp,
    TensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, SSAValue

from descant.frontends.linalg.control_flow import as_tensor
from descant.frontends.linalg.scope import Scope
from descant.frontends.linalg.space import Space
from descant.frontends.linalg.types import declared_shape, element_dtype
from descant.frontends.linalg.walker import Walker
from descant.ir.builder import Builder
from descant.ir.origin import name_of, text_of
from descant.ir.signature import Port, Role, Signature, make_module
from descant.ir.sizes import is_open, shape_at, size_at, symbol
from descant.ir.tensor import Tensor
from descant.ir.types import tensor_type
from descant.support.errors import DescantError, require


def _entry(module: ModuleOp) -> FuncOp:
    functions = [op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks]
    public = [op for op in functions if text_of(op.sym_visibility) != "private"]
    chosen = [op for op in functions if op.sym_name.data == "main"] or public or functions
    if len(chosen) != 1:
        raise DescantError("a model is a module with one public function, or one called @main")
    return chosen[0]


def _arguments(function: FuncOp) -> dict[SSAValue, Port]:
    """IREE passes a tensor as a buffer, whose type is that of its import, and adds fences."""
    types: dict[SSAValue, Attribute] = {
        x: x.type for x in function.args if not str(x.type).startswith("!hal.")
    }
    for op in function.body.block.ops:
        if name_of(op) == "hal.tensor.import" and op.operands[0] in function.args:
            types[op.operands[0]] = op.result_types[0]
    hints, ports = Counter(x.name_hint for x in function.args), dict[SSAValue, Port]()
    for n, argument in enumerate(x for x in function.args if x in types):
        hint, type = argument.name_hint, types[argument]
        name = hint if hint and hints[hint] == 1 else f"input{n}"
        declared = declared_shape(type) if isinstance(type, TensorType) else ()
        shape = (symbol(f"{name}_{axis}") if x is None else x for axis, x in enumerate(declared))
        ports[argument] = Port(name, Role.INPUT, (*shape,), element_dtype(type))
    return ports


def _model(
    walker: Walker, function: FuncOp, ports: dict[SSAValue, Port]
) -> tuple[ModuleOp, Builder]:
    builder, numbers = Builder(), count()
    scope = Scope(Space(builder), walker.run, lambda: f"size{next(numbers)}")
    block = Block(arg_types=[tensor_type(port.shape, port.dtype) for port in ports.values()])
    for old, new in zip(ports, block.args, strict=True):
        x, is_scalar = Tensor(builder, new), not str(old.type).startswith(("tensor", "!"))
        scope.values[old] = scope.space.element(x, []) if is_scalar else x
    results = [as_tensor(scope, x) for x in walker.run(scope, function.body.block)]
    outputs = (Port(f"output{n}", Role.OUTPUT, x.shape, x.dtype) for n, x in enumerate(results))
    block.add_ops(builder.ops)
    signature = Signature((*ports.values(),), (*outputs,))
    return make_module(block, signature, [x.value for x in results]), builder


def _tied_sizes(ports: Sequence[Port], builder: Builder) -> dict[str, int]:
    """The sizes of arguments that were found to equal a number, or an earlier such size."""
    free = [*dict.fromkeys(size for port in ports for size in port.shape if is_open(size))]
    equal = {frozenset(pair) for relation, *pair in builder.checked if relation == "equal"}
    numbers = sorted({n for pair in equal for n in pair if not is_open(n)})
    tied: dict[str, int] = {}
    for place, size in enumerate(free):
        others = (x for x in (*numbers, *free[:place]) if frozenset((size, x)) in equal)
        if (other := next(others, None)) is not None and size.name is not None:
            tied[size.name] = size_at(other, tied)
    return tied


def import_upstream(text: str, file: str) -> ModuleOp:
    walker = Walker(text, file)
    with walker.blaming(function := _entry(walker.module)):
        require(
            len(function.body.blocks) == 1, "only the branches and loops of scf can be imported"
        )
        require(function.get_return_op(), "it must end in a return")
        ports = _arguments(function)
        while True:
            # The file does not say which of its `?` are the same size; its ops show that.
            module, builder = _model(walker, function, ports)
            if not (tied := _tied_sizes([*ports.values()], builder)):
                return module
            ports = {
                x: replace(port, shape=shape_at(port.shape, tied)) for x, port in ports.items()
            }
