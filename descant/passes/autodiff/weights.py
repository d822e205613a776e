"""Finding and replacing the named tensors of a function."""

from collections.abc import Mapping
from dataclasses import replace

from xdsl.dialects.builtin import ArrayAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects import graph
from descant.ir.array_attr import ArrayData
from descant.ir.constants import ConstantBase, known_value
from descant.ir.origin import Origin
from descant.ir.signature import Port, Role, Signature
from descant.support.arrays import Array

STATISTICS = {3: "running_mean", 4: "running_variance"}
"""The operands of a batch norm that training keeps, and does not learn."""


def named_tensors(function: FuncOp) -> dict[SSAValue, Port]:
    """The arguments and the weights. A weight is described as a state with an initial value."""
    found: dict[SSAValue, Port] = dict(
        zip(function.args, Signature.of(function).arguments, strict=True)
    )
    for op in function.body.ops:
        if isinstance(op, ConstantBase) and op.weight is not None:
            found[op.result] = Port(op.weight.data, Role.STATE, op.shape, op.dtype, op.value.array)
    return found


def separate_statistics(function: FuncOp) -> None:
    """Give each batch norm weights of its own for its statistics.

    Exporters merge equal initialisers, and in a new model all those statistics are equal.
    """
    named = named_tensors(function)
    taken = {port.name for port in named.values()}
    for op in [op for op in function.body.ops if isinstance(op, graph.BatchNormOp)]:
        for operand, suffix in STATISTICS.items():
            value = op.operands[operand]
            array = named[value].default if value in named else known_value(value)
            if array is None or (value in named and value.has_one_use()):
                continue
            name = f"{Origin.of(op).node or 'batch_norm'}.{suffix}"
            while name in taken:
                name += "'"
            taken.add(name)
            Rewriter.insert_op(weight := graph.ConstantOp(array, name), InsertPoint.before(op))
            op.operands[operand] = weight.result


def set_weights(function: FuncOp, arrays: Mapping[str, Array]) -> None:
    """Replace the values of weights, and the defaults of arguments."""
    for op in function.body.ops:
        if isinstance(op, ConstantBase) and op.weight is not None and op.weight.data in arrays:
            op.value = ArrayData.of(arrays[op.weight.data])
    if ports := Signature.of(function).arguments:
        changed = (replace(port, default=arrays.get(port.name, port.default)) for port in ports)
        function.arg_attrs = ArrayAttr(port.encode() for port in changed)
