"""Weights that are stored in blocks of a few bits, and activations that are rounded likewise.

A packed weight is a matrix with its blocks along its rows:

    %bytes = graph.constant "w.q" ... : tensor<64x16xui8>
    %codes = quant.unpack %bytes : tensor<64x16xui8> to tensor<64x32xui4>
    %stored = quant.scast %codes : ... to tensor<64x32x!quant.uniform<u4:f32:{0:1, 1:32}, ...>>
    %w = quant.dcast %stored
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects import graph
from descant.dialects.graph.base import LayerOp
from descant.dialects.quant.casts import DequantizeOp, StorageCastOp, blockwise, decoded
from descant.ir.builder import Builder
from descant.ir.constants import ConstantBase
from descant.ir.sizes import any_open, is_open
from descant.ir.sub_channel import CODES, SubChannel
from descant.ir.tensor import Tensor, constant
from descant.ir.types import dtype_of, holds_floats, shape_of, tensor_type, type_of
from descant.support.arrays import FLOAT32, Array, DType, bit_width
from descant.support.errors import DescantError, require

PACKED_CODES = {bits: CODES[f"u{bits}"] for bits in (2, 4, 8)}
_BYTE = np.dtype(np.uint8)
_TOP_CODE = 127


def pack(codes: Array, bits: int) -> Array:
    """Bytes that each hold several codes of the last axis, the first in the lowest bits."""
    step = 8 // bits
    packed = codes[..., ::step].astype(_BYTE, order="C")
    for n in range(1, step):
        part = codes[..., n::step].astype(_BYTE, copy=False)
        packed[..., : part.shape[-1]] |= part << n * bits
    return packed


def unpack(packed: Array, bits: int, count: int) -> Array:
    """The inverse of `pack`, given the number of codes along the axis."""
    parts = [packed >> shift & 2**bits - 1 for shift in range(0, 8, bits)]
    return np.stack(parts, -1).reshape(*packed.shape[:-1], len(parts) * packed.shape[-1])[
        ..., :count
    ]


def _unpacked(packed: Tensor, bits: int, count: int) -> Tensor:
    parts = packed[..., None] >> packed.like(range(0, 8, bits))
    codes = parts if bits == 8 else parts % 2**bits
    return codes.reshape([*packed.shape[:-1], packed.shape[-1] * 8 // bits])[..., :count]


@irdl_op_definition
class UnpackOp(LayerOp):
    """The unsigned codes of 2, 4 or 8 bits in a matrix of bytes, the first in the lowest bits.

    Nothing folds it, so that what is computed from the codes is not stored in their place.
    """

    name = "quant.unpack"
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DType, columns: int):
        super().__init__([input], tensor_type((shape_of(input)[0], columns), dtype))

    @property
    def bits(self) -> int:
        return bit_width(self.dtype)

    def infer_type(self) -> TensorType:
        is_matrix = len(self.shape) == 2 and not any_open(self.shape)
        require(is_matrix and self.dtype in PACKED_CODES.values(), "it gives a matrix of codes")
        wanted = tensor_type((self.shape[0], -(-self.shape[1] * self.bits // 8)), _BYTE)
        require(self.input.type == wanted, f"its codes must be packed in a {wanted}")
        return type_of(self.result)

    def decompose(self, *operands: Tensor) -> Tensor:
        return _unpacked(operands[0], self.bits, self.shape[1]).cast(self.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return unpack(arrays[0], self.bits, self.shape[1]).view(self.dtype)

    def fold(self) -> None:
        return None


def in_blocks(x: Tensor, size: int) -> Tensor:
    """The last axis as two, `[blocks, size]`, after padding with zeros."""
    *lead, length = x.shape
    if length % size:
        x = x.pad([0] * x.rank, [0] * len(lead) + [-length % size])
    return x.reshape([*lead, -(-length // size), size])


def steps_and_scales(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Each block as whole floats from -127 to 127, and its scale."""
    scales = abs(blocks).max(-1) / _TOP_CODE
    return (blocks / scales.maximum(np.finfo(FLOAT32).tiny.item())[..., None]).round(), scales


@irdl_op_definition
class RoundBlocksOp(LayerOp):
    """Rounds each block of the last axis to 8 bits, with a scale that suits its largest number.

    The result holds floats. The CPU multiplies it by packed weights in integers.
    """

    name = "quant.round_blocks"

    input = operand_def(TensorType)
    block_size = prop_def(IntegerAttr[I64])

    def __init__(self, input: SSAValue, block_size: int):
        super().__init__([input], block_size=block_size)

    def infer_type(self) -> TensorType:
        *_, length = 0, *shape_of(self.input)
        require(dtype_of(self.input) == FLOAT32, "it takes float32")
        require(not is_open(length) and length, "the last axis must have a fixed size above 0")
        require(self.block_size.value.data > 0, "a block cannot be empty")
        return type_of(self.input)

    def decompose(self, *operands: Tensor) -> Tensor:
        *lead, length = self.shape
        size = min(self.block_size.value.data, length)
        steps, scales = steps_and_scales(in_blocks(operands[0], size))
        return (steps * scales[..., None]).reshape([*lead, length + -length % size])[..., :length]

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        raise DescantError("rounded activations have no gradient; quantize only the weights")


@dataclass(frozen=True)
class PackedMatrix:
    """A constant matrix of unsigned codes, with its blocks along its rows."""

    bytes: SSAValue
    blocks: SubChannel
    columns: int

    @staticmethod
    def of(
        packed: Tensor, columns: int, bits: int, block_size: int, scales: Array, zero_points: Array
    ) -> PackedMatrix:
        blocks = SubChannel.of(PACKED_CODES[bits], {0: 1, 1: block_size}, scales, zero_points)
        return PackedMatrix(packed.value, blocks, columns)

    @staticmethod
    def behind(value: SSAValue) -> PackedMatrix | None:
        """The packed matrix that this value was dequantized from, looking through casts."""
        while isinstance(op := value.owner, graph.CastOp) and holds_floats(value):
            value = op.input
        if not (isinstance(op, DequantizeOp) and op.blocks):
            return None
        source = cast.input.owner if isinstance(cast := op.input.owner, StorageCastOp) else None
        if not (isinstance(source, UnpackOp) and isinstance(source.input.owner, ConstantBase)):
            return None
        is_by_rows = op.blocks.block(op.shape)[0] == 1
        return PackedMatrix(source.input, op.blocks, op.shape[1]) if is_by_rows else None

    @property
    def shape(self) -> Sequence[int]:
        return shape_of(self.bytes)[0], self.columns

    @property
    def block_size(self) -> int:
        return self.blocks.block((*self.shape,))[1]

    def codes(self, rows: slice = slice(None)) -> Array:
        """The codes of these rows, unpacked to one byte each."""
        assert isinstance(self.bytes.owner, ConstantBase)
        return unpack(self.bytes.owner.value.array[rows], self.blocks.bits, self.columns)

    def floats(self, builder: Builder) -> Tensor:
        codes = Tensor(builder, self.bytes).apply(UnpackOp, self.blocks.storage, self.columns)
        return codes.apply(StorageCastOp, self.blocks).apply(DequantizeOp)

    def rows(self, indices: Tensor) -> Tensor:
        """The floats of some rows, for which no other row is decoded."""
        builder, blocks = indices.builder, self.blocks
        codes = _unpacked(Tensor(builder, self.bytes).gather(indices), blocks.bits, self.columns)
        numbers = (
            constant(builder, x.array).gather(indices) for x in (blocks.scales, blocks.zero_points)
        )
        return blockwise(decoded, codes, (*[1] * indices.rank, self.block_size), *numbers)
