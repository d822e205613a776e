"""Lower to index notation, except the ops that have their own CPU kernel or are interpreted."""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from descant.dialects import flow, graph, quant
from descant.dialects.cpu import schedule
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.schedule import has_arithmetic
from descant.dialects.cpu.targets import TARGETS, TargetName
from descant.dialects.dataflow import ConstantOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.evaluate import can_evaluate
from descant.ir.quantized import FusedRows
from descant.ir.subscripts import Read, indices, linear_form
from descant.ir.tensor import Tensor, constant
from descant.ir.types import dtype_of, quantization_of, shape_of
from descant.passes.conversion.convert_graph_to_dataflow import LOWERINGS
from descant.passes.conversion.cpu_rescaling import clip_after_rescaling, shortcuts_for
from descant.passes.cpu.cpu_form_kernels import dissolve_kernels
from descant.passes.cpu.cpu_winograd import convolve_bytes
from descant.passes.quantization.convert_quant_to_integer import lower_quantized
from descant.passes.rewriting.patterns import apply_patterns, check_legal, pattern
from descant.support.arrays import FLOAT32, bit_width, convert, splat_value

_INTERPRETED = graph.ArgSortOp, graph.FourierOp, quant.EncodeRowsOp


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
def divide_once(op: graph.SoftmaxOp, builder: Builder) -> Replacement:
    """The sum is at least 1, so its reciprocal is as precise as it is."""
    if op.dtype != FLOAT32:
        return None
    x, axis = Tensor(builder, op.input), op.axis.value.data
    powers = (x - x.max(axis, keepdims=True)).exp()
    return powers * (1 / powers.sum(axis, keepdims=True))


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

    target: TargetName = "avx2"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dissolve_kernels(op)
        # Kernels rely on a schedule to stay inside their buffers, so none is taken from a file.
        schedule.forget(op, *schedule.KEYS, schedule.TARGET)
        if any(isinstance(each, ContractOp) for each in op.walk()):
            apply_patterns(op, [unpack])
        if any(each.dialect_name() == "quant" for each in op.walk()):
            apply_patterns(op, [clip_after_rescaling])
            # These targets multiply bytes no faster than 16-bit words.
            in_words = [convolve_bytes] if TARGETS[self.target].dot_sizes == (2,) else []
            apply_patterns(op, [*shortcuts_for(op), *in_words, lower_quantized], keep=_is_kept)
        lowerings = [pool_over_padding, multiply_out, divide_once, widen_by_table, *LOWERINGS]
        check_legal(op, self.name, _is_legal, apply_patterns(op, lowerings, keep=_is_kept))
