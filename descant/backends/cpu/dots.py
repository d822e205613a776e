"""Dot products of four bytes or two words in each 32-bit lane, which LLVM needs intrinsics for."""

from collections.abc import Callable, Sequence

from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import Value

Operands = Callable[[], tuple[Sequence[Value], Sequence[Value]]]
"""Loads vectors of unsigned bytes, and single words of signed bytes to broadcast against them."""


def _as(k: Kernel, x: Value, element: str) -> Value:
    return k.reinterpret(x, element, x.lanes * x.bits // int(element[1:]))


def dot_product(k: Kernel, total: Value, lhs: Value, rhs: Value) -> Value:
    """On x86 the left bytes are unsigned. Without VNNI, two products must add up in 16 bits."""
    target = k.target
    if target.architecture == "aarch64":
        return k.call("llvm.aarch64.neon.sdot.v4i32.v16i8", [total, lhs, rhs], *total[1:])
    if 4 in target.dot_sizes:
        name = "vpdpbusd" if lhs.element == "i8" else "vpdpwssd"
        return k.call(f"llvm.x86.avx512.{name}.{32 * total.lanes}", [total, lhs, rhs], *total[1:])
    if lhs.element == "i8":
        lhs = k.call("llvm.x86.avx2.pmadd.ub.sw", [lhs, rhs], "i16", 2 * total.lanes)
        rhs = lhs.like(1)
    return k.add(total, k.call("llvm.x86.avx2.pmadd.wd", [lhs, rhs], *total[1:]))


def multiply_words(k: Kernel, total: Value, small: Value, word: Value) -> Value:
    """Add products of 32-bit numbers, of which the first have 15 bits and the second 16."""
    lanes = k.target.lanes
    if 2 not in k.target.dot_sizes or total.lanes % lanes:
        return k.multiply_add(small, word, total)
    parts: list[Value] = []
    for start in range(0, total.lanes, lanes):
        sums, *pair = (
            k.shuffle(x, range(start, start + lanes)) for x in k.spread(total, small, word)
        )
        parts.append(dot_product(k, sums, *(_as(k, x, "i16") for x in pair)))
    return k.joined(parts)


def byte_dots(
    k: Kernel, totals: Sequence[Value], steps: Sequence[Operands], most: int
) -> list[Value]:
    """Add the products of each step to a tile. No unsigned byte is over `most`."""
    totals, lanes = [*totals], k.target.lanes
    in_words = 4 not in k.target.dot_sizes and 2 * 128 * most * len(steps) < 2**15
    words: list[Value] = []
    for step in steps:
        vectors, scalars = step()
        pairs = [(each, x) for x in [k.splat(x, lanes) for x in scalars] for each in vectors]
        for n, (unsigned, signed) in enumerate(pairs):
            as_bytes = [_as(k, x, "i8") for x in (unsigned, signed)]
            if k.target.architecture == "aarch64" and most > 127:
                # Its dot product is of two signed bytes, and u * s = (u - 128) * s + 2 * 64 * s.
                codes, terms = as_bytes
                for part in k.op("xor", codes, -128), codes.like(64), codes.like(64):
                    totals[n] = dot_product(k, totals[n], part, terms)
            elif 4 in k.target.dot_sizes:
                totals[n] = dot_product(k, totals[n], *as_bytes)
            elif in_words:
                sums = k.call("llvm.x86.avx2.pmadd.ub.sw", as_bytes, "i16", 2 * lanes)
                words[n : n + 1] = [k.add(words[n], sums) if n < len(words) else sums]
            else:
                a, b = _as(k, unsigned, "i16"), _as(k, signed, "i16")
                for shift in 0, 8:
                    lhs, rhs = k.op("shl", a, shift), k.op("shl", b, shift)
                    totals[n] = dot_product(
                        k, totals[n], k.op("lshr", lhs, 8), k.op("ashr", rhs, 8)
                    )
    for n, sums in enumerate(words):
        totals[n] = dot_product(k, totals[n], sums, sums.like(1))
    return totals
