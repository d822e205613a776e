"""Elementwise functions of floats."""

import math
from abc import ABC
from typing import ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition

from descant.dialects.graph.base import FLOATS
from descant.dialects.graph.elementwise import UnaryOp, is_sum_of_squares
from descant.ir.quantized import NAN_IS_NOT_QUANTIZED
from descant.ir.tensor import Tensor
from descant.support.arrays import Array
from descant.support.errors import DescantError

# erf(x) = tanh(x * p(x * x)) within 2e-7, by a minimax fit of p on [0, 4].
_ERF_TERMS = (
    1.12837933,
    0.102767853,
    -1.88629227e-4,
    -6.22639454e-4,
    8.86997135e-5,
    -5.83713399e-6,
    1.51169933e-7,
)


def _erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[x.dtype])(x)
    # A little past the fit, where the result rounds to 1, so that GELU's tail is 0.
    bounded = np.clip(np.atleast_1d(x), -4.5, 4.5)
    square = bounded * bounded
    total = square * _ERF_TERMS[-1]
    for term in _ERF_TERMS[-2:0:-1]:
        total += term
        total *= square
    total += _ERF_TERMS[0]
    total *= bounded
    return np.tanh(total, out=total).reshape(x.shape)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


class FloatFunctionOp(UnaryOp, ABC):
    KINDS: ClassVar = FLOATS


def _refuse_nan(x: Array) -> Array:
    if np.isnan(x).any():
        raise DescantError(NAN_IS_NOT_QUANTIZED)
    return x


@irdl_op_definition
class RefuseNanOp(FloatFunctionOp):
    """The input, which is about to be quantized. NaN is an error."""

    name = "graph.refuse_nan"
    COMPUTE: ClassVar = _refuse_nan
    SLOPES: ClassVar = (lambda dy, y, x: dy,)


