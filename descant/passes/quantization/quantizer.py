"""Quantize a function.

A matrix multiplication or convolution leaves its exact sums in a 32-bit or 64-bit accumulator, and
they are rounded only when the next one needs them. So a bias, a residual sum and an activation
cost no precision, however they are spelt.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.dialects import graph, quant
from descant.dialects.flow import FlowOp, IfOp
from descant.dialects.graph.scaling import ADDS, KEEPS, MULTIPLIES
from descant.dialects.quant.casts import CastOp
from descant.ir.binding import symbols_of
from descant.ir.constants import known_value
from descant.ir.movement import is_rearrangement
from descant.ir.op import TensorOp, takes_or_gives_quantized
from descant.ir.origin import Origin, describe
from descant.ir.quantizable import QuantizableOp, real_operands
from descant.ir.quantized import FUSED_KINDS, Uniform
from descant.ir.signature import returned_values
from descant.ir.sizes import NeedsFixedSizes, at_most
from descant.ir.tensor import Tensor
from descant.ir.types import holds_floats, quantization_of, size_of, uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.quantization.conversion import Objection
from descant.passes.quantization.convolution_ends import convolution_ends
from descant.passes.quantization.elementwise_chains import ElementwiseChain, find_chains
from descant.passes.quantization.hazards import Hazards
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.products import Products, spare_steps
from descant.passes.quantization.range_notes import note_ranges, noted_ranges
from descant.passes.quantization.representations import NOT_PROFILED
from descant.passes.quantization.settings import Settings
from descant.passes.rewriting.bodies import as_function, values_in
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import InvalidOp, listing, warn

_MOST_CLASSES = 128
_MOST_SPREAD = 8
NEVER_TAKEN = "the sample data never takes its branch"


def _sizes_a_constant(op: object) -> bool:
    """Whether it slices or broadcasts a constant to an open size. No profile has the operand."""
    if not is_rearrangement(op) or not symbols_of(op):
        return False
    return constant_value(op.operands[0]) is not None


def _is_decoded(value: SSAValue) -> bool:
    """Whether it is a weight that is stored in blocks."""
    while is_rearrangement(op := value.owner):
        value = op.operands[0]
    return isinstance(op, quant.DequantizeOp) and op.blocks is not None


class Quantizer(Products):
    def __init__(
        self,
        function: FuncOp,
        histograms: Mapping[SSAValue, Histogram] | None,
        settings: Settings,
        objection: Objection,
        unsupported: Objection | None = None,
    ):
        """Without histograms, the model's own casts give the scales.

        `unsupported` says why the back end cannot run a quantized op.
        """
        noted = noted_ranges(function) if settings.integer_softmax else {}
        super().__init__(
            function, histograms or noted, settings, objection, has_profile=histograms is not None
        )
        self.unsupported = unsupported
        self.chains = find_chains(function, lambda op: not objection(op))
        self.hazards = Hazards(function, self.histograms, self.chains, self.gains, settings)
        roots = {chain.root for chain in self.chains.values() if chain.needs_table}
        is_bytes = self.has_profile and settings.precision != "int16"
        self._ends = (
            convolution_ends(function, self.histograms, roots) if is_bytes else set[SSAValue]()
        )
        self._with_noted_ranges: set[SSAValue] = set()

    def build(self) -> list[Tensor]:
        for op in self.old_ops():
            if isinstance(op, quant.DequantizeOp) and not op.blocks:
                self.exact[op.result] = self.copies[op.input]
            elif isinstance(op, quant.QuantizeOp) and op.input in self.exact and not op.blocks:
                rescaled = self.converted(op.input, uniform_of(op.result))
                self.copies[op.result] = self.named_after(op.result, rescaled)
            elif isinstance(op, FlowOp):
                self._convert_bodies(op)
            elif not self._convert(op):
                self.copy(op, [*map(self.as_it_was, op.operands)])
                self._note_ranges(op)
        results = [*map(self.as_it_was, returned_values(self.function))]
        live = {x.value for x in results}
        for op in reversed(self.builder.ops):
            live.update(op.operands if not live.isdisjoint(op.results) else ())
        for op, reason in self.outcomes.items():
            is_own = op.parent_op() is self.function
            if (
                reason
                and is_own
                and op.results
                and live.isdisjoint(self.copies[x].value for x in op.results)
            ):
                # A lookup table further on has taken its place.
                self.outcomes[op] = None
        return results

    def _note_ranges(self, op: Operation) -> None:
        is_protected = op in self.hazards.in_float or op in self.hazards.unrounded
        follows = not self._with_noted_ranges.isdisjoint(op.operands)
        if (
            self.has_profile
            and self.outcomes.get(op)
            and (is_protected or follows)
            and not self.objection(op)
        ):
            note_ranges(self.builder.ops[-1], op, self.histograms)
            self._with_noted_ranges.update(op.results)

    def _convert_bodies(self, op: FlowOp) -> None:
        """Floats go in and out of a body, and each is quantized as a function of its own."""
        self.copy(op, [*map(self.as_it_was, op.operands)])
        if reason := self.objection(op):
            self.outcomes[op] = reason
            return
        for old, region in zip(op.bodies, self.builder.ops[-1].regions, strict=True):
            pairs = zip(values_in(old), values_in(region.block), strict=True)
            known = {new: self.histograms[x] for x, new in pairs if x in self.histograms}
            if (
                self.has_profile
                and not known
                and not isinstance(op, IfOp)
                and any(map(holds_floats, old.args))
            ):
                raise NeedsFixedSizes(f"{describe(op)}: the profile has no range for its body")
            with as_function(region) as function:
                ranges = known if self.has_profile else None
                inner = Quantizer(function, ranges, self.settings, self.objection, self.unsupported)
                inner.names = self.names
                inner.run()
            for each, reason in inner.outcomes.items():
                self.outcomes[each] = (
                    NEVER_TAKEN if reason == NOT_PROFILED and not known else reason
                )

    def warn_of_missing_ranges(self) -> None:
        if missing := [op for op, outcome in self.outcomes.items() if outcome == NOT_PROFILED]:
            names = dict.fromkeys(Origin.of(op).node or op.name for op in missing)
            warn(f"the profile lacks a range for {listing(names)}, which stay float")
        if unused := [op for op, outcome in self.outcomes.items() if outcome == NEVER_TAKEN]:
            names = dict.fromkeys(Origin.of(op).node or op.name for op in unused)
            warn(f"the sample data never takes the branch of {listing(names)}, which stay float")

    def _convert(self, op: Operation) -> bool:
        if takes_or_gives_quantized(op) or not any(map(holds_floats, (*op.operands, *op.results))):
            return False
        if isinstance(op, graph.CastOp) and holds_floats(op.result):
            # It has no work of its own to do in integers.
            return False
        if not isinstance(op, TensorOp):
            self.outcomes[op] = f"{op.name} has no integer form"
            return False
        is_constant = constant_value(op.result) is not None or _sizes_a_constant(op)
        if is_constant and not any(operand in self.exact for operand in op.operands):
            return False
        first_new, self.against_rounding = len(self.builder.ops), self.hazards.unrounded.get(op)
        try:
            made = self.named_after(op.result, self._rounded_if_due(op, self._quantized(op)))
            self._check_support(self.builder.ops[first_new:])
        except (Refusal, InvalidOp) as reason:
            if not is_constant:
                self.outcomes[op] = str(reason)
            return False
        finally:
            self.against_rounding = None
        if not is_constant:
            self.outcomes[op] = None
        (self.copies if made.value.type == op.result.type else self.exact)[op.result] = made
        return True

    def _rounded_if_due(self, op: TensorOp, made: Tensor) -> Tensor:
        if op.result not in self._ends or op.result in self.gains or self.against_rounding:
            return made
        if not (isinstance(uniform := quantization_of(made.value), Uniform) and uniform.is_wide):
            return made
        uniform, seen = self.narrow_type(op.result), self.histograms[op.result]
        is_only_added = isinstance(op.result.get_user_of_unique_use(), graph.AddOp)
        if is_only_added and self.settings.calibration == "minmax" and seen.counts.any():
            # The user's calibration applies to the sum. Here the least squared error is best.
            uniform = replace(self.settings, calibration="mse").for_activation(seen)
        return made.apply(quant.RescaleOp, uniform)

    def _check_support(self, ops: Sequence[Operation]) -> None:
        """The casts between layers may be left to another device."""
        for op in (x for x in ops if x.operands and not isinstance(x, CastOp)):
            if self.unsupported is not None and (reason := self.unsupported(op)):
                raise Refusal(reason)

    def _quantized(self, op: TensorOp) -> Tensor:
        if reason := self.objection(op) or self.hazards.in_float.get(op):
            raise Refusal(reason)
        if any(map(_is_decoded, op.operands)):
            raise Refusal("its weights are in blocks already")
        if not (reals := real_operands(op)):
            raise Refusal("it reads no float32 tensor")
        if not isinstance(op, QuantizableOp):
            raise Refusal(f"{op.name} has no integer form")
        if not all(map(size_of, (*reals, op.result))):
            raise Refusal("it has no elements")
        if isinstance(op, graph.GatherOp | graph.SparseLengthsSumOp) and weight_name(reals[0]):
            table = known_value(reals[0])
            if table is not None and self.has_profile:
                return self._rows(op, table)
        if isinstance(op, graph.SoftmaxOp) and self.settings.integer_softmax:
            return self._softmax(op)
        chain = self.chains.get(op.result)
        if chain and chain.needs_table and op.dtype == FLOAT32 and self.is_at_hand(chain.root):
            return self._lookup(chain)
        if op.SCALING is None and not (chain and chain.needs_table):
            raise Refusal(f"{op.name} has no integer form")
        if op.SCALING is None or not (op.IS_CONTRACTION or all(map(self.is_at_hand, reals))):
            raise Refusal("an operand is a float, so integers would only add casts and noise")
        rules = {KEEPS: self._keeps, MULTIPLIES: self._multiplies, ADDS: self._adds}
        return rules.get(op.SCALING, self._by_own_rule)(op, reals)

    def _by_own_rule(self, op: QuantizableOp, reals: list[SSAValue]) -> Tensor:
        assert op.SCALING is not None
        usual = [self._usual_type(value) for value in reals]
        chosen = iter(op.SCALING.operand_types(op, usual))
        forms = (
            self.converted(x, next(chosen)) if x in reals else self.as_it_was(x)
            for x in op.operands
        )
        return op.applied_to(*forms)

    def _usual_type(self, value: SSAValue) -> Uniform:
        if (array := constant_value(value)) is None:
            return uniform_of(self.narrow(value).value)
        self.magnitude(value)
        return self.settings.for_weight(array, None)

    def _applied(self, op: QuantizableOp, forms: Mapping[SSAValue, Tensor]) -> Tensor:
        return op.applied_to(*(forms[x] if x in forms else self.as_it_was(x) for x in op.operands))

    def _keeps(self, op: QuantizableOp, reals: list[SSAValue]) -> Tensor:
        if len(reals) == 1:
            axis = uniform_of((form := self.any_form(reals[0])).value).axis
            if axis is None or op.moved_axis(axis) is not None:
                return self._applied(op, {reals[0]: form})
        # A clip keeps the accumulator's scales, in which its bound is as good as exact.
        if (
            self.has_profile
            and isinstance(op, graph.MaxOp | graph.MinOp)
            and (sums := self.exact.get(op.lhs)) is not None
            and (bound := self._in_scale_of(op, sums, op.rhs)) is not None
        ):
            return op.applied_to(sums, bound)
        is_exact = (
            isinstance(op, graph.ElementwiseOp) or op.dtype != FLOAT32 or self.against_rounding
        )
        if is_exact or self._has_uneven_parts(reals):
            target = self.common_wide_type(reals)
        else:
            target = self.narrow_type(op.result)
        return self._applied(op, {x: self.converted(x, target) for x in reals})

    def _has_uneven_parts(self, reals: list[SSAValue]) -> bool:
        """Whether operands, or the channels of an accumulator, are too unlike to share 8 bits."""
        variables = [x for x in reals if x in self.histograms]
        sizes = [size for x in reals if (size := self.magnitude(x))] if variables else []
        axes = {x: uniform_of(self.exact[x].value).axis for x in variables if x in self.exact}
        spread = max((self.histograms[x].spread(axis) for x, axis in axes.items()), default=1)
        return spread > _MOST_SPREAD**2 or max(sizes, default=0) > _MOST_SPREAD * min(
            sizes, default=0
        )

    def _adds(self, op: QuantizableOp, reals: list[SSAValue]) -> Tensor:
        for total, bias in reals, reals[::-1]:
            finer = self._exactly_times(total, np.ones(())) if spare_steps(total) > 1 else None
            sums = self.exact.get(total) if finer is None else finer
            if sums is not None and (form := self._in_scale_of(op, sums, bias)) is not None:
                return self._applied(op, {total: sums, bias: form})
        target = self.common_wide_type(reals, is_sum=True)
        return self._applied(op, {x: self.converted(x, target) for x in reals})

    def _in_scale_of(self, op: QuantizableOp, sums: Tensor, bias: SSAValue) -> Tensor | None:
        """A constant in the scale of an accumulator, if it fits there."""
        uniform, array = uniform_of(sums.value), constant_value(bias)
        if array is None or not uniform.is_wide or any(uniform.zero_points):
            return None
        if uniform.axis is not None and sums.shape != op.shape:
            return None
        scale = uniform.scale(len(op.shape))
        if uniform.axis is not None:
            shape = np.broadcast_shapes(array.shape, scale.shape, (1,) * len(op.shape))
            array = np.broadcast_to(array, shape)
        if not (np.abs(array) < scale.astype(float) * (uniform.highest // 2)).all():
            return None
        if self.settings.bias_precision == "int32" or op.SCALING is not ADDS:
            return self.stored(array, uniform, weight_name(bias))
        storage = np.dtype(self.settings.bias_precision)
        steps = max(np.abs(array / scale).max() / np.iinfo(storage).max, 1)
        short = Uniform.of(storage, np.multiply(uniform.scales, steps), 0, uniform.axis)
        return self.stored(array, short, weight_name(bias)).apply(quant.RescaleOp, uniform)

    def _lookup(self, chain: ElementwiseChain) -> Tensor:
        target = self.narrow_type(chain.ops[-1].result)
        if chain.root in self.exact and uniform_of(self.exact[chain.root].value).is_wide:
            kept = chain.varying_range(self.narrow_type(chain.root), target)
            x = self.converted(chain.root, self.settings.for_range(kept))
        else:
            x = self.narrow(chain.root)
        source = uniform_of(x.value)
        if source.axis is not None:
            raise Refusal("a lookup table needs one scale for the whole tensor")
        return x.apply(quant.LookupOp, self.stored(chain.table(source), target, None))

    def _softmax(self, op: graph.SoftmaxOp) -> Tensor:
        """Each step has a known range, so it needs no profile."""
        axis = op.axis.value.data
        if not at_most(count := op.shape[axis], _MOST_CLASSES):
            raise Refusal(f"8-bit exponentials are too coarse for {count} classes")

        def table(x: Tensor, scale: float, function: Callable[[Array], Array]) -> Tensor:
            source = Uniform.of(np.int16, scale)
            values = function(source.dequantize(np.arange(source.lowest, source.highest + 1)))
            fractions = self.stored(values, Uniform.of(np.uint8, 1 / 255), None)
            return x.apply(quant.RescaleOp, source).apply(quant.LookupOp, fractions)

        x = self.converted(op.input, self.common_wide_type([op.input]))
        powers = table(x - x.max(axis, keepdims=True), 2**-8, lambda d: np.exp(np.minimum(d, 0)))
        total = powers.sum(axis, keepdims=True)
        return powers * table(total, 1 / 255, lambda t: 1 / np.maximum(t, 1))

    def _rows(self, op: graph.GatherOp | graph.SparseLengthsSumOp, table: Array) -> Tensor:
        """An embedding table is stored in integers, and the rows that are read become floats."""
        source, kind = op.operands[0], self.settings.tables
        self.magnitude(source)
        if isinstance(op, graph.GatherOp) and (kind == "uniform" or op.axis.value.data):
            axis = None if op.moved_axis(table.ndim - 1) is None else table.ndim - 1
            codes = self.converted(source, self.settings.for_weight(table, axis))
            return self._applied(op, {source: codes}).apply(quant.DequantizeOp)
        if table.ndim != 2:
            raise Refusal("only a matrix can be stored as fused rows")
        fused = self.converted(source, FUSED_KINDS["ui8fused" if kind == "uniform" else kind])
        rows = self._applied(op, {source: fused})
        return rows.apply(quant.DecodeRowsOp) if isinstance(op, graph.GatherOp) else rows
