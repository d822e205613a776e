"""Running a function on sample data, and keeping only a histogram of each tensor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.dialects import graph
from descant.ir.evaluate import Evaluator
from descant.ir.signature import returned_values
from descant.ir.types import shape_of
from descant.passes.quantization.histogram import Histogram, channel_axes
from descant.passes.quantization.profile_keys import TensorKeys
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import DescantError

_LARGEST = np.finfo(FLOAT32).max


class Recorder:
    def __init__(self, bins: int):
        self.bins = bins
        self.glow_keys: dict[str, str] = {}
        self._histograms: dict[str, Histogram] = {}
        self._channels: dict[str, dict[int, Array]] = {}

    @property
    def tensors(self) -> dict[str, Histogram]:
        return {k: replace(x, channels=self._channels[k]) for k, x in self._histograms.items()}

    def record(self, function: FuncOp, keys: TensorKeys, arrays: Sequence[Array]) -> None:
        """A model may mask NaN and infinities. Such a tensor's range keeps it in float."""
        faults: list[str] = []
        results = {*returned_values(function)}

        def observe(value: SSAValue, array: Array) -> None:
            if value not in keys or not array.size:
                return
            name = keys[value].current
            self.glow_keys.setdefault(name, keys[value].glow)
            if not np.isfinite([array.min(), array.max()]).all():
                has_nan, is_input = np.isnan(array).any(), value in function.args
                if has_nan or is_input:
                    faults.append(f"{name!r} holds {'NaN' if has_nan else 'an infinity'}")
                users = [use.operation for use in value.uses]
                is_ranked = has_nan and any(isinstance(op, graph.PositionOp) for op in users)
                is_factor = is_input and any(getattr(op, "IS_CONTRACTION", False) for op in users)
                if faults and (value in results or is_ranked or is_factor):
                    raise DescantError(f"{faults[0]}, which no scale can cover")
                array = np.nan_to_num(array, nan=_LARGEST)
            self._add(name, array, channel_axes(shape_of(value)))

        for argument, array in zip(function.args, arrays, strict=True):
            observe(argument, array)
        Evaluator.of(function)(*arrays, observe=observe)

    def _add(self, name: str, array: Array, axes: Sequence[int]) -> None:
        seen, sizes = self._histograms.get(name), np.abs(array)
        self._histograms[name] = seen.extended(array) if seen else Histogram.of(array, self.bins)
        new = {n: sizes.max(tuple(x for x in range(array.ndim) if x != n)) for n in axes}
        old = self._channels.get(name, new)
        self._channels[name] = {
            n: np.maximum(x, old[n]) for n, x in new.items() if n in old and len(old[n]) == len(x)
        }
