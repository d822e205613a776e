"""What the user can choose about quantization, and the scales that follow."""

from dataclasses import dataclass
from typing import Literal, get_args, get_type_hints

import numpy as np

from descant.ir.quantized import Uniform
from descant.passes.quantization import calibration
from descant.passes.quantization.calibration import Range
from descant.passes.quantization.histogram import Histogram, round_away
from descant.support.arrays import FLOAT32, FLOAT64, Array, DType
from descant.support.errors import DescantError, listing

Schema = Literal["asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"]
Precision = Literal["int8", "uint8", "int16"]
Calibration = Literal["minmax", "kl", "percentile", "mse"]
BiasPrecision = Literal["int32", "int16", "int8"]
Tables = Literal["uniform", "ui8fused", "ui8fusedfp16", "ui4fused", "ui4fusedfp16"]

_FLOATS = np.finfo(FLOAT32)
_CHANNEL_SPREAD = 2**20
"""No channel's scale is finer than this part of the coarsest."""
_SPREAD_FOR_BIASES = 256
"""A channel gives up precision so that its bias fits in the accumulator, but only so far."""


def _levels(storage: DType) -> tuple[int, int]:
    """Accumulator types keep two bits of room for sums."""
    info = np.iinfo(storage)
    return (info.min // 4, info.max // 4) if storage.itemsize > 2 else (info.min, info.max)


def _is_symmetric(schema: Schema, low: float) -> bool:
    return low < 0 if schema == "symmetric_with_uint8" else schema != "asymmetric"


def _stretched(kept: Range, storage: DType, schema: Schema) -> Range:
    low, high = max(min(kept[0], 0), float(_FLOATS.min)), min(max(kept[1], 0), float(_FLOATS.max))
    if not _is_symmetric(schema, low):
        return low, high
    bottom, top = _levels(storage)
    step = max(low / bottom, high / top)
    return step * bottom, step * top


def choose(kept: Range, storage: DType, schema: Schema) -> Uniform:
    """The type that covers a range, and zero."""
    (low, high), (bottom, top) = _stretched(kept, storage, schema), _levels(storage)
    scale = max((high - low) / (top - bottom), float(_FLOATS.tiny)) if high > low else 0.1
    is_centred = _is_symmetric(schema, low) or (bottom < 0 and low == -high) or low == high
    zero = 0 if is_centred else np.clip(round_away(bottom - low / scale), bottom, top)
    if schema == "symmetric_with_power2_scale":
        scale = 2 ** np.ceil(np.log2(scale))
    return Uniform.of(storage, scale, zero)


@dataclass(frozen=True)
class Settings:
    precision: Precision = "int8"
    schema: Schema = "asymmetric"
    calibration: Calibration = "minmax"
    percentile: float = 99.999
    per_channel: bool = True
    tables: Tables = "uniform"
    skip: tuple[str, ...] = ()
    integer_softmax: bool = False
    reduce_range: bool = False
    symmetric_weights: bool = True
    bias_precision: BiasPrecision = "int32"
    calibrate_constants: bool = False

    def __post_init__(self) -> None:
        for name in ("precision", "schema", "calibration", "tables", "bias_precision"):
            if getattr(self, name) not in (choices := get_args(get_type_hints(Settings)[name])):
                raise DescantError(
                    f"{name} is one of {listing(choices)}, not {getattr(self, name)!r}"
                )
        if self.precision == "uint8" and self.schema != "asymmetric":
            raise DescantError(f"the schema {self.schema} needs a signed precision, not uint8")
        if self.percentile != Settings.percentile and self.calibration != "percentile":
            raise DescantError(
                f"a percentile needs the calibration 'percentile', not {self.calibration!r}"
            )
        if self.calibrate_constants and self.calibration == "minmax":
            raise DescantError("calibrating constants needs a calibration other than 'minmax'")
        if self.reduce_range and (self.precision == "int16" or not self.symmetric_weights):
            raise DescantError("reduce_range is for symmetric weights of 8 bits")
        if not 50 < self.percentile <= 100:
            raise DescantError(f"the percentile is over 50 and at most 100, not {self.percentile}")

    def for_range(self, kept: Range) -> Uniform:
        return choose(kept, np.dtype(self.precision), self.schema)

    def for_activation(self, histogram: Histogram) -> Uniform:
        return self.for_range(self.calibrated(histogram))

    def calibrated(self, histogram: Histogram) -> Range:
        whole, storage = (histogram.low, histogram.high), np.dtype(self.precision)
        if self.calibration == "minmax" or histogram.low == histogram.high:
            return whole
        if not histogram.counts.any():
            raise DescantError(f"{self.calibration} calibration needs a profile with histograms")
        if self.calibration == "percentile":
            return calibration.by_percentile(histogram, self.percentile)
        if self.calibration == "mse":
            return calibration.by_squared_error(histogram, self._grid)
        stretched = histogram.without_exact_zeros().rebinned(
            *_stretched(whole, storage, self.schema)
        )
        symmetric = _is_symmetric(self.schema, histogram.low)
        return calibration.by_divergence(stretched, 256**storage.itemsize - 1, symmetric)

    def _grid(self, kept: Range) -> tuple[float, Range]:
        uniform = self.for_range(kept)
        (scale,), (zero,) = uniform.scales, uniform.zero_points
        return scale, (scale * (uniform.lowest - zero), scale * (uniform.highest - zero))

    def for_weight(self, array: Array, axis: int | None, least: Array | float = 0) -> Uniform:
        """Weights are signed. `least` is the finest scale with which each channel's bias fits.

        The channels share a zero point, since runtimes' convolutions take only one.
        """
        storage = np.dtype(self.precision.removeprefix("u"))
        top = np.iinfo(storage).max >> self.reduce_range
        axis = axis if self.per_channel and axis is not None and array.shape[axis] > 1 else None
        others = tuple(n for n in range(array.ndim) if n != axis)
        below, above = (
            x.astype(FLOAT64) for x in (-array.min(others, initial=0), array.max(others, initial=0))
        )
        if self.calibrate_constants and array.size > 1:
            low, high = self.calibrated(Histogram.of(array))
            below, above = np.minimum(below, max(-low, 0)), np.minimum(above, max(high, 0))
        zero = 0
        if not self.symmetric_weights and (span := below.max() + above.max()):
            zero = int(np.clip(round(2 * top * below.max() / span) - top, 1 - top, top - 1))
        scales = np.maximum(below / (top + zero), above / (top - zero))
        least = np.minimum(
            np.max(least) if axis is None else least, scales.max() / _SPREAD_FOR_BIASES
        )
        finest = max(scales.max() / _CHANNEL_SPREAD or 0.1, _FLOATS.tiny)
        scales = np.maximum(np.where(scales, scales, scales.max()), np.maximum(least, finest))
        if self.schema == "symmetric_with_power2_scale":
            scales = 2 ** np.ceil(np.log2(scales))
        return Uniform.of(storage, scales, zero, axis)
