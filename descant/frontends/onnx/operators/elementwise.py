"""Arithmetic, comparisons, activations and casts."""

from functools import reduce

from descant.dialects.graph import elementwise as ops
from descant.dialects.graph.tensor import Tensor
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.protos import to_dtype

operators = Operators()

for _name, _op in {
    "Abs": ops.AbsOp,
    "Add": ops.AddOp,
    "And": ops.AndOp,
    "Div": ops.DivOp,
    "Equal": ops.EqualOp,
    "Exp": ops.ExpOp,
    "Greater": ops.GreaterOp,
    "GreaterOrEqual": ops.GreaterEqualOp,
    "Less": ops.LessOp,
    "LessOrEqual": ops.LessEqualOp,
    "Log": ops.LogOp,
    "Mul": ops.MulOp,
    "Neg": ops.NegOp,
    "Not": ops.NotOp,
    "Or": ops.OrOp,
    "Relu": ops.ReluOp,
    "Sigmoid": ops.SigmoidOp,
    "Sqrt": ops.SqrtOp,
    "Sub": ops.SubOp,
    "Tanh": ops.TanhOp,
    "Where": ops.SelectOp,
    "Xor": ops.XorOp,
}.items():
    operators.directly(_name, _op)


@operators.define("Max")
def maximum(node: Node, *inputs: Tensor) -> Tensor:
    return reduce(Tensor.maximum, inputs)


@operators.define("Min")
def minimum(node: Node, *inputs: Tensor) -> Tensor:
    return reduce(Tensor.minimum, inputs)


@operators.define("Sum")
def total(node: Node, *inputs: Tensor) -> Tensor:
    return reduce(Tensor.__add__, inputs)


@operators.define("Cast")
def cast(node: Node, x: Tensor, *, to: int) -> Tensor:
    return x.cast(to_dtype(to))
