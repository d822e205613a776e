"""Matrix multiplications and convolutions, computed a tile of registers at a time.

One number of the first operand is broadcast against a few vectors of the second. The first is read
where it lies, by any strides, so a convolution needs no copy of its windows.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import prod

from descant.backends.cpu.dots import dot_product
from descant.backends.cpu.expression import Access, Expression, Product, are_contiguous
from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import CACHE_LINE, Index, Value, constant, index
from descant.backends.cpu.loops import MOST_SINGLE_TERMS, Loops, Place
from descant.backends.cpu.numbers import in_memory, in_register
from descant.backends.cpu.transposes import transpose
from descant.dialects.cpu.kernel import is_in_arena
from descant.ir.sizes import at_most, estimate, is_open
from descant.ir.subscripts import linear_form
from descant.ir.types import size_of
from descant.support.arrays import FLOAT32

_TURN, _UNROLL = 20, 4
"""How many multiplications hide the overhead of one iteration, and the largest unroll factor."""
_BLOCK_BYTES = 256 << 10
"""A block of rows, read and written, which stays in the L2 cache while all the panels pass."""
_FEWEST_BLOCK_ROWS = 96
_PREFETCH_BYTES = 4096
_STREAMS = 4
_TERMS_BETWEEN_FLUSHES = 512

Step = Callable[..., Sequence[Value] | None]


def _merged(loops: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Merge adjacent loops that are contiguous. Each loop is an extent and some strides."""
    joined: list[tuple[int, ...]] = []
    for size, *strides in loops:
        if joined and joined[-1][1:] == tuple(stride * size for stride in strides):
            size *= joined.pop()[0]
        joined.append((size, *strides))
    return joined


