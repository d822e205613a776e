"""From the text of upstream MLIR to a model. Its ops are still of `graph` and `dataflow` both."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from xdsl.dialects.builtin import (
    AffineMapAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    SymbolRefAttr,
    TensorType,
)
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from descant.dialects.graph import ConstantOp
from descant.frontends.linalg import scalars
from descant.frontends.linalg.control_flow import FLOW_OPS, as_tensor
from descant.frontends.linalg.named_ops import import_linalg
from descant.frontends.linalg.parser import UpstreamParser
from descant.frontends.linalg.scope import Scope, Value, attribute, numbers_in
from descant.frontends.linalg.space import Space
from descant.frontends.linalg.tensors import TENSOR_OPS
from descant.frontends.linalg.terms import Known, integer, known
from descant.frontends.linalg.types import declared_shape, element_dtype
from descant.ir.array_attr import ArrayData
from descant.ir.builder import Builder
from descant.ir.origin import Origin, name_of, text_of
from descant.ir.signature import Port, Role, Signature, make_module
from descant.ir.sizes import is_open, shape_at, size_at, symbol
from descant.ir.tensor import Tensor
from descant.ir.text import placing_faults
from descant.ir.types import tensor_type
from descant.support.arrays import kind_of, splat_value
from descant.support.errors import DescantError, InvalidOp, require
from descant.support.files import MAX_OPS, check_nodes

_PASSED_ON = ("hal.tensor.import", "hal.tensor.export", "hal.tensor.barrier")
_LOADS = ("util.global.load", "ml_program.global_load_const")
_MALFORMED = (ValueError, TypeError, LookupError, StopIteration, AttributeError)
"""What an op with the wrong number or kind of parts leads to."""


class _Placed(DescantError):
    """An error that has its line already."""


class _Importer:
    def __init__(self, text: str, file: str):
        self.parser, self.file = UpstreamParser(text, file), file
        with placing_faults():
            self.module = self.parser.parse_module()
        self.line_ends = [found.start() for found in re.finditer("\n", text)]
        named = ((text_of(attribute(op, "sym_name")), op) for op in self.module.ops)
        self.symbols = {name: op for name, op in named if name is not None}
        self.weights: dict[Operation, str] = {}
        self.calls: set[Operation] = set()
        """Those that are being inlined."""
        self.steps = 0

    def line_of(self, op: Operation) -> int:
        span = self.parser.span_of(op)
        return 1 if span is None else bisect_left(self.line_ends, span.start) + 1

    @contextmanager
    def blaming(self, op: Operation) -> Generator[None]:
        try:
            yield
        except _Placed:
            raise
        except (DescantError, VerifyException, *_MALFORMED) as error:
            cause = "it is malformed" if isinstance(error, _MALFORMED) else str(error)
            raise _Placed(f"line {self.line_of(op)}: {name_of(op)}: {cause}") from error

    def entry(self) -> FuncOp:
        functions = [op for op in self.module.ops if isinstance(op, FuncOp) and op.body.blocks]
        public = [op for op in functions if text_of(op.sym_visibility) != "private"]
        chosen = [op for op in functions if op.sym_name.data == "main"] or public or functions
        if len(chosen) != 1:
            raise DescantError("a model is a module with one public function, or one called @main")
        return chosen[0]

    def constant(self, scope: Scope, op: Operation, type: Attribute) -> Value:
        """Floats that are not all alike are a weight, named after its resource or its value."""
        data = attribute(op, "value")
        if not isinstance(data, ArrayData):
            if isinstance(data, IntegerAttr | FloatAttr):
                return known(data.value.data, element_dtype(type))
            raise InvalidOp("the file does not hold its value")
        array = data.array
        if not isinstance(type, TensorType):
            return Known(array)
        name = self.parser.resource_names.get(data) or text_of(attribute(op, "sym_name"))
        is_weight = (
            kind_of(array.dtype) == "f" and array.size and (name or splat_value(array) is None)
        )
        if is_weight and op not in self.weights:
            name = name or self.parser.result_name(op).removeprefix("%")
            taken = name in self.weights.values()
            self.weights[op] = f"{name}.{self.line_of(op)}" if taken else name
        return Tensor(scope.builder, scope.builder.emit(ConstantOp(array, self.weights.get(op))))

    def scalar_op(self, scope: Scope, op: Operation) -> Value:
        """On tensors, it applies to each element."""
        operands = [scope.values[x] for x in op.operands]
        tensors = [x for x in operands if isinstance(x, Tensor)]
        space = scope.over(tensors[0].shape) if tensors else scope.space
        terms = [
            scope.element(space, scope.respelt(x, space.domain), space.indices())
            if isinstance(x, Tensor)
            else x
            for x in operands
        ]
        if (name := name_of(op)) in ("arith.cmpi", "arith.cmpf"):
            result = scalars.compare(space, numbers_in(op, "predicate")[0], *terms)
        else:
            result = scalars.apply(space, name, terms, element_dtype(op.result_types[0]))
        return space.tensor(result) if tensors else result

    def results_of(self, scope: Scope, op: Operation) -> Sequence[Value]:
        name, operands = name_of(op), op.operands
        if name == "arith.constant":
            return [self.constant(scope, op, op.result_types[0])]
        if scope.is_scalar_body and any(isinstance(x, TensorType) for x in op.result_types):
            raise InvalidOp("index notation has no tensors within an element")
        if scalars.is_scalar_op(name):
            return [self.scalar_op(scope, op)]
        if name == "linalg.index":
            return [scope.point[numbers_in(op, "dim")[0]]]
        if name.startswith("linalg."):
            return import_linalg(scope, op)
        if name in TENSOR_OPS:
            return [TENSOR_OPS[name](scope, op)]
        if name in FLOW_OPS:
            return FLOW_OPS[name](scope, op)
        if name in _PASSED_ON:
            return [scope.values[x] for x in operands]
        if name == "hal.buffer_view.dim":
            return [integer(scope.tensor(operands[0]).shape[numbers_in(op, "axis")[0]])]
        if name == "affine.apply" and isinstance(map := attribute(op, "map"), AffineMapAttr):
            given, split = [scope.scalar(x) for x in operands], map.data.num_dims
            return [scope.space.affine(x, given[:split], given[split:]) for x in map.data.results]
        if name in _LOADS:
            source = self.referred(attribute(op, "global"))
            require(not attribute(source, "is_mutable"), "the global can change")
            return [self.constant(scope, source, op.result_types[0])]
        if isinstance(op, CallOp):
            body = self.referred(op.callee).regions[0]
            require(len(body.blocks) == 1, "the function must be one block")
            require(op not in self.calls, "a function cannot call itself")
            self.calls.add(op)
            results = scope.inside(body.block, [scope.values[x] for x in operands])
            self.calls.remove(op)
            return results
        raise InvalidOp("it cannot be imported")

    def referred(self, reference: Attribute | None) -> Operation:
        name = reference.root_reference.data if isinstance(reference, SymbolRefAttr) else ""
        require(name in self.symbols, f"nothing is called @{name}")
        return self.symbols[name]

    def run(self, scope: Scope, block: Block) -> list[Value]:
        for op in block.ops:
            check_nodes(steps := self.steps + 1, MAX_OPS, "ops")
            self.steps = steps
            with self.blaming(op):
                if op.has_trait(IsTerminator, value_if_unregistered=False):
                    require(not op.successors, "only the branches and loops of scf can be imported")
                    return [scope.values[x] for x in op.operands]
                if not scope.is_scalar_body:
                    origin = Origin(
                        self.parser.result_name(op), name_of(op), self.file, self.line_of(op)
                    )
                    scope.builder.set_origin(origin)
                for old, new in zip(op.results, self.results_of(scope, op), strict=True):
                    scope.values[old] = _as_declared(scope, new, old.type)
        return []

    def arguments(self, function: FuncOp) -> dict[SSAValue, Port]:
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
            shape = (
                symbol(f"{name}_{axis}") if x is None else x for axis, x in enumerate(declared)
            )
            ports[argument] = Port(name, Role.INPUT, (*shape,), element_dtype(type))
        return ports

    def model(self, function: FuncOp, ports: dict[SSAValue, Port]) -> tuple[ModuleOp, Builder]:
        builder, numbers = Builder(), count()
        scope = Scope(Space(builder), self.run, lambda: f"size{next(numbers)}")
        block = Block(arg_types=[tensor_type(port.shape, port.dtype) for port in ports.values()])
        for old, new in zip(ports, block.args, strict=True):
            x, is_scalar = Tensor(builder, new), not str(old.type).startswith(("tensor", "!"))
            scope.values[old] = scope.space.element(x, []) if is_scalar else x
        results = [as_tensor(scope, x) for x in self.run(scope, function.body.block)]
        outputs = (Port(f"output{n}", Role.OUTPUT, x.shape, x.dtype) for n, x in enumerate(results))
        block.add_ops(builder.ops)
        signature = Signature((*ports.values(),), (*outputs,))
        return make_module(block, signature, [x.value for x in results]), builder


def _as_declared(scope: Scope, value: Value, type: Attribute) -> Value:
    if str(type).startswith("!hal."):
        return value
    is_alike = isinstance(value, Tensor) == isinstance(type, TensorType)
    require(is_alike and value.dtype == element_dtype(type), f"its result cannot be a {type}")
    return scope.respelt(value, declared_shape(type)) if isinstance(value, Tensor) else value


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
    importer = _Importer(text, file)
    with importer.blaming(function := importer.entry()):
        require(
            len(function.body.blocks) == 1, "only the branches and loops of scf can be imported"
        )
        require(function.get_return_op(), "it must end in a return")
        ports = importer.arguments(function)
        while True:
            # The file does not say which of its `?` are the same size; its ops show that.
            module, builder = importer.model(function, ports)
            if not (tied := _tied_sizes([*ports.values()], builder)):
                return module
            ports = {
                x: replace(port, shape=shape_at(port.shape, tied)) for x, port in ports.items()
            }
