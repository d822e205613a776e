"""The kernel of `graph.top_k`, which takes O(n log k) steps for a row of n elements.

An element and its position are packed into one unsigned key, so that the k smallest keys are the
result, ties included. The first batch of about k keys is sorted. The rest of the row is scanned
with vectors for elements that beat the k-th best so far. Those are collected into another batch,
which is sorted and merged in. Sorting and merging have no branch that depends on the data.
"""

from collections.abc import Sequence
from math import prod

from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import Index, Value, constant, index
from descant.backends.cpu.numbers import in_memory, is_signed
from descant.dialects import graph
from descant.ir.types import shape_of, storage_of

_LONGEST_RUN = 8
"""Up to this many keys are sorted in registers, before runs are merged."""


class TopK:
    def __init__(self, kernel: Kernel, op: graph.TopKOp):
        self.k, self.op, self.dtype = kernel, op, storage_of(op.input)
        self.size, self.count = shape_of(op.input)[-1], shape_of(op.values)[-1]
        self.largest = bool(op.largest.value.data)
        self.half = 32 if self.dtype.itemsize <= 4 and self.size < 2**32 else 64
        """The bits of a key that hold the element, and the bits that hold its position."""
        self.key = f"i{2 * self.half}"
        self.levels = ((self.count - 1) // _LONGEST_RUN).bit_length()
        self.run = -(-self.count >> self.levels)
        self.batch = self.run << self.levels
        """At least k, and such that every merge is of two runs of one length."""

    def emit(self) -> None:
        k, rows = self.k, prod(shape_of(self.op.input)[:-1])
        k.work = rows * (self.size + 16 * self.batch * (self.levels + 1))
        k.each_item(rows, self._row)

    def _row(self, number: Index) -> None:
        k, op, element = self.k, self.op, in_memory(self.dtype)
        row = k.offset(k.pointer(op.input), element, k.linear(0, (number, self.size)))
        best, found, spare = (k.scratch(self.batch * self.half // 4) for _ in range(3))
        first = min(self.batch, self.size)
        k.loop(0, first, lambda at: k.store(best, self._key_at(row, at), at))
        self._sort(best, first, spare)

        def improve(at: Value, best: Value, free: Value) -> tuple[Value, list[Value]]:
            worst = k.read(row, self.dtype, self._position(best, self.count - 1))
            at, filled = self._collect(row, at, worst, found)
            self._sort(found, filled, free)
            self._merge(best, found, free)
            return k.compare("slt", at, self.size), [at, free, best]

        if first < self.size:
            best = k.repeat(improve, [index(first), best, spare])[1]

        def write(rank: Index) -> None:
            at, to = self._position(best, rank), k.linear(rank, (number, self.count))
            # The element is read again, since its key has lost the sign of a zero or of a NaN.
            if op.values.first_use is not None:
                k.store(k.pointer(op.values), k.load(row, element, 1, at), to)
            if op.indices.first_use is not None:
                k.store(k.pointer(op.indices), at, to)

        k.loop(0, self.count, write)

    def _key_at(self, row: Value, at: Index) -> Value:
        """NaN is the greatest number, and the two zeros are equal."""
        k, x = self.k, self.k.read(row, self.dtype, at)
        if x.is_float:
            bits = k.cast("bitcast", k.add(x, 0.0), f"i{x.bits}")
            flips = k.op("or", k.op("ashr", bits, x.bits - 1), 1 << x.bits - 1)
            order = k.select(k.compare("uno", x, x), -1, k.op("xor", bits, flips))
        else:
            order = k.op("xor", x, 1 << x.bits - 1) if is_signed(self.dtype) else x
        order = k.op("xor", order, -1) if self.largest else order
        high, low = (k.resize_integer(each, False, self.key) for each in (order, index(at)))
        return k.op("or", k.op("shl", high, self.half), low)

    def _position(self, keys: Value, rank: Index) -> Value:
        low = self.k.cast("trunc", self.k.load(keys, self.key, 1, rank), f"i{self.half}")
        return self.k.cast("zext", low, "i64")

    def _collect(self, row: Value, at: Value, worst: Value, found: Value) -> Sequence[Value]:
        """Scan until the batch is full or the row ends. Returns where to go on, and the count."""
        k, lanes = self.k, min(4 * self.k.target.lanes, 1 << self.size.bit_length() - 1)
        # Any comparison with a NaN passes, and the sort then puts it in its place.
        sign = "s" if is_signed(self.dtype) else "u"
        beats, worst = sign + ("gt" if self.largest else "lt"), k.splat(worst, lanes)

        def search(at: Value, _: Value) -> tuple[Value, list[Value]]:
            # The last vector overlaps the one before, and the shift drops what was seen there.
            start = k.intrinsic("smin", at, self.size - lanes)
            wins = k.compare(beats, k.read(row, self.dtype, start, lanes), worst)
            mask = k.cast("zext", k.reinterpret(wins, f"i{lanes}", 1), "i64")
            mask = k.op("lshr", mask, k.sub(at, start))
            end = k.add(at, lanes)
            return self._goes_on(end, k.compare("eq", mask, 0)), [end, mask]

        def vector(at: Value, filled: Value) -> tuple[Value, list[Value]]:
            end, mask = k.repeat(search, [at, index(0)])
            start = k.sub(end, lanes)

            def lowest(mask: Value) -> Value:
                zeros = k.call("llvm.cttz.i64", [mask, constant(0, "i1")], "i64")
                return k.add(start, zeros)

            def take(slot: Index, mask: Value) -> list[Value]:
                k.store(found, self._key_at(row, lowest(mask)), slot)
                return [k.op("and", mask, k.sub(mask, 1))]

            total = k.intrinsic("smin", k.add(filled, k.intrinsic("ctpop", mask)), self.batch)
            (left,) = k.loop(filled, total, take, [mask])
            at = k.select(k.compare("eq", left, 0), end, lowest(left))
            return self._goes_on(at, k.compare("slt", total, self.batch)), [at, total]

        return k.repeat(vector, [at, index(0)])

    def _goes_on(self, at: Value, condition: Value) -> Value:
        return self.k.op("and", condition, self.k.compare("slt", at, self.size))

    def _sort(self, keys: Value, filled: Index, spare: Value) -> None:
        """Pad a batch with the greatest key, and merge-sort it in place."""
        k, run = self.k, self.run
        k.loop(filled, self.batch, lambda n: k.store(keys, constant(-1, self.key), n))
        # Each level moves the keys to the other buffer, and the last must bring them back.
        source, target = (spare, keys) if self.levels % 2 else (keys, spare)

        def sort_run(number: Index) -> None:
            start = k.linear(0, (number, run))
            old, new = (k.offset(each, self.key, start) for each in (keys, source))
            xs = [k.load(old, self.key, 1, n) for n in range(run)]
            for turn in range(run):
                for n in range(turn % 2, run - 1, 2):
                    a, b = xs[n : n + 2]
                    is_less = k.compare("ult", a, b)
                    xs[n : n + 2] = (k.select_unpredictably(is_less, *x) for x in ((a, b), (b, a)))
            for n, x in enumerate(xs):
                k.store(new, x, n)

        def level(number: Index, source: Value, target: Value) -> list[Value]:
            length = k.op("shl", run, index(number))

            def pair(n: Index) -> None:
                start = k.mul(index(n), k.mul(length, 2))
                halves, merged = (k.offset(x, self.key, start) for x in (source, target))
                self._merge_halves(halves, merged, length)

            k.loop(0, k.op("lshr", 1 << self.levels - 1, index(number)), pair)
            return [target, source]

        k.loop(0, 1 << self.levels, sort_run)
        k.loop(0, self.levels, level, [source, target])

    def _take(self, a: Value, b: Value, step: int) -> tuple[Value, list[Value]]:
        """The smaller of the keys that two pointers are at, or going backward the greater, and
        the pointers after that one has stepped on."""
        k = self.k
        x, y = (k.load(each, self.key) for each in (a, b))
        from_a = k.compare("ult" if step > 0 else "ugt", x, y)
        moved = [k.offset(each, self.key, step) for each in (a, b)]
        pairs = (x, y), (moved[0], a), (b, moved[1])
        key, *pointers = (k.select_unpredictably(from_a, *pair) for pair in pairs)
        return key, pointers

    def _merge(self, a: Value, b: Value, target: Value) -> None:
        """The k smallest keys of two sorted batches."""

        def step(n: Index, a: Value, b: Value) -> list[Value]:
            key, pointers = self._take(a, b, 1)
            self.k.store(target, key, n)
            return pointers

        self.k.loop(0, self.count, step, [a, b])

    def _merge_halves(self, source: Value, target: Value, length: Value) -> None:
        """Merging from both ends to the middle never runs out of a run, so it needs no check."""
        k = self.k
        last = k.sub(k.mul(length, 2), 1)

        def step(n: Index, a: Value, b: Value, a_end: Value, b_end: Value) -> list[Value]:
            (small, fronts), (great, backs) = self._take(a, b, 1), self._take(a_end, b_end, -1)
            k.store(target, small, n)
            k.store(target, great, k.sub(last, index(n)))
            return [*fronts, *backs]

        starts = [k.offset(source, self.key, n) for n in (0, length, k.sub(length, 1), last)]
        k.loop(0, length, step, starts)
