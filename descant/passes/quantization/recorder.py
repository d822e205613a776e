"""Running a function on sample data, and keeping only a histogram of each tensor."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.ir.evaluate import Evaluator
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.profile_keys import TensorKeys
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import DescantError


class Recorder:
    def __init__(self, bins: int):
        self.bins = bins
        self.tensors: dict[str, Histogram] = {}
        self.glow_keys: dict[str, str] = {}

    def record(self, function: FuncOp, keys: TensorKeys, arrays: Sequence[Array]) -> None:
        def observe(value: SSAValue, array: Array) -> None:
            if value not in keys or not array.size:
                return
            name = keys[value].current
            self.glow_keys.setdefault(name, keys[value].glow)
            if np.isnan(array).any():
                raise DescantError(f"{name!r} holds NaN, which no scale can cover")
            if value in function.args and np.isinf(array).any():
                raise DescantError(f"{name!r} holds an infinity, which no scale can cover")
            # A mask may make infinities on purpose. Such a range cannot be quantized.
            array = np.clip(array, np.finfo(FLOAT32).min, np.finfo(FLOAT32).max)
            seen = self.tensors.get(name)
            self.tensors[name] = seen.extended(array) if seen else Histogram.of(array, self.bins)

        for argument, array in zip(function.args, arrays, strict=True):
            observe(argument, array)
        Evaluator.of(function)(*arrays, observe=observe)
