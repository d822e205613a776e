"""Give a quantized model the types with which ONNX runtimes are fast and right.

An x86 processor without the vector neural network instructions (VNNI) multiplies unsigned by signed
bytes with an instruction that saturates, and two unsigned bytes exactly. So bytes become unsigned.
"""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import region_dce

from descant.dialects import graph, quant
from descant.dialects.quant.blocks import PackedMatrix
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.quantized import Uniform
from descant.ir.quantized_types import quantized_type
from descant.ir.sub_channel import SubChannel
from descant.ir.tensor import Tensor
from descant.ir.types import quantization_of, shape_of, uniform_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import INT32, Array

_SIGNED, _UNSIGNED = np.dtype(np.int8), np.dtype(np.uint8)
_LARGEST_SAFE_WEIGHT = 64
"""Two products of this and 255 still fit in 16 bits."""


def _stored_constant(
    builder: Builder, like: SSAValue, codes: Array, quantization: Uniform | SubChannel
) -> Tensor:
    plain = builder.emit(graph.ConstantOp(np.asarray(codes), weight_name(like)))
    return Tensor(builder, plain).apply(quant.StorageCastOp, quantization)


@pattern
def _transpose_weights(op: graph.TransposeOp, builder: Builder) -> Replacement:
    """Fold a transpose into the weight, as runtimes need the cast right before the matmul."""
    order, cast = op.perm.get_values(), op.input.owner
    if not isinstance(cast, quant.DequantizeOp):
        return None
    if (matrix := PackedMatrix.behind(op.input)) is not None:
        old = matrix.blocks
        arrays = (each.array.transpose(order) for each in (old.scales, old.zero_points))
        sizes = {order.index(0): 1, order.index(1): matrix.block_size}
        codes, new = matrix.codes().view(old.storage), SubChannel.of(old.storage, sizes, *arrays)
    elif not cast.blocks and (codes := constant_value(cast.input)) is not None:
        axis = (uniform := uniform_of(cast.input)).axis
        new = uniform if axis is None else uniform.along(order.index(axis))
    else:
        return None
    return _stored_constant(builder, op.input, codes.transpose(order), new).apply(
        quant.DequantizeOp
    )


@pattern
def _unpack(op: quant.UnpackOp, builder: Builder) -> Replacement:
    """ONNX packs its narrow types itself."""
    packed = known_value(op.input)
    is_cast = all(isinstance(use.operation, quant.StorageCastOp) for use in op.result.uses)
    return (
        graph.ConstantOp(op.run(packed), weight_name(op.input))
        if packed is not None and is_cast
        else None
    )


def _cannot_saturate(value: SSAValue) -> bool:
    """Whether it is a weight that may stay signed, which is faster."""
    readers = [use.operation for use in value.uses]
    readers = [
        each
        for op in readers
        for each in (
            [x.operation for x in op.results[0].uses]
            if isinstance(op, quant.DequantizeOp)
            else [op]
        )
    ]
    if not all(isinstance(op, graph.MatMulOp | graph.ConvOp) for op in readers):
        return False
    if (codes := constant_value(value)) is None or any(
        constant_value(op.operands[0]) is not None for op in readers
    ):
        return False
    is_depthwise = all(
        isinstance(op, graph.ConvOp)
        and 1 < op.groups.value.data == len(codes) == shape_of(op.input)[1]
        for op in readers
    )
    return is_depthwise or bool(np.abs(codes, dtype=INT32).max(initial=0) <= _LARGEST_SAFE_WEIGHT)


def unsigned(uniform: Uniform) -> Uniform:
    return replace(
        uniform, storage=_UNSIGNED, zero_points=tuple(x + 128 for x in uniform.zero_points)
    )


def _make_unsigned(module: ModuleOp) -> None:
    values = [
        x
        for op in module.walk()
        for x in op.results
        if isinstance(found := quantization_of(x), Uniform)
        and found.storage == _SIGNED
        and not _cannot_saturate(x)
    ]
    changed = {
        Rewriter.replace_value_with_new_type(
            x, quantized_type(shape_of(x), unsigned(uniform_of(x)))
        )
        for x in values
    }
    as_unsigned: dict[SSAValue, SSAValue] = {}
    for op in [op for op in module.walk() if isinstance(op, quant.StorageCastOp)]:
        builder = Builder.in_place_of(op)
        x = Tensor(builder, op.input)
        if op.input in changed:
            stored = x.apply(quant.StorageCastOp)
            as_unsigned[(made := (stored.cast(INT32) - 128).cast(_SIGNED)).value] = stored.value
        elif op.result not in changed:
            continue
        elif (codes := known_value(op.input)) is not None:
            made = _stored_constant(
                builder, op.input, codes.view(_UNSIGNED) ^ 128, uniform_of(op.result)
            )
        else:
            stored = as_unsigned.get(op.input) or (x.cast(INT32) + 128).cast(_UNSIGNED).value
            made = Tensor(builder, builder.emit(quant.StorageCastOp(stored, uniform_of(op.result))))
        changed.update([made.value] if op.result in changed else [])
        Rewriter.replace_op(op, builder.ops, [made.value])


@dataclass(frozen=True)
class PrepareQuantForOnnx(ModulePass):
    name = "prepare-quant-for-onnx"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(each.dialect_name() == "quant" for each in op.walk()):
            return
        apply_patterns(op, [_transpose_weights])
        apply_patterns(op, [_unpack])
        _make_unsigned(op)
        region_dce(op.body)
