"""Merges the integer casts, offsets and clips in a kernel. Rescaling leaves many in a row."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from descant.backends.cpu.expression import Apply, Literal, Scalar
from descant.backends.cpu.functions import ROUNDER_BITS
from descant.dialects.graph.elementwise import RoundProductOp
from descant.support.arrays import INT32, DType, highest, lowest


@dataclass(frozen=True)
class _Clipped:
    """`clip(core + offset, low, high)`, in which nothing overflows 32 bits."""

    core: Scalar
    reach: tuple[int, int]
    """The least and the greatest value of the core."""
    offset: int
    low: int
    high: int

    def fits(self, dtype: DType) -> bool:
        is_exact = all(-(2**31) <= end + self.offset < 2**31 for end in self.reach)
        return is_exact and lowest(dtype) <= self.low and self.high <= highest(dtype)

    def after(self, function: str, number: int) -> "_Clipped":
        if function in ("max", "min"):
            choose = max if function == "max" else min
            return replace(self, low=choose(self.low, number), high=choose(self.high, number))
        step = number if function == "add" else -number
        return replace(self, offset=self.offset + step, low=self.low + step, high=self.high + step)

    def written_for(self, node: Apply) -> Scalar:
        def apply(function: str, dtype: DType, *operands: Scalar) -> Scalar:
            return Apply(dtype, [*operands], node.op, function, True)

        x = self.core if self.core.dtype == INT32 else apply("cast", INT32, self.core)
        least, most = (end + self.offset for end in self.reach)
        for function, number, is_needed in (
            ("add", self.offset, self.offset != 0),
            ("max", self.low, self.low > least),
            ("min", self.high, self.high < most),
        ):
            if is_needed:
                x = apply(function, INT32, x, Literal(INT32, [], np.array(number, INT32)))
        return x if node.dtype == INT32 else apply("cast", node.dtype, x)


def _is_small_integer(node: Scalar) -> bool:
    return node.dtype.kind in "iu" and np.can_cast(node.dtype, INT32)


def with_merged_clips(root: Scalar) -> Scalar:
    """The same value. The nodes that stay are changed in place."""

    @cache
    def merged(node: Scalar) -> _Clipped | None:
        if not isinstance(node, Apply) or not _is_small_integer(node):
            return None
        x, *rest = node.operands
        if node.function == "cast" and isinstance(x, Apply) and x.function == "round_product":
            bits = Apply(INT32, [*map(rewritten, x.operands)], x.op, "rounded_bits", True)
            limit = RoundProductOp.LIMIT
            reach = ROUNDER_BITS - limit, ROUNDER_BITS + limit
            found = _Clipped(bits, reach, -ROUNDER_BITS, -limit, limit)
        elif node.function == "cast" and _is_small_integer(x):
            found = clipped(x)
        elif node.function in ("add", "sub", "max", "min") and isinstance(rest[0], Literal):
            found = clipped(x).after(node.function, rest[0].value.item())
        else:
            return None
        return found if found.fits(node.dtype) else None

    def clipped(node: Scalar) -> _Clipped:
        ends = int(lowest(node.dtype)), int(highest(node.dtype))
        return merged(node) or _Clipped(rewritten(node), ends, 0, *ends)

    @cache
    def rewritten(node: Scalar) -> Scalar:
        if isinstance(node, Apply) and (found := merged(node)):
            return found.written_for(node)
        node.operands = [*map(rewritten, node.operands)]
        return node

    return rewritten(root)