class Tiles:
    def __init__(self, kernel: Kernel, expression: Expression, product: Product):
        op, point = product.op, product.point
        self.k, self.product, self.loops = kernel, product, Loops(kernel, expression)
        self.extents = extents = expression.extents
        self.tiles_per_block: Index = 1
        lhs, rhs = op.reads
        self.lhs = expression.access(op, lhs, point)
        self.weights = rhs.tensor
        is_packed = not all(map(linear_form, rhs.affine_subscripts))
        self.rhs: Access | None = None if is_packed else expression.access(op, rhs, point)

        loop_of = {n: form.factors[0][0] for n, form in enumerate(point) if form.factors}
        self.column = loop_of.pop(op.column.value.data)
        kept, changing = [n for n in loop_of if n < len(op.shape)], rhs.used_indices()
        self.batch = [loop_of[n] for n in kept if n in changing]
        self.rows = [loop_of[n] for n in kept if n not in changing]
        self.height, self.panel = op.rows.value.data, op.panel.value.data

        self.element, self.size = in_register(op.dtype), op.dtype.itemsize
        self.lanes = kernel.target.lanes * 4 // self.size
        self.group = self.size // self.lhs.dtype.itemsize
        summed = [
            (
                extents[loop_of[n]] if n in loop_of else 1,
                *(x.strides.get(loop_of.get(n, -1), 0) for x in (self.lhs, self.rhs) if x),
            )
            for n in range(len(op.shape), len(point))
        ]
        # A packed group never spans two runs of the last index.
        outer, last = [each for each in summed[:-1] if each[0] != 1], summed[-1]
        self.summed = (
            _merged([*outer, last]) if last[0] % self.group == 0 else [*_merged(outer), last]
        )
        groups = -(-self.summed[-1][0] // self.group)
        self.depth = prod(each[0] for each in self.summed[:-1]) * groups
        """The number of rows in a panel, each of which holds one group of terms."""

    def emit(self) -> None:
        k, extents = self.k, self.extents
        rows, columns = prod(extents[n] for n in self.rows), extents[self.column]
        batch = [extents[n] for n in self.batch]
        k.work = prod(self.product.op.domain) // 8
        operand = size_of(self.lhs.tensor) * self.lhs.dtype.itemsize
        read = min(estimate(self.depth) * self.size, estimate(operand) // estimate(rows))
        written = estimate(columns) * self.loops.expression.destination.dtype.itemsize
        # Each block packs the second operand again, unless that is a constant.
        fewest = _FEWEST_BLOCK_ROWS * (1 if self.rhs is None else 4)
        block_rows = max(_BLOCK_BYTES // max(read + written, 1), fewest)
        tiles = -(-rows // self.height)
        if is_open(rows):
            per_block = -(-block_rows // self.height)
        else:
            per_block = self.tiles_per_block = -(-tiles // -(-rows // block_rows))
        blocks, panels = -(-tiles // per_block), -(-columns // self.panel)
        panel_size = self.depth * self.panel

        def item(number: Index) -> None:
            matrix, block, panel = k.digits(number, [prod(batch), blocks, panels])
            place = Place(dict(zip(self.batch, k.digits(matrix, batch), strict=True)))
            first, last = 0, tiles
            if blocks != 1:
                first = k.linear(0, (block, per_block))
                last = k.intrinsic("smin", index(k.linear(per_block, (first, 1))), tiles)

            if is_open(rows):
                self.tiles_per_block = k.sub(index(k.known(last)), first)

            def run(width: int) -> None:
                start = k.linear(0, (panel, self.panel))
                at = place.at(self.column, start, self.panel if is_open(width) else width)
                if self.rhs is None:
                    start = k.linear(0, (matrix, panels * panel_size), (panel, panel_size))
                    weights = k.offset(k.pointer(self.weights), self.element, start)
                else:
                    weights = self._pack(self.rhs, at, width)
                k.loop(first, last, lambda tile: self._tile(at, weights, tile, rows, width))

            self._full_or_last(panel, columns, self.panel, run)

        k.each_item(prod(batch) * blocks * panels, item)

    def _full_or_last(
        self, number: Index, total: int, part: int, body: Callable[[int], None]
    ) -> None:
        """Emit the code for a whole part, and for what is left at the end."""
        whole, rest = total // part, total % part
        if whole and rest:
            self.k.branch(
                self.k.compare("slt", index(number), whole), lambda: body(part), lambda: body(rest)
            )
        else:
            body(rest or part)

    def _start(self, operand: Access, place: Place) -> Index:
        terms = ((x, operand.strides.get(loop, 0)) for loop, x in place.indices.items())
        return self.k.linear(operand.offset, *terms)

    def _each_group(
        self,
        side: int,
        step: Step,
        carried: Sequence[Value],
        unroll: int,
        flush: Step | None = None,
    ) -> Sequence[Value]:
        """Call `step(row of the panel, offset in an operand, terms, *carried)` for each group."""
        k, group = self.k, self.group

        def loop(count: int, terms: int, body: Step, values: Sequence[Value]) -> Sequence[Value]:
            is_long = not at_most(count * terms, _TERMS_BETWEEN_FLUSHES)
            if flush is None or not (is_long and at_most(terms, _TERMS_BETWEEN_FLUSHES)):
                return k.loop(0, count, body, values)
            length = _TERMS_BETWEEN_FLUSHES // int(terms)

            def block(number: Index, *values: Value) -> Sequence[Value] | None:
                start = k.linear(0, (number, length))
                end = k.intrinsic("smin", k.add(index(start), length), count)
                assert flush is not None
                return flush(*k.loop(start, end, body, values))

            return k.loop(0, -(-count // length), block, values)

        def nest(level: int, row: Index, offset: Index, values: Sequence[Value]) -> Sequence[Value]:
            size, stride = self.summed[level][0], self.summed[level][1 + side]
            if level < len(self.summed) - 1:

                def inner(n: Index, *values: Value) -> Sequence[Value]:
                    return nest(
                        level + 1, k.linear(n, (row, size)), k.linear(offset, (n, stride)), values
                    )

                terms = prod(each[0] for each in self.summed[level + 1 :])
                return loop(size, terms, inner, values)

            def steps(
                first: Index, terms: Sequence[int], values: Sequence[Value]
            ) -> Sequence[Value]:
                base = k.linear(first, (row, -(-size // group)))
                start = k.linear(offset, (first, group * stride))
                for n, count in enumerate(terms):
                    values = step((base, n), (start, n * group * stride), count, *values) or ()
                return values

            rounds, left = size // (group * unroll), size % (group * unroll)
            values = loop(
                rounds,
                unroll,
                lambda n, *x: steps(k.linear(0, (n, unroll)), [group] * unroll, x),
                values,
            )
            if is_open(left):
                return k.loop(rounds * unroll, size, lambda n, *x: steps(n, [1], x), values)
            return steps(
                rounds * unroll, [min(group, left - n) for n in range(0, left, group)], values
            )

        return nest(0, 0, 0, carried)

    def _pack(self, rhs: Access, place: Place, width: int) -> Value:
        """Pack a panel at run time, for an operand that is no constant."""
        k, narrow = self.k, in_register(self.lhs.dtype)
        packed, start = k.scratch(self.depth * self.panel * self.size), self._start(rhs, place)
        padded = -(-place.lanes // self.lanes) * self.lanes

        stride, (count, _, step_size) = rhs.strides.get(self.column, 0), self.summed[-1]
        is_transposed = len(self.summed) == step_size == 1 and count % 4 == 0 and stride != 1
        if is_transposed and rhs.dtype == FLOAT32:
            source = k.offset(k.pointer(rhs.tensor), "float", start)
            transpose(k, source, stride, packed, self.panel, width, count)
            return packed

        def step(row: tuple[Index, int], offset: tuple[Index, int], count: int) -> None:
            line = k.linear(row[1] * self.panel * self.group, (row[0], self.panel * self.group))
            first = k.linear(offset[1], (start, 1), (offset[0], 1))

            def read(term: int, column: Index, lanes: int) -> Value:
                at = k.linear(first, (term, self.summed[-1][2]), (column, stride))
                x = k.read(k.pointer(rhs.tensor), rhs.dtype, at, lanes, stride)
                return x if x.is_float else k.cast("trunc", x, narrow)

            if is_open(width):

                def copy(column: Index) -> None:
                    terms = k.from_lanes([read(n, column, 1) for n in range(count)])
                    k.store(packed, terms, k.linear(line, (column, self.group)))

                k.store(packed, constant(0, narrow, padded * self.group), line)
                k.loop(0, width, copy)
                return
            parts = [k.resized(read(n, 0, place.lanes), padded) for n in range(count)]
            if self.group == 2:
                pairs = [n // 2 + n % 2 * padded for n in range(2 * padded)]
                parts = [k.shuffle(parts[0], pairs, *parts[1:])]
            k.store(packed, parts[0], line)

        self._each_group(1, step, (), 1)
        return packed

    @cached_property
    def _result_rows(self) -> dict[int, int]:
        """The loops over the result's rows, with their extents.

        Two that are contiguous for the fused ops merge into the inner one, which saves a division.
        """
        expression, kept = self.loops.expression, dict[int, int]()
        nodes = (*expression.value.walk(), *expression.destination.walk())
        accesses = [x.strides for x in nodes if isinstance(x, Access)]
        for outer, inner in zip([None, *self.rows], self.rows, strict=False):
            kept[inner] = size = self.extents[inner]
            if outer is not None and are_contiguous(accesses, outer, inner, size):
                kept[inner] *= kept.pop(outer)
        return kept

    def _at_row(self, place: Place, row: Index) -> Place:
        loops = self._result_rows
        digits = dict(zip(loops, self.k.digits(row, [*loops.values()]), strict=True))
        return replace(place, indices=place.indices | dict.fromkeys(self.rows, 0) | digits)

    def _row_starts(self, place: Place, first: Index, count: int) -> list[Value]:
        k, narrow = self.k, in_register(self.lhs.dtype)
        base = k.offset(k.pointer(self.lhs.tensor), narrow, self._start(self.lhs, place))
        loops = [(self.extents[n], self.lhs.strides.get(n, 0)) for n in self.rows]
        axes = _merged(loops) or [(1, 0)]
        sizes, strides = zip(*axes, strict=True)
        if len(axes) == 1:
            base = k.opaque(k.offset(base, narrow, k.linear(0, (first, strides[0]))))
            return [k.offset(base, narrow, n * strides[0]) for n in range(count)]
        places = (k.digits(k.linear(n, (first, 1)), sizes) for n in range(count))
        return [
            k.opaque(k.offset(base, narrow, k.linear(0, *zip(each, strides, strict=True))))
            for each in places
        ]

    def _dot(self, total: Value, lhs: Value, rhs: Value) -> Value:
        """Add to each lane the products of its group."""
        if self.group == 1:
            return self.k.multiply_add(lhs, rhs, total)
        narrow = f"i{32 // self.group}", total.lanes * self.group
        return dot_product(self.k, total, *(self.k.reinterpret(x, *narrow) for x in (lhs, rhs)))

    def _coming_weights(self, weights: Value, tile: Index) -> tuple[Value, Index]:
        """Where a tile starts to prefetch, and how many bytes it moves on with each row.

        The tiles of a panel each fetch a part of the next, so that memory is never idle.
        """
        k, row_bytes, tiles = self.k, self.panel * self.size, self.tiles_per_block
        if tiles == 1:
            return k.offset(weights, "i8", _PREFETCH_BYTES), row_bytes
        if isinstance(tiles, Value):
            pace, turn = (
                k.op("udiv", k.add(tiles, row_bytes - 1), tiles),
                k.op("urem", index(tile), tiles),
            )
            part = k.mul(turn, pace)
        else:
            pace = -(-row_bytes // tiles)
            part = k.linear(0, (k.digits(tile, [1, tiles])[1], pace))
        return k.offset(weights, "i8", k.linear(self.depth * row_bytes, (part, self.depth))), pace

    def _prefetch(self, coming: Value, pace: Index, row: Index, rows: int) -> None:
        """Prefetch this tile's part of the next panel, for `rows` rows from `row` on."""
        k, row_bytes = self.k, self.panel * self.size
        if isinstance(pace, Value):
            # As many as a lone tile needs. With more tiles some fall in the same line.
            count = -(-row_bytes * rows // CACHE_LINE)
            fetched, gap = (
                k.offset(coming, "i8", k.mul(pace, row)),
                k.op("udiv", k.mul(pace, rows), count),
            )
            for n in range(count):
                k.prefetch(k.offset(fetched, "i8", k.mul(gap, n)), 0, 2)
            return
        fetched = k.offset(coming, "i8", k.linear(0, (row, pace)))
        for byte in range(0, pace * rows, CACHE_LINE):
            k.prefetch(fetched, byte, 1 if pace == row_bytes else 2)

    def _prefetch_for_vector(self, weights: Value, row: Index, rows: int) -> None:
        """A matrix-vector product is memory-bound, so prefetch in several streams at once."""
        k, part = self.k, self.panel * self.size // _STREAMS
        fetched = k.offset(weights, "i8", k.linear(self.depth * part * _STREAMS, (row, part)))
        for stream, byte in itertools.product(range(_STREAMS), range(0, part * rows, CACHE_LINE)):
            k.prefetch(fetched, stream * self.depth * part + byte, 2)

    def _multiply(
        self,
        place: Place,
        weights: Value,
        tile: Index,
        first: Index,
        sums: Value,
        count: int,
        *,
        is_rare: bool = False,
    ) -> None:
        k, narrow = self.k, in_register(self.lhs.dtype)
        vectors, starts = -(-place.lanes // self.lanes), self._row_starts(place, first, count)
        widths = [self.lanes] * vectors
        if 0 < place.lanes % self.lanes <= (least := k.target.least_lanes * 4 // self.size):
            widths[-1] = least
        # LLVM regroups unrolled integer sums, which then no longer fit in the registers.
        is_regrouped = self.group == 2 or (self.group == 4 and 4 not in k.target.dot_sizes)
        unroll = 1 if is_rare or is_regrouped else min(-(-_TURN // (count * vectors)), _UNROLL)
        is_vector = count == 1 and is_rare and k.waits_for_memory
        coming, pace = self._coming_weights(weights, tile)
        weights, coming = k.opaque(weights), k.opaque(coming)

        def step(
            row: tuple[Index, int], offset: tuple[Index, int], terms: int, *totals: Value
        ) -> list[Value]:
            line = k.offset(weights, self.element, k.linear(0, (row[0], self.panel)))
            if self.rhs is None and row[1] == 0:
                if is_vector:
                    self._prefetch_for_vector(weights, row[0], unroll)
                else:
                    self._prefetch(coming, pace, row[0], unroll)
            columns = [
                k.load(line, self.element, width, row[1] * self.panel + n * self.lanes)
                for n, width in enumerate(widths)
            ]
            updated: list[Value] = []
            if self.summed[-1][1] == 1 and is_in_arena(self.lhs.tensor):
                # Load a whole word at once. The weights of the extra terms are zeros.
                terms = self.group
            for start in starts:
                x = k.read(
                    k.offset(start, narrow, offset[0]),
                    self.lhs.dtype,
                    offset[1],
                    terms,
                    self.summed[-1][1],
                )
                if self.group > 1:
                    x = k.reinterpret(k.resized(x, self.group), self.element, 1)
                splats = {width: k.splat(x, width) for width in dict.fromkeys(widths)}
                updated += [
                    self._dot(total, splats[column.lanes], column)
                    for total, column in zip(totals[len(updated) :], columns, strict=False)
                ]
            return updated

        zeros = [constant(0, self.element, width) for width in widths] * count
        if self.element == "float" and not at_most(self.depth, MOST_SINGLE_TERMS):
            totals = self._in_doubles(zeros, partial(self._each_group, 0, step, zeros, unroll))
        else:
            totals = self._each_group(0, step, zeros, unroll)
        for n, total in enumerate(totals):
            k.store(sums, total, n // vectors * self.panel + n % vectors * self.lanes)

    def _in_doubles(
        self, zeros: Sequence[Value], add_up: Callable[[Step], Sequence[Value]]
    ) -> list[Value]:
        """Flush a long sum into doubles now and then, before rounding loses its small terms."""
        k, lanes = self.k, self.lanes
        kept = k.scratch(len(zeros) * lanes * 8)

        def with_kept(totals: Sequence[Value]) -> list[Value]:
            wide = (k.cast("fpext", total, "double") for total in totals)
            return [
                k.add(x, k.load(kept, "double", x.lanes, n * lanes)) for n, x in enumerate(wide)
            ]

        def flush(*totals: Value) -> Sequence[Value]:
            for n, total in enumerate(with_kept(totals)):
                k.store(kept, total, n * lanes)
            return zeros

        for n in range(len(zeros)):
            k.store(kept, constant(0, "double", lanes), n * lanes)
        return [k.cast("fptrunc", total, "float") for total in with_kept(add_up(flush))]

    def _prefetch_for_epilogue(self, place: Place, first: Index, width: int) -> None:
        """Fetch what the fused ops read and write of large tensors, while the tile multiplies."""
        k, expression = self.k, self.loops.expression
        large = [
            x
            for x in (*expression.value.walk(), expression.destination)
            if isinstance(x, Access)
            and not x.operands
            and x.strides.get(self.column) == 1
            and estimate(size_of(x.tensor)) * x.dtype.itemsize > 2 * _BLOCK_BYTES
        ]

        def fetch(row: Index) -> None:
            at = self._at_row(place, k.linear(first, (row, 1)))
            for x in large:
                line = k.offset(k.pointer(x.tensor), in_memory(x.dtype), self._start(x, at))
                for byte in range(0, width * x.dtype.itemsize, CACHE_LINE):
                    k.prefetch(line, byte)

        if large and not is_open(width):
            k.loop(0, self.height, fetch)

    def _tile(self, place: Place, weights: Value, tile: Index, rows: int, width: int) -> None:
        """The sums pass through memory, so that the code that follows them is emitted once."""
        k = self.k
        sums = k.scratch(self.height * self.panel * self.size)
        if is_open(rows):
            # The rows are shared out evenly, since a tile of few rows waits for its additions.
            tiles, bounds = -(-rows // self.height), (index(tile), k.add(index(tile), 1))
            first, end = (k.op("udiv", k.mul(each, rows), tiles) for each in bounds)
            left = k.sub(end, first)
            for count in range(1, self.height + 1):
                multiply = partial(
                    self._multiply, place, weights, tile, first, sums, count, is_rare=True
                )
                k.branch(k.compare("eq", left, count), multiply)
        else:
            first = k.linear(0, (tile, self.height))
            self._prefetch_for_epilogue(place, first, width)
            self._full_or_last(
                tile, rows, self.height, partial(self._multiply, place, weights, tile, first, sums)
            )
            left = (
                k.intrinsic("smin", k.sub(rows, index(first)), self.height)
                if rows % self.height
                else self.height
            )

        def finish(row: Index, column: Index, lanes: int) -> None:
            at = place.at(self.column, k.linear(column, (place.indices[self.column], 1)), lanes)
            at = self._at_row(at, k.linear(first, (row, 1)))
            at.known[self.product] = k.load(
                sums, self.element, lanes, k.linear(column, (row, self.panel))
            )
            self.loops.assign(at)

        def finish_row(row: Index) -> None:
            # LLVM narrows and stores a vector well only if it is whole registers, or less than one.
            whole = width - width % self.lanes
            for column, lanes in (0, whole), (whole, width - whole):
                if lanes:
                    finish(row, column, lanes)

        if is_open(width):
            k.loop(0, left, lambda row: k.loop(0, width, lambda column: finish(row, column, 1)))
        else:
            k.loop(0, left, finish_row)
