"""What the simulators of the accelerators share: samples in, results and overflows out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from descant.ir.signature import Port, Role
from descant.ir.streams import Stream
from descant.support.arrays import FLOAT64, INT32, Array
from descant.support.errors import DescantError, counted, warn

MOST_OVERFLOWS = 1000
"""The most overflows that are recorded."""
_MOST_WARNINGS = 5
_MOST_PARAMETER_ERROR = 0.1


@dataclass(frozen=True)
class Overflow:
    sample: int
    """Counted from 0, through all the epochs."""
    node: int
    """The number of the graph's node, or of the instruction."""
    name: str
    cause: str

    def __str__(self) -> str:
        return f"sample {self.sample:,}: {self.name}: {self.cause}"


def warn_of_overflows(overflows: Sequence[Overflow]) -> None:
    for each in overflows[:_MOST_WARNINGS]:
        warn(f"on the machine, {each}")
    if len(overflows) > _MOST_WARNINGS:
        more = "at least " * (len(overflows) == MOST_OVERFLOWS) + f"{len(overflows):,}"
        warn(f"there are {more} such faults; `descant simulate --report` lists them")


@dataclass(frozen=True)
class Simulation:
    results: Mapping[str, Array]
    """Each final state by its name, and each output stacked by sample, in the model's units."""
    overflows: tuple[Overflow, ...]
    samples: int
    cycles: int
    """The cycles of the whole job."""
    cycles_per_sample: int
    load_cycles: int = 0
    """The cycles for loading the weights, where that is a part of the job."""
    write_back_cycles: int = 0

    def __str__(self) -> str:
        samples, ends = counted(self.samples, "sample"), self.load_cycles + self.write_back_cycles
        if not ends:
            return f"{self.cycles:,} cycles for {samples}, at {self.cycles_per_sample:,} for each"
        return (
            f"{self.cycles:,} cycles: {self.load_cycles:,} to load the weights, "
            f"{self.cycles - ends:,} for {samples}, and {self.write_back_cycles:,} to write back"
        )


class Streamer(Protocol):
    """A program in a machine, which keeps its states from one stream to the next."""

    @property
    def ports(self) -> Sequence[Port]: ...

    def run(self, stream: Stream, epochs: int = 1) -> dict[str, Array]:
        """The outputs, stacked by sample. A state starts from its setting only once."""
        ...

    def so_far(self) -> Simulation:
        """The simulation up to now, whose results are the current states."""
        ...


def words_of(port: Port, arrays: Array, bits: int, elements: Array | slice = slice(None)) -> Array:
    """From an array for each sample, in the model's units, to a row of words for each sample."""
    scale, numbers = port.quantized, arrays.astype(FLOAT64)
    if scale is not None:
        rank = len(port.shape)
        numbers = np.rint(numbers.astype(np.float32) / scale.scale(rank)) + scale.zero_point(rank)
        if 8 * scale.storage.itemsize < bits:
            # A narrower type saturates by design, as it does on every back end.
            numbers = numbers.clip(scale.lowest, scale.highest)
        if port.role is Role.PARAM and port.size == 1:
            given, held = arrays.item(), scale.dequantize(numbers[0]).item()
            if abs(held - given) > _MOST_PARAMETER_ERROR * abs(given):
                warn(f"{port.name!r} is {given:.3g}, which its format holds as {held:.3g}")
    words, limit = numbers.reshape(len(arrays), -1)[:, elements], 1 << bits - 1
    if (is_bad := (words != np.rint(words)) | (words < -limit) | (words >= limit)).any():
        sample, column = np.argwhere(is_bad)[0]
        value = arrays[sample].ravel()[elements][column]
        where = f"sample {sample:,} of {port.name!r}" if len(arrays) > 1 else repr(port.name)
        raise DescantError(
            f"{where} holds {value:.7g}, and the machine holds only integers of {bits} bits; "
            "scale it, or quantize the model"
            if scale is None
            else f"{where} holds {value:.7g}, far beyond the data that its format was chosen for"
        )
    return words.astype(INT32)
