"""Reads and writes at subscripts that come from tensors, on a machine whose wiring is fixed.

Subscripts from constants become wiring. One from data is compared with every position of its axis,
so if it is negative or too large it matches none: the read gives 0, and the write is left out.
"""

from functools import reduce
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from descant.dialects.dataflow import MapOp, WriteOp
from descant.dialects.tabla import nodes, opcodes, wiring
from descant.dialects.tabla.limits import MAX_NODES
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.subscripts import ZERO, Read, indices, narrow
from descant.ir.types import dtype_of, shape_of, size_of, tensor_type, type_of
from descant.passes.analysis.value_ranges import bounds_of
from descant.passes.conversion.tabla_emitter import Emitter
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import BOOL, INT32, INT64, Array, DType, Shape, kind_of
from descant.support.errors import DescantError


def _is_computed(subscript: AffineExpr | Read) -> bool:
    parts = subscript.walk() if isinstance(subscript, Read) else ()
    return any(known_value(part.tensor) is None for part in parts)


def _counting_type(count: int) -> DType:
    """The narrowest type for positions, so that they do not widen the type of the whole graph."""
    return np.dtype(np.int16) if count < 2**15 else INT32


def _check_choices(domain: Shape) -> None:
    if (count := 2 * prod(domain)) > MAX_NODES:
        raise Refusal(
            f"TABLA's wiring is fixed, so its subscripts would choose among all elements "
            f"with {count:,} nodes, over the limit of {MAX_NODES:,}"
        )


def _fixed_positions(read: Read, domain: Shape) -> Array:
    """The row-major positions that a read visits, where its subscripts are read from constants."""
    if max(prod(domain), size_of(read.tensor)) > MAX_NODES:
        raise Refusal(f"it rearranges more than {MAX_NODES:,} elements by a table")
    try:
        places = read.positions(lambda table: np.asarray(known_value(table)), domain)
    except DescantError as error:
        raise Refusal(str(error)) from None
    return np.broadcast_to(np.ravel_multi_index(places, shape_of(read.tensor)), domain).reshape(-1)


def _before_casts(subscript: Read) -> Read:
    """The number that a subscript was converted from, since TABLA need not convert to compare."""
    source = subscript.tensor.owner
    if not isinstance(source, MapOp) or source.function != "cast" or source.dtype != INT64:
        return subscript
    return source.reads[0].through(subscript) or subscript


def _is_at(emit: Emitter, subscript: AffineExpr | Read, index: int) -> Read:
    """1 where a subscript equals the value of an index, and else 0."""
    size, along = emit.domain[index], (AffineDimExpr(index),)

    def listed(numbers: Array) -> Read:
        constant = wiring.ConstantOp(numbers.astype(_counting_type(size)))
        return Read(emit.builder.emit(constant), along)

    if not isinstance(subscript, Read):
        grids: Any = np.indices(emit.domain, sparse=True)
        matches = subscript.eval(grids, ()) == grids[index]
        return Read.broadcast(emit.builder.emit(wiring.ConstantOp(matches)), emit.domain)
    number, positions = _before_casts(subscript), np.arange(size)
    value = wired(emit, number)
    if bounds_of(number.tensor).is_whole:
        return emit(Opcode.EQ, value, listed(positions))
    # The cast cuts toward zero, so position 0 takes all that is above -1 and below 1.
    starts = emit(Opcode.GE, value, listed(positions - (positions == 0)))
    inside = emit(Opcode.GT, starts, emit(Opcode.GE, value, listed(positions + 1)))
    minus_one = Read(emit.builder.emit(wiring.ConstantOp(np.array(-1, np.int16))))
    return emit(Opcode.GT, inside, emit(Opcode.EQ, value, minus_one))


def _summing_type(dtype: DType) -> DType:
    return np.dtype(np.int8) if dtype == BOOL else dtype


def _total(emit: Emitter, rank: int, combiner: str, term: Read) -> Read:
    """Combine along all but the first `rank` indices."""
    domain, (read,), places = narrow(emit.domain, [term], keep_from=rank)
    kept = len(domain) - (len(emit.domain) - rank)
    tree = nodes.TreeOp(domain[:kept], combiner, domain[kept:], read)
    return Read(emit.builder.emit(tree), places[:kept])


def wired(emit: Emitter, read: Read) -> Read:
    """A read of the same elements, whose subscripts are only arithmetic on indices."""
    if read.is_affine:
        return read
    shape, (narrowed,), places = narrow(emit.domain, [read])
    dtype, subscripts = dtype_of(read.tensor), [*narrowed.subscripts]
    axis = next((n for n, each in enumerate(subscripts) if _is_computed(each)), None)
    if axis is None:
        type, picks = tensor_type(shape, dtype), _fixed_positions(narrowed, shape)
        return Read(emit.builder.emit(wiring.PackOp([read.tensor], type, picks)), places)
    if not (size := shape_of(read.tensor)[axis]):
        raise Refusal("it reads from an axis of size 0")
    _check_choices((*shape, size))
    inner, rank = Emitter(emit.builder, (*shape, size), _summing_type(dtype)), len(shape)
    is_chosen = _is_at(inner, subscripts[axis], rank)
    subscripts[axis] = AffineDimExpr(rank)
    element = wired(inner, Read(read.tensor, (*subscripts,)))
    chosen = _total(inner, rank, "sum", inner(Opcode.MUL, is_chosen, element))
    return emit.retyped(chosen, dtype).substitute(places)


