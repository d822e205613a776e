"""A scale for each block of a tensor, which MLIR calls sub-channel quantization."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from descant.ir.array_attr import Contents
from descant.ir.types import dtype_of, shape_of
from descant.support.arrays import Array, DType, Shape, bit_width, kind_of, show_shape, working_type
from descant.support.errors import require

CODES = {
    f"{kind[0]}{bits}": np.dtype(getattr(ml_dtypes, f"{kind}{bits}", f"{kind}{bits}"))
    for kind in ("int", "uint")
    for bits in (2, 4, 8, 16)
}
"""The storage types, by their names in the IR."""


@dataclass(frozen=True, eq=False)
class SubChannel:
    """`real = scale * (stored - zero_point)`, with a scale and a zero point for each block.

    An axis that has no block size is one block. As in ONNX, the last block of an axis may be short.
    There are so many scales that they are kept as weights are, and are loaded on first use.
    """

    storage: DType
    block_sizes: Mapping[int, int]
    scales: Contents
    zero_points: Contents

    @staticmethod
    def of(
        storage: DType, block_sizes: Mapping[int, int], scales: Array, zero_points: Array
    ) -> SubChannel:
        zeros = np.broadcast_to(zero_points.astype(working_type(storage), copy=False), scales.shape)
        return SubChannel(storage, block_sizes, Contents.of(scales), Contents.of(zeros))

    def __post_init__(self) -> None:
        require(self.storage in CODES.values(), f"a block is stored as one of {', '.join(CODES)}")
        require(all(size > 0 for size in self.block_sizes.values()), "a block cannot be empty")
        scale, zero = dtype_of(self.scales.type), dtype_of(self.zero_points.type)
        require(kind_of(scale) == "f" and scale.itemsize <= 4, "scales are floats of up to 32 bits")
        require(
            zero == working_type(self.storage)
            and shape_of(self.scales.type) == shape_of(self.zero_points.type),
            f"each scale must have a zero point of type {working_type(self.storage)}",
        )

    @property
    def bits(self) -> int:
        return bit_width(self.storage)

    def block(self, shape: Shape) -> Shape:
        return tuple(self.block_sizes.get(axis, max(size, 1)) for axis, size in enumerate(shape))

    def check_shape(self, shape: Shape) -> None:
        counts = tuple(-(-size // n) for size, n in zip(shape, self.block(shape), strict=True))
        require(
            self.block_sizes.keys() <= {*range(len(shape))}
            and counts == shape_of(self.scales.type),
            f"{show_shape(shape_of(self.scales.type))} scales do not suit the blocks of a "
            f"{show_shape(shape)} tensor",
        )

    def _identity(self) -> tuple[object, ...]:
        """IR text spells a type at each use, and the parser makes new `Contents` each time."""
        arrays = (each.stored or each for each in (self.scales, self.zero_points))
        return self.storage, *sorted(self.block_sizes.items()), *arrays

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SubChannel) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())
