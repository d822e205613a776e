"""Expanding the `dataflow` ops that take several instructions on the generated machine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import TypeVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp, WriteOp, zeros
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.subscripts import Read, indices, linear_form, narrow
from descant.ir.types import dtype_of, shape_of
from descant.passes.rewriting.patterns import pattern
from descant.support.arrays import Shape

_MOST_UNROLLED = 16
_T = TypeVar("_T")


def _with(items: Sequence[_T], place: int, item: _T) -> tuple[_T, ...]:
    return (*items[:place], item, *items[place + 1 :])


def _computed(reads: Sequence[Read]) -> Iterator[tuple[int, int, Read]]:
    """Each subscript that is read from a tensor, after its read's number and its axis."""
    for n, read in enumerate(reads):
        yield from ((n, axis, x) for axis, x in enumerate(read.subscripts) if isinstance(x, Read))


def _map(builder: Builder, domain: Shape, function: str | None, *reads: Read) -> Read:
    """Computed only along the indices that it depends on."""
    shape, narrowed, subscripts = narrow(domain, reads)
    return Read(builder.emit(MapOp(shape, function, narrowed)), subscripts)


def _numbers(builder: Builder, numbers: object, like: SSAValue, *subscripts: AffineExpr) -> Read:
    return Read(builder.emit(ConstantOp(np.asarray(numbers, dtype_of(like)))), subscripts)


def _hits(builder: Builder, domain: Shape, position: Read, index: int) -> Read:
    every = _numbers(builder, np.arange(domain[index]), position.tensor, AffineDimExpr(index))
    return _map(builder, domain, "eq", position, every)


@pattern
def absolute_value(op: MapOp, builder: Builder) -> Replacement:
    if op.function != "abs":
        return None
    return MapOp(op.shape, "max", [*op.reads, _map(builder, op.shape, "neg", *op.reads)])


@pattern
def position_of_extreme(op: ReduceOp, builder: Builder) -> Replacement:
    """The least position at which the extreme is."""
    if not op.combiner.data.startswith("arg"):
        return None
    extreme = builder.emit(ReduceOp(op.shape, op.combiner.data[3:], op.over, op.function, op.reads))
    term = op.reads[0] if op.function is None else _map(builder, op.domain, op.function, *op.reads)
    count, along = prod(op.over), indices(len(op.over), len(op.shape))
    choices = [
        _map(builder, op.domain, "eq", term, Read.whole(extreme)),
        _numbers(builder, np.arange(count).reshape(op.over), op.result, *along),
        _numbers(builder, count, op.result),
    ]
    return ReduceOp(op.shape, "min", op.over, "select", choices)


def _runs(positions: list[int]) -> list[tuple[int, int, int]]:
    """Split positions into arithmetic progressions, each as its start, length and step."""
    runs, start = list[tuple[int, int, int]](), 0
    while start < len(positions):
        step, stop = positions[min(start + 1, len(positions) - 1)] - positions[start], start + 1
        while stop < len(positions) and positions[stop] - positions[stop - 1] == step:
            stop += 1
        runs.append((start, stop - start, step))
        start = stop
    return runs


@pattern
def read_by_runs(op: MapOp | ReduceOp, builder: Builder) -> Replacement:
    """Lower a gather at constant positions, as edge padding is, to a strided copy for each run."""
    reads = op.reads
    for n, axis, position in _computed(reads):
        known, source = known_value(position.tensor), reads[n].tensor
        if known is None or known.ndim != 1 or len(runs := _runs(known.tolist())) > _MOST_UNROLLED:
            continue
        shape, index = shape_of(source), indices(len(shape_of(source)))
        value = builder.emit(zeros(builder, _with(shape, axis, len(known)), dtype_of(source)))
        for start, length, step in runs:
            target = Read(value, _with(index, axis, index[axis] + start))
            part = Read(source, _with(index, axis, index[axis] * step + int(known[start])))
            value = builder.emit(WriteOp(_with(shape, axis, length), target, part))
        direct = Read(value, _with(reads[n].subscripts, axis, position.subscripts[0]))
        return op.with_reads(_with(reads, n, direct))
    return None


