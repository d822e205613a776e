"""What was quantized, what was not, and how much each layer lost."""

from dataclasses import dataclass

import numpy as np

from descant.support.arrays import FLOAT64, Array
from descant.support.errors import counted


def signal_to_noise(expected: Array, actual: Array) -> float:
    """In decibels."""
    signal = expected.astype(FLOAT64)
    with np.errstate(all="ignore"):
        noise = np.square(np.where(signal == actual, 0, signal - actual)).sum()
        return float(10 * np.log10(np.square(signal).sum() / noise)) if noise else np.inf


@dataclass(frozen=True)
class Layer:
    name: str
    operator: str
    reason: str | None
    """Why it stays float, or None if it is quantized."""
    snr: float | None
    """Of its result on the first batch, in decibels. Noise from earlier layers counts."""


@dataclass(frozen=True)
class Report:
    layers: tuple[Layer, ...]

    def __str__(self) -> str:
        rows = [("node", "operator", "SNR", "")] + [
            (
                each.name,
                each.operator,
                "" if each.snr is None else f"{each.snr:.1f} dB",
                "quantized" if each.reason is None else f"float: {each.reason}",
            )
            for each in self.layers
        ]
        a, b, c = (max(len(row[column]) for row in rows) for column in range(3))
        lines = [f"{row[0]:{a}}  {row[1]:{b}}  {row[2]:>{c}}  {row[3]}".rstrip() for row in rows]
        count = sum(each.reason is None for each in self.layers)
        return "\n".join([*lines, f"{count} of {counted(len(self.layers), 'node')} quantized"])
