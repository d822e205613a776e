"""Conversions between element types."""

import ml_dtypes
import numpy as np
from onnx import TensorProto

from descant.dialects.graph.elementwise import BitcastOp, ShrOp
from descant.frontends.onnx.node import Labels, Node, Operators
from descant.frontends.onnx.protos import to_dtype
from descant.ir.tensor import Tensor
from descant.support.arrays import FLOAT32, FLOAT64, INT32, DType, bit_width, kind_of
from descant.support.errors import require

operators = Operators()

_POWERS_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)


def saturating_cast(x: Tensor, dtype: DType, saturate: bool = True) -> Tensor:
    """Floats of 8 bits or fewer stop at their largest value, unless told not to."""
    if kind_of(dtype) == "f" and bit_width(dtype) <= 8 and saturate and x.dtype != dtype:
        largest = float(ml_dtypes.finfo(dtype).max)
        x = x.cast(FLOAT64 if x.dtype == FLOAT64 else FLOAT32).clip(-largest, largest)
    return x.cast(dtype)


def _to_power_of_two(x: Tensor, saturate: bool, round_mode: str) -> Tensor:
    """The type is just an exponent, so rounding is a carry out of the mantissa."""
    carry = {"up": 2**23 - 1, "nearest": 2**22, "down": 0}[round_mode]
    size = abs(x.cast(FLOAT32))
    exponent = (size.apply(BitcastOp, INT32) + carry).apply(ShrOp, size.like(23).cast(INT32))
    exponent = (size <= 2.0**-127).select(0, exponent)
    if saturate:
        exponent = size.equal(size).select(exponent.minimum(254), 255)
    else:
        exponent = ((size >= 2.0**-127) & (size <= 2.0**127)).select(exponent, 255)
    return exponent.cast(np.uint8).apply(BitcastOp, _POWERS_OF_TWO)


def _convert(x: Tensor, dtype: DType, saturate: int, round_mode: str) -> Tensor:
    if dtype == _POWERS_OF_TWO != x.dtype:
        return _to_power_of_two(x, bool(saturate), round_mode)
    return saturating_cast(x, dtype, bool(saturate))


@operators.define("Cast", tensors_only=False)
def cast(
    node: Node, x: Tensor | Labels, *, to: int, saturate: int = 1, round_mode: str = "up"
) -> Tensor | Labels:
    if isinstance(x, Tensor):
        return _convert(x, to_dtype(to), saturate, round_mode)
    require(to == TensorProto.STRING, "strings cannot be cast to numbers")
    return x


@operators.define("CastLike")
def cast_like(
    node: Node, x: Tensor, model: Tensor, *, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    return _convert(x, model.dtype, saturate, round_mode)


@operators.define("BitCast")
def bit_cast(node: Node, x: Tensor, *, to: int) -> Tensor:
    return x.apply(BitcastOp, to_dtype(to))
