"""Vectorised loops for any expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from descant.backends.cpu import functions
from descant.backends.cpu.dots import multiply_words
from descant.backends.cpu.expression import Access, Apply, Expression, Literal, Reduce, Scalar
from descant.backends.cpu.kernel import BEGIN, END, Kernel
from descant.backends.cpu.llvm import Index, Value, constant, index
from descant.backends.cpu.numbers import in_memory, in_register, is_signed, literal
from descant.ir.quantized import NAN_IS_NOT_QUANTIZED
from descant.ir.sizes import at_most, estimate, is_open
from descant.support.arrays import INT32, DType, highest, lowest

_CHAINS = 4
"""Independent accumulators of a reduction, so that no addition waits for the one before."""
MOST_SINGLE_TERMS = 1 << 13
"""A longer sum of floats is kept in doubles, which is as accurate as numpy's pairwise one."""
_MOST_UNROLLED = 3
_FUNCTION_OF = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def combine(k: Kernel, combiner: str, dtype: DType, a: Value, b: Value) -> Value:
    return functions.apply(k, _FUNCTION_OF[combiner], dtype, dtype, a, b)


def neutral_of(node: Reduce, element: str, lanes: int = 1) -> Value:
    dtype = node.operands[0].dtype
    ends = {"sum": 0, "prod": 1, "max": lowest(dtype), "min": highest(dtype)}
    return constant(ends[node.combiner], element, lanes)


def _are_words(lhs: Scalar, rhs: Scalar) -> bool:
    """Whether they are unsigned bytes and constants of 16 bits, each in 32 bits."""
    is_bytes = (
        isinstance(lhs, Apply) and lhs.function == "cast" and lhs.operands[0].dtype == np.uint8
    )
    return is_bytes and lhs.dtype == INT32 and isinstance(rhs, Access) and rhs.fits_word


def _is_costly(node: Scalar, loop: int) -> bool:
    return isinstance(node, Apply) and node.function in functions.COSTLY and loop in node.loops


@dataclass(frozen=True)
class Place:
    """Where the code being emitted is: its indices, and the loop that its lanes run along."""

    indices: dict[int, Index] = field(default_factory=dict[int, Index])
    along: int | None = None
    lanes: int = 1
    known: dict[Scalar, Value] = field(default_factory=dict[Scalar, Value])
    shifts: dict[int, int] = field(default_factory=dict[int, int])
    """Offsets of some indices, kept separate so that neighbouring windows share their loads."""

    def at(self, loop: int, position: Index, lanes: int | None = None) -> Place:
        known = {node: x for node, x in self.known.items() if loop not in node.loops}
        moved = replace(self, indices={**self.indices, loop: position}, known=known)
        return moved if lanes is None else replace(moved, along=loop, lanes=lanes)

    def shifted(self, loop: int, shift: int) -> Place:
        return replace(self.at(loop, self.indices[loop]), shifts={loop: shift})