def _slope_of_root(dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """At 0 it is infinite. That has no effect if the root is then clipped, and a norm has the
    subgradient 0 there."""
    return dy / (y if is_sum_of_squares(x.value) else dy).equal(0).select(1, 2 * y)


@irdl_op_definition
class SqrtOp(FloatFunctionOp):
    """The square root."""

    name = "graph.sqrt"
    COMPUTE: ClassVar = np.sqrt
    SLOPES: ClassVar = (_slope_of_root,)


@irdl_op_definition
class FloorOp(FloatFunctionOp):
    """Rounds down to an integer."""

    name = "graph.floor"
    IS_IDEMPOTENT: ClassVar = True
    COMPUTE: ClassVar = np.floor
    SLOPES: ClassVar = (None,)


@irdl_op_definition
class CeilOp(FloatFunctionOp):
    """Rounds up to an integer."""

    name = "graph.ceil"
    IS_IDEMPOTENT: ClassVar = True
    COMPUTE: ClassVar = np.ceil
    SLOPES: ClassVar = (None,)


@irdl_op_definition
class RoundOp(FloatFunctionOp):
    """Rounds to the nearest integer, and a half to the even one."""

    name = "graph.round"
    IS_IDEMPOTENT: ClassVar = True
    COMPUTE: ClassVar = np.rint
    SLOPES: ClassVar = (None,)


@irdl_op_definition
class ExpOp(FloatFunctionOp):
    """The exponential function."""

    name = "graph.exp"
    COMPUTE: ClassVar = np.exp
    SLOPES: ClassVar = (lambda dy, y, x: dy * y,)


@irdl_op_definition
class Expm1Op(FloatFunctionOp):
    """`exp(x) - 1`, which stays accurate for small x."""

    name = "graph.expm1"
    COMPUTE: ClassVar = np.expm1
    SLOPES: ClassVar = (lambda dy, y, x: dy * x.exp(),)


@irdl_op_definition
class LogOp(FloatFunctionOp):
    """The natural logarithm."""

    name = "graph.log"
    COMPUTE: ClassVar = np.log
    SLOPES: ClassVar = (lambda dy, y, x: dy / x,)


@irdl_op_definition
class Log1pOp(FloatFunctionOp):
    """`log(1 + x)`, which stays accurate for small x."""

    name = "graph.log1p"
    COMPUTE: ClassVar = np.log1p
    SLOPES: ClassVar = (lambda dy, y, x: dy / (1 + x),)


@irdl_op_definition
class SigmoidOp(FloatFunctionOp):
    """The logistic function, `1 / (1 + exp(-x))`."""

    name = "graph.sigmoid"
    COMPUTE: ClassVar = _sigmoid
    SLOPES: ClassVar = (lambda dy, y, x: dy * (y * (1 - y)),)


@irdl_op_definition
class ErfOp(FloatFunctionOp):
    """The Gauss error function."""

    name = "graph.erf"
    COMPUTE: ClassVar = _erf
    SLOPES: ClassVar = (lambda dy, y, x: dy * ((-x.square()).exp() * (2 / math.sqrt(math.pi))),)


@irdl_op_definition
class SinOp(FloatFunctionOp):
    """The sine of an angle in radians."""

    name = "graph.sin"
    COMPUTE: ClassVar = np.sin
    SLOPES: ClassVar = (lambda dy, y, x: dy * x.cos(),)


@irdl_op_definition
class CosOp(FloatFunctionOp):
    """The cosine of an angle in radians."""

    name = "graph.cos"
    COMPUTE: ClassVar = np.cos
    SLOPES: ClassVar = (lambda dy, y, x: -dy * x.sin(),)


@irdl_op_definition
class TanOp(FloatFunctionOp):
    """The tangent of an angle in radians."""

    name = "graph.tan"
    COMPUTE: ClassVar = np.tan
    SLOPES: ClassVar = (lambda dy, y, x: dy * (1 + y.square()),)


@irdl_op_definition
class SinhOp(FloatFunctionOp):
    """The hyperbolic sine."""

    name = "graph.sinh"
    COMPUTE: ClassVar = np.sinh
    SLOPES: ClassVar = (lambda dy, y, x: dy * x.apply(CoshOp),)


@irdl_op_definition
class CoshOp(FloatFunctionOp):
    """The hyperbolic cosine."""

    name = "graph.cosh"
    COMPUTE: ClassVar = np.cosh
    SLOPES: ClassVar = (lambda dy, y, x: dy * x.apply(SinhOp),)


@irdl_op_definition
class TanhOp(FloatFunctionOp):
    """The hyperbolic tangent."""

    name = "graph.tanh"
    COMPUTE: ClassVar = np.tanh
    SLOPES: ClassVar = (lambda dy, y, x: dy * (1 - y.square()),)


@irdl_op_definition
class AsinOp(FloatFunctionOp):
    """The inverse sine, in radians."""

    name = "graph.asin"
    COMPUTE: ClassVar = np.arcsin
    SLOPES: ClassVar = (lambda dy, y, x: dy / ((1 - x) * (1 + x)).sqrt(),)


@irdl_op_definition
class AcosOp(FloatFunctionOp):
    """The inverse cosine, in radians."""

    name = "graph.acos"
    COMPUTE: ClassVar = np.arccos
    SLOPES: ClassVar = (lambda dy, y, x: -dy / ((1 - x) * (1 + x)).sqrt(),)


@irdl_op_definition
class AtanOp(FloatFunctionOp):
    """The inverse tangent, in radians."""

    name = "graph.atan"
    COMPUTE: ClassVar = np.arctan
    SLOPES: ClassVar = (lambda dy, y, x: dy / (1 + x.square()),)


@irdl_op_definition
class AsinhOp(FloatFunctionOp):
    """The inverse hyperbolic sine."""

    name = "graph.asinh"
    COMPUTE: ClassVar = np.arcsinh
    SLOPES: ClassVar = (lambda dy, y, x: dy / y.apply(CoshOp),)


@irdl_op_definition
class AcoshOp(FloatFunctionOp):
    """The inverse hyperbolic cosine."""

    name = "graph.acosh"
    COMPUTE: ClassVar = np.arccosh
    SLOPES: ClassVar = (lambda dy, y, x: dy / y.apply(SinhOp),)


@irdl_op_definition
class AtanhOp(FloatFunctionOp):
    """The inverse hyperbolic tangent."""

    name = "graph.atanh"
    COMPUTE: ClassVar = np.arctanh
    SLOPES: ClassVar = (lambda dy, y, x: dy / ((1 - x) * (1 + x)),)
