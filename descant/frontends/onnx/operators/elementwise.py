"""Arithmetic, comparisons and logic."""

from functools import reduce

import numpy as np

from descant.dialects import graph
from descant.frontends.onnx.node import Node, Operators
from descant.ir.constants import is_filled_with, known_value
from descant.ir.tensor import Tensor
from descant.support.arrays import FLOAT64, kind_of, splat_value, widen, working_type
from descant.support.errors import require

operators = Operators()

_SAME_NAME = (
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Cos Cosh Div Equal Erf Exp Expm1 Floor "
    "Greater Less Log1p Mul Neg Not Or Relu Round Sigmoid Sin Sinh Sqrt Sub Tan Tanh Xor"
)
_OTHER_NAME = {
    "BitwiseAnd": graph.AndOp,
    "BitwiseNot": graph.NotOp,
    "BitwiseOr": graph.OrOp,
    "BitwiseXor": graph.XorOp,
    "GreaterOrEqual": graph.GreaterEqualOp,
    "LessOrEqual": graph.LessEqualOp,
    "Where": graph.SelectOp,
}
for _name in (*_SAME_NAME.split(), *_OTHER_NAME):
    operators.directly(_name, _OTHER_NAME.get(_name) or getattr(graph, f"{_name}Op"))


@operators.define("Max")
def maximum(node: Node, *inputs: Tensor) -> Tensor:
    return reduce(Tensor.maximum, inputs)


@operators.define("Min")
def minimum(node: Node, *inputs: Tensor) -> Tensor:
    return reduce(Tensor.minimum, inputs)


@operators.define("Sum")
def total(node: Node, *inputs: Tensor) -> Tensor:
    return reduce(Tensor.__add__, inputs)


@operators.define("Mean")
def mean(node: Node, *inputs: Tensor) -> Tensor:
    wide = [x.cast(working_type(x.dtype)) for x in inputs]
    return (total(node, *wide) / len(inputs)).cast(inputs[0].dtype)


@operators.define("Log")
def log(node: Node, x: Tensor) -> Tensor:
    """Exporters spell log-softmax out, and `log(sum(exp(x)))` then loses all but the top term."""
    total = x.value.owner
    total = total.input.owner if isinstance(total, graph.ReshapeOp) else total
    if isinstance(total, graph.ReduceSumOp) and isinstance(power := total.input.owner, graph.ExpOp):
        return Tensor(x.builder, power.input).log_sum_exp(total.axes.get_values()).reshape(x.shape)
    return x.log()


@operators.define("Reciprocal")
def reciprocal(node: Node, x: Tensor) -> Tensor:
    return 1 / x


@operators.define("Pow")
def power(node: Node, x: Tensor, y: Tensor) -> Tensor:
    known = known_value(y.value)
    if known is not None and y.rank <= x.rank and y.size == 1 and splat_value(widen(known)) == 2:
        return x.square()
    if kind_of(x.dtype) != "f" and kind_of(y.dtype) == "f":
        return (x.cast(FLOAT64) ** y.cast(FLOAT64)).cast(x.dtype)
    wide = np.result_type(working_type(x.dtype), working_type(y.dtype))
    wide = wide if kind_of(x.dtype) == "f" else x.dtype
    return (x.cast(wide) ** y.cast(wide)).cast(x.dtype)


@operators.define("Mod")
def mod(node: Node, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return a.apply(graph.RemOp if fmod else graph.ModOp, b)


@operators.define("BitShift")
def bit_shift(node: Node, x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    require(direction in ("LEFT", "RIGHT"), f"unknown direction {direction!r}")
    return x.apply(graph.ShlOp if direction == "LEFT" else graph.ShrOp, y)


@operators.define("Sign")
def sign(node: Node, x: Tensor) -> Tensor:
    positive = (x > 0).select(1, x * 0)
    return positive if kind_of(x.dtype) == "u" else (x < 0).select(-1, positive)


@operators.define("IsNaN")
def is_nan(node: Node, x: Tensor) -> Tensor:
    return x.not_equal(x)


@operators.define("IsInf")
def is_inf(node: Node, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    wide = x.cast(working_type(x.dtype))
    if not (detect_negative or detect_positive):
        return node.full(x.shape, False)
    return (abs(wide) if detect_negative and detect_positive else wide).equal(
        np.inf if detect_positive else -np.inf
    )


@operators.define("Clip")
def clip(
    node: Node, x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    if node.opset < 11 and kind_of(x.dtype) == "f":
        # The attributes' defaults are the ends of float32.
        most = float(np.finfo(np.float32).max) if x.dtype.itemsize >= 4 else np.inf
        min, max = -most if min is None else min, most if max is None else max
    # An infinite bound does nothing, and would keep the model off TABLA.
    if min is not None and not is_filled_with(x.like(min).value, -np.inf):
        x = x.maximum(x.like(min).reshape([]))
    if max is not None and not is_filled_with(x.like(max).value, np.inf):
        x = x.minimum(x.like(max).reshape([]))
    return x
