"""Make a model stand alone, and expand the ops for which `linalg` has nothing.

Weights that are arguments become constants, and ports with a scale take and give real numbers. The
defaults of the remaining arguments are the results of a second function, `@defaults`.
"""

from dataclasses import dataclass, replace
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from descant.dialects import graph, quant, size
from descant.ir.builder import Builder, Replacement
from descant.ir.signature import (
    Port,
    Role,
    Signature,
    body_ops,
    main_function,
    make_module,
    returned_values,
)
from descant.ir.tensor import Tensor, constant, iota, make
from descant.ir.types import shape_of, tensor_type
from descant.passes.conversion.convert_graph_to_cpu import multiply_out, pool_over_padding
from descant.passes.partitioning.merging import merged_main
from descant.passes.quantization.convert_quant_to_integer import lower_quantized
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import BOOL, FLOAT32, INT32, INT64, kind_of


def _in_real_numbers(port: Port) -> Port:
    if (uniform := port.quantized) is None:
        return port
    default = None if port.default is None else uniform.dequantize(port.default)
    return replace(port, dtype=FLOAT32, default=default, example=None, quantized=None)


def _is_built_in(port: Port, signature: Signature) -> bool:
    is_updated = any(each.updates == port.name for each in signature.results)
    return port.default is not None and port.role is not Role.PARAM and not is_updated


def standing_alone(signature: Signature) -> Signature:
    """The ports that `main` has after this pass."""
    arguments = (port for port in signature.arguments if not _is_built_in(port, signature))
    return Signature(*((*map(_in_real_numbers, x),) for x in (arguments, signature.results)))


def _close_ports(function: FuncOp) -> FuncOp:
    signature = Signature.of(function)
    closed, builder = standing_alone(signature), Builder()
    block = Block(arg_types=[tensor_type(port.shape, port.dtype) for port in closed.arguments])
    given = (Tensor(builder, argument) for argument in block.args)

    def taken(port: Port) -> SSAValue:
        if _is_built_in(port, signature) and port.default is not None:
            return builder.emit(graph.ConstantOp(port.default, port.name))
        if port.quantized is None:
            return next(given).value
        stored = next(given).apply(quant.QuantizeOp, port.quantized).apply(quant.StorageCastOp)
        return stored.cast(port.dtype).value

    def returned(x: Tensor, port: Port) -> SSAValue:
        if (uniform := port.quantized) is None:
            return x.value
        return (
            x.cast(uniform.storage)
            .apply(quant.StorageCastOp, uniform)
            .apply(quant.DequantizeOp)
            .value
        )

    values = dict[SSAValue, SSAValue](
        zip(function.args, map(taken, signature.arguments), strict=True)
    )
    for op in body_ops(function):
        builder.insert(op.clone(values)).location = op.location
    results = (Tensor(builder, values[x]) for x in returned_values(function))
    outputs = [*map(returned, results, signature.results)]
    block.add_ops(builder.ops)
    (new := main_function(make_module(block, closed, outputs))).detach()
    Rewriter.replace_op(function, new)
    return new


def _defaults(function: FuncOp) -> FuncOp | None:
    builder, ports = Builder(), Signature.of(function).arguments
    if not (values := [constant(builder, x.default).value for x in ports if x.default is not None]):
        return None
    body = Region(Block([*builder.ops, ReturnOp(*values)]))
    return FuncOp("defaults", ([], [x.type for x in values]), body)


def _first_in_order(x: Tensor, count: int, *, descending: bool) -> Tensor:
    """The positions that sort the last axis. Each element counts those that go before it."""
    x = x.cast(INT32) if x.dtype == BOOL else x
    places, own, other = iota(x.builder, x.shape[-1]), x.unsqueeze(-1), x.unsqueeze(-2)
    low, high = (own, other) if descending else (other, own)
    is_before, is_tied = low < high, low.equal(high)
    if kind_of(x.dtype) == "f":
        low_is_nan, high_is_nan = low.not_equal(low), high.not_equal(high)
        is_before |= high_is_nan & ~low_is_nan
        is_tied |= high_is_nan & low_is_nan
    ranks = (is_before | (is_tied & (places < places.unsqueeze(-1)))).cast(INT64).sum(-1)
    is_there = ranks.unsqueeze(-2).equal(iota(x.builder, count).unsqueeze(-1))
    return is_there.select(places, 0).sum(-1)


@pattern
def sort_by_counting(op: graph.ArgSortOp, builder: Builder) -> Replacement:
    return _first_in_order(Tensor(builder, op.input), op.shape[-1], descending=False)


@pattern
def top_k_by_counting(op: graph.TopKOp, builder: Builder) -> Replacement:
    x, (*rows, length) = Tensor(builder, op.input), shape_of(op.input)
    places = _first_in_order(x, op.k.value.data, descending=bool(op.largest.value.data))
    starts = iota(builder, prod(rows)).reshape([*rows, 1]) * length
    return x.reshape([x.size]).gather(starts + places), places


@pattern
def find_by_counting(op: size.NonZeroOp, builder: Builder) -> Replacement:
    """Lower NonZero: result n is the count of positions whose running total is at most n."""
    x = Tensor(builder, op.inputs[0])
    found = x.reshape([x.size]).cast(BOOL).cast(INT64)
    builder.insert(make("size.bind", found.sum(), *op.defined_symbols()))
    numbers = iota(builder, shape_of(op.outputs[0])[0])
    return (found.cumsum(0) <= numbers.unsqueeze(-1)).cast(INT64).sum(-1)


@dataclass(frozen=True)
class PrepareForLinalg(ModulePass):
    name = "prepare-for-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = _close_ports(merged_main(op, self.name))
        for other in [x for x in op.ops if isinstance(x, FuncOp) and x is not function]:
            Rewriter.erase_op(other)
        if (defaults := _defaults(function)) is not None:
            op.body.block.add_op(defaults)
        apply_patterns(op, [lower_quantized])
        searches = sort_by_counting, top_k_by_counting, find_by_counting
        apply_patterns(op, [*searches, pool_over_padding, multiply_out])
