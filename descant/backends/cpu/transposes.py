"""Transposing a matrix of floats in registers."""

from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import CACHE_LINE, Index, Value, index


def _interleaved(k: Kernel, a: Value, b: Value, run: int) -> list[Value]:
    """The low and the high halves of each four lanes, with runs of a and b in turn."""
    order = [0, a.lanes, 1, a.lanes + 1] if run == 1 else [0, 1, a.lanes, a.lanes + 1]
    return [
        k.shuffle(a, [group + half + n for group in range(0, a.lanes, 4) for n in order], b)
        for half in (0, 2)
    ]


def transpose(
    k: Kernel, source: Value, stride: int, target: Value, width: int, rows: int, columns: int
) -> None:
    """The source's rows are `stride` apart, and the target's `width`. Columns come in fours.

    Whole vectors are written, in which the last row stands for those that are missing.
    """
    lanes = k.target.lanes

    def strip(number: Index) -> None:
        first = k.linear(0, (number, lanes))
        places = [k.linear(n, (first, 1)) for n in range(lanes)]
        if rows % lanes:
            places = [k.intrinsic("smin", index(n), rows - 1) for n in places]
        starts = [k.offset(source, "float", k.linear(0, (n, stride))) for n in places]

        def four_columns(column: Index) -> None:
            at = k.linear(0, (column, 4))
            # Where the rows lie one after another, these fetch the next strip.
            for line in range(0, 16 * lanes, CACHE_LINE):
                k.prefetch(starts[0], k.linear(4 * lanes * stride + line, (column, 16 * lanes)))
            a, b, c, d = (
                k.joined([k.load(x, "float", 4, at) for x in starts[n::4]]) for n in range(4)
            )
            pairs = zip(_interleaved(k, a, b, 1), _interleaved(k, c, d, 1), strict=True)
            for n, x in enumerate(x for pair in pairs for x in _interleaved(k, *pair, 2)):
                k.store(target, x, k.linear(n * width, (first, 1), (at, width)))

        k.loop(0, columns // 4, four_columns)

    k.loop(0, -(-rows // lanes), strip)
