"""Quantize a function.

A matrix multiplication or convolution leaves its exact sums in a 32-bit or 64-bit accumulator, and
they are rounded only when the next one needs them. So a bias, a residual sum and an activation
cost no precision, however they are spelt.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import graph, quant
from descant.dialects.flow import FlowOp, IfOp
from descant.dialects.graph.scaling import ADDS, KEEPS, MULTIPLIES
from descant.ir.binding import symbols_of
from descant.ir.constants import known_value
from descant.ir.context import new_context
from descant.ir.movement import is_rearrangement
from descant.ir.op import TensorOp, takes_or_gives_quantized
from descant.ir.origin import Origin, describe
from descant.ir.quantizable import QuantizableOp, real_operands
from descant.ir.quantized import FUSED_KINDS, Uniform
from descant.ir.signature import returned_values
from descant.ir.sizes import NeedsFixedSizes, at_most
from descant.ir.tensor import Tensor
from descant.ir.types import holds_floats, shape_of, size_of, uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.optimization.graph_fold_affine import GraphFoldAffine
from descant.passes.partitioning.merging import merged_main
from descant.passes.quantization.elementwise_chains import ElementwiseChain, find_chains
from descant.passes.quantization.hazards import find_hazards
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.preparation import check_graph_level, expect_graph, prepare
from descant.passes.quantization.profile import Profile, read_profile
from descant.passes.quantization.profile_lookup import check_fingerprint, find_histograms
from descant.passes.quantization.representations import NOT_PROFILED, Representations
from descant.passes.quantization.settings import Calibration, Precision, Schema, Settings, Tables
from descant.passes.rewriting.bodies import as_function, values_in
from descant.passes.rewriting.patterns import Refusal
from descant.passes.rewriting.selection import selector
from descant.support.arrays import FLOAT32, Array, splat_value
from descant.support.errors import InvalidOp, listing, warn

_MOST_CLASSES = 128
NEVER_TAKEN = "the sample data never takes its branch"


def _sizes_a_constant(op: object) -> bool:
    """As a slice of a table does, or a broadcast, to an open size. No profile has the operand."""
    if not is_rearrangement(op) or not symbols_of(op):
        return False
    return constant_value(op.operands[0]) is not None


class Quantizer(Representations):
    def __init__(
        self,
        function: FuncOp,
        histograms: Mapping[SSAValue, Histogram] | None,
        settings: Settings,
        outer: "Quantizer | None" = None,
    ):
        super().__init__(function, histograms or {}, settings)
        self.has_profile = histograms is not None
        self.is_skipped: Callable[[Operation], bool] = (
            selector(function, settings.skip) if outer is None else outer.is_skipped
        )
        self.names = self.names if outer is None else outer.names
        self.chains = find_chains(function, lambda op: not self.is_skipped(op))
        self.hazards = find_hazards(function, self.histograms, self.chains)
        self.outcomes: dict[Operation, str | None] = {}
        """For each op on floats: why it stays as it is, or None if it is quantized."""

    def run(self) -> None:
        self.finish(self.build())

    def build(self) -> list[Tensor]:
        """Make the new ops and results, and leave the old function as it is."""
        for op in self.old_ops():
            if isinstance(op, quant.DequantizeOp):
                self.exact[op.result] = self.copies[op.input]
            elif isinstance(op, quant.QuantizeOp) and op.input in self.exact:
                rescaled = self.converted(op.input, uniform_of(op.result))
                self.copies[op.result] = self.named_after(op.result, rescaled)
            elif isinstance(op, FlowOp):
                self._convert_bodies(op)
            elif not self._convert(op):
                self.copy(op, [*map(self.as_it_was, op.operands)])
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

    def _convert_bodies(self, op: FlowOp) -> None:
        """Floats go in and out of a body, and each is quantized as a function of its own."""
        self.copy(op, [*map(self.as_it_was, op.operands)])
        if self.is_skipped(op):
            self.outcomes[op] = "it is on the list to skip"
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
                inner = Quantizer(
                    function, known if self.has_profile else None, self.settings, self
                )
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
        if not isinstance(op, TensorOp):
            self.outcomes[op] = f"{op.name} has no integer form"
            return False
        is_constant = constant_value(op.result) is not None or _sizes_a_constant(op)
        if is_constant and not any(operand in self.exact for operand in op.operands):
            return False
        try:
            made = self.named_after(op.result, self._quantized(op))
        except (Refusal, InvalidOp) as reason:
            if not is_constant:
                self.outcomes[op] = str(reason)
            return False
        if not is_constant:
            self.outcomes[op] = None
        (self.copies if made.value.type == op.result.type else self.exact)[op.result] = made
        return True

    def _quantized(self, op: TensorOp) -> Tensor:
        if self.is_skipped(op):
            raise Refusal("it is on the list to skip")
        if op in self.hazards:
            raise Refusal(self.hazards[op])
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
        if isinstance(op, graph.ElementwiseOp) or op.dtype != FLOAT32:
            target = self.common_wide_type(reals)
        else:
            target = self.narrow_type(op.result)
        return self._applied(op, {x: self.converted(x, target) for x in reals})

    def _adds(self, op: QuantizableOp, reals: list[SSAValue]) -> Tensor:
        for total, bias in reals, reals[::-1]:
            if total in self.exact and (form := self._bias(op, total, bias)) is not None:
                return self._applied(op, {total: self.exact[total], bias: form})
        target = self.common_wide_type(reals, is_sum=True)
        return self._applied(op, {x: self.converted(x, target) for x in reals})

    def _bias(self, op: QuantizableOp, total: SSAValue, bias: SSAValue) -> Tensor | None:
        """A constant in the scale of an accumulator, if it fits there."""
        uniform, array = uniform_of(self.exact[total].value), constant_value(bias)
        if array is None or not uniform.is_wide or any(uniform.zero_points):
            return None
        if uniform.axis is not None and shape_of(total) != op.shape:
            return None
        scale = uniform.scale(len(op.shape))
        if uniform.axis is not None:
            shape = np.broadcast_shapes(array.shape, scale.shape, (1,) * len(op.shape))
            array = np.broadcast_to(array, shape)
        if not (np.abs(array) < scale.astype(float) * (uniform.highest // 2)).all():
            return None
        return self.stored(array, uniform, weight_name(bias))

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
        return op.applied_to(*(self._factor(op, n) for n in range(len(reals))))

    def _reinterpreted(self, form: Tensor, factor: float) -> Tensor:
        """Multiplying by a positive number only changes the scale."""
        old = uniform_of(form.value)
        new = Uniform.of(old.storage, np.multiply(old.scales, factor), old.zero_points, old.axis)
        return form.apply(quant.StorageCastOp).apply(quant.StorageCastOp, new)

    def _factor(self, op: QuantizableOp, position: int) -> Tensor:
        value = op.operands[position]
        if value in self.exact or (array := constant_value(value)) is None:
            return self.narrow(value)
        self.magnitude(value)
        axes = [n for n, size in enumerate(array.shape) if size > 1]
        axes = [n for n in axes if op.channel_axis(position, n) is not None]
        is_summed = any(isinstance(use.operation, graph.ReduceSumOp) for use in op.result.uses)
        axis = axes[-1] if axes and not is_summed else None
        return self.converted(value, self.settings.for_weight(array, axis))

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


def profiled(module: ModuleOp, profile: Profile, settings: Settings) -> Quantizer:
    """Fold the module as it was folded for the profile, and get ready to quantize it."""
    expect_graph(module)
    function = merged_main(module, ConvertGraphToQuant.name)
    check_fingerprint(module, profile)
    prepare(module, ConvertGraphToQuant.name)
    GraphFoldAffine().apply(new_context(), module)
    return Quantizer(function, find_histograms(function, profile), settings)


@dataclass(frozen=True)
class ConvertGraphToQuant(ModulePass):
    """Without a profile, only ops between the model's own casts are turned to integers."""

    name = "convert-graph-to-quant"

    profile: str | None = None
    precision: Precision = "int8"
    schema: Schema = "asymmetric"
    calibration: Calibration = "minmax"
    percentile: float = Settings.percentile
    per_channel: bool = True
    tables: Tables = "uniform"
    skip: tuple[str, ...] = ()
    integer_softmax: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        settings = Settings(**{key: x for key, x in vars(self).items() if key != "profile"})
        if self.profile is None:
            Quantizer(merged_main(op, self.name), None, settings).run()
        else:
            (quantizer := profiled(op, read_profile(self.profile), settings)).run()
            quantizer.warn_of_missing_ranges()
        check_graph_level(op, self.name)
