"""How integers stand for real numbers. These live here because any tensor may hold them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from descant.support.arrays import FLOAT32, FLOAT64, INT64, Array, DType, Shape
from descant.support.errors import DescantError, InvalidOp

STORAGE = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in ("i8", "u8", "i16", "u16")}
STORAGE |= {"i32": np.dtype(np.int32), "i64": INT64}
_STORAGE_NAMES = {dtype: name for name, dtype in STORAGE.items()}
NAN_IS_NOT_QUANTIZED = "NaN has no quantized value"
_LARGEST = 2**61
"""Even 64-bit storage stops here, so that two values can be added."""


def spell_pair(scale: float, zero_point: int) -> str:
    text = np.format_float_scientific(np.float32(scale), trim="0")
    return f"{text}:{zero_point}" if zero_point else text


class Quantization(Protocol):
    """What the element type of a quantized tensor holds."""

    @property
    def storage(self) -> DType: ...

    def check_shape(self, shape: Shape) -> None: ...


@dataclass(frozen=True)
class Uniform:
    """`real = scale * (stored - zero_point)`, for a whole tensor or for each place on an axis."""

    storage: DType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None

    @staticmethod
    def of(
        storage: DTypeLike, scales: ArrayLike, zero_points: ArrayLike = 0, axis: int | None = None
    ) -> Uniform:
        with np.errstate(over="ignore"):
            steps = np.asarray(scales, FLOAT32).reshape(-1)
        zeros = np.asarray(zero_points, object).reshape(-1)
        zeros = zeros.repeat(len(steps)) if len(zeros) == 1 else zeros
        return Uniform(np.dtype(storage), (*steps.tolist(),), (*map(int, zeros),), axis)

    def __post_init__(self) -> None:
        if self.storage not in _STORAGE_NAMES:
            raise InvalidOp(f"a quantized number is stored as one of {', '.join(STORAGE)}")
        count = len(self.scales)
        if count != len(self.zero_points) or not count or (self.axis is None and count != 1):
            raise InvalidOp("there must be a scale and a zero point for the tensor or each channel")
        if not all(0 < scale < np.inf for scale in self.scales):
            raise InvalidOp("a scale must be a positive, finite float32")
        if not self.lowest <= min(self.zero_points) <= max(self.zero_points) <= self.highest:
            raise InvalidOp(f"a zero point must fit in {self.storage}")

    @cached_property
    def lowest(self) -> int:
        return max(int(np.iinfo(self.storage).min), -_LARGEST)

    @cached_property
    def highest(self) -> int:
        return min(int(np.iinfo(self.storage).max), _LARGEST)

    @property
    def is_wide(self) -> bool:
        """Whether it is a 32-bit or 64-bit type for accumulators and biases, not activations."""
        return self.storage.itemsize > 2

    @property
    def reach(self) -> int:
        """The largest distance between a stored integer and the zero point."""
        return max(self.highest - min(self.zero_points), max(self.zero_points) - self.lowest)

    def check_shape(self, shape: Shape) -> None:
        if self.axis is not None and (
            self.axis < 0 or shape[self.axis :][:1] != (len(self.scales),)
        ):
            raise InvalidOp(f"{len(self.scales)} scales do not suit axis {self.axis} of {shape}")

    def along(self, axis: int | None) -> Uniform:
        return replace(self, axis=axis)

    def _spread(self, numbers: Sequence[float], dtype: DType, rank: int) -> Array:
        shape = () if self.axis is None else (-1, *[1] * (rank - self.axis - 1))
        return np.array(numbers, dtype).reshape(shape)

    def scale(self, rank: int) -> Array:
        """Shaped to broadcast with a tensor of this rank."""
        return self._spread(self.scales, FLOAT32, rank)

    def zero_point(self, rank: int) -> Array:
        is_same = len(set(self.zero_points)) == 1
        return (
            np.array(self.zero_points[0])
            if is_same
            else self._spread(self.zero_points, INT64, rank)
        )

    def quantize(self, real: Array) -> Array:
        """As ONNX does: divide, round to even, add the zero point, saturate."""
        if np.isnan(real).any():
            raise DescantError(NAN_IS_NOT_QUANTIZED)
        exact = FLOAT64 if self.is_wide else FLOAT32
        with np.errstate(over="ignore"):
            steps = np.rint(real.astype(exact, copy=False) / self.scale(real.ndim))
        stored = np.clip(
            steps + self.zero_point(real.ndim).astype(exact), self.lowest, self.highest
        )
        return np.asarray(stored).astype(self.storage)

    def dequantize(self, stored: Array) -> Array:
        steps = (
            stored.astype(INT64) - self.zero_point(stored.ndim) if any(self.zero_points) else stored
        )
        return np.asarray(steps.astype(FLOAT32) * self.scale(stored.ndim))

    def __str__(self) -> str:
        pairs = ", ".join(map(spell_pair, self.scales, self.zero_points))
        head = f"{_STORAGE_NAMES[self.storage]}:f32"
        return f"{head}, {pairs}" if self.axis is None else f"{head}:{self.axis}, {{{pairs}}}"


@dataclass(frozen=True)
class FusedRows:
    """Each row of bytes holds its codes, then a scale and an offset: `code * scale + offset`."""

    bits: int
    tail: DType

    @property
    def storage(self) -> DType:
        return STORAGE["u8"]

    def check_shape(self, shape: Shape) -> None:
        if not shape or shape[-1] < 2 * self.tail.itemsize:
            raise InvalidOp("each fused row must have room for its scale and offset")

    def columns(self, row_bytes: int) -> int:
        return (row_bytes - 2 * self.tail.itemsize) * 8 // self.bits

    def encode(self, table: Array) -> Array:
        if table.shape[1] * self.bits % 8 or not table.shape[1]:
            raise DescantError(
                f"{table.shape[1]} codes of {self.bits} bits do not fill whole bytes"
            )
        offset, top = table.min(1, keepdims=True), table.max(1, keepdims=True)
        with np.errstate(all="ignore"):
            scale = np.where(top - offset < 1e-10, 1, (top - offset) / np.float32(2**self.bits - 1))
            tail = np.hstack([scale, offset]).astype(self.tail.newbyteorder("<"))
        if not np.isfinite(tail).all():
            raise DescantError(f"the table has numbers that do not fit in {self.tail}")
        codes = np.floor((table - offset) / scale + np.float32(0.5)).astype(np.uint8)
        if self.bits == 4:
            codes = codes[:, 0::2] | codes[:, 1::2] << 4
        return np.hstack([codes, tail.view(np.uint8)])


FUSED_KINDS = {
    f"ui{bits}fused{suffix}": FusedRows(bits, np.dtype(tail))
    for bits in (8, 4)
    for suffix, tail in (("", np.float32), ("fp16", np.float16))
}
