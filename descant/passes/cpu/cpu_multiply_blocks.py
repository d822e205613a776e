"""Multiply by packed weights as they are, without decoding them to a matrix of floats."""

from dataclasses import dataclass
from math import prod
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.dialects import graph, quant
from descant.dialects.cpu.block_product import BlockProductOp, panels_of, terms_in_word
from descant.dialects.quant.blocks import PackedMatrix, in_blocks, steps_and_scales
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.tensor import Tensor, constant
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import FLOAT32, working_type
from descant.support.memory import Pool, release_pages


def _product(op: graph.MatMulOp, builder: Builder, pool: Pool) -> Replacement:
    flip = op.rhs.owner
    if not isinstance(flip, graph.TransposeOp) or flip.perm.get_values() != (1, 0):
        return None
    if (matrix := PackedMatrix.behind(flip.input)) is None or 0 in (*op.shape, matrix.columns):
        return None
    blocks, word = matrix.blocks, terms_in_word(matrix.blocks.bits)
    size = min(matrix.block_size, matrix.columns + -matrix.columns % word)
    if size % word or working_type(op.dtype) != FLOAT32:
        return None

    rounding = op.lhs.owner
    is_rounded = (
        isinstance(rounding, quant.RoundBlocksOp)
        and rounding.block_size.value.data == matrix.block_size
    )
    x = Tensor(builder, cast(quant.RoundBlocksOp, rounding).input if is_rounded else op.lhs).cast(
        FLOAT32
    )
    terms, factors = in_blocks(x.reshape([prod(x.shape[:-1]), matrix.columns]), size), None
    if is_rounded:
        terms, factors = steps_and_scales(terms)
        terms = terms.cast(np.int8)
        sums = terms.cast(np.int32).sum(-1).cast(FLOAT32) * factors
    else:
        sums = terms.sum(-1)

    panels = constant(builder, panels_of(matrix, size, pool))
    for array in known_value(matrix.bytes), blocks.scales.array:
        assert array is not None
        release_pages(array)
    has_halves = blocks.scales.array.dtype == np.float16
    y = terms.apply(BlockProductOp, sums, panels, factors, blocks.bits, has_halves)
    return y[:, : op.shape[-1]].reshape(op.shape).cast(op.dtype)


@dataclass(frozen=True)
class CpuMultiplyBlocks(ModulePass):
    name = "cpu-multiply-blocks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pool = Pool()

        @pattern
        def multiply(op: graph.MatMulOp, builder: Builder) -> Replacement:
            return _product(op, builder, pool)

        apply_patterns(op, [multiply], once=True)
