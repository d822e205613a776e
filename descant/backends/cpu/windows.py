"""Depthwise convolutions and pools: a small reduction for each channel, with the channels in lanes.

Neighbouring outputs are computed together, so that they share the loads of weights and of inputs.
"""

from collections.abc import Callable
from itertools import product
from math import prod

from descant.backends.cpu.expression import Access, Expression, Reduce, Scalar
from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import Index, Value
from descant.backends.cpu.loops import Loops, Place, neutral_of
from descant.backends.cpu.numbers import in_register
from descant.ir.sizes import is_open

_LANES = 16
"""A cache line of floats."""
_WIDEST, _MOST_TERMS = 11, 256


def window_of(expression: Expression) -> Reduce | None:
    reductions = [node for node in expression.value.walk() if isinstance(node, Reduce)]
    if len(reductions) != 1 or len(expression.order) < 3 or expression.row is not None:
        return None
    (node,), (*_, across, channel), extents = reductions, expression.order, expression.extents
    sizes = [extents[n] for n in node.over]
    reads = [each for each in expression.value.walk() if isinstance(each, Access)]
    fits = (
        expression.is_parallel
        and node.combiner in ("sum", "max", "min")
        and {across, channel} <= node.loops
        and not is_open(extents[channel])
        and extents[channel] >= _LANES
        and sizes
        and all(not is_open(size) and 0 < size <= _WIDEST for size in sizes)
        and prod(sizes) <= _MOST_TERMS
        and all(not x.operands and x.strides.get(channel, 0) in (0, 1) for x in reads)
        and expression.destination.strides.get(channel) == 1
    )
    return node if fits else None


class Windows(Loops):
    def __init__(self, kernel: Kernel, expression: Expression, window: Reduce):
        super().__init__(kernel, expression)
        self.window, (*_, self.across, self.channel) = window, expression.order

    def _loaded(self, place: Place, loads: dict[tuple[Scalar, int], Value], shift: int) -> None:
        """Load the window's operands at this place, reusing the loads of earlier places."""
        last = self.window.over[-1]
        for node in self.window.walk():
            if isinstance(node, Access):
                tap = place.indices[last]
                assert isinstance(tap, int)
                key = (
                    node,
                    shift * node.strides.get(self.across, 0) + tap * node.strides.get(last, 0),
                )
                if key not in loads:
                    loads[key] = self.value(node, place)
                place.known[node] = loads[key]

    def _tile(self, place: Place, count: int) -> None:
        node, (*outer, last) = self.window, self.window.over

        def line(at: Place, *before: Value) -> list[Value]:
            totals, loads = [*before], dict[tuple[Scalar, int], Value]()
            # In the order of the inputs, so that each is needed only briefly.
            for shift, tap in sorted(product(range(count), range(self.extents[last])), key=sum):
                self._loaded(here := at.at(last, tap).shifted(self.across, shift), loads, shift)
                totals[shift] = self.accumulate(node, here, totals[shift])
            return totals

        start = neutral_of(node, in_register(node.operands[0].dtype), place.lanes)
        totals = self._nest(outer, place, line, [start] * count, unrolled=1)
        self.hoist(self.expression.value, place, [self.across])
        for shift, total in enumerate(totals):
            here = place.shifted(self.across, shift)
            here.known[node] = self.k.wrapped(total, node.dtype)
            self.assign(here)

    def item(self, place: Place, loops: list[int], row: Callable[[Place], None]) -> None:
        k, width, channels = self.k, self.extents[self.across], self.extents[self.channel]
        most = max(k.target.lanes // 2, 4)
        count = most if is_open(width) else min(range(most, most // 2, -1), key=lambda n: width % n)

        def tiles(at: Place, number: Index) -> None:
            at = at.at(self.across, k.linear(0, (number, count)))
            self._strips(self.channel, _LANES, at, lambda strip: self._tile(strip, count))
            if rest := channels % _LANES:
                self._tile(at.at(self.channel, channels - rest, rest), count)

        def line(at: Place) -> None:
            k.loop(0, width // count, lambda number: tiles(at, number))
            k.loop(width - width % count, width, lambda n: row(at.at(self.across, n)))

        self._nest(loops[:-1], place, line)
