"""`dataflow.write` as a pad or as the insertion of a slice, in loops where one is not enough."""

from collections import Counter
from collections.abc import Mapping

from xdsl.dialects import tensor
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from descant.dialects.dataflow import WriteOp
from descant.ir.subscripts import ZERO, Read, linear_form
from descant.ir.types import type_of
from descant.passes.linalg.emitter import INDEX, Emitter
from descant.passes.linalg.generics import element, generic, loop_point, position, structured
from descant.passes.linalg.loops import counted_loop
from descant.passes.linalg.scalars import Scalar
from descant.passes.linalg.slices import Range, extract_slice, insert_slice, split_mixed
from descant.passes.linalg.terms import COMBINING

Runs = Mapping[int, tuple[int, int]]
"""For some axes of the destination, an index that runs along that axis alone, and its stride."""


def _runs(op: WriteOp) -> Runs:
    target, domain = op.reads[0], op.domain
    uses = Counter(n for x in target.subscripts for n in Read(target.tensor, (x,)).used_indices())
    runs: dict[int, tuple[int, int]] = {}
    for axis, subscript in enumerate(target.subscripts):
        if isinstance(subscript, Read) or (form := linear_form(subscript)) is None:
            continue
        terms = [(n, k) for n, k in form.factors if domain[n] != 1]
        # Writes that overlap can go in another order only if they are combined.
        own = [(n, k) for n, k in terms if k > 0 and uses[n] == 1]
        if own and (len(terms) == 1 or op.combine):
            runs[axis] = own[0]
    return runs


def _ranges(emit: Emitter, op: WriteOp, runs: Runs, turns: Mapping[int, SSAValue]) -> list[Range]:
    def start(subscript: AffineExpr | Read) -> int | SSAValue:
        if isinstance(subscript, Read) or turns.keys() & subscript.used_dims():
            return position(emit, subscript, lambda n: turns[n] if n in turns else emit.index(0))
        return subscript.eval([0] * len(op.domain), ())

    return [
        Range(start(x), op.domain[runs[axis][0]], runs[axis][1])
        if axis in runs
        else Range(start(x), 1)
        for axis, x in enumerate(op.reads[0].subscripts)
    ]


def _padded(emit: Emitter, op: WriteOp, part: SSAValue, ranges: list[Range]) -> SSAValue | None:
    filler = emit.splat_of(op.inputs[0])
    starts = [x.offset for x in ranges if not isinstance(x.offset, SSAValue) and x.stride == 1]
    if filler is None or len(starts) < len(ranges):
        return None
    after = [size - n - x.size for size, n, x in zip(op.shape, starts, ranges, strict=True)]
    (low, static_low), (high, static_high) = (split_mixed(emit.mixed(x)) for x in (starts, after))
    type = type_of(emit.operand(op.inputs[0]))
    if (low or high) and type.has_static_shape():
        return None
    value = emit.number(filler, op.dtype)
    region = emit.region([INDEX] * len(ranges), lambda *_: tensor.YieldOp(value))
    return emit(tensor.PadOp(part, low, high, region, static_low, static_high, type))


def _write_slice(
    emit: Emitter, op: WriteOp, whole: SSAValue, runs: Runs, turns: Mapping[int, SSAValue]
) -> SSAValue:
    """The writes of one turn of the loops."""
    ranges, source = _ranges(emit, op, runs, turns), op.reads[1]
    shape, axes = tuple(x.size for x in ranges), {n: axis for axis, (n, _) in runs.items()}
    init = (
        extract_slice(emit, whole, ranges, op.dtype) if op.combine else emit.empty(shape, op.dtype)
    )

    def combined(new: Scalar, old: SSAValue) -> Scalar:
        if op.combine is None:
            return new
        wide = Scalar(emit, old, op.dtype).widened()
        return wide.apply(COMBINING[op.combine], new.widened()).cast(op.dtype)

    def point(n: int) -> SSAValue:
        return turns[n] if n in turns else loop_point(emit)(axes[n]) if n in axes else emit.index(0)

    if turns:
        part = structured(
            emit, shape, [], init, lambda x: combined(element(emit, source, point), x)
        )
        return insert_slice(emit, part, whole, ranges)
    along = [AffineDimExpr(axes[n]) if n in axes else ZERO for n in range(len(op.domain))]
    if (read := source.substitute(along)).covers(shape) and op.combine is None:
        part = emit.operand(read.tensor)
    else:
        part = generic(emit, shape, [read], init, lambda new, old: combined(new[0], old))
    return _padded(emit, op, part, ranges) or insert_slice(emit, part, whole, ranges)


def lower_write(op: WriteOp, emit: Emitter) -> SSAValue:
    runs = _runs(op)
    sliced = {n for n, _ in runs.values()}
    looped = [n for n, extent in enumerate(op.domain) if n not in sliced and extent != 1]

    def nest(whole: SSAValue, turns: dict[int, SSAValue]) -> SSAValue:
        if len(turns) == len(looped):
            return _write_slice(emit, op, whole, runs, turns)
        n = looped[len(turns)]
        return counted_loop(emit, op.domain[n], [whole], lambda i, x: [nest(x, turns | {n: i})])[0]

    destination = emit.operand(op.inputs[0])
    return destination if 0 in op.domain else nest(destination, {})
