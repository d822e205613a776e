"""Lower to index notation, except the ops that have their own CPU kernel or are interpreted."""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import flow, graph, quant
from descant.dialects.cpu import schedule
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.schedule import has_arithmetic
from descant.dialects.dataflow import ConstantOp, ReduceOp
from descant.dialects.graph.elementwise import RoundProductOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.evaluate import can_evaluate
from descant.ir.quantized import FusedRows
from descant.ir.subscripts import Read, indices, linear_form
from descant.ir.tensor import Tensor, constant
from descant.ir.types import dtype_of, quantization_of, shape_of, uniform_of
from descant.passes.analysis.value_ranges import centred_range
from descant.passes.conversion.convert_graph_to_dataflow import LOWERINGS
from descant.passes.cpu.cpu_form_kernels import dissolve_kernels
from descant.passes.quantization.convert_quant_to_integer import lower_quantized
from descant.passes.rewriting.patterns import apply_patterns, check_legal, pattern
from descant.support.arrays import FLOAT32, FLOAT64, INT32, bit_width, convert, splat_value

_INTERPRETED = graph.ArgSortOp, graph.FourierOp, quant.EncodeRowsOp


def _stored(builder: Builder, value: SSAValue) -> Tensor:
    return Tensor(builder, value).apply(quant.StorageCastOp)


@pattern
def refuse_nan(op: quant.QuantizeOp, builder: Builder) -> Replacement:
    checked = Tensor(builder, op.input).apply(graph.RefuseNanOp)
    return op.on_integers(checked).apply(quant.StorageCastOp, quantization_of(op.result))


@pattern
def rescale_in_floats(op: quant.RescaleOp, builder: Builder) -> Replacement:
    """A float32 holds any integer of 24 bits, and those with more saturate anyway."""
    source, target, factor = uniform_of(op.input), uniform_of(op.result), op.factor()
    largest, zero = centred_range(op.input).magnitude, target.zero_point(len(op.shape))
    low, high, reach = target.lowest - zero, target.highest - zero, largest * factor.max() + 1
    if (
        max(source.storage.itemsize, target.storage.itemsize) > 4
        or min(largest, target.reach / factor.min() + 1) >= 2**24
        or not 2**-100 < factor.min() <= factor.max() < 2**64
        or (source.is_wide and any(source.zero_points))
        or (target.is_wide and (zero.any() or reach >= 2**22))
    ):
        return None
    x = _stored(builder, op.input).cast(INT32)
    x = (x - x.like(source.zero_point(x.rank))).cast(FLOAT32)
    x = x.apply(RoundProductOp, x.like(factor))
    may_saturate = low.max() > -reach or high.min() < reach
    whole = (x.clip(x.like(low), x.like(high)) if may_saturate else x).cast(INT32)
    return (whole + whole.like(zero)).cast(target.storage).apply(quant.StorageCastOp, target)


@pattern
def rescale_in_doubles(op: quant.RescaleOp, builder: Builder) -> Replacement:
    """A double's 53 bits hold the exact product of a 29-bit integer and a float32 factor."""
    source, target, factor = uniform_of(op.input), uniform_of(op.result), op.factor()
    steps = min(source.reach, target.reach / factor.min() + 1)
    if max(source.storage.itemsize, target.storage.itemsize) > 4 or steps >= 2**29:
        return None
    x = _stored(builder, op.input).cast(INT32).cast(FLOAT64)
    x = (x - x.like(source.zero_point(x.rank))) * x.like(factor)
    zero = target.zero_point(x.rank)
    if target.is_wide and zero.any():
        return None
    whole = x.clip(x.like(target.lowest - zero), x.like(target.highest - zero)).round().cast(INT32)
    return (whole + whole.like(zero)).cast(target.storage).apply(quant.StorageCastOp, target)


@pattern
def add_without_saturating(op: graph.AddOp, builder: Builder) -> Replacement:
    if not op.is_quantized():
        return None
    if sum(centred_range(x).magnitude for x in op.operands) > uniform_of(op.result).highest:
        return None
    total = _stored(builder, op.lhs) + _stored(builder, op.rhs)
    return total.apply(quant.StorageCastOp, uniform_of(op.result))


