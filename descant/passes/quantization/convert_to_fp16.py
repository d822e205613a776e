"""Compute in 16-bit floats. The model's inputs and outputs stay float32."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import ml_dtypes
import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import graph, quant
from descant.ir.constants import known_value
from descant.ir.interfaces import RunsWithSizes
from descant.ir.op import PureOp, TensorOp, takes_or_gives_quantized
from descant.ir.origin import describe
from descant.ir.quantized import FusedRows
from descant.ir.signature import returned_values
from descant.ir.sizes import at_most
from descant.ir.tensor import Tensor, build_all, constant
from descant.ir.types import DTYPES, dtype_of, holds_floats, quantization_of
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.quantization.preparation import check_graph_level, prepare
from descant.passes.rewriting.bodies import as_function
from descant.passes.rewriting.rebuild import Rebuilder
from descant.passes.rewriting.selection import selector
from descant.support.arrays import FLOAT32, Array, DType, kind_of, without_repeats
from descant.support.errors import DescantError, InvalidOp, listing, warn

FORMATS = {"fp16": DTYPES["float16"], "bfloat16": DTYPES["bfloat16"]}
_MOST_TERMS = 256
_MOST_OUTER_TERMS = 4
_KEEPING_SIZE = (
    graph.AddOp,
    graph.SubOp,
    graph.NegOp,
    graph.MaxOp,
    graph.MinOp,
    graph.SelectOp,
    graph.ReductionOp,
    graph.CumSumOp,
)


@dataclass(frozen=True)
class ConvertToFp16(ModulePass):
    name = "convert-to-fp16"

    format: Literal["fp16", "bfloat16"] = "fp16"
    clip: bool = False
    clip_inputs: bool = True
    skip: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    skip_bias: bool = False
    fp16_sums: bool = True
    fp16_tables: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.format not in FORMATS:
            raise DescantError(f"the format is one of {listing(FORMATS)}, not {self.format!r}")
        _Converter(prepare(op, self.name), self).run()
        check_graph_level(op, self.name)


def _is_bias(op: Operation) -> bool:
    return (
        isinstance(op, graph.AddOp)
        and any(isinstance(operand.owner, graph.MatMulOp) for operand in op.operands)
        and any(known_value(operand) is not None for operand in op.operands)
    )


def _is_part_of_mean(op: Operation) -> bool:
    """The sum may overflow where the mean does not."""
    if isinstance(op, graph.ReduceSumOp):
        return isinstance(op.result.get_user_of_unique_use(), graph.DivOp)
    return isinstance(op, graph.DivOp) and isinstance(op.lhs.owner, graph.ReduceSumOp)


def _is_long_sum(op: Operation) -> bool:
    if isinstance(op, graph.CumSumOp):
        return not at_most(op.shape[op.axis.value.data], _MOST_TERMS)
    return isinstance(op, graph.ReduceSumOp) and not at_most(op.terms(), _MOST_TERMS)


def _in_float32(function: FuncOp) -> set[Operation]:
    """The long sums, and the ops that read those or numbers that came from wide integers.

    A 16-bit float holds whole numbers only up to 2,048, or 256 as bfloat16. A value stays precise
    until an op makes it small, or mixes it into ordinary ones by multiplying.
    """
    sums, counts, ops = set[SSAValue](), set[SSAValue](), set[Operation]()
    fixed = set[SSAValue]()
    for op in function.body.ops:
        fixed.update(op.results if fixed.issuperset(op.operands) else ())
        if isinstance(op, graph.CastOp) and kind_of(source := dtype_of(op.input)) in "iu":
            counts.update(op.results if source.itemsize > 1 else ())
        if not _is_long_sum(op) and sums.isdisjoint(op.operands) and counts.isdisjoint(op.operands):
            continue
        ops.add(op)
        moves = isinstance(op, graph.GatherOp) or (isinstance(op, TensorOp) and op.only_moves())
        keeps_size = moves or isinstance(op, _KEEPING_SIZE)
        if _is_long_sum(op) or (keeps_size and not sums.isdisjoint(op.operands)):
            sums.update(filter(holds_floats, op.results))
        is_scaling = isinstance(op, graph.MulOp | graph.DivOp) or (
            isinstance(op, graph.MatMulOp) and at_most(op.terms(), _MOST_OUTER_TERMS)
        )
        is_alone = all(x in counts or x in fixed for x in op.operands)
        if not counts.isdisjoint(op.operands) and (keeps_size or (is_scaling and is_alone)):
            counts.update(filter(holds_floats, op.results))
    return ops


class _Converter(Rebuilder):
    def __init__(self, function: FuncOp, options: ConvertToFp16, outer: "_Converter | None" = None):
        super().__init__(function)
        self.options = options
        self.dtype: DType = FORMATS[options.format]
        self.largest = float(ml_dtypes.finfo(self.dtype).max)
        self.selectors: list[Callable[[Operation], bool]] = (
            [selector(function, x) for x in (options.skip, options.only)]
            if outer is None
            else outer.selectors
        )
        self.is_skipped, self.is_listed = self.selectors
        self.names = self.names if outer is None else outer.names
        self.halves: dict[SSAValue, Tensor] = {}
        self.clipped: set[SSAValue] = set()
        self.from_weights: set[SSAValue] = set()
        self.in_float32 = _in_float32(function)

    def run(self) -> None:
        for op in self.old_ops():
            if self.from_weights.issuperset(op.operands):
                self.from_weights.update(op.results)
            if not self._converts(op):
                self.copy(op, [*map(self._as_it_was, op.operands)])
                # Float32 goes in and out of a branch or a loop, and each body is converted apart.
                for region in () if self.is_skipped(op) else self.builder.ops[-1].regions:
                    with as_function(region) as body:
                        _Converter(body, self.options, self).run()
                continue
            try:
                made = self._in_half(op)
            except InvalidOp as error:
                raise DescantError(
                    f"{describe(op)}: it cannot be converted to {self.options.format} ({error}); "
                    "put it on the list to skip"
                ) from None
            for old, new in zip(op.results, made, strict=True):
                converted = self.copies if new.value.type == old.type else self.halves
                converted[old] = self.named_after(old, new)
        self.finish([*map(self._as_it_was, returned_values(self.function))])

    def _converts(self, op: Operation) -> bool:
        if self.is_skipped(op) or (self.options.only and not self.is_listed(op)):
            return False
        if takes_or_gives_quantized(op) and not isinstance(op, graph.SparseLengthsSumOp):
            return False
        return (
            any(holds_floats(x) and dtype_of(x) == FLOAT32 for x in op.operands)
            and not isinstance(op, graph.CastOp | graph.BitcastOp | RunsWithSizes)
            and not (self.options.skip_bias and _is_bias(op))
            and not (_is_part_of_mean(op) or op in self.in_float32)
            and not self.from_weights.issuperset(op.operands)
        )

    def _as_it_was(self, value: SSAValue) -> Tensor:
        if value not in self.copies:
            self.copies[value] = self.halves[value].cast(FLOAT32)
        return self.copies[value]

    def _constant(self, array: Array, name: str | None) -> Tensor:
        """A finite number stays finite, or a mask of -1e38 times 0 would be NaN."""
        compact = without_repeats(array)
        fitted = np.where(np.isinf(compact), compact, np.clip(compact, -self.largest, self.largest))
        if name and (np.abs(fitted) < np.abs(compact)).any():
            warn(f"the weight {name!r} is beyond {self.options.format}, and is clipped")
        if fitted.size == 1:
            # It may be what keeps a divisor from zero.
            least = float(ml_dtypes.finfo(self.dtype).smallest_subnormal)
            fitted = np.sign(fitted) * np.maximum(np.abs(fitted), least)
        half = np.broadcast_to(fitted.astype(self.dtype), array.shape)
        made = self.weight(half, f"{name}.half") if name else constant(self.builder, half)
        self.clipped.add(made.value)
        return made

    def _clip(self, x: Tensor) -> Tensor:
        if x.dtype == self.dtype and x.value not in self.clipped:
            x = x.clip(-self.largest, self.largest)
            self.clipped.add(x.value)
        return x

    def _half(self, value: SSAValue) -> Tensor:
        if isinstance(rows := quantization_of(value), FusedRows):
            return self._table(value, rows)
        if dtype_of(value) != FLOAT32:
            return self.copies[value]
        if value not in self.halves:
            if (array := known_value(value)) is None:
                self.halves[value] = self.copies[value].cast(self.dtype)
            else:
                self.halves[value] = self._constant(array, weight_name(value))
        return self.halves[value]

    def _table(self, value: SSAValue, rows: FusedRows) -> Tensor:
        """The same codes, with their scales and offsets in fp16."""
        array = constant_value(value) if self.options.fp16_tables and rows.tail == FLOAT32 else None
        if array is None:
            return self.copies[value]
        name = weight_name(value) or "table"
        with np.errstate(over="ignore"):
            tail = array[..., -8:].copy().view("<f4").astype("<f2")
        if not np.isfinite(tail).all():
            raise DescantError(f"the table {name!r} has numbers that do not fit in fp16")
        codes = self.weight(np.concatenate([array[..., :-8], tail.view("u1")], -1), f"{name}.half")
        return codes.apply(quant.StorageCastOp, FusedRows(rows.bits, FORMATS["fp16"]))

    def _in_half(self, op: Operation) -> list[Tensor]:
        if not isinstance(op, PureOp):
            raise InvalidOp(f"{op.name} does not infer its types")
        operands = [self._half(operand) for operand in op.operands]
        selects = isinstance(op, graph.GatherOp | graph.TopKOp)
        clips = self.options.clip and not (
            selects or (isinstance(op, TensorOp) and op.only_moves())
        )
        if clips and self.options.clip_inputs:
            operands = [self._clip(x) for x in operands]
        if isinstance(op, graph.SparseLengthsSumOp):
            rows = quantization_of(operands[0].value)
            is_narrow = isinstance(rows, FusedRows) and rows.tail == self.dtype
            sums_narrow = is_narrow and self.options.fp16_sums
            results = operands[0].apply_all(type(op), *operands[1:], sums_narrow)
        else:
            results = build_all(self.builder, op.rebuilt_on([x.value for x in operands]))
        is_bounded = isinstance(op, graph.SigmoidOp | graph.TanhOp)
        return [*map(self._clip, results)] if clips and not is_bounded else results
