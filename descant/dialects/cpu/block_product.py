"""A matrix multiplication by weights that stay in blocks of a few bits."""

import numpy as np
from xdsl.dialects.builtin import I64, BoolAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
)

from descant.dialects.quant.blocks import PACKED_CODES, PackedMatrix, pack, unpack
from descant.ir.op import TensorOp
from descant.ir.sizes import any_open
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import FLOAT32, Array, DType
from descant.support.errors import require
from descant.support.memory import Pool

PANEL = 64
"""The columns of the result whose weights lie together."""
_BYTE, _HALF = np.dtype(np.uint8), np.dtype(np.float16)


def terms_in_word(bits: int) -> int:
    return 32 // bits


def panels_of(matrix: PackedMatrix, block_size: int, pool: Pool) -> Array:
    """The matrix as a `cpu.block_product` reads it."""
    scales, zeros = matrix.blocks.scales.array, matrix.blocks.zero_points.array
    (rows, blocks), bits = scales.shape, matrix.blocks.bits
    scale_type = _HALF if scales.dtype == _HALF else FLOAT32
    size = PANEL * (block_size * bits // 8 + scale_type.itemsize + 1)
    panels = pool.zeros((-(-rows // PANEL), blocks, size), _BYTE)

    def by_block(part: Array, length: int) -> Array:
        padded = np.zeros((PANEL, blocks * length), part.dtype)
        padded[: len(part), : part.shape[1]] = part
        return padded.reshape(PANEL, blocks, length).swapaxes(0, 1)

    for n, panel in enumerate(panels):
        part = slice(n * PANEL, (n + 1) * PANEL)
        codes = by_block(matrix.codes(part), block_size).reshape(blocks, PANEL, -1, 8 // bits, 4)
        words = pack(codes.transpose(0, 2, 1, 4, 3), bits)
        pieces = words, by_block(scales[part].astype(scale_type), 1), by_block(zeros[part], 1)
        flat = [np.ascontiguousarray(x).reshape(blocks, -1).view(_BYTE) for x in pieces]
        np.concatenate(flat, 1, out=panel)
    return panels


@irdl_op_definition
class BlockProductOp(TensorOp):
    """Multiplies rows of `terms`, which are cut in blocks, by packed weights:

    y[i, j] = sum over b of scale[j, b] * (factors[i, b] * (terms[i, b] . codes[j, b])
                                           - zero_point[j, b] * sums[i, b])

    The terms are floats, or bytes with their `factors`. For each panel of 64 columns and each
    block, `panels` holds the codes, the scales and the zero points. The codes lie as
    `[word, column]`. Byte n of a word holds the codes n, n + 4 and so on, since a dot product takes
    4 at a time.
    """

    name = "cpu.block_product"
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$terms `,` $sums `,` $panels (`,` $factors^)? attr-dict "
        "`:` functional-type(operands, results)"
    )

    terms = operand_def(TensorType)
    sums = operand_def(TensorType)
    panels = operand_def(TensorType)
    factors = opt_operand_def(TensorType)
    bits = prop_def(IntegerAttr[I64])
    half_scales = prop_def(BoolAttr)

    def __init__(
        self,
        terms: SSAValue,
        sums: SSAValue,
        panels: SSAValue,
        factors: SSAValue | None,
        bits: int,
        half_scales: bool,
    ):
        operands = [terms, sums, panels, [] if factors is None else [factors]]
        super().__init__(operands, bits=bits, half_scales=half_scales)

    @property
    def scale_type(self) -> DType:
        return _HALF if self.half_scales.value.data else FLOAT32

    @property
    def code_bytes(self) -> int:
        """The bytes of quantized codes in one block of one panel."""
        return PANEL * shape_of(self.terms)[-1] * self.bits.value.data // 8

    def infer_type(self) -> TensorType:
        shape, bits = shape_of(self.terms), self.bits.value.data
        require(bits in PACKED_CODES, "a code has 2, 4 or 8 bits")
        require(
            len(shape) == 3 and not any_open(shape[1:]) and not shape[2] % terms_in_word(bits),
            "the terms are [rows, blocks, size], and the codes of a block fill whole words",
        )
        wanted = FLOAT32 if self.factors is None else np.dtype(np.int8)
        require(dtype_of(self.terms) == wanted, "the terms are float32, or int8 with factors")
        each_block = tensor_type(shape[:2], FLOAT32)
        require(
            all(x.type == each_block for x in (self.sums, self.factors) if x is not None),
            f"the sums and the factors must each be a {each_block}",
        )
        count, *_ = *shape_of(self.panels), 0
        size = self.code_bytes + PANEL * (self.scale_type.itemsize + 1)
        panels = tensor_type((count, shape[1], size), _BYTE)
        require(self.panels.type == panels, f"the panels must be a {panels}")
        return tensor_type((shape[0], count * PANEL), FLOAT32)

    def evaluate(self, *arrays: Array) -> Array:
        terms, sums, panels, *factors = arrays
        bits, (count, blocks, _) = self.bits.value.data, panels.shape
        words, scales, zeros = np.split(panels, [self.code_bytes, -PANEL], -1)
        scales = scales.copy().view(self.scale_type).astype(FLOAT32)
        codes = unpack(words.reshape(count, blocks, -1, PANEL, 4, 1), bits, 8 // bits)
        codes = codes.transpose(0, 1, 2, 5, 4, 3).reshape(count, blocks, -1, PANEL)
        real = terms * factors[0][..., None] if factors else terms
        products = np.tensordot(real, codes * scales[:, :, None], ([1, 2], [1, 2]))
        return (products - np.tensordot(sums, zeros * scales, (1, 1))).reshape(self.shape)