@pattern
def read_by_comparing(op: MapOp | ReduceOp, builder: Builder) -> Replacement:
    """Lower a gather by comparing with every position, since addresses cannot come from data.

    An index out of range gives 0.
    """
    reads = op.reads
    for n, axis, _ in _computed(reads):
        shape, (read,), subscripts = narrow(op.domain, [reads[n]])
        position, size = read.subscripts[axis], shape_of(read.tensor)[axis]
        assert isinstance(position, Read)
        choices = [
            _hits(builder, (*shape, size), position, len(shape)),
            Read(read.tensor, _with(read.subscripts, axis, AffineDimExpr(len(shape)))),
            _numbers(builder, 0, read.tensor),
        ]
        combiner = "sum" if dtype_of(read.tensor).kind == "i" else "max"
        found = builder.emit(ReduceOp(shape, combiner, (size,), "select", choices))
        return op.with_reads(_with(reads, n, Read(found, subscripts)))
    return None


@pattern
def add_by_comparing(op: WriteOp, builder: Builder) -> Replacement:
    """Lower a scatter-add at run-time positions: each element sums the terms that match it."""
    target, source = op.reads
    if target.is_affine or op.combine != "sum":
        return None
    rank = len(op.shape)
    # An index that is a subscript by itself becomes that axis, and the others are combined.
    own = {
        x.position: axis
        for axis, x in enumerate(target.subscripts)
        if isinstance(x, AffineDimExpr) and op.domain[x.position] == op.shape[axis]
    }
    rest = [n for n in range(len(op.domain)) if n not in own]
    moved = [
        AffineDimExpr(own[n] if n in own else rank + rest.index(n)) for n in range(len(op.domain))
    ]
    over, hit = tuple(op.domain[n] for n in rest), None
    for axis, position in enumerate(target.substitute(moved).subscripts):
        if axis in own.values() or op.shape[axis] == 1:
            continue
        if not isinstance(position, Read):
            position = _numbers(builder, np.arange(op.shape[axis]), op.result, position)
        here = _hits(builder, (*op.shape, *over), position, axis)
        hit = here if hit is None else _map(builder, (*op.shape, *over), "and", hit, here)
    terms = [source.substitute(moved)]
    terms = terms if hit is None else [hit, *terms, _numbers(builder, 0, op.result)]
    total = builder.emit(ReduceOp(op.shape, "sum", over, hit and "select", terms))
    return MapOp(op.shape, "add", [Read.whole(target.tensor), Read.whole(total)])


@pattern
def unroll_overlapping_write(op: WriteOp, builder: Builder) -> Replacement:
    """Windows that overlap, as in a convolution's gradient, are written an offset at a time."""
    target, source = op.reads
    for form in filter(None, map(linear_form, target.affine_subscripts)):
        moving = sorted((abs(k), op.domain[n], n) for n, k in form.factors if op.domain[n] > 1)
        if len(moving) > 1 and moving[1][0] <= moving[0][0] * (moving[0][1] - 1):
            extent, index = min(each[1:] for each in moving[:2])
            if extent > _MOST_UNROLLED or op.combine is None:
                return None
            value, domain = target.tensor, _with(op.domain, index, 1)
            for turn in range(extent):
                at = _with(indices(len(domain)), index, AffineExpr.constant(turn))
                part = replace(target, tensor=value).substitute(at), source.substitute(at)
                value = builder.emit(WriteOp(domain, *part, op.combine))
            return value
    return None


EXPANSIONS = (
    absolute_value,
    position_of_extreme,
    read_by_runs,
    read_by_comparing,
    add_by_comparing,
    unroll_overlapping_write,
)
