"""QONNX, in which Brevitas and QKeras write networks of any number of bits."""

from collections.abc import Callable

import numpy as np

from descant.dialects import quant
from descant.frontends.onnx.node import Node, Operators
from descant.ir.constants import known_value
from descant.ir.quantized import Uniform
from descant.ir.tensor import Tensor
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import InvalidOp, listing, require

operators = Operators("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")

_NEAREST_EVEN = "ROUND", "HALF_EVEN"
_SMALLEST_STEP = 2.0**-30


def _by_magnitude(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: (x < 0).select(-function(-x), function(x))


_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(_NEAREST_EVEN, Tensor.round),
    "CEIL": Tensor.ceil,
    "FLOOR": Tensor.floor,
    "UP": _by_magnitude(Tensor.ceil),
    "DOWN": _by_magnitude(Tensor.floor),
    "HALF_UP": _by_magnitude(lambda x: (x + 0.5).floor()),
    "HALF_DOWN": _by_magnitude(lambda x: (x - 0.5).ceil()),
}


def _rounded(x: Tensor, mode: str) -> Tensor:
    require(
        mode.upper() in _ROUNDINGS, f"the rounding is one of {listing(_ROUNDINGS)}, not {mode!r}"
    )
    return _ROUNDINGS[mode.upper()](x)


def _ends(bits: int, signed: int, narrow: int) -> tuple[int, int]:
    require(bits > 0, "it takes at least one bit")
    return (narrow - 2 ** (bits - 1), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1 - narrow)


def _uniform(
    x: Tensor, scale: Tensor, zeros: Array | None, ends: tuple[int, int]
) -> Uniform | None:
    """The type that rounds alike. QONNX adds the zero point first, so an odd one moves ties."""
    scales = known_value(scale.value)
    if scales is None or zeros is None or zeros.size > 1 or (zeros % 2).any() or x.dtype != FLOAT32:
        return None
    axes = [n + x.rank - scale.rank for n, size in enumerate(scale.shape) if size > 1]
    fits = (
        each
        for each in ("i1", "u1", "i2", "i4")
        if np.iinfo(each).min <= ends[0] and ends[1] <= np.iinfo(each).max
    )
    if len(axes) > 1 or (storage := next(fits, None)) is None:
        return None
    try:
        (uniform := Uniform.of(storage, scales, zeros, next(iter(axes), None))).check_shape(x.shape)
    except InvalidOp:
        return None
    return uniform


@operators.define("BipolarQuant")
def bipolar_quant(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    uniform, array = _uniform(x, scale, np.zeros(()), (-1, 1)), known_value(x.value)
    if uniform is None or (array is None and uniform.axis is not None):
        return (x >= 0).select(scale, -scale)
    signs = np.where((np.arange(-128, 128) if array is None else array) >= 0, 1, -1)
    stored = node.constant(signs, np.int8).apply(quant.StorageCastOp, uniform)
    if array is None:
        # With so small a step, all that is left of a number is its sign.
        stored = x.apply(quant.QuantizeOp, Uniform.of(np.int8, _SMALLEST_STEP)).apply(
            quant.LookupOp, stored
        )
    return stored.apply(quant.DequantizeOp)


@operators.define("Quant", "IntQuant")
def int_quant(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    bit_width: Tensor,
    *,
    signed: int = 1,
    narrow: int = 0,
    rounding_mode: str = "ROUND",
) -> Tensor:
    if (bits := int(node.number(bit_width))) == 1 and signed:
        if (zeros := known_value(zero.value)) is not None and not zeros.any():
            return bipolar_quant(node, x, scale)
        return bipolar_quant(node, x + zero * scale, scale) - zero * scale
    low, high = _ends(bits, signed, narrow)
    uniform = _uniform(x, scale, known_value(zero.value), (low, high))
    if uniform is None or rounding_mode.upper() not in _NEAREST_EVEN:
        return (_rounded((x / scale + zero).clip(low, high), rounding_mode) - zero) * scale
    codes = x.apply(quant.QuantizeOp, uniform).apply(quant.StorageCastOp)
    codes = codes.clip(
        None if low == uniform.lowest else low, None if high == uniform.highest else high
    )
    return codes.apply(quant.StorageCastOp, uniform).apply(quant.DequantizeOp)


@operators.define("Trunc")
def trunc(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    bit_width: Tensor,
    *rest: Tensor,
    signed: int = 1,
    narrow: int = 0,
    rounding_mode: str = "FLOOR",
) -> Tensor:
    """Drops low bits. Its second version is given the scale of its result, and saturates."""
    codes, bits = (x / scale + zero).round(), int(node.number(rest[-1]))
    if len(rest) == 1:
        return (
            _rounded(codes / 2.0 ** (node.number(bit_width) - bits), rounding_mode) - zero
        ) * scale
    ratio = x.like(2) ** ((rest[0] / scale).log() / np.log(2).item()).round()
    kept = _rounded((codes / ratio).clip(*_ends(bits, signed, narrow)), rounding_mode)
    return (kept - zero / ratio) * rest[0]
