"""Where each tensor of a scheduled function lies in memory, and the memory of one call."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from descant.backends.cpu import team
from descant.backends.cpu.driver import COUNTERS, COUNTERS_PER_STEP, THREADS
from descant.backends.cpu.expression import constant_array
from descant.backends.cpu.kernel import ARENA, ARENA_SLACK, FAULT, FIRST_ARGUMENT
from descant.dialects.cpu import schedule
from descant.dialects.cpu.kernel import KernelOp, scheduled_blocks
from descant.dialects.dataflow import WriteOp
from descant.ir.constants import ConstantBase
from descant.ir.signature import returned_values
from descant.ir.sizes import Binding, shape_at
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import INT64, Array, Shape
from descant.support.memory import aligned_zeros

_BYTE = np.dtype(np.uint8)


def address_of(array: Array) -> int:
    try:
        # Three times as fast as `array.ctypes`, which shows in a small model.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # pyright: ignore[reportArgumentType]
    except (TypeError, ValueError):
        return array.ctypes.data


class Place(NamedTuple):
    """An offset in bytes from one of the base addresses that each call passes to the kernels."""

    base: int
    offset: int = 0


class Workspace:
    """The memory that a call works in. One call uses it at a time, and later calls reuse it."""

    def __init__(
        self, arena: int, threads: int, steps: int, bases: int, fixed: Mapping[int, Array]
    ):
        self.fault = (ctypes.c_int64 * 3)()
        self.bases = (ctypes.c_size_t * bases)()
        self.bases[FAULT], self.address = ctypes.addressof(self.fault), ctypes.addressof(self.bases)
        for base, array in fixed.items():
            self.bases[base] = array.ctypes.data
        self.blocks: dict[int, Array] = {}
        """The arena and the slots, by their bases."""
        self.reserve(ARENA, arena + ARENA_SLACK)
        self._threads, self._scratch, self.scratch = threads, aligned_zeros((0,), _BYTE), 0
        self._counters = aligned_zeros((steps * COUNTERS_PER_STEP * (threads > 1),), INT64)
        self.team = aligned_zeros((team.AWAKE + threads,), INT64)
        self.team[THREADS], self.team[COUNTERS] = threads, self._counters.ctypes.data
        self.team_address, self.process = self.team.ctypes.data, os.getpid()
        self.layout: object = None
        """The layout that it was last prepared for."""

    def reserve(self, base: int, size: int) -> None:
        """Grow a block and keep its contents, since a slot may hold a live buffer when it grows."""
        old = self.blocks.get(base)
        if old is None or old.size < size:
            # With room to spare, a cache that grows by each token is not moved each time.
            new = self.blocks[base] = aligned_zeros(
                (size if old is None else size + size // 4,), _BYTE
            )
            self.bases[base] = new.ctypes.data
            if old is not None:
                new[: old.size] = old

    def reserve_scratch(self, size: int) -> None:
        """Reserve `size` bytes of scratch memory for each thread."""
        if self._scratch.size < size * self._threads:
            self._scratch = aligned_zeros((size * self._threads,), _BYTE)
            self.scratch = self._scratch.ctypes.data
            self.team[team.SCRATCH], self.team[team.SCRATCH_SIZE] = self.scratch, size


class Buffers:
    """The place of every value that is not fused away.

    Intermediate results are in the arena or in a slot. Each constant has a base of its own, and is
    read where it lies. So have the `arrays` of a call: the arguments and the returned results.
    """

    def __init__(self, function: FuncOp):
        self.arena_size = schedule.number_on(function, schedule.ARENA) or 0
        self.places: dict[SSAValue, Place] = {}
        self.base_count = FIRST_ARGUMENT
        self.constants: dict[int, Array] = {}
        self._slot_bases: dict[int, int] = {}
        self.slot_sizes: dict[int, set[int]] = {}
        """For the base of each slot, the sizes of its buffers."""
        self.returned: dict[int, SSAValue] = {}
        """By base, the buffers that are made anew for each call."""
        self.overwritten: list[int] = []
        """The bases of the arguments that a kernel writes to."""
        for block in scheduled_blocks(function):
            self.places |= {argument: Place(self._new_base()) for argument in block.args}
            for op in schedule.ops_of(block):
                self._place_results(op)
        # Each new array is handed to the caller once. Any other result has to be copied.
        unclaimed = {base: base for base in (*self.returned, *self.overwritten)}
        self._results = [
            (value, unclaimed.pop(self.places[value].base, None))
            for value in returned_values(function)
        ]

    def _new_base(self) -> int:
        self.base_count += 1
        return self.base_count - 1

    def _place_results(self, op: Operation) -> None:
        if isinstance(op, ConstantBase):
            self.constants[base := self._new_base()] = constant_array(op)
            self.places[op.result] = Place(base)
        elif isinstance(op, KernelOp):
            for place, *values in zip(
                self._places_of(op), op.results, op.root.results, strict=True
            ):
                self.places |= dict.fromkeys(values, place)
        else:
            assert schedule.is_view(op)
            self.places[op.results[0]] = self.places[op.operands[0]]

    def _places_of(self, kernel: KernelOp) -> list[Place]:
        if kernel.in_place:
            place = self.places[target := kernel.root.operands[0]]
            if isinstance(kernel.root, WriteOp) and isinstance(target, BlockArgument):
                self.overwritten.append(place.base)
            return [place]
        offsets, slots = (
            schedule.places_in(x, len(kernel.results)) for x in (kernel.offset, kernel.slot)
        )
        return [
            Place(self._base_for(result, slot)) if offset is None else Place(ARENA, offset)
            for result, offset, slot in zip(kernel.results, offsets, slots, strict=True)
        ]

    def _base_for(self, value: SSAValue, slot: int | None) -> int:
        if slot is None:
            self.returned[base := self._new_base()] = value
            return base
        if slot not in self._slot_bases:
            self._slot_bases[slot] = self._new_base()
        self.slot_sizes.setdefault(self._slot_bases[slot], set()).add(schedule.buffer_size(value))
        return self._slot_bases[slot]

    def view(
        self, value: SSAValue, arrays: dict[int, Array], space: Workspace, binding: Binding
    ) -> Array:
        (base, offset), dtype = self.places[value], storage_of(value)
        shape = shape_at(shape_of(value), binding)
        if base in space.blocks:
            return np.ndarray(shape, dtype, space.blocks[base], offset)
        return (self.constants if base in self.constants else arrays)[base].reshape(shape)

    @property
    def result_places(self) -> list[Place]:
        return [self.places[value] for value, _ in self._results]

    def results(
        self, arrays: dict[int, Array], space: Workspace, binding: Binding, shapes: Sequence[Shape]
    ) -> list[Array]:
        """The function's results, which share no memory with each other or with anything else."""
        return [
            self.view(value, arrays, space, binding).copy()
            if base is None
            else arrays[base].reshape(shape)
            for (value, base), shape in zip(self._results, shapes, strict=True)
        ]
