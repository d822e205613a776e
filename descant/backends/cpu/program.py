"""A compiled model: its kernels, and the interpreter for the ops that have none."""

import time
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from descant.backends.cpu.buffers import Buffers, Workspace
from descant.backends.cpu.emit import emit_module
from descant.backends.cpu.jit import Code
from descant.backends.cpu.launcher import Launcher
from descant.backends.timing import Span, labels_of
from descant.dialects.cpu import schedule
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.targets import Target
from descant.ir.evaluate import Evaluator
from descant.ir.origin import describe
from descant.ir.signature import main_function
from descant.support.arrays import Array
from descant.support.errors import counted


class Program:
    """Safe to call from several threads at once."""

    makes_new_arrays = True

    def __init__(self, lowered: ModuleOp, target: Target, threads: int = 1):
        function = main_function(lowered)
        self.target, self.threads = target, threads
        self.steps, text = emit_module(function, target)
        self.code = Code(text, target)
        self._buffers = Buffers(function)
        self._launcher = Launcher(self.steps, self.code, self._buffers, threads)
        self._interpreted = {
            n: Evaluator(step.op.operands, [step.op], step.op.results)
            for n, step in enumerate(self.steps)
            if step.kernel is None
        }
        # Kernels that follow each other take one call, so only an interpreted step cuts the range.
        cuts = {0, len(self.steps), *self._interpreted, *(n + 1 for n in self._interpreted)}
        self._ranges = [*pairwise(sorted(cuts))]
        self._idle: list[Workspace] = []

    @property
    def fallbacks(self) -> list[Operation]:
        return [step.op for step in self.steps if step.kernel is None]

    def _interpret(self, number: int, arrays: Sequence[Array], space: Workspace) -> None:
        op, view = self.steps[number].op, self._buffers.view
        results = self._interpreted[number](*(view(x, arrays, space) for x in op.operands))
        for value, array in zip(op.results, results, strict=True):
            view(value, arrays, space)[...] = array

    def __call__(self, *arguments: Array, ends: list[float] | None = None) -> list[Array]:
        """The results are the caller's own. `ends` gets the time at which each step ends."""
        buffers = self._buffers
        try:
            space = self._idle.pop()
        except IndexError:
            scratch = self._launcher.scratch_size
            space = Workspace(buffers.arena_size, scratch, self.threads, buffers.base_count)
        arrays = buffers.bind(arguments, space)
        for first, last in self._ranges if ends is None else pairwise(range(len(self.steps) + 1)):
            if first in self._interpreted:
                self._interpret(first, arrays, space)
            else:
                self._launcher.run(first, last, arrays, space)
            if ends is not None:
                ends.append(time.perf_counter())
        results = buffers.results(arrays, space)
        # Not after an error or an interrupt, when a helper may still be at work in it.
        self._idle.append(space)
        return results

    @cached_property
    def _labels(self) -> list[tuple[str, str]]:
        """A kernel is named after its matrix multiplication or convolution, if it has one."""
        kernels = (schedule.kernel_members(step.op) for step in self.steps)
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
        count = len(self.steps) - len(self.fallbacks)
        parts = [
            f"cpu, {self.target.name}: {counted(count, 'kernel')}"
            + " from the cache" * self.code.was_cached,
            f"{self._buffers.arena_size:,} bytes of buffers",
            self.fallback_note,
        ]
        return "; ".join(filter(None, parts))
