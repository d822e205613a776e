"""Importing the ops of a block in order, and naming the line of one that cannot be."""

import re
from bisect import bisect_left
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from itertools import count

from xdsl.dialects.builtin import (
    AffineMapAttr,
    FloatAttr,
    IntegerAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.dialects.func import CallOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from descant.dialects.graph import ConstantOp
from descant.frontends.linalg import scalars
from descant.frontends.linalg.control_flow import FLOW_OPS
from descant.frontends.linalg.named_ops import import_linalg
from descant.frontends.linalg.parser import UpstreamParser
from descant.frontends.linalg.scope import Scope, Value, attribute, numbers_in
from descant.frontends.linalg.tensors import TENSOR_OPS
from descant.frontends.linalg.terms import Known, integer, known
from descant.frontends.linalg.types import declared_shape, element_dtype
from descant.ir.array_attr import ArrayData
from descant.ir.origin import Origin, name_of, text_of
from descant.ir.tensor import Tensor
from descant.ir.text import placing_faults
from descant.support.arrays import kind_of, splat_value
from descant.support.errors import DescantError, InvalidOp, require
from descant.support.files import MAX_OPS, check_nodes

_PASSED_ON = ("hal.tensor.import", "hal.tensor.export", "hal.tensor.barrier")
_LOADS = ("util.global.load", "ml_program.global_load_const")
_MALFORMED = (ValueError, TypeError, LookupError, StopIteration, AttributeError)
"""The exceptions that an op with the wrong number or kind of parts raises."""


class _Placed(DescantError):
    """An error that has its line already."""


class Walker:
    def __init__(self, text: str, file: str):
        self.parser, self.file = UpstreamParser(text, file), file
        with placing_faults():
            self.module = self.parser.parse_module()
        self.line_ends = [found.start() for found in re.finditer("\n", text)]
        named = ((text_of(attribute(op, "sym_name")), op) for op in self.module.ops)
        self.symbols = {name: op for name, op in named if name is not None}
        self.weights: dict[Operation, str] = {}
        self.calls: set[Operation] = set()
        """The calls that are being inlined, to detect recursion."""
        self.steps = count(1)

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
        has_floats = kind_of(array.dtype) == "f" and array.size
        if has_floats and (name or splat_value(array) is None) and op not in self.weights:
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
            predicate = text_of(attribute(op, "predicate")) or numbers_in(op, "predicate")[0]
            result = scalars.compare(space, predicate, *terms)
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
            # A call is inlined, so a short file could stand for any number of ops.
            check_nodes(next(self.steps), MAX_OPS, "ops")
            with self.blaming(op):
                if op.has_trait(IsTerminator, value_if_unregistered=False):
                    require(not op.successors, "only the branches and loops of scf can be imported")
                    return [scope.values[x] for x in op.operands]
                if not scope.is_scalar_body:
                    name, line = self.parser.result_name(op), self.line_of(op)
                    scope.builder.set_origin(Origin(name, name_of(op), self.file, line))
                for old, new in zip(op.results, self.results_of(scope, op), strict=True):
                    scope.values[old] = _as_declared(scope, new, old.type)
        return []


def _as_declared(scope: Scope, value: Value, type: Attribute) -> Value:
    if str(type).startswith("!hal."):
        return value
    is_alike = isinstance(value, Tensor) == isinstance(type, TensorType)
    require(is_alike and value.dtype == element_dtype(type), f"its result cannot be a {type}")
    return scope.respelt(value, declared_shape(type)) if isinstance(value, Tensor) else value
