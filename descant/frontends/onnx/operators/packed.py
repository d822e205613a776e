"""`DequantizePacked`, for the formats of GGUF that have blocks of 32 numbers."""

from collections.abc import Sequence
from math import prod

import numpy as np

from descant.dialects.graph.elementwise import BitcastOp
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.protos import to_dtype
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import FLOAT32, INT32
from descant.support.errors import listing, require

operators = Operators()

_BLOCK = 32
_BYTES = {
    "q4_0": 18,
    "q4_1": 20,
    "q5_0": 22,
    "q5_1": 24,
    "q8_0": 34,
    "q8_1": 36,
    "iq4_nl": 18,
    "mxfp4": 17,
}
_NONLINEAR = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
_TWICE_FLOAT4 = 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12


def _half(blocks: Tensor, start: int) -> Tensor:
    bits = blocks[:, start : start + 1] | blocks[:, start + 1 : start + 2] * 256
    return bits.cast(np.uint16).apply(BitcastOp, np.float16).cast(FLOAT32)


def _decoded(node: Node, blocks: Tensor, name: str) -> Tensor:
    """A block starts with its scale, and ends with its codes."""
    if name.startswith("q8"):
        return ((blocks[:, -_BLOCK:] ^ 128) - 128).cast(FLOAT32) * _half(blocks, 0)
    pairs = blocks[:, -_BLOCK // 2 :]
    codes = concat([pairs & 15, pairs >> 4], 1)
    if name == "mxfp4":
        scales = node.constant(2.0 ** np.arange(-128, 128), FLOAT32).gather(blocks[:, :1])
        return scales.like(_TWICE_FLOAT4).gather(codes) * scales
    if name == "iq4_nl":
        return node.constant(_NONLINEAR, FLOAT32).gather(codes) * _half(blocks, 0)
    if name.startswith("q5"):
        fifths = (blocks[:, -20:-16, None] >> blocks.like(range(8))) & 1
        codes += fifths.reshape(codes.shape) * 16
    if name.endswith("1"):
        return codes.cast(FLOAT32) * _half(blocks, 0) + _half(blocks, 2)
    return (codes - (16 if name == "q5_0" else 8)).cast(FLOAT32) * _half(blocks, 0)


@operators.define("DequantizePacked")
def dequantize_packed(
    node: Node, x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> Tensor:
    known = [f"gguf:{name}" for name in _BYTES]
    require(format in known, f"the format {format!r} is not supported, only {listing(known)}")
    require(shape and not shape[-1] % _BLOCK, f"its last size must be a multiple of {_BLOCK}")
    name = format.removeprefix("gguf:")
    blocks = x.reshape([prod(shape) // _BLOCK, _BYTES[name]]).cast(INT32)
    return _decoded(node, blocks, name).reshape(shape).cast(to_dtype(output_dtype))
