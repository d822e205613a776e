"""Where each tensor of a scheduled function lies in memory, and the memory of one call."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.backends.cpu.expression import constant_array
from descant.backends.cpu.kernel import ABSOLUTE, ARENA, FAULT, FIRST_ARGUMENT
from descant.dialects.cpu import schedule
from descant.ir.constants import ConstantBase
from descant.ir.indexed_op import IndexedOp
from descant.ir.signature import returned_values
from descant.ir.types import shape_of, size_of, storage_of
from descant.support.arrays import Array, DType, Shape, aligned_zeros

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

    def __init__(self, arena: int, scratch: int, threads: int, bases: int):
        self.arena = aligned_zeros((arena,), _BYTE)
        self._scratch = [aligned_zeros((scratch,), _BYTE) for _ in range(threads)]
        self.scratch = [each.ctypes.data for each in self._scratch]
        self.fault = (ctypes.c_int64 * 3)()
        self.bases = (ctypes.c_size_t * bases)()
        self.bases[ARENA], self.bases[FAULT] = self.arena.ctypes.data, ctypes.addressof(self.fault)
        self.address = ctypes.addressof(self.bases)


class Buffers:
    """The place of every value that is not fused away.

    Constants are read where they lie, and intermediate results are in the arena. The arguments
    and the returned results are the `arrays` of a call, each with a base address of its own.
    """

    def __init__(self, function: FuncOp):
        self.arena_size = schedule.number_on(function, schedule.ARENA) or 0
        self.places: dict[SSAValue, Place] = {
            argument: Place(FIRST_ARGUMENT + n) for n, argument in enumerate(function.args)
        }
        self.base_count = FIRST_ARGUMENT + len(function.args)
        self._constants: dict[SSAValue, Array] = {}
        self._allocated: list[tuple[Shape, DType]] = []
        """The buffers that are returned, and so are made anew for each call."""
        for op in schedule.body_ops(function):
            if isinstance(op, ConstantBase):
                self._place_constant(op)
            elif (shared := schedule.shared_buffer(op)) is not None:
                self.places[op.results[0]] = self.places[shared]
                if shared in self._constants:
                    self._constants[op.results[0]] = self._constants[shared]
            elif not schedule.is_fused(op):
                for result, offset in zip(op.results, schedule.offsets_of(op), strict=True):
                    self.places[result] = (
                        self._allocate(result) if offset is None else Place(ARENA, offset)
                    )
        # Each new array is handed to the caller once. Any other result has to be copied.
        unclaimed = {
            base: base - FIRST_ARGUMENT
            for base in range(FIRST_ARGUMENT + len(function.args), self.base_count)
        }
        self._results = [
            (value, unclaimed.pop(self.places[value].base, None), shape_of(value))
            for value in returned_values(function)
        ]

    def _place_constant(self, op: ConstantBase) -> None:
        array = constant_array(op)
        if not all(isinstance(use.operation, IndexedOp) for use in op.result.uses):
            # Only index notation can read by any strides.
            array = np.asarray(array, order="C")
            op.value = type(op.value).of(array)
        self._constants[op.result] = array
        self.places[op.result] = Place(ABSOLUTE, array.ctypes.data)

    def _allocate(self, value: SSAValue) -> Place:
        self._allocated.append((shape_of(value), storage_of(value)))
        self.base_count += 1
        return Place(self.base_count - 1)

    def bind(self, arguments: Sequence[Array], space: Workspace) -> list[Array]:
        """The arrays of a new call, whose addresses are entered in the workspace."""
        arrays = [x if x.flags.c_contiguous else x.copy() for x in arguments]
        arrays += [np.empty(shape, dtype) for shape, dtype in self._allocated]
        space.bases[FIRST_ARGUMENT:] = [*map(address_of, arrays)]
        return arrays

    def view(self, value: SSAValue, arrays: Sequence[Array], space: Workspace) -> Array:
        (base, offset), dtype = self.places[value], storage_of(value)
        if base == ARENA:
            flat = space.arena[offset : offset + size_of(value) * dtype.itemsize].view(dtype)
        elif base == ABSOLUTE:
            flat = self._constants[value]
        else:
            flat = arrays[base - FIRST_ARGUMENT]
        return flat.reshape(shape_of(value))

    def results(self, arrays: Sequence[Array], space: Workspace) -> list[Array]:
        """The function's results, which share no memory with each other or with anything else."""
        return [
            self.view(value, arrays, space).copy()
            if number is None
            else arrays[number].reshape(shape)
            for value, number, shape in self._results
        ]
