"""A function's ops, for Graphviz."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.ir.constants import ConstantBase
from descant.ir.origin import Origin
from descant.ir.signature import Signature, body_ops
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import show_shape
from descant.support.graphviz import digraph


def draw_function(function: FuncOp) -> str:
    labels = [port.name for port in Signature.of(function).arguments]
    boxes: dict[SSAValue, int] = {x: x.index for x in function.args}
    edges: list[tuple[int, int, str]] = []
    for box, op in enumerate(body_ops(function), len(labels)):
        name = op.weight.data if isinstance(op, ConstantBase) and op.weight else Origin.of(op).node
        labels.append(f"{name}\n{op.name}".strip())
        edges += (
            (boxes[x], box, f"{show_shape(shape_of(x))} {storage_of(x)}") for x in op.operands
        )
        boxes |= dict.fromkeys(op.results, box)
    return digraph(labels, edges)
