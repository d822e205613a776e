"""A pass in ten lines: `descant-opt --load examples/div_to_mul.py -p div-to-mul`."""

from descant.passes import Builder, Replacement, Tensor, graph, is_filled_with, make_pass, pattern


@pattern
def multiply_instead(op: graph.DivOp, builder: Builder, *, by: int = 2) -> Replacement:
    if op.dtype.kind == "f" and is_filled_with(op.rhs, by):
        return (Tensor(builder, op.lhs) * (1 / by)).broadcast(op.shape)
    return None


DivToMul = make_pass("div-to-mul", multiply_instead)
