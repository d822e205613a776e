"""A compiled model: its code, where its buffers lie, and calling it."""

import ctypes
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.backends.cpu.driver import COUNTERS_PER_STEP
from descant.backends.cpu.emit import Step, emit_module
from descant.backends.cpu.expression import constant_array
from descant.backends.cpu.jit import Code
from descant.backends.cpu.kernel import ABSOLUTE, ARENA, FAULT, FIRST_ARGUMENT
from descant.backends.timing import Span, labels_of
from descant.dialects.cpu import schedule
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.targets import Target
from descant.ir.evaluate import Evaluator
from descant.ir.indexed_op import IndexedOp
from descant.ir.op import ConstantBase, TensorOp
from descant.ir.origin import describe
from descant.ir.signature import main_function, returned_values
from descant.ir.types import shape_of, size_of, storage_of
from descant.support.arrays import Array, aligned_zeros
from descant.support.errors import DescantError, counted

_BYTE = np.dtype(np.uint8)
_LEAST_SHARE = 1 << 13
"""Of a kernel's `work`; less is not worth handing to another thread."""
_LEAST_SHARED_WORK = 1 << 19
_SHARES_PER_THREAD = 8
_Run = ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 6)


def _address(array: Array) -> int:
    try:
        # Three times as fast as `array.ctypes`, which shows in a small model.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # pyright: ignore[reportArgumentType]
    except (TypeError, ValueError):
        return array.ctypes.data


class _Workspace:
    """The memory of one call."""

    def __init__(self, arena: int, scratch: int, threads: int, bases: int):
        self.arena = aligned_zeros((arena,), _BYTE)
        self._scratch = [aligned_zeros((scratch,), _BYTE) for _ in range(threads)]
        self.scratch = [each.ctypes.data for each in self._scratch]
        self.fault = (ctypes.c_int64 * 3)()
        self.bases = (ctypes.c_size_t * bases)()
        self.bases[ARENA], self.bases[FAULT] = self.arena.ctypes.data, ctypes.addressof(self.fault)
        self.address = ctypes.addressof(self.bases)


