"""All that depends on the values of the open sizes, worked out once for each set of values."""

from functools import cache

import numpy as np

from descant.backends.cpu.buffers import Workspace
from descant.backends.cpu.kernel import SIZES, STEPS
from descant.backends.cpu.plan import Plan
from descant.ir.sizes import Binding, SizeMismatch, is_open
from descant.support.arrays import DType, Shape

_LEAST_SHARE = 1 << 13
"""Of a kernel's `work`; less is not worth handing to another thread."""
_LEAST_SHARED_WORK = 1 << 19
"""Of a whole model; with less, no other thread is woken."""
_SHARES_PER_THREAD = 8
_MOST_BYTES = 1 << 59


class Layout:
    """A size whose symbols are not all known yet counts as 0, until a later layout."""

    def __init__(self, plan: Plan, binding: Binding):
        known = frozenset(binding)

        @cache
        def number(size: int) -> int:
            if not is_open(size):
                return size
            found = size.at(binding) if size.symbols <= known else 0
            if abs(found) >= _MOST_BYTES:
                raise SizeMismatch(f"the size {size} would be {found:,}, which is too large")
            return found

        @cache
        def shape(sizes: Shape) -> Shape:
            # A negative size is for a kernel to report, since it may be in a branch not taken.
            return tuple(max(number(size), 0) for size in sizes)

        self._sizes = np.array([*map(number, plan.sizes), 0], np.int64)
        items, work, scratch = np.array(shape((*plan.distinct_demands,)), np.int64)[plan.demands].T
        shares = np.minimum(items, work // _LEAST_SHARE).clip(1, plan.threads * _SHARES_PER_THREAD)
        self._steps = np.column_stack([plan.calls, items, shares])
        self.steps_address = self._steps.ctypes.data
        self.is_shared = plan.threads > 1 and work[items > 1].sum() >= _LEAST_SHARED_WORK
        self._scratch = int(scratch.max(initial=0))
        self._slots = {base: max(shape((*x,))) for base, x in plan.buffers.slot_sizes.items()}
        self.returned: list[tuple[int, Shape, DType]] = [
            (base, shape(sizes), dtype)
            for base, sizes, dtype, symbols in plan.returned
            if symbols <= known
        ]
        self.results = [*map(shape, plan.results)]

    def prepare(self, space: Workspace) -> None:
        space.bases[SIZES], space.bases[STEPS] = self._sizes.ctypes.data, self.steps_address
        space.reserve_scratch(self._scratch)
        for base, size in self._slots.items():
            space.reserve(base, size)
        space.layout = self
