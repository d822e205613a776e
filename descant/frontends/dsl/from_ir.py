"""From `dataflow` IR back to a program, so that an imported model is like any other graph."""

from math import prod
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineExpr

from descant.dialects import dataflow
from descant.frontends.dsl import functions
from descant.frontends.dsl.declarations import placeholder
from descant.frontends.dsl.node import Node, apply, no_open_graph
from descant.frontends.dsl.templates import indices_of
from descant.frontends.dsl.translate import FUNCTION_OF
from descant.ir.origin import Origin, describe
from descant.ir.signature import Role, Signature, returned_values
from descant.ir.subscripts import Read
from descant.ir.types import shape_of
from descant.support.arrays import (
    FLOAT64,
    Array,
    DType,
    Shape,
    bit_width,
    kind_of,
    lowest,
    splat_value,
)
from descant.support.errors import DescantError

_OP_NAMES = {function: op_name for op_name, function in FUNCTION_OF.items()}


def _declare(
    name: str | None, role: str, shape: Shape, default: Array | None = None
) -> placeholder:
    node = placeholder(name, type_modifier=role, shape=shape or None)
    if default is not None:
        value = default.astype(FLOAT64)
        node.kwargs["default" if role == "param" else "init_value"] = (
            value.item() if value.size == 1 else value
        )
    return node


def _shifted(op: dataflow.TermOp, dtype: DType, x: Any, count: Any) -> Node:
    bits = bit_width(dtype)
    if not isinstance(count, float) or bits > 32:
        raise DescantError(
            f"{describe(op)}: the language has {op.function} only by one constant, "
            "and of integers of up to 32 bits"
        )
    count = int(count) if 0 <= count < bits else bits
    if op.function == "shr":
        return apply("rshift", x, count)
    # The language's numbers do not wrap around by themselves.
    least = int(lowest(dtype))
    return ((apply("lshift", x, count) % 2**bits) - least) % 2**bits + least


class _Raiser:
    def __init__(self) -> None:
        self.tensors: dict[SSAValue, Any] = {}

    def read(self, read: Read, indices: list[Any]) -> Any:
        tensor = self.tensors[read.tensor]
        if isinstance(tensor, float) or not read.subscripts:
            return tensor
        return tensor[self.subscripts(read, indices)]

    def subscripts(self, read: Read, indices: list[Any]) -> list[Any]:
        return [
            each.eval(indices, ()) if isinstance(each, AffineExpr) else self.read(each, indices)
            for each in read.subscripts
        ]

    def term(self, op: dataflow.TermOp, indices: list[Any], dtype: DType) -> Any:
        operands = [self.read(read, indices) for read in op.reads]
        if op.function is None:
            return operands[0]
        if op.function not in dataflow.FUNCTIONS:
            raise DescantError(f"{describe(op)}: the language has no function {op.function}")
        if op.function == "cast":
            return functions.cast(dtype, operands[0])
        if op.function in ("shl", "shr"):
            return _shifted(op, dtype, *operands)
        if op.function in ("and", "or", "xor", "not", "bitcast"):
            if kind_of(dtype) != "b" or op.function == "bitcast":
                raise DescantError(f"{describe(op)}: the language has no bitwise {op.function}")
            operands = [apply("ne", each, 0) for each in operands]
        term = apply(_OP_NAMES.get(op.function, op.function), *operands)
        # The language computes in reals, and this rounds or wraps as the model does.
        return functions.cast(dtype, term) if kind_of(dtype) in "iu" else term

    def fill(self, target: placeholder, op: Any) -> None:
        if isinstance(op, dataflow.ReshapeOp):
            (flat,) = indices_of(prod(op.shape))
            source = self.tensors[op.input]
            if isinstance(source, Node):
                source = source[_unravel(flat, shape_of(op.input))]
            target[_unravel(flat, op.shape)] = source
            return
        indices = indices_of(*op.domain)
        if isinstance(op, dataflow.WriteOp):
            if op.combiner is not None:
                raise DescantError(f"{describe(op)}: the language cannot scatter with a reduction")
            destination, source = op.reads
            target.write(self.tensors[destination.tensor])
            target[self.subscripts(destination, indices)] = self.read(source, indices)
        elif isinstance(op, dataflow.ReduceOp):
            kept, over = indices[: len(op.shape)], indices[len(op.shape) :]
            term = self.term(op, indices, op.term_dtype)
            target[kept] = getattr(functions, op.combiner.data)(over, term)
        else:
            target[indices] = self.term(op, indices, op.dtype)


def _unravel(flat: Node, shape: Shape) -> list[Node]:
    if len(shape) <= 1:
        return [flat]
    return [flat // max(prod(shape[n + 1 :]), 1) % max(size, 1) for n, size in enumerate(shape)]


def to_program(function: FuncOp, name: str) -> Node:
    """Every tensor becomes a temp under the model's name for it, and can be fetched."""
    signature, raiser = Signature.of(function), _Raiser()
    outputs = {port.name for port in signature.results if port.updates is None}
    with no_open_graph(), Node(name=name) as graph:
        for argument, port in zip(function.args, signature.arguments, strict=True):
            raiser.tensors[argument] = _declare(port.name, port.role, port.shape, port.default)
        for op in list(function.body.ops)[:-1]:
            if isinstance(op, dataflow.ConstantOp):
                array, splat = op.value.array, splat_value(op.value.array)
                if op.weight is not None:
                    role = Role.PARAM if array.size == 1 else Role.STATE
                    made = _declare(op.weight.data, role, op.shape, array)
                elif splat is not None:
                    made = float(splat.astype(FLOAT64))
                else:
                    made = _declare(None, "temp", op.shape)
                    made.write(array.astype(FLOAT64))
            elif isinstance(op, dataflow.TermOp | dataflow.WriteOp | dataflow.ReshapeOp):
                made = _declare(None, "temp", op.shape)
                if (tensor := Origin.of(op).tensor) and tensor not in outputs:
                    made.suggest_name(tensor)
                raiser.fill(made, op)
            else:
                raise DescantError(f"{describe(op)}: the language has no {op.name}")
            raiser.tensors[op.result] = made
        finals = [raiser.tensors[value] for value in returned_values(function)]
        finals = [final.current_value() if isinstance(final, Node) else final for final in finals]
        inputs = {port.name for port in signature.arguments}
        for port, final in zip(signature.results, finals, strict=True):
            if port.updates is not None:
                graph[port.updates][()] = final
            else:
                name = f"{port.name}_out" if port.name in inputs else port.name
                _declare(name, "output", port.shape).write(final)
    return graph
