"""A function's ops, for Graphviz."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.ir.constants import ConstantBase
from descant.ir.op import TensorOp
from descant.ir.origin import Origin
from descant.ir.signature import Signature
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import show_shape
from descant.support.graphviz import digraph


def draw_function(function: FuncOp) -> str:
    ports = Signature.of(function).arguments
    labels: dict[SSAValue, str] = {
        x: port.name for x, port in zip(function.args, ports, strict=True)
    }
    ops = [op for op in function.body.ops if isinstance(op, TensorOp)]
    for op in ops:
        name = op.weight.data if isinstance(op, ConstantBase) and op.weight else Origin.of(op).node
        labels[op.result] = f"{name}\n{op.name}".strip()
    numbers = {value: number for number, value in enumerate(labels)}
    edges = (
        (numbers[x], numbers[op.result], f"{show_shape(shape_of(x))} {storage_of(x)}")
        for op in ops
        for x in op.operands
    )
    return digraph([*labels.values()], edges)
