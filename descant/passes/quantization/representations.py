"""The forms of each value while a function is quantized: as a float, or in any scale."""

from abc import ABC
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from descant.dialects import quant
from descant.ir.quantized import FusedRows, Quantization, Uniform
from descant.ir.tensor import Tensor, constant
from descant.ir.types import uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.quantization.conversion import Conversion, Objection
from descant.passes.quantization.equalization import LEAST_SPREAD
from descant.passes.quantization.hazards import UNEVEN
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.settings import Settings
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import INT32, Array

NOT_PROFILED = "the profile has no range for it"
_USUAL_SPREAD = 64
"""The usual ratio of a tensor's largest channel to its smallest.

A greater one needs finer steps.
"""
_LARGEST = 1e30
"""Numbers beyond this stand for infinity, as in an attention mask."""


class Representations(Conversion, ABC):
    """Makes each representation once, when it is first asked for. `copies` has the old types."""

    def __init__(
        self,
        function: FuncOp,
        histograms: Mapping[SSAValue, Histogram],
        settings: Settings,
        objection: Objection,
    ):
        super().__init__(function, objection)
        self.histograms = histograms
        self.settings = settings
        self.exact: dict[SSAValue, Tensor] = {}
        """The floats that are now computed in integers, before they are rounded any further."""
        self.against_rounding: str | None = None
        """Why the op that is being converted must not round anything to a few bits."""
        self._narrow: dict[SSAValue, Tensor] = {}
        self._stored: dict[tuple[SSAValue, Quantization], Tensor] = {}

    def as_it_was(self, value: SSAValue) -> Tensor:
        if value not in self.copies:
            self.copies[value] = self.exact[value].apply(quant.DequantizeOp)
        return self.copies[value]

    def is_at_hand(self, value: SSAValue) -> bool:
        """Whether it is available in integers without a cast in the middle of the model."""
        is_input = isinstance(value, BlockArgument)
        return value in self.exact or is_input or constant_value(value) is not None

    def magnitude(self, value: SSAValue) -> float:
        if (array := constant_value(value)) is not None:
            found = float(np.abs(array).max(initial=0))
        elif (histogram := self.histograms.get(value)) is not None:
            found = histogram.magnitude
        else:
            uniform = uniform_of(self.any_form(value).value)
            found = uniform.reach * max(uniform.scales)
        if not found < _LARGEST:
            raise Refusal(f"an operand reaches {found:.3g}, which leaves no step for other numbers")
        return found

    def _is_even(self, value: SSAValue) -> bool:
        seen = self.histograms.get(value)
        return seen is not None and all(seen.spread(n) < LEAST_SPREAD for n in seen.channels)

    def narrow_type(self, value: SSAValue) -> Uniform:
        if self.against_rounding and not (self.against_rounding == UNEVEN and self._is_even(value)):
            raise Refusal(self.against_rounding)
        if value in self.histograms:
            self.magnitude(value)
            return self.settings.for_activation(self.histograms[value])
        # A model that was imported with casts gives the type in its own quantize op.
        for user in (use.operation for use in value.uses):
            if (
                isinstance(user, quant.QuantizeOp)
                and not user.blocks
                and uniform_of(user.result).axis is None
            ):
                return uniform_of(user.result)
        raise Refusal(NOT_PROFILED)

    def narrow(self, value: SSAValue) -> Tensor:
        """The value in the 8-bit or 16-bit type of activations."""
        exact = self.exact.get(value)
        if exact is not None and not uniform_of(exact.value).is_wide:
            return exact
        if value not in self._narrow or self.against_rounding:
            op = quant.QuantizeOp if exact is None else quant.RescaleOp
            source = self.copies[value] if exact is None else exact
            self._narrow[value] = source.apply(op, self.narrow_type(value))
        return self._narrow[value]

    def any_form(self, value: SSAValue) -> Tensor:
        return self.exact[value] if value in self.exact else self.narrow(value)

    def stored(self, array: Array, quantization: Uniform | FusedRows, name: str | None) -> Tensor:
        is_fused = isinstance(quantization, FusedRows)
        codes = quantization.encode(array) if is_fused else quantization.quantize(array)
        plain = constant(self.builder, codes) if name is None else self.weight(codes, f"{name}.q")
        return plain.apply(quant.StorageCastOp, quantization)

    def converted(self, value: SSAValue, target: Uniform | FusedRows) -> Tensor:
        if (value, target) not in self._stored:
            if (array := constant_value(value)) is not None:
                made = self.stored(array, target, weight_name(value))
            else:
                made = self.any_form(value).apply(quant.RescaleOp, target)
            self._stored[value, target] = made
        return self._stored[value, target]

    def common_wide_type(self, values: Sequence[SSAValue], *, is_sum: bool = False) -> Uniform:
        """A scale in which the values can be added, with seven bits of headroom."""
        variables = [value for value in values if constant_value(value) is None]
        if not variables:
            raise Refusal("it reads only constants")
        types = [uniform_of(self.any_form(value).value) for value in variables]
        unbounded = {
            value: max(uniform.scales)
            for value, uniform in zip(variables, types, strict=True)
            if uniform.is_wide and value not in self.histograms
        }
        sizes = {value: self.magnitude(value) for value in values if value not in unbounded}
        needed = max([max(sizes.values(), default=0) / 2**24, *unbounded.values()])
        finest = min(min(uniform.scales) for uniform in types)
        if needed <= finest / 1024:
            # Every factor is then so large that a plain multiplication serves.
            return Uniform.of(INT32, finest / 1024)
        least = min(filter(None, map(sizes.get, variables)), default=0)
        # A bias that is large everywhere drowns the rest in floats too. A mask is zero in places.
        biases = [array for value in values if (array := constant_value(value)) is not None]
        is_drowned = is_sum and any(np.abs(array).min() > needed * 256 for array in biases)
        if 0 < least < needed * 256 and not is_drowned:
            raise Refusal("one operand is so large that it leaves no step for the other")
        levels = 256 ** (np.dtype(self.settings.precision).itemsize + 1)
        seen = (self.histograms[x] for x in variables if x in self.histograms)
        spread = max((each.spread(axis) for each in seen for axis in each.channels), default=1)
        levels *= max(spread / _USUAL_SPREAD, 1)
        return Uniform.of(INT32, needed if unbounded else max(needed, least / levels))
