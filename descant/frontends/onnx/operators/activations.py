"""Activations. Most are ONNX functions only from opset 18, so they are written out for all."""

from collections.abc import Callable
from math import prod

from descant.dialects.graph.functions import Expm1Op, Log1pOp
from descant.frontends.onnx.node import Node, Operators
from descant.ir.tensor import Tensor, iota
from descant.ir.types import check_axis

operators = Operators()


@operators.define("LeakyRelu", "PRelu")
def leaky_relu(node: Node, x: Tensor, alpha: Tensor | float = 0.01) -> Tensor:
    return (x < 0).select(x * alpha, x)


@operators.define("Elu")
def elu(node: Node, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return (x < 0).select(x.minimum(0).apply(Expm1Op) * alpha, x)


@operators.define("Selu")
def selu(node: Node, x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Tensor:
    return elu(node, x, alpha=alpha) * gamma


@operators.define("HardSigmoid")
def hard_sigmoid(node: Node, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (x * alpha + beta).clip(0, 1)


@operators.define("ThresholdedRelu")
def thresholded_relu(node: Node, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return (x > alpha).select(x, 0)


@operators.define("Softplus")
def softplus(node: Node, x: Tensor) -> Tensor:
    return x.maximum(0) + (-abs(x)).exp().apply(Log1pOp)


@operators.define("Softsign")
def softsign(node: Node, x: Tensor) -> Tensor:
    return x / (1 + abs(x))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    axis = check_axis(axis, x.rank)
    best = x.argmax(axis, keepdims=True)
    positions = iota(x.builder, x.shape[axis]).reshape([-1] + [1] * (x.rank - axis - 1))
    return best.equal(positions).cast(x.dtype)


def _define_along_axis(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operators.define(name)
    def _(node: Node, x: Tensor, *, axis: int | None = None) -> Tensor:
        if node.opset >= 13:
            return function(x, -1 if axis is None else axis)
        # Before opset 13, it works on the input flattened to a matrix at the axis.
        cut = min(1, x.rank) if axis is None else check_axis(axis, x.rank)
        if cut == x.rank - 1:
            return function(x, -1)
        return function(x.reshape([prod(x.shape[:cut]), prod(x.shape[cut:])]), 1).reshape(x.shape)


_define_along_axis("Softmax", Tensor.softmax)
_define_along_axis("LogSoftmax", Tensor.log_softmax)
_define_along_axis("Hardmax", _hardmax)