class Loops:
    def __init__(self, kernel: Kernel, expression: Expression):
        self.k, self.expression, self.extents = kernel, expression, expression.extents
        self._rows: dict[Scalar, Value] = {}
        """Costly values that a reduction along the row has saved in scratch memory, for reuse."""

    def value(self, node: Scalar, place: Place) -> Value:
        """A scalar, unless the node changes along the lanes."""
        if node not in place.known:
            place.known[node] = self._compute(node, place)
        return place.known[node]

    def _compute(self, node: Scalar, place: Place) -> Value:
        k = self.k
        if node in self._rows and self.expression.row is not None:
            position = place.indices[self.expression.row]
            return k.load(self._rows[node], in_register(node.dtype), place.lanes, position)
        match node:
            case Literal():
                return literal(node.value)
            case Access():
                position, stride = self._address(node, place)
                pointer = k.pointer(node.tensor)
                if isinstance(position, Value) and position.lanes > 1:
                    places = (k.lane(position, n) for n in range(position.lanes))
                    stored = [k.load(pointer, in_memory(node.dtype), 1, at) for at in places]
                    return k.decode(k.from_lanes(stored), node.dtype)
                return k.read(pointer, node.dtype, position, place.lanes if stride else 1, stride)
            case Apply():
                xs = [self.value(operand, place) for operand in node.operands]
                if node.function == "refuse_nan":
                    is_nan = k.compare("uno", xs[0], xs[0])
                    k.check(is_nan, index(0), node.op, NAN_IS_NOT_QUANTIZED)
                    return xs[0]
                result = functions.apply(k, node.function, node.operands[-1].dtype, node.dtype, *xs)
                return k.wrapped(result, node.dtype) if node.is_rounded else result
            case _:
                assert isinstance(node, Reduce)
                return self._reduce(node, place)

    def _address(self, node: Access, place: Place) -> tuple[Index, int]:
        """The position of the first lane and the stride to the next, or a vector of positions."""
        k, stride = self.k, 0 if place.along is None else node.strides.get(place.along, 0)
        start = node.offset + sum(x * node.strides.get(n, 0) for n, x in place.shifts.items())
        position = k.linear(start, *((place.indices[n], x) for n, x in node.strides.items()))
        for operand, (size, step) in zip(node.operands, node.axes, strict=True):
            subscript = k.position(self.value(operand, place), operand.dtype)
            k.check_index(subscript, operand.dtype, size, node.op)
            position = k.add(index(position), k.mul(subscript, step))
        if isinstance(position, Value) and position.lanes > 1 and stride:
            steps = k.from_lanes([index(k.known(n * stride)) for n in range(position.lanes)])
            position = k.add(position, steps)
        return position, stride

    def hoist(
        self, node: Scalar, place: Place, inner: Sequence[int], seen: set[Scalar] | None = None
    ) -> None:
        """Loop-invariant code motion: compute now what does not change in the `inner` loops."""
        seen = set() if seen is None else seen
        if node.loops.isdisjoint(inner) and node.loops <= place.indices.keys():
            self.value(node, place)
        elif node not in seen and node not in self._rows:
            seen.add(node)
            for operand in node.operands:
                self.hoist(operand, place, [*inner, *getattr(node, "over", ())], seen)

    def _is_contiguous(self, node: Scalar, loop: int) -> bool:
        return all(
            each.strides.get(loop, 0) in (0, 1) and not any(loop in x.loops for x in each.operands)
            for each in node.walk()
            if isinstance(each, Access)
        )

    def _sums_in_vectors(self, node: Reduce) -> bool:
        """Whether to vectorise a reduction along its terms, rather than across its results."""
        if node.combiner not in _FUNCTION_OF or not node.over:
            return False
        last = node.over[-1]
        is_long = estimate(self.extents[last]) >= self.k.target.lanes or last == self.expression.row
        return is_long and self._is_contiguous(node, last)

    def _strips(
        self,
        loop: int,
        lanes: int,
        place: Place,
        body: Callable[..., Sequence[Value] | None],
        carried: Sequence[Value] = (),
    ) -> Sequence[Value]:
        def strip(number: Index, *values: Value) -> Sequence[Value] | None:
            return body(place.at(loop, self.k.linear(0, (number, lanes)), lanes), *values)

        return self.k.loop(0, self.extents[loop] // lanes, strip, carried)

    def _nest(
        self,
        loops: Sequence[int],
        place: Place,
        body: Callable[..., Sequence[Value] | None],
        carried: Sequence[Value] = (),
        unrolled: int = _MOST_UNROLLED,
    ) -> Sequence[Value]:
        if not loops:
            return body(place, *carried) or ()

        def inner(position: Index, *values: Value) -> Sequence[Value]:
            return self._nest(loops[1:], place.at(loops[0], position), body, values, unrolled)

        if carried and len(loops) == 1 and self.extents[loops[0]] in range(unrolled + 1):
            for position in range(self.extents[loops[0]]):
                carried = inner(position, *carried)
            return carried
        return self.k.loop(0, self.extents[loops[0]], inner, carried)

    def _reduce(self, node: Reduce, place: Place) -> Value:
        k, (term,) = self.k, node.operands
        if all(self.extents[n] for n in node.over):
            self.hoist(term, place, node.over)
        lanes = place.lanes if place.along in node.loops else 1
        if node.combiner not in _FUNCTION_OF:
            return self._find(node, place, lanes)
        own = element = in_register(term.dtype)
        count = prod(self.extents[n] for n in node.over)
        if (node.combiner, own) == ("sum", "float") and not at_most(count, MOST_SINGLE_TERMS):
            element = "double"
        kept = self._keep_costly(term) if node.over == [self.expression.row] else {}

        def step(at: Place, total: Value) -> list[Value]:
            if element == own and not kept:
                return [self.accumulate(node, at, total)]
            x = k.cast("fpext", self.value(term, at), element)
            for each, pointer in kept.items():
                k.store(pointer, k.splat(self.value(each, at), at.lanes), at.indices[node.over[0]])
            return [combine(k, node.combiner, term.dtype, total, x)]

        if lanes == 1 and self._sums_in_vectors(node):
            total = self._reduce_across(node, place, neutral_of(node, element), step)
        else:
            place = place if lanes > 1 else replace(place, along=None, lanes=1)
            start = neutral_of(node, element, lanes)
            (total,) = self._nest(node.over, place, step, [start])
        self._rows |= kept
        return k.wrapped(k.cast("fptrunc", total, own), node.dtype)

    def accumulate(self, node: Reduce, place: Place, total: Value) -> Value:
        k, (term,) = self.k, node.operands
        is_product = node.combiner == "sum" and isinstance(term, Apply) and term.function == "mul"
        if not is_product or term.dtype.itemsize < 4 or term in place.known or term in self._rows:
            return combine(k, node.combiner, term.dtype, total, self.value(term, place))
        lhs, rhs = (self.value(each, place) for each in term.operands)
        if _are_words(*term.operands):
            return multiply_words(k, total, lhs, rhs)
        return k.multiply_add(lhs, rhs, total)

    def _keep_costly(self, term: Scalar) -> dict[Scalar, Value]:
        row = self.expression.row
        assert row is not None
        done = {part for node in self._rows for part in node.walk()}
        costly = [node for node in term.walk(done) if _is_costly(node, row)]
        return {node: self.k.scratch(8 * self.extents[row]) for node in costly[-1:]}

    def _reduce_across(
        self,
        node: Reduce,
        place: Place,
        neutral: Value,
        step: Callable[[Place, Value], list[Value]],
    ) -> Value:
        k, (*outer, last) = self.k, node.over
        size, lanes = self.extents[last], self.k.target.lanes
        lanes *= _CHAINS if at_most(_CHAINS * lanes, size) else 1
        # If the number of leftover terms is open, they are taken one at a time.
        whole, rest = size - size % lanes, 1 if is_open(size % lanes) else size % lanes

        def row(at: Place, body: Value, tail: Value) -> list[Value]:
            (body,) = self._strips(last, lanes, at, step, [body])
            if is_open(size % lanes):
                return [body, *k.loop(whole, size, lambda n, x: step(at.at(last, n, 1), x), [tail])]
            return [body, *(step(at.at(last, k.known(whole), rest), tail) if rest else [tail])]

        body, tail = self._nest(
            outer, place, row, [k.splat(neutral, n) for n in (lanes, rest or 1)]
        )
        dtype = node.operands[0].dtype
        if rest:
            padded = k.shuffle(tail, [min(n, rest) for n in range(lanes)], k.splat(neutral, rest))
            body = combine(k, node.combiner, dtype, body, padded)
        while (half := body.lanes // 2) > 0:
            halves = (k.shuffle(body, range(start, start + half)) for start in (0, half))
            body = combine(k, node.combiner, dtype, *halves)
        return body

    def _find(self, node: Reduce, place: Place, lanes: int) -> Value:
        """The position of the first extreme, or of the first NaN."""
        k, (term,) = self.k, node.operands
        is_max, element = node.combiner == "argmax", in_register(term.dtype)

        def step(at: Place, best: Value, found: Value, count: Value) -> list[Value]:
            x, order = self.value(term, at), "gt" if is_max else "lt"
            if x.is_float:
                wins = k.op("and", k.compare(f"u{order}", x, best), k.compare("ord", best, best))
            else:
                wins = k.compare("us"[is_signed(term.dtype)] + order, x, best)
            return [k.select(wins, x, best), k.select(wins, count, found), k.add(count, 1)]

        worst = constant((lowest if is_max else highest)(term.dtype), element, lanes)
        place = place if lanes > 1 else replace(place, along=None, lanes=1)
        return self._nest(node.over, place, step, [worst, constant(0, "i64", lanes), index(0)])[1]

    def assign(self, place: Place) -> None:
        k, target = self.k, self.expression.destination
        x = k.splat(self.value(self.expression.value, place), place.lanes)
        (position, stride), pointer = self._address(target, place), k.pointer(target.tensor)
        if (combiner := self.expression.combiner) is not None:
            old = k.read(pointer, target.dtype, position, place.lanes, stride)
            x = combine(k, combiner, target.dtype, old, x)
        k.write(pointer, target.dtype, position, x, stride)

    def _lanes_for(self, loop: int) -> int:
        value, target = self.expression.value, self.expression.destination
        lanes = self.k.target.lanes
        if not target.strides.get(loop) or any(loop in x.loops for x in target.operands):
            return 1
        reductions = [x for x in value.walk() if isinstance(x, Reduce) and loop in x.loops]
        if any(map(self._sums_in_vectors, reductions)):
            return 1
        if not self._is_contiguous(value, loop):
            return min(lanes, 8)
        if reductions:
            return lanes * 2 * _CHAINS
        # A costly function is one long chain of steps, so the processor needs several at once.
        return lanes * (_CHAINS if any(_is_costly(x, loop) for x in value.walk()) else 1)

    def _assign_rest(self, place: Place, loop: int, start: int, count: int, lanes: int) -> None:
        """The elements after the last whole strip."""
        k = self.k
        if not is_open(count):
            # LLVM handles a long vector well only if its length is a power of two.
            while count:
                width = count if count < k.target.lanes else 1 << count.bit_length() - 1
                self.assign(place.at(loop, k.known(start), width))
                start, count = start + width, count - width
            return
        for width in dict.fromkeys(x for x in (k.target.lanes, 1) if x < lanes):

            def strip(n: Index, first: int = start, width: int = width) -> None:
                self.assign(place.at(loop, k.linear(first, (n, width)), width))

            k.loop(0, count // width, strip)
            start, count = start + count // width * width, count % width

    def item(self, place: Place, loops: list[int], row: Callable[[Place], None]) -> None:
        """Emit one work item: a row at each point of these loops."""
        self._nest(loops, place, row)

    def emit(self) -> None:
        k, expression = self.k, self.expression
        k.work = prod(self.extents[n] for n in expression.order) * max(
            (
                prod(self.extents[n] for n in x.over)
                for x in expression.value.walk()
                if isinstance(x, Reduce) and x.over != [expression.row]
            ),
            default=1,
            key=estimate,
        )
        if not expression.order:
            return self.assign(Place())
        *outer, last = expression.order
        length, lanes = self.extents[last], self._lanes_for(last)
        if not is_open(length) and length < lanes:
            lanes = length if length < k.target.lanes else 1 << length.bit_length() - 1
        strips, rest = length // lanes, length % lanes

        def strip(place: Place, number: Index) -> None:
            self.assign(place.at(last, k.linear(0, (number, lanes)), lanes))

        def row(place: Place, begin: Index = 0, end: Index = strips) -> None:
            for node in (expression.value, *expression.destination.operands):
                self.hoist(node, place, [last])
            k.loop(begin, end, lambda number: strip(place, number))
            if rest:
                is_last = k.compare("eq", index(k.known(end)), strips)
                k.branch(
                    is_last, lambda: self._assign_rest(place, last, strips * lanes, rest, lanes)
                )

        if not expression.is_parallel or (not outer and expression.row is not None):
            self._nest(outer, Place(), row)
        elif outer:
            k.each_item(
                self.extents[outer[0]], lambda n: self.item(Place().at(outer[0], n), outer[1:], row)
            )
        else:
            k.items = strips
            row(Place(), BEGIN, END)
