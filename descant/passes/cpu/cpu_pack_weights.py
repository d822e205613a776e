"""Turn sums of products into tiled contractions, and pack their weights in the tiles' order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.passes import ModulePass

from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.points import loop_point, loops_of, subscripts_at, weighted_sum
from descant.dialects.cpu.schedule import dense_strides, is_compiled
from descant.dialects.cpu.targets import TARGETS, Target, TargetName
from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp, ReshapeOp, WriteOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.sizes import any_open, estimate, is_open
from descant.ir.subscripts import Read, indices
from descant.ir.types import dtype_of, shape_of, size_of
from descant.passes.analysis.value_ranges import Interval, integer_range
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import (
    INT32,
    Array,
    DType,
    kind_of,
    without_repeats,
    working_type,
)
from descant.support.memory import Pool, release_pages

_FEWEST_COLUMNS = 4
_PANELS_IN_MEMORY = 64
"""Pages of memory-mapped weights are released after this many panels, to avoid two copies."""
_BYTE, _SIGNED_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.int8), np.dtype(np.int16)
_WORDS = Interval(-(2**15), 2**15 - 1)


def _loops(op: ReduceOp, read: Read) -> set[int]:
    return loops_of(subscripts_at(read, loop_point(op.domain)))


@dataclass(frozen=True)
class _Plan:
    """A choice of the operand to load as vectors, and of the index that those run along."""

    op: ReduceOp
    lhs: Read
    rhs: Read
    column: int
    weights: Array | None

    @cached_property
    def batch(self) -> list[int]:
        """The result's other indices on which the vector operand depends."""
        return sorted(
            _loops(self.op, self.rhs).intersection(range(len(self.op.shape))) - {self.column}
        )

    @cached_property
    def rows(self) -> int:
        others = (n for n in range(len(self.op.shape)) if n not in (*self.batch, self.column))
        return estimate(prod(self.op.shape[n] for n in others))

    def cost(self, target: Target) -> float:
        """The estimated cycles for each scalar multiplication."""
        columns = estimate(self.op.shape[self.column])
        vectors = -(-columns // target.least_lanes) * target.least_lanes / target.lanes
        multiplying = vectors / columns * max(0.5, 1 / self.rows)
        multiplying *= _operand_types(self, target)[0].itemsize / 4
        if self.weights is not None:
            return multiplying
        forms = subscripts_at(self.rhs, loop_point(self.op.domain))
        strides = dense_strides(shape_of(self.rhs.tensor))
        is_in_order = (self.column, 1) in weighted_sum(
            0, [*zip(forms, strides, strict=True)]
        ).factors
        return multiplying + (2 / target.lanes if is_in_order else 1) / self.rows


def _plans(op: ReduceOp) -> Iterator[_Plan]:
    summed, point = range(len(op.shape), len(op.domain)), loop_point(op.domain)
    for lhs, rhs in (op.reads, op.reads[::-1]):
        # Weights are packed ahead only if all that is read of them is known.
        ranges = [op.domain[n] for n in (*rhs.used_indices(), *summed)]
        is_fixed = not any_open((*ranges, *(form.offset for form in subscripts_at(rhs, point))))
        weights = known_value(rhs.tensor) if is_fixed else None
        for column in sorted(_loops(op, rhs).difference(_loops(op, lhs), summed), reverse=True):
            plan = _Plan(op, lhs, rhs, column, weights)
            is_wide = estimate(op.shape[column]) >= _FEWEST_COLUMNS
            if is_wide and (weights is not None or plan.rows > 1):
                yield plan


def _with_channels_last(op: ReduceOp) -> ReduceOp | None:
    """Sum last over an index that is a whole subscript of both reads, since that can be made
    contiguous. In a convolution it is the channel."""
    rank, point = len(op.shape), loop_point(op.domain)
    # Loop 1 is a convolution's group, which shifts the channel but leaves it contiguous.
    own = [
        {
            form.factors[-1][0]
            for form in subscripts_at(read, point)
            if len(loops_of((form,)) - {1}) == 1
        }
        for read in op.reads
    ]
    longest = max(
        range(rank, len(point)), key=lambda n: (n in own[0] & own[1], estimate(op.domain[n]), n)
    )
    if longest == len(point) - 1:
        return None
    order = sorted(range(len(point)), key=lambda n: n == longest)
    moved = [indices(len(point))[order.index(n)] for n in range(len(point))]
    over = tuple(op.domain[n] for n in order[rank:])
    return ReduceOp(op.shape, "sum", over, "mul", [read.substitute(moved) for read in op.reads])


def _operand_types(plan: _Plan, target: Target) -> tuple[DType, DType, int]:
    """The narrowest types that the target multiplies, and what to subtract from the first."""
    dtype = working_type(plan.op.dtype)
    if plan.op.dtype != INT32 or not target.dot_sizes or any_open(plan.op.over):
        return dtype, dtype, 0
    lhs, rhs = integer_range(plan.lhs.tensor), integer_range(plan.rhs.tensor)
    span = lhs.high - lhs.low
    if span < 256 and rhs.lies_within(Interval(-128, 127)) and plan.weights is not None:
        if target.architecture == "aarch64":
            return _SIGNED_BYTE, _SIGNED_BYTE, lhs.low + 128
        # Without VNNI, the instruction for bytes saturates the sum of each two products.
        if 4 in target.dot_sizes or 2 * span * rhs.magnitude < 2**15:
            return _BYTE, _SIGNED_BYTE, lhs.low
    is_words = 2 in target.dot_sizes and all(x.lies_within(_WORDS) for x in (lhs, rhs))
    return (_WORD, _WORD, 0) if is_words else (dtype, dtype, 0)


def _narrowed(builder: Builder, value: SSAValue, dtype: DType, shift: int) -> SSAValue:
    """`value - shift` in another type. Padding is done after that, on fewer bytes."""
    op, shape = value.owner, shape_of(value)
    if dtype == dtype_of(value):
        return value
    if isinstance(op, WriteOp) and op.only_moves() and value.has_one_use():
        reads = (Read(_narrowed(builder, x.tensor, dtype, shift), x.subscripts) for x in op.reads)
        return builder.emit(WriteOp(op.domain, *reads))  # pyright: ignore[reportArgumentType]
    if isinstance(op, ConstantOp):
        numbers = np.asarray(without_repeats(op.value.array) - shift).astype(dtype)
        return builder.emit(ConstantOp(np.broadcast_to(numbers, shape)))
    if isinstance(op, MapOp) and op.only_moves() and size_of(op.operands[0]) == 1:
        filler = _narrowed(builder, op.operands[0], dtype, shift)
        return builder.emit(MapOp(shape, None, [Read(filler, op.reads[0].subscripts)]))
    if isinstance(op, ReshapeOp):
        return builder.emit(ReshapeOp(_narrowed(builder, op.input, dtype, shift), shape))
    if shift:
        amount = builder.emit(ConstantOp(np.array(shift, dtype_of(value))))
        value = builder.emit(MapOp(shape, "sub", [Read.whole(value), Read(amount)]))
    return builder.emit(MapOp(shape, "cast", [Read.whole(value)], dtype))


def _as_matrices(plan: _Plan) -> Array:
    """A view of the weights as `[batch..., column, summed...]`."""
    weights, domain = plan.weights, tuple(1 if is_open(n) else n for n in plan.op.domain)
    assert weights is not None
    order = [*plan.batch, plan.column, *range(len(plan.op.shape), len(domain))]
    view = plan.rhs.gather(lambda _: weights, domain)
    view = view[(*(slice(None) if n in order else 0 for n in range(len(domain))),)]
    return np.broadcast_to(
        view.transpose([sorted(order).index(n) for n in order]), [domain[n] for n in order]
    )


def _packed(builder: Builder, plan: _Plan, panel: int, dtype: DType, pool: Pool) -> Read:
    """As `[batch..., panels, summed..., panel, group]`, where a group fills 32 bits or more."""
    matrices, group = _as_matrices(plan), max(4 // dtype.itemsize, 1)
    axis, columns = len(plan.batch), plan.op.shape[plan.column]
    *outer, depth = plan.op.over
    shape = (*matrices.shape[:axis], -(-columns // panel), *outer, -(-depth // group), panel, group)
    packed = pool.zeros(shape, dtype)
    is_read_in_order = matrices.strides[axis] == max(matrices.strides)
    for n in range(shape[axis]):
        lead = (slice(None),) * axis
        part = np.moveaxis(matrices[(*lead, slice(n * panel, (n + 1) * panel))], axis, -1)
        for k in range(group):
            rows = part[..., k::group, :]
            packed[(*lead, n)][..., : rows.shape[-2], : rows.shape[-1], k] = rows
        if n == shape[axis] - 1 or (is_read_in_order and n % _PANELS_IN_MEMORY == 0):
            release_pages(matrices)
    index = indices(len(plan.op.domain))
    j, k = index[plan.column], index[-1]
    subscripts: list[AffineExpr] = [*(index[n] for n in plan.batch), j // panel]
    subscripts += [*index[len(plan.op.shape) : -1], k // group if group > 1 else k, j % panel]
    constant = builder.emit(ConstantOp(packed if group > 1 else packed[..., 0]))
    return Read(constant, (*subscripts, *[k % group] * (group > 1)))


def _on_bytes(op: ReduceOp, builder: Builder) -> Replacement:
    """A depthwise convolution has no tiles, but still reads less if its input stays in bytes."""
    lhs, rhs = sorted(op.reads, key=lambda read: known_value(read.tensor) is not None)
    source, weights = lhs.tensor.owner, known_value(rhs.tensor)
    if op.dtype != INT32 or weights is None or any_open(op.over):
        return None
    bounds = integer_range(lhs.tensor)
    if bounds.high - bounds.low > 255 or (isinstance(source, MapOp) and source.function == "cast"):
        return None
    kept = sorted(rhs.used_indices().intersection(range(len(op.shape))))
    if any_open(op.domain[n] for n in kept) or not kept:
        return None
    narrow = _narrowed(builder, lhs.tensor, _BYTE, bounds.low)
    wide = builder.emit(MapOp(shape_of(narrow), "cast", [Read.whole(narrow)], INT32))
    sums = builder.emit(
        ReduceOp(op.shape, "sum", op.over, "mul", [Read(wide, lhs.subscripts), rhs])
    )
    return _with_lost_part(builder, sums, _Plan(op, lhs, rhs, kept[-1], weights), bounds.low)


def _with_lost_part(builder: Builder, sums: SSAValue, plan: _Plan, shift: int) -> Replacement:
    """Add the correction for having subtracted `shift` from the first operand."""
    op = plan.op
    lost = _as_matrices(plan).sum(tuple(range(-len(op.over), 0))) * shift
    places = tuple(indices(len(op.shape))[n] for n in (*plan.batch, plan.column))
    amounts = Read(builder.emit(ConstantOp(lost.astype(INT32))), places)
    return MapOp(op.shape, "add", [Read.whole(sums), amounts])


def _pack(op: ReduceOp, builder: Builder, target: TargetName, pool: Pool) -> Replacement:
    if (op.combiner.data, op.function) != ("sum", "mul") or not is_compiled(op):
        return None
    if 0 in op.domain or not op.over or not all(read.is_affine for read in op.reads):
        return None
    machine, is_float = TARGETS[target], kind_of(op.dtype) == "f"
    if not (is_float or op.dtype.itemsize >= 4):
        return None
    if not (plans := [*_plans(op)]):
        return _on_bytes(op, builder)
    if (reordered := _with_channels_last(op)) is not None:
        return reordered
    plan = min(plans, key=lambda each: each.cost(machine))
    narrow, narrow_weights, shift = _operand_types(plan, machine)
    total = working_type(op.dtype)
    words = total.itemsize // 4
    spare = (narrow == _WORD) if 4 in machine.dot_sizes or narrow != _BYTE else 2
    rows, panel = machine.tile(plan.rows, estimate(op.shape[plan.column]) * words, spare)
    panel //= words

    lhs = Read(_narrowed(builder, plan.lhs.tensor, narrow, shift), plan.lhs.subscripts)
    rhs = plan.rhs if plan.weights is None else _packed(builder, plan, panel, narrow_weights, pool)
    result = builder.emit(
        ContractOp(op.shape, op.over, [lhs, rhs], total, column=plan.column, rows=rows, panel=panel)
    )
    if shift:
        return _with_lost_part(builder, result, plan, shift)
    return result if total == op.dtype else MapOp(op.shape, "cast", [Read.whole(result)], op.dtype)


@pattern
def _add_constants_first(op: MapOp, builder: Builder) -> Replacement:
    """Merge a bias and the correction that `_with_lost_part` adds into one constant."""
    if op.function != "add" or op.dtype != INT32 or 0 in op.shape:
        return None
    outer, bias = op.reads
    inner = outer.tensor.owner
    if not isinstance(inner, MapOp) or inner.function != "add" or not outer.tensor.has_one_use():
        return None
    x, lost = (read.through(outer) for read in inner.reads)
    if x is None or lost is None or not (lost.is_affine and bias.is_affine):
        return None
    first, second = known_value(lost.tensor), known_value(bias.tensor)
    used = lost.used_indices() | bias.used_indices()
    domain = tuple(size if n in used else 1 for n, size in enumerate(op.shape))
    if first is None or second is None or any_open(domain) or op.offsets or inner.offsets:
        return None
    total = lost.gather(lambda _: first, domain) + bias.gather(lambda _: second, domain)
    constant = builder.emit(ConstantOp(np.asarray(total)))
    return MapOp(op.shape, "add", [x, Read.broadcast(constant, op.shape)])


@dataclass(frozen=True)
class CpuPackWeights(ModulePass):
    name = "cpu-pack-weights"

    target: TargetName = "avx2"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pool = Pool()

        @pattern
        def pack(op: ReduceOp, builder: Builder) -> Replacement:
            return _pack(op, builder, self.target, pool)

        apply_patterns(op, [pack, _add_constants_first])
