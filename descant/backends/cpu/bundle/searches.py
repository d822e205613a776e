"""A bundle's code for the ops that find positions in data.

Each runs twice: without `found` it only counts, and once there is room it writes there too.
"""

from collections.abc import Sequence
from typing import NamedTuple

from descant.backends.cpu.bundle.c_function import CFunction
from descant.backends.cpu.bundle.interface import Status
from descant.backends.cpu.llvm import Index, Value, constant, index
from descant.support.arrays import BOOL, INT64, DType, working_type


class Operand(NamedTuple):
    data: Value
    dtype: DType
    shape: Sequence[Index]


def find_nonzero(f: CFunction, found: Value | None, x: Operand) -> Value:
    def look(position: Index, count: Value) -> list[Value]:
        is_set = f.convert(f.read(x.data, x.dtype, position), x.dtype, BOOL)
        if (places := found) is not None:
            f.branch(is_set, lambda: f.store(places, index(position), count))
        return [f.add(count, f.cast("zext", is_set, "i64"))]

    size = index(1)
    for each in x.shape:
        size = f.mul(size, each)
    return f.loop(0, size, look, [index(0)])[0]


def _overlap(f: CFunction, first: Sequence[Value], second: Sequence[Value]) -> Value:
    """The intersection over the union of two boxes, each of two opposite corners."""

    def ordered(a: Value, b: Value) -> tuple[Value, Value]:
        is_less = f.compare("olt", a, b)
        return f.select(is_less, a, b), f.select(is_less, b, a)

    def sides(axis: int) -> list[Value]:
        (a, b), (c, d) = (ordered(box[axis], box[axis + 2]) for box in (first, second))
        shared = f.sub(ordered(b, d)[0], ordered(a, c)[1])
        return [f.sub(b, a), f.sub(d, c), ordered(shared, shared.like(0))[1]]

    one, other, both = map(f.mul, sides(0), sides(1))
    return f.op("fdiv", both, f.sub(f.add(one, other), both))


def suppress_boxes(
    f: CFunction, found: Value | None, boxes: Operand, scores: Operand, *limits: Operand
) -> Value:
    batches, classes, each = map(index, scores.shape)
    most, allowed, least = (
        f.convert(f.read(x.data, x.dtype, 0), x.dtype, dtype)
        for x, dtype in zip(
            limits, (INT64, *(working_type(x.dtype) for x in (boxes, scores))), strict=True
        )
    )
    left = f.allocate(f.mul(each, 8))
    f.fail_if(f.is_null(left), Status.OUT_OF_MEMORY, "there is no memory for the boxes")

    def one_class(row: Index, total: Value) -> Sequence[Value]:
        batch, category = (f.op(name, index(row), classes) for name in ("udiv", "urem"))

        def score(box: Index) -> Value:
            return f.read(scores.data, scores.dtype, f.add(f.mul(each, row), box))

        def corners(box: Value) -> list[Value]:
            start = f.mul(f.add(f.mul(batch, each), box), 4)
            return [f.read(boxes.data, boxes.dtype, f.add(start, n)) for n in range(4)]

        def kept(box: Value, stays: Value, count: Value, best: Value) -> list[Value]:
            """Append to the boxes that are left, and note the first with the highest score."""
            f.store(left, box, count)
            is_better = f.op(
                "or", f.compare("eq", count, 0), f.compare("ogt", score(box), score(best))
            )
            best = f.select(f.op("and", stays, is_better), box, best)
            return [f.add(count, f.cast("zext", stays, "i64")), best]

        def choose(count: Value, best: Value, taken: Value) -> tuple[Value, list[Value]]:
            is_due = f.op("and", f.compare("sgt", count, 0), f.compare("slt", taken, most))
            if (places := found) is not None:
                triple = f.from_lanes([batch, category, best])
                f.branch(is_due, lambda: f.store(places, triple, f.mul(f.add(total, taken), 3)))

            def sift(n: Index, *state: Value) -> list[Value]:
                box = f.load(left, "i64", 1, n)
                is_apart = f.compare("ule", _overlap(f, corners(box), corners(best)), allowed)
                return kept(box, f.op("and", is_apart, f.compare("ne", box, best)), *state)

            state = f.loop(0, f.select(is_due, count, 0), sift, [index(0)] * 2)
            return is_due, [*state, f.add(taken, f.cast("zext", is_due, "i64"))]

        def admit(box: Index, *state: Value) -> list[Value]:
            return kept(index(box), f.compare("ogt", score(box), least), *state)

        state = f.loop(0, each, admit, [index(0)] * 2)
        return [f.add(total, f.repeat(choose, [*state, constant(0, "i64")])[-1])]

    (count,) = f.loop(0, f.mul(batches, classes), one_class, [index(0)])
    f.free(left)
    return count