def _as_increment(op: WriteOp) -> tuple[Opcode, Read] | None:
    """For `t[k] = t[k] + step` or `t[k] - step`, the operator and the step."""
    destination, source = op.reads
    change = source.tensor.owner
    if not isinstance(change, MapOp) or change.function not in ("add", "sub"):
        return None
    lhs, rhs = (each.through(source) for each in change.reads)
    if lhs == destination and rhs:
        return Opcode.ADD if change.function == "add" else Opcode.SUB, rhs
    return (Opcode.ADD, lhs) if rhs == destination and lhs and change.function == "add" else None


def _write_by_choice(op: WriteOp, builder: Builder) -> SSAValue:
    """Lower a scatter by comparing each element's position with that of every write."""
    (destination, source), rank = op.reads, len(op.shape)
    # An index that runs along a whole axis says by itself which element it writes.
    axis_of: dict[int, int] = {}
    for axis, subscript in enumerate(destination.subscripts):
        if isinstance(subscript, AffineDimExpr) and op.domain[subscript.position] == op.shape[axis]:
            axis_of.setdefault(subscript.position, axis)
    turns = [n for n, extent in enumerate(op.domain) if n not in axis_of and extent > 1]
    over = tuple(op.domain[n] for n in turns)
    places = axis_of | {n: rank + place for place, n in enumerate(turns)}
    moved = [AffineDimExpr(places[n]) if n in places else ZERO for n in range(len(op.domain))]
    _check_choices((*op.shape, *over))

    emit = Emitter(builder, (*op.shape, *over), _summing_type(op.dtype))
    count = Emitter(builder, emit.domain, _counting_type(prod(over)))
    flags = [
        _is_at(emit, subscript, axis)
        for axis, subscript in enumerate(destination.substitute(moved).subscripts)
        if axis not in axis_of.values()
    ]
    logic = Emitter(builder, emit.domain, BOOL)
    hit = reduce(lambda a, b: logic(Opcode.MUL, a, b), flags or [logic.literal(1)])
    old = Read.whole(destination.tensor)

    def arriving(chosen: Read, values: Read) -> Read:
        terms = emit(Opcode.MUL, chosen, wired(emit, values.substitute(moved)))
        return _total(emit, rank, "sum", terms) if over else terms

    increment = (Opcode.ADD, source) if op.combiner else None if over else _as_increment(op)
    if increment:
        if kind_of(op.dtype) != "f" and op.dtype not in (INT32, INT64):
            raise Refusal(f"TABLA's sum does not wrap around as {op.dtype} does")
        new = emit(increment[0], old, arriving(hit, increment[1]))
    elif over:
        # Of the writes that reach an element, the last one counts.
        numbers = np.arange(1, prod(over) + 1, dtype=count.dtype).reshape(over)
        turn = Read(builder.emit(wiring.ConstantOp(numbers)), indices(len(over), rank))
        last = _total(count, rank, "max", count(Opcode.MUL, hit, turn))
        kept = emit(Opcode.MUL, count(Opcode.EQ, last, count.literal(0)), old)
        new = emit(Opcode.ADD, arriving(count(Opcode.EQ, last, turn), source), kept)
    else:
        missed = count(Opcode.EQ, hit, count.literal(0))
        new = opcodes.blend(emit, hit, wired(emit, source.substitute(moved)), missed, old)
    outer = Emitter(builder, op.shape, op.dtype)
    return outer.tensor(outer.retyped(new, op.dtype))


def lower_write(op: WriteOp, builder: Builder) -> Replacement:
    if op.combine not in (None, "sum"):
        raise Refusal(f"TABLA can scatter with a sum, but not with a {op.combine}")
    emit, (destination, source) = Emitter(builder, op.domain, op.dtype), op.reads
    if op.combiner is None and destination.is_affine:
        return wiring.WriteOp(op.domain, destination, wired(emit, source))
    if 0 in op.domain:
        return destination.tensor
    if any(map(_is_computed, destination.subscripts)):
        return _write_by_choice(op, builder)
    positions, size = _fixed_positions(destination, op.domain), size_of(op.result)
    if op.combiner is not None:
        return _write_by_choice(op, builder)
    picks = np.arange(size)
    picks.put(positions, size + np.arange(len(positions)))
    parts = [destination.tensor, emit.tensor(wired(emit, source))]
    return wiring.PackOp(parts, type_of(op.result), picks)
