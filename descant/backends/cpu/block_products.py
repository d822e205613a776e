"""Kernels for packed weights, which are decoded in registers as they stream from memory."""

from collections.abc import Sequence
from functools import partial
from math import gcd, prod

from descant.backends.cpu.dots import byte_dots
from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import CACHE_LINE, Index, Value, constant
from descant.dialects import quant
from descant.dialects.cpu.block_product import PANEL, BlockProductOp, terms_in_word
from descant.ir.types import dtype_of, shape_of, size_of

_VECTORS = 4
_UNROLLED_TERMS = 32
_PREFETCH_BYTES = 4096


def emit_unpack(k: Kernel, op: quant.UnpackOp) -> None:
    (rows, columns), row_bytes, step = op.shape, shape_of(op.input)[1], 8 // op.bits
    lanes = 4 * k.target.lanes
    k.work = size_of(op.result) // 4

    def strip(row: Index, number: Index, count: int) -> None:
        size = -(-count // step)
        at = k.linear(0, (row, row_bytes), (number, lanes // step))
        x = k.shuffle(
            k.load(k.pointer(op.input), "i8", size, at), [n // step for n in range(count)]
        )
        shifts = k.from_lanes([constant(n % step * op.bits, "i8") for n in range(count)])
        codes = k.op("and", k.op("lshr", x, shifts), 2**op.bits - 1)
        k.store(k.pointer(op.result), codes, k.linear(0, (row, columns), (number, lanes)))

    def each_row(row: Index) -> None:
        k.loop(0, columns // lanes, lambda number: strip(row, number, lanes))
        if columns % lanes:
            strip(row, columns // lanes, columns % lanes)

    k.each_item(rows, each_row)


class BlockProduct:
    """A tile is a few rows of one panel. Its totals stay in the result, and grow block by block."""

    def __init__(self, kernel: Kernel, op: BlockProductOp):
        self.k, self.op, self.lanes = kernel, op, kernel.target.lanes
        self.rows, self.blocks, self.size = shape_of(op.terms)
        self.panels, _, self.block_bytes = shape_of(op.panels)
        self.bits = op.bits.value.data
        # AArch64 multiplies signed bytes, which codes of 8 bits are not.
        has_dots = kernel.target.dot_sizes and (kernel.target.architecture, self.bits) != (
            "aarch64",
            8,
        )
        self.is_integer = op.factors is not None and bool(has_dots)

    def emit(self) -> None:
        k, rows = self.k, self.rows
        k.work = prod(self.op.shape) * self.blocks * self.size // 8
        height = k.target.registers // (2 * _VECTORS)

        def panel(number: Index) -> None:
            if rows // height:
                k.loop(
                    0,
                    rows // height,
                    lambda n: self._tile(number, k.linear(0, (n, height)), height),
                )
            if rows % height:
                k.loop(rows - rows % height, rows, lambda row: self._tile(number, row, 1))

        k.each_item(self.panels, panel)

    def _tile(self, panel: Index, row: Index, height: int) -> None:
        k, op, width = self.k, self.op, _VECTORS * self.lanes
        at = k.linear(0, (row, op.shape[1]), (panel, PANEL))
        totals = k.offset(k.pointer(op.result), "float", at)
        for n in range(height):
            k.store(totals, constant(0, "float", PANEL), n * op.shape[1])

        def block(number: Index) -> None:
            at = k.linear(0, (panel, self.blocks * self.block_bytes), (number, self.block_bytes))
            weights = k.offset(k.pointer(op.panels), "i8", at)
            places = [
                k.linear(n * self.blocks, (row, self.blocks), (number, 1)) for n in range(height)
            ]

            def strip(part: Index) -> None:
                column = k.linear(0, (part, width))
                self._add_block(totals, weights, places, column)

            k.loop(0, PANEL // width, strip)

        k.loop(0, self.blocks, block)

    def _add_block(
        self, totals: Value, weights: Value, places: Sequence[Index], column: Index
    ) -> None:
        """`places` has the position of each row's block among the sums."""
        k, op, lanes = self.k, self.op, self.lanes
        count = gcd(self.size, _UNROLLED_TERMS)
        zeros = [constant(0, "i32" if self.is_integer else "float", lanes)] * (
            len(places) * _VECTORS
        )
        step = partial(self._multiply, weights, places, column, count)
        dots = k.loop(0, self.size // count, step, zeros)
        scales = k.offset(weights, "i8", op.code_bytes)
        zero_points = k.offset(weights, "i8", self.block_bytes - PANEL)
        for line in range(op.code_bytes, self.block_bytes, CACHE_LINE):
            k.prefetch(weights, line + _PREFETCH_BYTES)
        for vector in range(_VECTORS):
            at = k.linear(vector * lanes, (column, 1))
            scale = k.read(scales, op.scale_type, at, lanes)
            zero = k.cast("uitofp", k.load(zero_points, "i8", lanes, at), "float")
            for n, place in enumerate(places):
                x = k.cast("sitofp", dots[n * _VECTORS + vector], "float")
                if op.factors is not None:
                    x = k.mul(x, k.load(k.pointer(op.factors), "float", 1, place))
                x = k.sub(x, k.mul(zero, k.load(k.pointer(op.sums), "float", 1, place)))
                total = k.offset(totals, "float", k.linear(n * op.shape[1], (at, 1)))
                k.store(total, k.multiply_add(x, scale, k.load(total, "float", lanes)))

    def _multiply(
        self,
        weights: Value,
        places: Sequence[Index],
        column: Index,
        count: int,
        number: Index,
        *dots: Value,
    ) -> list[Value]:
        """Add the products of the given number of terms of a block."""
        k, bits, per_word = self.k, self.bits, terms_in_word(self.bits)
        first = k.offset(weights, "i32", k.linear(column, (number, count // per_word * PANEL)))
        element = "float" if self.op.factors is None else "i8"
        starts = (k.linear(0, (place, self.size), (number, count)) for place in places)
        terms = [k.offset(k.pointer(self.op.terms), element, at) for at in starts]
        # For each 4 terms: the word that holds their codes, and the bit at which the first starts.
        groups = [(n, n // per_word, n % per_word // 4 * bits) for n in range(0, count, 4)]
        for word in range(count // per_word):
            for line in range(0, 4 * _VECTORS * self.lanes, CACHE_LINE):
                k.prefetch(first, 4 * word * PANEL + line + _PREFETCH_BYTES)

        def codes(vector: int, word: int, shift: int, mask: int) -> Value:
            x = k.load(first, "i32", self.lanes, word * PANEL + vector * self.lanes)
            return k.op("and", k.op("lshr", x, shift), mask)

        if self.is_integer:
            mask = (2**bits - 1) * 0x01010101

            def operands(at: int, word: int, shift: int) -> tuple[list[Value], list[Value]]:
                xs = [k.load(k.offset(x, "i8", at), "i32") for x in terms]
                return [codes(n, word, shift, mask) for n in range(_VECTORS)], xs

            steps = [partial(operands, *group) for group in groups]
            return byte_dots(k, dots, steps, 2**bits - 1)
        totals = [*dots]
        for at, word, shift in groups:
            for byte in range(4):
                parts = (codes(n, word, shift + 8 * byte, 2**bits - 1) for n in range(_VECTORS))
                columns = [k.cast("sitofp", each, "float") for each in parts]
                xs = (k.read(x, dtype_of(self.op.terms), at + byte) for x in terms)
                pairs = ((k.cast("sitofp", x, "float"), each) for x in xs for each in columns)
                totals = [k.multiply_add(*pair, y) for pair, y in zip(pairs, totals, strict=True)]
        return totals
