"""Kernels for the `graph` ops with a loop-carried dependence: running and sparse sums."""

from math import prod

from xdsl.ir import SSAValue

from descant.backends.cpu.kernel import BEGIN, END, Kernel
from descant.backends.cpu.llvm import CACHE_LINE, Index, Value, constant, index
from descant.backends.cpu.loops import combine
from descant.backends.cpu.numbers import in_memory, in_register, literal
from descant.dialects import graph
from descant.ir.constants import known_value
from descant.ir.quantized import FusedRows
from descant.ir.types import dtype_of, quantization_of, shape_of, size_of, storage_of
from descant.support.arrays import FLOAT32, splat_value, working_type

_ROWS_AHEAD = 24
_MOST_VECTORS = 8


def emit_cumulative(k: Kernel, op: graph.CumulativeOp) -> None:
    axis = op.axis.value.data
    size, inner = op.shape[axis], prod(op.shape[axis + 1 :])
    k.work = size_of(op.result)

    def line(number: Index) -> None:
        outer, column = k.digits(number, [prod(op.shape[:axis]), inner])

        def step(n: Index, total: Value) -> list[Value]:
            at = k.linear(column, (outer, size * inner), (n, inner))
            total = combine(
                k, op.COMBINER, op.dtype, total, k.read(k.pointer(op.input), op.dtype, at)
            )
            k.write(k.pointer(op.result), op.dtype, at, total)
            return [total]

        k.loop(0, size, step, [constant(op.UFUNC.identity, in_register(op.dtype))])

    k.each_item(prod(op.shape[:axis]) * inner, line)


class SparseSums:
    """An embedding bag. Each bag's sum stays in registers, while later rows are prefetched."""

    def __init__(self, kernel: Kernel, op: graph.SparseLengthsSumOp):
        self.k, self.op = kernel, op
        self.rows = found if isinstance(found := quantization_of(op.table), FusedRows) else None
        self.count, self.bags = size_of(op.indices), op.shape[0]
        self.columns, self.row_size = prod(op.shape[1:]), prod(shape_of(op.table)[1:])
        self.wide = working_type(op.dtype)
        self.is_narrow = bool(op.narrow_sum.value.data) and self.wide != op.dtype
        known = known_value(op.weights)
        self.weight = None if known is None else splat_value(known)

    def _number(self, tensor: SSAValue, at: Index) -> Value:
        return self.k.position(
            self.k.read(self.k.pointer(tensor), dtype_of(tensor), at), dtype_of(tensor)
        )

    def _end_of(self, bag: Index, start: Value) -> Value:
        k, length, count = self.k, self._number(self.op.lengths, bag), self.count

        def cause(value: int) -> str:
            return (
                f"the length {value} is negative"
                if value < 0
                else f"the lengths add up to more than the {count:,} indices"
            )

        k.check(
            k.compare("ugt", length, k.sub(count, start)),
            length,
            self.op,
            cause,
            "the lengths do not suit the indices",
        )
        return k.add(start, length)

    def emit(self) -> None:
        k = self.k
        k.items, k.work = self.bags, self.count * self.columns
        most = _MOST_VECTORS * k.target.lanes
        chunks, rest = divmod(self.columns, most)

        def bag(number: Index, start: Value) -> list[Value]:
            end = self._end_of(number, start)
            k.loop(0, chunks, lambda n: self._sum(number, start, end, k.linear(0, (n, most)), most))
            if rest:
                self._sum(number, start, end, chunks * most, rest)
            return [end]

        before = k.loop(0, BEGIN, lambda number, start: [self._end_of(number, start)], [index(0)])
        k.loop(BEGIN, END, bag, before)

    def _row(self, at: Index, column: Index, lanes: int) -> Value:
        k, op, size = self.k, self.op, shape_of(self.op.table)[0]
        table, dtype = k.pointer(op.table), storage_of(op.table)
        # A prefetch cannot fault, so its index needs no check.
        coming = self._number(
            op.indices, k.intrinsic("smin", k.add(index(at), _ROWS_AHEAD), self.count - 1)
        )
        first = k.offset(
            table, in_memory(dtype), k.linear(0 if self.rows else column, (coming, self.row_size))
        )
        span = self.row_size if self.rows else lanes * dtype.itemsize
        for byte in {*range(0, min(span, 8 * CACHE_LINE), CACHE_LINE), span - 1}:
            k.prefetch(first, byte)
        number = self._number(op.indices, at)
        if dtype_of(op.indices).kind == "i":
            number = k.select(k.compare("slt", number, 0), k.add(number, size), number)
        k.check_index(number, dtype_of(op.indices), size, op)
        return k.offset(table, in_memory(dtype), k.linear(0, (number, self.row_size)))

    def _codes(self, rows: FusedRows, row: Value, column: Index, lanes: int) -> list[Value]:
        """The codes as floats, the scale, and the offset."""
        k = self.k
        if rows.bits == 8:
            codes = k.cast("zext", k.load(row, "i8", lanes, column), "i32")
        else:
            pairs = k.load(row, "i8", lanes // 2, k.op("lshr", index(column), 1))
            order = [n // 2 + n % 2 * pairs.lanes for n in range(lanes)]
            codes = k.cast(
                "zext", k.shuffle(k.op("and", pairs, 15), order, k.op("lshr", pairs, 4)), "i32"
            )
        tail = k.offset(row, "i8", self.row_size - 2 * rows.tail.itemsize)
        return [k.cast("sitofp", codes, "float"), *(k.read(tail, rows.tail, n) for n in (0, 1))]

    def _sum(self, bag: Index, start: Value, end: Value, column: Index, lanes: int) -> None:
        k, op, element = self.k, self.op, in_register(self.wide)

        def step(at: Index, total: Value, offsets: Value) -> list[Value]:
            row = self._row(at, column, lanes)
            weight = (
                k.read(k.pointer(op.weights), op.dtype, at)
                if self.weight is None
                else literal(self.weight)
            )
            if self.rows is None:
                x = k.convert(
                    k.read(row, dtype_of(op.table), column, lanes), dtype_of(op.table), self.wide
                )
            else:
                x, scale, offset = (
                    k.convert(each, FLOAT32, self.wide)
                    for each in self._codes(self.rows, row, column, lanes)
                )
                if not self.is_narrow:
                    return [
                        k.multiply_add(x, k.mul(scale, weight), total),
                        k.multiply_add(offset, weight, offsets),
                    ]
                x = k.add(k.mul(x, scale), offset)
            if self.is_narrow:
                return [
                    k.wrapped(k.add(total, k.wrapped(k.mul(x, weight), op.dtype)), op.dtype),
                    offsets,
                ]
            return [k.multiply_add(x, weight, total), offsets]

        total, offsets = k.loop(start, end, step, [constant(0, element, n) for n in (lanes, 1)])
        k.write(
            k.pointer(op.result),
            op.dtype,
            k.linear(column, (bag, self.columns)),
            k.add(total, offsets),
        )
