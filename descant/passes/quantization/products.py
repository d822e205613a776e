"""How the factors of matrix multiplications, convolutions and other products are rounded."""

from abc import ABC
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.dialects import graph, quant
from descant.ir.constants import known_value
from descant.ir.movement import is_rearrangement
from descant.ir.quantizable import QuantizableOp
from descant.ir.quantized import Uniform
from descant.ir.tensor import Tensor
from descant.ir.types import shape_of, uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.quantization.balanced_rounding import balanced
from descant.passes.quantization.conversion import Objection
from descant.passes.quantization.equalization import gains_for, summed_axes
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.representations import Representations
from descant.passes.quantization.settings import Settings
from descant.support.arrays import FLOAT32, Array, splat_value

_BIAS_STEPS = 2.0**23
"""The most quantization steps of a bias.

A sum with it is then usually exact in float32, where rescaling is fastest.
"""


def spare_steps(value: SSAValue) -> int:
    """The factor by which the weights of the value's matmul or convolution fall short of 8 bits."""
    if not isinstance(value.owner, graph.MatMulOp | graph.ConvOp):
        return 1
    source = value.owner.operands[1].owner
    while is_rearrangement(source):
        source = source.operands[0].owner
    codes = constant_value(source.input) if isinstance(source, quant.DequantizeOp) else None
    largest = 64 if codes is None else int(np.abs(codes, dtype=int).max(initial=1))
    return max(64 // largest, 1)


class Products(Representations, ABC):
    def __init__(
        self,
        function: FuncOp,
        histograms: Mapping[SSAValue, Histogram],
        settings: Settings,
        objection: Objection,
        *,
        has_profile: bool,
    ):
        super().__init__(function, histograms, settings, objection)
        self.has_profile = has_profile
        self.gains = self._input_gains()
        """The gain of each channel, for the inputs whose channels are equalized."""
        self._equalized: dict[SSAValue, Tensor] = {}

    def _input_gains(self) -> dict[SSAValue, Array]:
        if not self.settings.per_channel or self.settings.schema == "symmetric_with_power2_scale":
            return {}
        products: dict[SSAValue, list[Operation]] = defaultdict(list)
        for op in self.function.body.ops:
            if (
                summed_axes(op)
                and not self.objection(op)
                and known_value(op.operands[1]) is not None
            ):
                products[op.operands[0]].append(op)
        alike = {x: ops for x, ops in products.items() if len({*map(type, ops)}) == 1}
        found = {x: gains_for(x, ops, self.histograms) for x, ops in alike.items()}
        return {x: gains for x, gains in found.items() if gains is not None}

    def _multiplies(self, op: QuantizableOp, reals: list[SSAValue]) -> Tensor:
        if isinstance(op, graph.ReduceSumOp):
            uniform = uniform_of((form := self.any_form(op.input)).value)
            fits = uniform.axis is None and uniform.storage.itemsize < 8
            return op.applied_to(form if fits else self.narrow(op.input))
        if isinstance(op, graph.MulOp):
            for x, other in reals, reals[::-1]:
                factor = None if (array := constant_value(other)) is None else splat_value(array)
                if factor is not None and factor > 0 and shape_of(x) == op.shape:
                    return self._reinterpreted(self.any_form(x), float(factor))
                if (
                    array is not None
                    and shape_of(x) == op.shape
                    and (made := self._exactly_times(x, array)) is not None
                ):
                    return made
        if (
            (axes := summed_axes(op))
            and reals[0] in self.gains
            and known_value(reals[1]) is not None
        ):
            return self._equalized_product(op, *axes)
        first = self._factor(op, 0)
        return op.applied_to(first, *(self._factor(op, n, first) for n in range(1, len(reals))))

    def _equalized_product(self, op: QuantizableOp, axis: int, weights_axis: int) -> Tensor:
        """The input is rounded with a scale for each channel, and then read as if it had one."""
        value, gains, array = (
            op.operands[0],
            self.gains[op.operands[0]],
            known_value(op.operands[1]),
        )
        if value not in self._equalized:
            seen = self.histograms[value]
            shrink = (np.where(x := seen.channels[axis], x, x.max()) / gains).max() / seen.magnitude
            low, high = (
                seen.magnitude * shrink * bool(end) for end in (min(seen.low, 0), max(seen.high, 0))
            )
            common = self.settings.for_range((-low, high))
            each = Uniform.of(common.storage, common.scales[0] * gains, common.zero_points, axis)
            exact = self.exact.get(value)
            if exact is not None and uniform_of(exact.value).axis in (None, axis):
                rounded = exact.apply(quant.RescaleOp, each)
            else:
                rounded = self.as_it_was(value).apply(quant.QuantizeOp, each)
            self._equalized[value] = rounded.apply(quant.StorageCastOp).apply(
                quant.StorageCastOp, common
            )
        assert array is not None
        x = self._equalized[value]
        array = (array * gains.reshape(-1, *[1] * (array.ndim - weights_axis - 1))).astype(FLOAT32)
        uniform = self._weight_type(op, 1, array, x)
        return op.applied_to(x, self.stored(array, uniform, weight_name(op.operands[1])))

    def _exactly_times(self, value: SSAValue, factors: Array) -> Tensor | None:
        """Sums times a number for each channel, in a model that has no profile to round them by.

        The sizes go into the scales. Few-bit sums also get finer steps, for the bias that follows.
        """
        sums = self.exact.get(value)
        if self.has_profile or sums is None or not uniform_of(sums.value).is_wide:
            return None
        factors = factors.reshape((1,) * (sums.rank - factors.ndim) + factors.shape)
        axes, steps = [n for n, size in enumerate(factors.shape) if size > 1], spare_steps(value)
        if len(axes) > 1:
            return None
        uniform = Uniform.of(
            np.int8, np.where(factors, np.abs(factors), 1) / steps, 0, next(iter(axes), None)
        )
        product = self.stored(factors, uniform, None) * sums
        # The codes are so small that the product fits where the sums did.
        storage = uniform_of(sums.value).storage
        return product.apply(quant.RescaleOp, replace(uniform_of(product.value), storage=storage))

    def _reinterpreted(self, form: Tensor, factor: float) -> Tensor:
        """Multiplying by a positive number only changes the scale."""
        old = uniform_of(form.value)
        new = Uniform.of(old.storage, np.multiply(old.scales, factor), old.zero_points, old.axis)
        return form.apply(quant.StorageCastOp).apply(quant.StorageCastOp, new)

    def _factor(self, op: QuantizableOp, position: int, other: Tensor | None = None) -> Tensor:
        value = op.operands[position]
        if value in self.exact or (array := constant_value(value)) is None:
            return self.narrow(value)
        self.magnitude(value)
        uniform = self._weight_type(op, position, array, other)
        if position == 1 and value.has_one_use() and (axes := self._axes_of_like_inputs(op)):
            return self.stored(balanced(array, uniform, *axes), uniform, weight_name(value))
        return self.converted(value, uniform)

    def _axes_of_like_inputs(self, op: QuantizableOp) -> tuple[int, int] | None:
        """The range of the weights' axes along which their rounding errors should cancel."""
        seen, shape = self.histograms.get(op.operands[0]), shape_of(op.operands[1])
        if isinstance(op, graph.ConvOp) and max(shape[2:], default=1) > 1:
            return 2, len(shape)
        axes = summed_axes(op) if seen is not None and seen.low >= 0 else None
        return axes and (axes[1], axes[1] + 1)

    def _weight_type(
        self, op: QuantizableOp, position: int, array: Array, other: Tensor | None
    ) -> Uniform:
        axes = [n for n, size in enumerate(array.shape) if size > 1]
        axes = [n for n in axes if op.channel_axis(position, n) is not None]
        users = [use.operation for use in op.result.uses]
        if not axes or any(isinstance(user, graph.ReduceSumOp) for user in users):
            return self.settings.for_weight(array, None)
        biases = (
            constant_value(x)
            for user in users
            if isinstance(user, graph.AddOp)
            for x in user.operands
        )
        least = np.zeros(array.shape[axes[-1]])
        for bias in (np.abs(x).reshape(-1) for x in biases if x is not None and x.size):
            step = 1 if other is None else min(uniform_of(other.value).scales)
            least = np.fmax(
                least, (bias if len(bias) == len(least) else bias.max()) / (step * _BIAS_STEPS)
            )
        return self.settings.for_weight(array, axes[-1], least)