@pattern
def pool_over_padding(op: graph.MaxPoolOp, builder: Builder) -> Replacement:
    """Pad with the lowest number. TABLA's way, repeating the edge, takes a gather for each axis."""
    return op.padded_windows(Tensor(builder, op.input)).max(range(-len(op.window.kernel), 0))


@pattern
def multiply_out(op: graph.PowOp, builder: Builder) -> Replacement:
    """A small whole power, as in GELU, needs no call to the C library."""
    power = None if (known := known_value(op.rhs)) is None else splat_value(known)
    if op.dtype != FLOAT32 or power not in (2, 3, 4) or shape_of(op.lhs) != op.shape:
        return None
    x = Tensor(builder, op.lhs)
    return x.square() if power == 2 else x.square() * x if power == 3 else x.square().square()


@pattern
def widen_by_table(op: graph.CastOp, builder: Builder) -> Replacement:
    source = dtype_of(op.input)
    if has_arithmetic(source) or bit_width(source) != 8:
        return None
    table = constant(builder, convert(np.arange(256, dtype=np.uint8).view(source), FLOAT32))
    return table.gather(Tensor(builder, op.input).apply(graph.BitcastOp, np.uint8)).cast(op.dtype)


def _unpacked(read: Read, op: ContractOp, builder: Builder) -> Read:
    """Packed weights get an axis for each index again, so that they can be packed anew."""
    weights = known_value(read.tensor)
    if weights is None or all(map(linear_form, read.affine_subscripts)):
        return read
    used = sorted(read.used_indices())
    domain = tuple(size if n in used else 1 for n, size in enumerate(op.domain))
    dense = np.broadcast_to(read.gather(lambda _: weights, domain), domain)
    value = builder.emit(ConstantOp(dense.reshape([domain[n] for n in used])))
    return Read(value, tuple(indices(len(domain))[n] for n in used))


@pattern
def unpack(op: ContractOp, builder: Builder) -> Replacement:
    reads = (_unpacked(read, op, builder) for read in op.reads)
    wide = (replace(x, tensor=Tensor(builder, x.tensor).cast(op.dtype).value) for x in reads)
    return ReduceOp(op.shape, "sum", op.over, "mul", [*wide])


def _is_kept(op: Operation) -> bool:
    if isinstance(op, graph.SparseLengthsSumOp):
        return isinstance(quantization_of(op.table), FusedRows | None)
    if isinstance(op, quant.StorageCastOp):
        return all(
            _is_kept(use.operation)
            for use in op.result.uses
            if not isinstance(use.operation, quant.StorageCastOp)
        ) and any(isinstance(use.operation, graph.SparseLengthsSumOp) for use in op.result.uses)
    return isinstance(op, (*schedule.WITH_OWN_KERNEL, *_INTERPRETED))


def _is_legal(op: Operation) -> bool:
    """The interpreter runs a plug-in's op, if it has a meaning but no parts."""
    is_lowerable = op.dialect_name() in ("graph", "quant")
    return _is_kept(op) if is_lowerable else can_evaluate(op) or isinstance(op, flow.YieldOp)


@dataclass(frozen=True)
class ConvertGraphToCpu(ModulePass):
    name = "convert-graph-to-cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dissolve_kernels(op)
        # Kernels rely on a schedule to stay inside their buffers, so none is taken from a file.
        schedule.forget(op, *schedule.KEYS, schedule.TARGET)
        if any(isinstance(each, ContractOp) for each in op.walk()):
            apply_patterns(op, [unpack])
        if any(each.dialect_name() == "quant" for each in op.walk()):
            apply_patterns(op, [add_without_saturating], once=True)
            apply_patterns(
                op,
                [refuse_nan, rescale_in_floats, rescale_in_doubles, lower_quantized],
                keep=_is_kept,
            )
        lowerings = [pool_over_padding, multiply_out, widen_by_table, *LOWERINGS]
        check_legal(op, self.name, _is_legal, apply_patterns(op, lowerings, keep=_is_kept))
