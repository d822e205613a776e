"""What was quantized, what was not, and how much each layer lost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from descant.passes.quantization.histogram import channel_axes
from descant.support.arrays import FLOAT64, Array, Shape
from descant.support.errors import counted

_FEWEST_VALUES = 16
"""A channel with fewer that are not zero is not judged."""


def _decibels(signal: Array | float, noise: Array | float) -> Array:
    with np.errstate(all="ignore"):
        return np.where(noise == 0, np.inf, 10 * np.log10(signal / noise))


class Channel(NamedTuple):
    snr: float
    axis: int
    place: int


class Noise:
    """The error of a tensor over some samples, in the whole and in each channel."""

    def __init__(self, shape: Shape = ()):
        self.count = self.differing = 0
        self._whole = np.zeros(2)
        self._channels = {axis: np.zeros((3, shape[axis])) for axis in channel_axes(shape)}

    def add(self, expected: Array, actual: Array) -> None:
        if expected.shape != actual.shape:
            return
        signal = expected.astype(FLOAT64)
        with np.errstate(all="ignore"):
            error = signal - actual
            if not (finite := np.isfinite(signal)).all():
                is_same = (signal == actual) | np.isnan(signal)
                signal, error = np.where(finite, signal, 0), np.where(is_same, 0, error)
            parts = np.square(signal), np.square(error), signal != 0
            self._whole += parts[0].sum(), parts[1].sum()
            for axis, sums in self._channels.items():
                sums += [x.sum(tuple(n for n in range(x.ndim) if n != axis)) for x in parts]
        self.count, self.differing = (
            self.count + signal.size,
            self.differing + np.count_nonzero(error),
        )

    @property
    def snr(self) -> float | None:
        return float(_decibels(*self._whole)) if self.count else None

    @property
    def worst_channel(self) -> Channel | None:
        found: list[Channel] = []
        for axis, (signal, noise, counts) in self._channels.items():
            if len(judged := np.flatnonzero(counts >= _FEWEST_VALUES)):
                ratios = _decibels(signal, noise)
                found.append(
                    Channel(
                        float(ratios[worst := judged[ratios[judged].argmin()]]), axis, int(worst)
                    )
                )
        return min(found, default=None)


def signal_to_noise(expected: Array, actual: Array) -> float:
    """In decibels."""
    (noise := Noise()).add(*np.broadcast_arrays(expected, actual))
    return np.inf if noise.snr is None else noise.snr


@dataclass(frozen=True)
class Layer:
    name: str
    operator: str
    reason: str | None
    """Why it stays float, or None if it is quantized."""
    snr: float | None
    """The SNR of its result on the first samples, in decibels, with earlier layers' noise."""
    worst_channel: Channel | None = None


@dataclass(frozen=True)
class Report:
    layers: tuple[Layer, ...]
    note: str = ""
    """What it could not measure, and why."""

    def __str__(self) -> str:
        rows = [("node", "operator", "SNR", "worst channel", "")] + [
            (
                each.name,
                each.operator,
                "" if each.snr is None else f"{each.snr:.1f} dB",
                "" if each.worst_channel is None else f"{each.worst_channel.snr:.1f} dB",
                "quantized" if each.reason is None else f"float: {each.reason}",
            )
            for each in self.layers
        ]
        a, b, c, d = (max(len(row[column]) for row in rows) for column in range(4))
        lines = [f"{x[0]:{a}}  {x[1]:{b}}  {x[2]:>{c}}  {x[3]:>{d}}  {x[4]}".rstrip() for x in rows]
        count = sum(each.reason is None for each in self.layers)
        total = f"{count} of {counted(len(self.layers), 'node')} quantized"
        return "\n".join(
            filter(None, [*lines, self.note, total] if self.layers else [self.note or total])
        )
