"""The ONNX nodes for each `graph` op. A composite with no rule here is exported as its parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np
import onnx
from xdsl.ir import Operation

from descant.backends.onnx.writer import Writer
from descant.dialects import graph, quant, size
from descant.ir.context import DIALECTS
from descant.ir.op import TensorOp
from descant.ir.sizes import any_open, is_open, larger, symbol
from descant.ir.types import dtype_of, shape_of, uniform_of
from descant.ir.window import Window
from descant.support.arrays import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    DType,
    convert,
    is_numpys_own,
    kind_of,
)
from descant.support.errors import DescantError

_OPERATORS = {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_OPERATORS |= {"eq": "Equal", "select": "Where"}
_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def runtime_type(op: Operation, dtype: DType) -> DType:
    """The type to compute in. Runtimes have few kernels for narrow types, and ONNX forbids some."""
    takes_all = graph.CastOp | graph.BitcastOp | graph.ReshapeOp | graph.ShlOp | graph.ShrOp
    if isinstance(op, takes_all):
        return dtype
    kind, is_plain = kind_of(dtype), is_numpys_own(dtype)
    only_moves = isinstance(op, TensorOp) and op.only_moves()
    if is_plain and (only_moves or isinstance(op, graph.GatherOp | graph.LogicalOp | graph.NotOp)):
        return dtype
    if kind == "f":
        return dtype if dtype.itemsize >= 4 else FLOAT32
    if dtype == BOOL and isinstance(op, graph.EqualOp | graph.NotEqualOp):
        return dtype
    return INT32 if dtype.itemsize < 4 else INT64 if dtype == np.uint32 else dtype


def needs_decomposing(op: Operation) -> bool:
    if isinstance(op, graph.MaxPoolOp):
        window = op.window
        pads = zip(window.pads, window.kernel * 2, strict=True)
        is_wide = any_open(window.pads) or any(pad >= span for pad, span in pads)
        return is_wide or op.dtype.kind != "f" or not 1 <= len(window.kernel) <= 3
    if isinstance(op, graph.BatchNormOp):
        return bool(op.training.value.data) or len({*map(dtype_of, op.operands)}) > 1
    return export_op.dispatch(type(op)) is export_op.dispatch(Operation)


@singledispatch
def export_op(op: Operation, w: Writer, *inputs: str) -> str | Sequence[str]:
    """The names of the results, given the names of the operands, all in their runtime types."""
    is_ours = op.dialect_name() in DIALECTS
    remedy = "export the model before lowering it" if is_ours else "it has no decomposition"
    raise DescantError(f"{op.name} cannot be written as ONNX; {remedy}")


@export_op.register
def _(op: graph.ElementwiseOp, w: Writer, *inputs: str) -> str:
    name, dtype = op.function_name(), dtype_of(op.operands[-1])
    match name:
        case "square":
            return w.node("Mul", inputs[0], inputs[0])
        case "ne":
            return w.node("Not", w.node("Equal", *inputs))
        case "cast":
            return w.cast(inputs[0], dtype, op.dtype)
        case "bitcast":
            return w.node("BitCast", *inputs, to=w.element_type(op.dtype))
        case "and" | "or" | "xor" | "not":
            return w.node(("" if dtype == BOOL else "Bitwise") + name.title(), *inputs)
        case "shl" | "shr":
            w.needs(28 if kind_of(dtype) == "i" else 0, "a shift of signed integers")
            return w.node("BitShift", *inputs, direction="LEFT" if name == "shl" else "RIGHT")
        case "expm1":
            # Its own operator is too new for runtimes. This keeps the digits near 0.
            half = w.node("Tanh", w.node("Div", *inputs, w.literal(2, runtime_type(op, dtype))))
            one = w.literal(1, runtime_type(op, dtype))
            return w.node("Mul", half, w.node("Add", w.node("Exp", *inputs), one))
        case "log1p":
            return _log1p(w, inputs[0], runtime_type(op, dtype))
        case "mod" if kind_of(dtype) == "f":
            w.needs(28, "Mod of floats")
            return w.node("Mod", *inputs)
        case "mod" | "rem":
            return w.node("Mod", *inputs, fmod=int(name == "rem"))
        case _ if onnx.defs.has(operator := _OPERATORS.get(name, name.title())):
            return w.node(operator, *inputs)
        case _:
            raise DescantError(f"ONNX has no operator for {op.name}")


def _log1p(w: Writer, x: str, dtype: DType) -> str:
    """`log(u) * x / (u - 1)`, for the rounded `u = 1 + x`, cancels that rounding."""
    one = w.literal(1, dtype)
    u = w.node("Add", x, one)
    kept = w.node("Sub", u, one)
    ratio = w.node("Where", w.node("Equal", x, kept), one, w.node("Div", x, kept))
    return w.node("Where", w.node("Equal", u, one), x, w.node("Mul", w.node("Log", u), ratio))


@export_op.register
def _(op: graph.ReluOp, w: Writer, x: str) -> str:
    dtype = runtime_type(op, op.dtype)
    return w.node("Relu", x) if kind_of(dtype) == "f" else w.node("Max", x, w.literal(0, dtype))


@export_op.register
def _(op: graph.SoftmaxOp | graph.LogSoftmaxOp, w: Writer, x: str) -> str:
    return w.node(type(op).__name__.removesuffix("Op"), x, axis=op.axis.value.data)


@export_op.register
def _(op: graph.BatchNormOp, w: Writer, *inputs: str) -> str:
    numbers = {"epsilon": op.epsilon.value.data, "momentum": op.momentum.value.data}
    return w.node("BatchNormalization", *inputs, **numbers)


@export_op.register
def _(op: graph.ReductionOp, w: Writer, x: str) -> str:
    axes, shape = op.axes.get_values(), shape_of(op.input)
    if not isinstance(op, graph.PositionOp):
        operator = f"Reduce{op.combiner_name().title()}"
        if not axes:
            return x
        if operator == "ReduceSum" or w.opset >= 18:
            return w.node(operator, x, w.literal(axes), keepdims=0)
        return w.node(operator, x, axes=axes, keepdims=0)
    if len(axes) != 1:
        order = [axis for axis in range(len(shape)) if axis not in axes] + [*axes]
        x = w.reshape(w.node("Transpose", x, perm=order) if order else x, [*op.shape, op.terms()])
    axis = axes[0] if len(axes) == 1 else -1
    return w.node(type(op).__name__.removesuffix("Op"), x, axis=axis, keepdims=0)


@export_op.register
def _(op: graph.CumulativeOp, w: Writer, x: str) -> str:
    return w.node(type(op).__name__.removesuffix("Op"), x, w.literal(op.axis.value.data))


@export_op.register
def _(op: graph.MatMulOp, w: Writer, lhs: str, rhs: str) -> str:
    return w.node("MatMul", lhs, rhs)


@export_op.register
def _(op: graph.ReshapeOp, w: Writer, x: str) -> str:
    return w.reshape(x, op.shape)


@export_op.register
def _(op: graph.TransposeOp, w: Writer, x: str) -> str:
    return w.node("Transpose", x, perm=op.perm.get_values()) if op.shape else x


@export_op.register
def _(op: graph.BroadcastOp, w: Writer, x: str) -> str:
    return w.node("Expand", x, w.literal(op.shape))


@export_op.register
def _(op: graph.SliceOp, w: Writer, x: str) -> str:
    starts, strides = op.starts.get_values(), op.strides.get_values()
    if not all(strides):
        raise DescantError("ONNX cannot slice with a stride of 0")
    # Going backward, an end before the first element can only be counted from the last.
    axes = zip(starts, strides, op.shape, shape_of(op.input), strict=True)
    ends = [start + stride * count - n * (stride < 0) for start, stride, count, n in axes]
    # An open start is counted from the end too, where it is usually a plain number.
    sizes = zip(starts, strides, shape_of(op.input), strict=True)
    starts = [start - n * (stride < 0 and is_open(start)) for start, stride, n in sizes]
    kept = [
        n for n, count in enumerate(op.shape) if (count, strides[n]) != (shape_of(op.input)[n], 1)
    ]
    lists = ([each[n] for n in kept] for each in (starts, ends, range(len(starts)), strides))
    return w.node("Slice", x, *map(w.literal, lists)) if kept else x


@export_op.register
def _(op: graph.ConcatOp, w: Writer, *inputs: str) -> str:
    return w.node("Concat", *inputs, axis=op.axis.value.data)


@export_op.register
def _(op: graph.PadOp, w: Writer, x: str, filler: str) -> str:
    shape, rank = list(shape_of(op.input)), len(op.shape)
    for axis, gap in enumerate(op.between.get_values()):
        if gap and shape[axis]:
            # Give each element a row of its own, pad the rows, and cut the last gap off.
            amounts = w.literal([gap * (n == rank + axis + 2) for n in range(2 * rank + 2)])
            rows = w.node("Pad", w.node("Unsqueeze", x, w.literal([axis + 1])), amounts, filler)
            shape[axis] *= gap + 1
            x = w.reshape(rows, shape)
            shape[axis] = larger(shape[axis] - gap, 0)
            x = w.node("Slice", x, *(w.literal([n]) for n in (0, shape[axis], axis)))
    amounts = w.literal([*op.before.get_values(), *op.after.get_values()])
    return w.node("Pad", x, amounts, filler) if rank else x


def geometry(window: Window) -> dict[str, tuple[int, ...]]:
    lists = vars(window).copy()
    kernel = lists.pop("kernel")
    return lists if any_open(kernel) else {"kernel_shape": kernel, **lists}


@export_op.register
def _(op: graph.WindowsOp, w: Writer, x: str) -> str:
    window = op.window_of(op.kernel.get_values())
    rank = len(window.kernel)
    for n in reversed(range(rank)):
        count, stride = op.shape[2 + n], window.strides[n]
        offsets = np.arange(window.kernel[n]) * window.dilations[n]
        if is_open(count):
            places = w.node("Range", *map(w.scalar, (0, count * stride, stride)))
            taps = w.node("Add", w.node("Unsqueeze", places, w.literal([1])), w.literal(offsets))
        else:
            taps = w.literal(np.arange(count)[:, None] * stride + offsets)
        x = w.node("Gather", x, taps, axis=2 + n)
    order = [0, 1, *range(2, 2 + 2 * rank, 2), *range(3, 2 + 2 * rank, 2)]
    return w.node("Transpose", x, perm=order)


@export_op.register
def _(op: graph.ConvOp, w: Writer, x: str, filters: str) -> str:
    window = op.window
    if any_open(window.pads):
        x = w.node("Pad", x, w.literal(window.before + window.after))
        window = replace(window, pads=(0,) * len(window.pads))
    return w.node("Conv", x, filters, group=op.groups.value.data, **geometry(window))


@export_op.register
def _(op: graph.MaxPoolOp, w: Writer, x: str) -> str:
    return w.node("MaxPool", x, **geometry(op.window))


@export_op.register
def _(op: quant.QuantizeOp | quant.DequantizeOp, w: Writer, x: str) -> str:
    is_quantize = isinstance(op, quant.QuantizeOp)
    if blocks := op.blocks:
        w.needs(21, "a scale for each block")
        size, axis = max((size, axis) for axis, size in enumerate(blocks.block(op.shape)))
        scales, zeros = blocks.scales.array, convert(blocks.zero_points.array, blocks.storage)
        parameters = w.literal(scales, FLOAT32), w.literal(zeros, None)
        return w.node("DequantizeLinear", x, *parameters, axis=axis, block_size=size)
    uniform = uniform_of(op.result if is_quantize else op.input)
    w.needs(21 if uniform.storage.itemsize == 2 else 0, "quantizing to 16 bits")
    shape, axis = ((), {}) if uniform.axis is None else (-1, {"axis": uniform.axis})
    scale = w.literal(np.reshape(uniform.scales, shape), FLOAT32)
    zero = w.literal(np.reshape(uniform.zero_points, shape), uniform.storage)
    return w.node("QuantizeLinear" if is_quantize else "DequantizeLinear", x, scale, zero, **axis)


@export_op.register
def _(op: quant.StorageCastOp, w: Writer, x: str) -> str:
    return x


@export_op.register
def _(op: graph.GatherOp, w: Writer, x: str, indices: str) -> str:
    wide = w.cast(indices, runtime_type(op, dtype_of(op.indices)), INT64)
    return w.node("Gather", x, wide, axis=op.axis.value.data)


@export_op.register
def _(op: graph.ScatterOp, w: Writer, x: str, indices: str, updates: str) -> str:
    rows = w.cast(indices, runtime_type(op, dtype_of(op.indices)), INT64)
    rows = w.node("Unsqueeze", rows, w.literal([-1]))
    if op.combine is None:
        return w.node("ScatterND", x, rows, updates)
    w.needs(18 if op.combine in ("max", "min") else 16, f"ScatterND by {op.combine}")
    return w.node("ScatterND", x, rows, updates, reduction=_REDUCTIONS[op.combine])


@export_op.register
def _(op: graph.ArgSortOp, w: Writer, x: str) -> str:
    return _top_k(w, x, op.shape[-1], largest=False)[1]


@export_op.register
def _(op: graph.TopKOp, w: Writer, x: str) -> Sequence[str]:
    return _top_k(w, x, op.k.value.data, largest=bool(op.largest.value.data))


def _top_k(w: Writer, x: str, k: int, *, largest: bool) -> Sequence[str]:
    values = w.node("TopK", x, w.literal([k]), largest=int(largest))
    w.nodes[-1].output.append(indices := w.fresh(f"{w.base}/indices"))
    return values, indices


@export_op.register
def _(op: graph.RandomOp, w: Writer, *keys: str) -> str:
    """Another runtime draws numbers of its own, so the keys are of no use to it."""
    like = w.node("ConstantOfShape", w.literal(op.shape))
    dtype = w.element_type(runtime_type(op, op.dtype))
    return w.node(f"Random{op.distribution.data.title()}Like", like, dtype=dtype)


@export_op.register
def _(op: size.ValuesOp, w: Writer) -> str:
    return w.reshape(w.literal(op.sizes.get_values()), op.shape)


@export_op.register
def _(op: size.IotaOp, w: Writer) -> str:
    return w.node("Range", *map(w.scalar, (0, op.shape[0], 1)))


@export_op.register
def _(op: size.CheckOp, w: Writer) -> Sequence[str]:
    """ONNX has no assertion, so a broken rule becomes an index out of range, in a node so named."""
    lhs, rhs = op.sizes.get_values()
    excess = abs(lhs - rhs) if op.relation.data == "equal" else larger(lhs - rhs, 0)
    w.node("Gather", w.literal([0]), w.literal([excess]))
    w.nodes[-1].name = w.node_name(f"{w.base}: {op.rule}")
    return []


@export_op.register
def _(op: size.BindOp, w: Writer, x: str) -> Sequence[str]:
    w.sizes[symbol(op.symbol.data)] = w.reshape(x, [1])
    return []


@export_op.register
def _(op: size.NonZeroOp, w: Writer, x: str) -> str:
    return w.reshape(w.node("NonZero", w.reshape(x, [-1])), [-1])


@export_op.register
def _(op: size.UniqueOp, w: Writer, x: str) -> Sequence[str]:
    w.node("Unique", x, axis=0)
    w.nodes[-1].output.extend(
        w.fresh(f"{w.base}/{each}") for each in ("first", "inverse", "counts")
    )
    return w.nodes[-1].output[1:]


@export_op.register
def _(op: size.NonMaxSuppressionOp, w: Writer, *inputs: str) -> str:
    return w.node("NonMaxSuppression", *inputs)
