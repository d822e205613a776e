"""All that depends on the values of the open sizes, worked out once for each set of values."""

import numpy as np

from descant.backends.cpu.buffers import Workspace
from descant.backends.cpu.kernel import SIZES, STEPS
from descant.backends.cpu.plan import Plan
from descant.backends.cpu.team import LEAST_WORK
from descant.ir.sizes import Binding
from descant.support.arrays import DType, Shape


class Layout:
    def __init__(self, plan: Plan, binding: Binding):
        numbers = np.array(plan.program.run(binding), np.int64)
        self._sizes = numbers[plan.sizes]
        # A negative size is for a kernel to report, since it may be in a branch not taken.
        counts = (numbers := numbers.clip(0)).tolist()
        items, work, scratch = numbers[plan.demands]
        self._steps = np.column_stack([plan.calls, items, work])
        self.is_shared = plan.threads > 1 and work[items > 1].sum() >= LEAST_WORK
        self._scratch = int(scratch.max(initial=0))
        self._slots = {base: max(map(counts.__getitem__, x)) for base, x in plan.slots.items()}
        self.returned: list[tuple[int, Shape, DType]] = [
            (base, tuple(map(counts.__getitem__, places)), dtype)
            for base, places, dtype, symbols in plan.returned
            if symbols <= binding.keys()
        ]
        self.results = [tuple(map(counts.__getitem__, places)) for places in plan.results]

    def prepare(self, space: Workspace) -> None:
        space.bases[SIZES], space.bases[STEPS] = self._sizes.ctypes.data, self._steps.ctypes.data
        space.reserve_scratch(self._scratch)
        for base, size in self._slots.items():
            space.reserve(base, size)
        space.layout = self