class Program:
    """Safe to call from several threads at once."""

    def __init__(self, lowered: ModuleOp, target: Target, threads: int = 1):
        function = main_function(lowered)
        self.target, self.threads = target, threads
        self.steps, text = emit_module(function, target)
        self.code = Code(text, target)
        self._run = _Run(self.code.address("run"))
        self._constants: dict[SSAValue, Array] = {}
        self._place_buffers(function)

        kernels = [step.kernel for step in self.steps if step.kernel is not None]
        self._arena = schedule.number_on(function, schedule.ARENA) or 0
        self._scratch = max((k.scratch_size for k in kernels), default=0)
        self._idle: list[_Workspace] = []
        self._tables = [self._buffers_of(step) for step in self.steps]
        self._step_table = np.array([*map(self._row_of, self.steps, self._tables)], np.uint64)
        self._step_address = self._step_table.ctypes.data
        # Kernels that follow each other take one call. An interpreted step has a key of its own.
        runs = groupby(range(len(self.steps)), lambda n: self.steps[n].kernel is not None or -1 - n)
        self._runs = [(numbers[0], numbers[-1] + 1) for numbers in ([*run] for _, run in runs)]
        self._interpreted = {
            n: Evaluator(step.op.operands, [step.op], [step.op.result])
            for n, step in enumerate(self.steps)
            if step.kernel is None
        }
        divisible_work = sum(k.work for k in kernels if k.items > 1)
        self._is_shared = threads > 1 and divisible_work >= _LEAST_SHARED_WORK
        self._helpers: dict[int, ThreadPoolExecutor] = {}
        """By process, since a fork leaves the threads behind."""

    def _place_buffers(self, function: FuncOp) -> None:
        self._places: dict[SSAValue, tuple[int, int]] = {
            argument: (FIRST_ARGUMENT + n, 0) for n, argument in enumerate(function.args)
        }
        self._fresh: list[tuple[tuple[int, ...], np.dtype]] = []
        """The buffers that are returned, and so are made anew for each call."""
        for op in schedule.tensor_ops(function):
            shared = op.operands[0] if schedule.is_view(op) else schedule.updated_in_place(op)
            if isinstance(op, ConstantBase):
                users = [use.operation for use in op.result.uses]
                array = constant_array(op)
                if not all(isinstance(user, IndexedOp) for user in users):
                    array = np.asarray(array, order="C")
                    op.value = type(op.value).of(array)
                self._constants[op.result] = array
                self._places[op.result] = ABSOLUTE, array.ctypes.data
            elif shared is not None:
                self._places[op.result] = self._places[shared]
            elif (offset := schedule.number_on(op, schedule.OFFSET)) is not None:
                self._places[op.result] = ARENA, offset
            elif not schedule.is_fused(op):
                self._places[op.result] = FIRST_ARGUMENT + len(function.args) + len(self._fresh), 0
                self._fresh.append((op.shape, storage_of(op.result)))
        self._bases = FIRST_ARGUMENT + len(function.args) + len(self._fresh)
        self._results: list[tuple[SSAValue, int | None, tuple[int, ...]]] = []
        for value in returned_values(function):
            number = self._places[value][0] - FIRST_ARGUMENT
            is_own = number >= len(function.args) and all(number != n for _, n, _ in self._results)
            self._results.append((value, number if is_own else None, shape_of(value)))

    def _buffers_of(self, step: Step) -> Array:
        buffers = () if step.kernel is None else step.kernel.buffers
        return np.array([*(self._places[each] for each in buffers), (0, 0)], np.uint64)

    def _row_of(self, step: Step, buffers: Array) -> tuple[int, int, int, int]:
        if (k := step.kernel) is None:
            return 0, 0, 0, 0
        shares = min(k.items, k.work // _LEAST_SHARE, self.threads * _SHARES_PER_THREAD)
        return self.code.address(step.symbol), buffers.ctypes.data, k.items, max(shares, 1)

    @property
    def fallbacks(self) -> list[TensorOp]:
        return [step.op for step in self.steps if step.kernel is None]

    def _view(self, value: SSAValue, arrays: Sequence[Array], space: _Workspace) -> Array:
        (base, offset), dtype = self._places[value], storage_of(value)
        if base == ARENA:
            flat = space.arena[offset : offset + size_of(value) * dtype.itemsize].view(dtype)
        elif base == ABSOLUTE:
            source = value
            while source not in self._constants:
                source = source.owner.operands[0]  # pyright: ignore[reportAttributeAccessIssue]
            flat = self._constants[source]
        else:
            flat = arrays[base - FIRST_ARGUMENT]
        return flat.reshape(shape_of(value))

    def _run_steps(self, first: int, last: int, arrays: Sequence[Array], space: _Workspace) -> None:
        if first in self._interpreted:
            op = self.steps[first].op
            (result,) = self._interpreted[first](
                *(self._view(x, arrays, space) for x in op.operands)
            )
            self._view(op.result, arrays, space)[...] = result
            return
        if not self._is_shared:
            self._run(space.address, self._step_address, first, last, space.scratch[0], 0)
        else:
            counters = np.zeros(last * COUNTERS_PER_STEP, np.int64)

            def work(scratch: int, _in_use: object = arrays) -> None:
                self._run(
                    space.address, self._step_address, first, last, scratch, _address(counters)
                )

            if (process := os.getpid()) not in self._helpers:
                self._helpers[process] = ThreadPoolExecutor(self.threads - 1, "descant")
            # While Python exits it starts no thread, and this one does all.
            with suppress(RuntimeError):
                for scratch in space.scratch[1:]:
                    self._helpers[process].submit(work, scratch)
            work(space.scratch[0])
        if space.fault[0]:
            buffers, check, value = space.fault
            step = self.steps[[table.ctypes.data for table in self._tables].index(buffers)]
            assert step.kernel is not None
            raise DescantError(step.kernel.checks[check](value))

    def __call__(self, *arguments: Array, ends: list[float] | None = None) -> list[Array]:
        """The results are the caller's own. `ends` gets the time at which each step ends."""
        try:
            space = self._idle.pop()
        except IndexError:
            space = _Workspace(self._arena, self._scratch, self.threads, self._bases)
        arrays = [x if x.flags.c_contiguous else x.copy() for x in arguments]
        arrays += [np.empty(shape, dtype) for shape, dtype in self._fresh]
        space.bases[FIRST_ARGUMENT:] = [*map(_address, arrays)]
        for first, last in self._runs if ends is None else pairwise(range(len(self.steps) + 1)):
            self._run_steps(first, last, arrays, space)
            if ends is not None:
                ends.append(time.perf_counter())
        results = [
            self._view(value, arrays, space).copy()
            if number is None
            else arrays[number].reshape(shape)
            for value, number, shape in self._results
        ]
        # Not after an error or an interrupt, when a helper may still be at work in it.
        self._idle.append(space)
        return results

    @cached_property
    def _labels(self) -> list[tuple[str, str]]:
        """A kernel is named after its product, if it has one."""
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
            f"{self._arena:,} bytes of buffers",
            self.fallback_note,
        ]
        return "; ".join(filter(None, parts))
