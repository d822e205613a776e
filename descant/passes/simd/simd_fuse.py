"""Merge an op into its only reader, where one instruction has the stages for both."""

from dataclasses import replace
from math import prod

from descant.dialects.simd.formula import Formula
from descant.dialects.simd.machine import WIDE
from descant.dialects.simd.ops import ComputeOp, MapOp, compute
from descant.ir.builder import Builder, Replacement
from descant.ir.subscripts import Read
from descant.passes.rewriting.patterns import make_pass, pattern


def _only_maker(read: Read) -> ComputeOp | None:
    op = read.tensor.owner
    return op if isinstance(op, ComputeOp) and read.tensor.has_one_use() else None


def _scaled_as(first: Formula, then: Formula) -> Formula | None:
    """`first` with the offset, shift and clamp of `then`, if they fit in one instruction.

    Those stages are monotonic, so a clamp can move past them.
    """
    moves = bool(then.offset or then.shift)
    if first.joins_last or (moves and first.shift) or (then.shift < 0 and first.clamps):
        return None if moves or then.clamps else first
    if (offset := first.offset + then.offset) not in WIDE:
        return None

    def bound(old: int) -> int:
        moved = old if old in (WIDE[0], WIDE[-1]) else old + then.offset >> then.shift
        return min(max(moved, then.low), then.high)

    shift = first.shift + then.shift
    both = replace(first, offset=offset, shift=shift, low=bound(first.low), high=bound(first.high))
    return Formula("ramp") if both == Formula("sub", low=0) else both


def _joined(maker: ComputeOp, function: str, is_first: bool) -> Formula | None:
    formula = maker.formula
    if formula.function != "copy" or formula.join or (function == "sub" and is_first):
        return None
    if function == "add" and formula.combiner == "sum" and not (formula.shift or formula.clamps):
        return replace(formula, join="plus")
    # Adding after the reduction rules out the adder tree, which a long sum with few results needs.
    if prod(maker.shape) ** 2 < prod(maker.domain):
        return None
    return replace(formula, join="added_to" if function == "add" else "taken_from")


@pattern
def finish_in_maker(op: MapOp, builder: Builder) -> Replacement:
    """A bias, a rescale, a ReLU or an update becomes the last stages of the op before."""
    own, reads = op.formula, op.reads
    if own.multiplies or own.join or own.function not in ("copy", "add", "sub"):
        return None
    for n, read in enumerate(reads):
        if (maker := _only_maker(read)) is None or not read.covers(op.shape):
            continue
        first = maker.formula if own.function == "copy" else _joined(maker, own.function, n == 0)
        if first and (formula := _scaled_as(first, own)):
            operands = [*maker.reads, *reads[:n], *reads[n + 1 :]]
            return compute(maker.domain, len(op.shape), formula, operands, op.dtype)
    return None


@pattern
def start_in_reader(op: ComputeOp, builder: Builder) -> Replacement:
    """A plain function becomes the first stage of a product or a reduction."""
    own, reads = op.formula, op.reads
    if own.function != "copy" or own.join:
        return None
    for n, read in enumerate(reads):
        maker = _only_maker(read)
        if not isinstance(maker, MapOp) or prod(maker.shape) < prod(op.domain):
            continue
        first = maker.formula
        is_plain = first == Formula(first.function, first.multiplies)
        if is_plain and not (own.multiplies and "c" in first.operands):
            operands = [each.substitute(read.affine_subscripts) for each in maker.reads]
            multiplies = own.multiplies or first.multiplies
            formula = replace(own, function=first.function, multiplies=multiplies)
            operands += [*reads[:n], *reads[n + 1 :]]
            return compute(op.domain, len(op.shape), formula, operands, op.dtype)
    return None


SimdFuse = make_pass("simd-fuse", finish_in_maker, start_in_reader)
