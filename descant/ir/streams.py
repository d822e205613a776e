"""A data set as the samples that a model of fixed shapes takes one after another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from descant.ir.signature import Port, Role
from descant.support.arrays import Array, Shape, kind_of, show_shape, widen
from descant.support.errors import DescantError, listing


def check_epochs(epochs: object) -> None:
    if not isinstance(epochs, int | np.integer) or epochs < 1:
        raise DescantError(f"epochs must be a positive integer, not {epochs!r}")


def without_labels(ports: Sequence[Port], data: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    """A data set for training serves for inference too, where nothing reads its `target`."""
    is_read = any(port.name == "target" for port in ports)
    return {name: x for name, x in data.items() if name != "target" or is_read}


def _numbers(name: str, given: ArrayLike) -> Array:
    try:
        array = widen(np.asarray(given))
    except ValueError:
        raise DescantError(f"the input {name!r} is not a rectangular array") from None
    if kind_of(array.dtype) not in "fiub":
        raise DescantError(f"the input {name!r} must hold numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise DescantError(f"the input {name!r} is not finite at {place}")
    return array


def _plain(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _by_sample(port: Port, array: Array) -> Array:
    """The samples lie along a new first axis, or one after another along the port's own."""
    is_one = array.shape == port.shape or array.size == port.size == 1
    is_stacked = array.ndim > 0 and _plain(array.shape[1:]) == _plain(port.shape)
    is_joined = array.ndim > 0 and _plain(array.shape[1:]) == _plain(port.shape[1:])
    if not port.size or array.size % port.size or not (is_one or is_stacked or is_joined):
        raise DescantError(
            f"the input {port.name!r} must have samples of shape {show_shape(port.shape)} along "
            f"its first axis, and has the shape {show_shape(array.shape)}"
        )
    return array.reshape(-1, *port.shape)


@dataclass(frozen=True)
class Stream:
    samples: Mapping[str, Array]
    """For each input, with a first axis for the sample."""
    settings: Mapping[str, Array]
    """What is given once: parameters, and the first values of states."""
    count: int
    batch: int | None = None
    """The model's own first size, if the samples came joined along that axis."""

    @staticmethod
    def of(ports: Sequence[Port], data: Mapping[str, ArrayLike]) -> Stream:
        by_name, samples, settings, batch = {port.name: port for port in ports}, {}, {}, None
        data = without_labels(ports, data)
        if unknown := data.keys() - by_name.keys():
            raise DescantError(
                f"the model has no input {listing(sorted(unknown))}; "
                f"its inputs are {listing(by_name)}"
            )
        for name, given in data.items():
            port, array = by_name[name], _numbers(name, given)
            if port.role is Role.INPUT:
                samples[name] = _by_sample(port, array)
                batch = port.shape[0] if array.ndim == len(port.shape) > 1 else batch
            elif array.shape == port.shape or array.size == port.size == 1:
                settings[name] = array.reshape(port.shape)
            else:
                raise DescantError(
                    f"the {port.role} {name!r} is given once, and must have the shape "
                    f"{show_shape(port.shape)}, not {show_shape(array.shape)}"
                )
        counts = {name: len(array) for name, array in samples.items()}
        if len({*counts.values()}) > 1 or 0 in counts.values():
            found = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
            raise DescantError(f"it needs as many samples of each input: {found}")
        return Stream(samples, settings, max(counts.values(), default=1), batch)

    def sample(self, number: int) -> dict[str, Array]:
        return {name: array[number, ...] for name, array in self.samples.items()}

    def like_the_inputs(self, results: Array) -> Array:
        """Results that are stacked by sample, joined along the batch if the inputs were."""
        is_batched = results.ndim > 1 and results.shape[1] == self.batch
        return results.reshape(-1, *results.shape[2:]) if is_batched else results
