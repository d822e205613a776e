"""A compiled model: its kernels, and the interpreter for the ops that have none."""

import time
from collections.abc import Container, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from descant.backends.cpu.buffers import Buffers, Workspace, address_of
from descant.backends.cpu.emit import Emitter
from descant.backends.cpu.jit import Code
from descant.backends.cpu.kernel import FIRST_ARGUMENT, TABLES
from descant.backends.cpu.launcher import Launcher
from descant.backends.cpu.layout import Layout
from descant.backends.cpu.plan import Plan
from descant.backends.timing import Span, labels_of
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.targets import Target
from descant.ir.binding import ShapeBinder
from descant.ir.evaluate import Evaluator
from descant.ir.interfaces import Sizing
from descant.ir.origin import describe
from descant.ir.signature import main_function, returned_values
from descant.ir.sizes import Binding
from descant.ir.types import shape_of
from descant.support.arrays import Array
from descant.support.errors import counted

_CACHED_LAYOUTS = 128


class Program:
    """Safe to call from several threads at once."""

    makes_new_arrays = True

    def __init__(self, lowered: ModuleOp, target: Target, threads: int = 1):
        function = main_function(lowered)
        self.target, self.threads = target, threads
        self._buffers = Buffers(function)
        emitter = Emitter(function, target)
        self.steps, self._own_steps = emitter.steps, emitter.own_steps
        self.code = Code(emitter.text, target)
        results = [*map(shape_of, returned_values(function))]
        self.plan = plan = Plan(emitter, self._buffers, results, threads)
        self._fixed = {TABLES: plan.tables, **self._buffers.constants}
        self._launcher = Launcher(emitter, self.code, plan)
        self._layout = lru_cache(_CACHED_LAYOUTS)(lambda *sizes: Layout(plan, dict(sizes)))
        self._bind = ShapeBinder((f"argument {x.index}", shape_of(x)) for x in function.args)
        self._interpreted = {
            n: Evaluator(step.op.operands, step.op.members, step.op.root.results)
            for n, step in enumerate(self.steps)
            if step.kernel is None
        }
        # Kernels that follow each other take one call, so only an interpreted step cuts the range.
        cuts = {0, self._own_steps, *self._interpreted, *(n + 1 for n in self._interpreted)}
        self._ranges = [*pairwise(sorted(cuts))]
        self._idle: list[Workspace] = []

    @property
    def fallbacks(self) -> list[Operation]:
        """The ops that are interpreted for lack of a kernel, apart from those that find sizes."""
        ops = (step.op.root for step in self.steps if step.kernel is None)
        return [op for op in ops if not isinstance(op, Sizing)]

    def _lay_out(self, arrays: dict[int, Array], space: Workspace, binding: Binding) -> Layout:
        """Allocate the buffers whose sizes are known by now."""
        if (layout := self._layout(*binding.items())) is not space.layout:
            layout.prepare(space)
        for base, shape, dtype in layout.returned:
            if base not in arrays:
                arrays[base] = array = np.empty(shape, dtype)
                space.bases[base] = address_of(array)
        return layout

    def _interpret(
        self, number: int, arrays: dict[int, Array], space: Workspace, binding: dict[str, int]
    ) -> Layout:
        op, view = self.steps[number].op, self._buffers.view
        operands = (view(x, arrays, space, binding) for x in op.operands)
        # An interpreted loop binds symbols of its own, which mean nothing outside it.
        own = binding if isinstance(op.root, Sizing) else dict(binding)
        results = self._interpreted[number](*operands, binding=own)
        layout = self._lay_out(arrays, space, binding)
        for value, array in zip(op.results, results, strict=True):
            view(value, arrays, space, binding)[...] = array
        return layout

    def __call__(
        self, *arguments: Array, ends: list[float] | None = None, lent: Container[int] = ()
    ) -> list[Array]:
        """The results are the caller's own. `ends` gets the time at which each step ends.

        The arguments whose positions are `lent` may be written to.
        """
        binding = self._bind(arguments)
        try:
            space = self._idle.pop()
        except IndexError:
            buffers = self._buffers
            space = Workspace(
                buffers.arena_size, self.threads, len(self.steps), buffers.base_count, self._fixed
            )
        arrays: dict[int, Array] = {}
        overwritten = self._buffers.overwritten
        for base, x in enumerate(arguments, FIRST_ARGUMENT):
            if not x.flags.c_contiguous or (
                base in overwritten and base - FIRST_ARGUMENT not in lent
            ):
                x = x.copy()
            arrays[base], space.bases[base] = x, address_of(x)
        layout = self._lay_out(arrays, space, binding)
        for first, last in self._ranges if ends is None else pairwise(range(self._own_steps + 1)):
            if first in self._interpreted:
                layout = self._interpret(first, arrays, space, binding)
            else:
                self._launcher.run(first, last, space, layout, binding)
            if ends is not None:
                ends.append(time.perf_counter())
        results = self._buffers.results(arrays, space, binding, layout.results)
        # A workspace is not reused after an error, since it still records the fault.
        self._idle.append(space)
        return results

    @cached_property
    def _labels(self) -> list[tuple[str, str]]:
        """A kernel is named after its matrix multiplication or convolution, if it has one."""
        kernels = (step.op.members[::-1] for step in self.steps[: self._own_steps])
        return [
            labels_of(sorted(ops, key=lambda op: not isinstance(op, ContractOp))) for ops in kernels
        ]

    def timed(self, arrays: Sequence[Array]) -> tuple[list[Array], list[Span]]:
        labels, times = self._labels, [time.perf_counter()]
        results = self(*arrays, ends=times)
        return results, [
            Span(*each, *span) for each, span in zip(labels, pairwise(times), strict=True)
        ]

    @property
    def fallback_note(self) -> str:
        names = [*dict.fromkeys(map(describe, self.fallbacks))]
        return f"the interpreter runs {', '.join(names)}" if names else ""

    @property
    def summary(self) -> str:
        count = len(self.steps) - len(self._interpreted)
        parts = [
            f"cpu, {self.target.name}: {counted(count, 'kernel')}"
            + " from the cache" * self.code.was_cached,
            f"{self._buffers.arena_size:,} bytes of buffers",
            self.fallback_note,
        ]
        return "; ".join(filter(None, parts))
