"""Rectangular parts of tensors, in the `tensor` dialect."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, i64
from xdsl.ir import SSAValue

from descant.passes.linalg.emitter import Emitter, upstream_type
from descant.support.arrays import DType


class Range(NamedTuple):
    """What a slice keeps of one axis."""

    offset: int | SSAValue
    size: int
    stride: int = 1


def _lists(emit: Emitter, ranges: Sequence[Range]) -> list[list[int | SSAValue]]:
    return [emit.mixed([each[n] for each in ranges]) for n in range(3)]


def split_mixed(items: Sequence[int | SSAValue]) -> tuple[list[SSAValue], list[int]]:
    """Split a mixed list into its SSA values and its numbers, with a marker for each value."""
    numbers = [DYNAMIC_INDEX if isinstance(x, SSAValue) else x for x in items]
    return [x for x in items if isinstance(x, SSAValue)], numbers


def extract_slice(
    emit: Emitter, source: SSAValue, ranges: Sequence[Range], dtype: DType
) -> SSAValue:
    type = upstream_type(tuple(each.size for each in ranges), dtype)
    offsets, sizes, strides = _lists(emit, ranges)
    return emit(tensor.ExtractSliceOp(source, offsets, sizes, strides, type))


def insert_slice(
    emit: Emitter, part: SSAValue, whole: SSAValue, ranges: Sequence[Range]
) -> SSAValue:
    values, numbers = zip(*map(split_mixed, _lists(emit, ranges)), strict=True)
    names = "static_offsets", "static_sizes", "static_strides"
    lists = {name: DenseArrayBase.from_list(i64, x) for name, x in zip(names, numbers, strict=True)}
    op = tensor.InsertSliceOp.build(
        operands=[part, whole, *values], properties=lists, result_types=[whole.type]
    )
    return emit(op)
