"""Running a model whose states grow in place, as the caches of a text generator do."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from descant.backends.cpu.program import Program
from descant.ir.binding import ShapeBinder
from descant.ir.signature import Growth, Signature
from descant.ir.sizes import size_at
from descant.support.arrays import BOOL, Array

_LEAST_CAPACITY = 64


class _Held(NamedTuple):
    """The buffers of the states that share a length, and the views of them that were returned."""

    buffers: list[Array]
    views: list[Array]


def _first(buffer: Array, axis: int, count: int) -> Array:
    return buffer[(*[slice(None)] * axis, slice(count))]


class GrowingProgram:
    """It returns read-only views of its buffers, and appends to those when it gets them back.

    What a view shows never changes. A caller who goes on from an older one gets new buffers.
    """

    makes_new_arrays = True

    def __init__(self, program: Program, signature: Signature, appended: Sequence[Growth]):
        self._program, self._signature, self.summary = program, signature, program.summary
        self._groups: dict[int, list[Growth]] = {}
        for each in appended:
            length = signature.arguments[each.argument].shape[each.axis]
            self._groups.setdefault(length, []).append(each)
        self._held: dict[int, _Held] = {}
        self._bind = ShapeBinder((port.name, port.shape) for port in signature.arguments)

    def __call__(self, *arrays: Array) -> list[Array]:
        binding, updates = self._bind(arrays), self._signature.results
        arguments, ends = [*arrays], dict[int, list[int]]()
        for length, group in self._groups.items():
            end_of = cache(partial(size_at, binding=binding))
            ends[length] = [end_of(updates[x.result].shape[x.axis]) for x in group]
            buffers = self._buffers(length, arrays, max(ends[length]))
            for each, buffer in zip(group, buffers, strict=True):
                arguments[each.argument] = buffer
            arguments.append(np.empty((size_at(length, binding), 0), BOOL))
        lent = {each.argument for group in self._groups.values() for each in group}
        results = self._program(*arguments, lent=lent)
        for length, group in self._groups.items():
            held = _Held([arguments[each.argument] for each in group], [])
            for each, buffer, end in zip(group, held.buffers, ends[length], strict=True):
                results[each.result] = view = _first(buffer, each.axis, end)
                view.flags.writeable = False
                held.views.append(view)
            self._held[length] = held
        return results

    def _buffers(self, length: int, arrays: Sequence[Array], needed: int) -> list[Array]:
        # Taken out, so that two threads never append to one buffer.
        group, held = self._groups[length], self._held.pop(length, None)
        if (
            held is not None
            and held.buffers[0].shape[group[0].axis] >= needed
            and all(arrays[x.argument] is view for x, view in zip(group, held.views, strict=True))
        ):
            return held.buffers
        buffers: list[Array] = []
        for each in group:
            state = arrays[each.argument]
            shape = [*state.shape]
            shape[each.axis] = max(2 * needed, _LEAST_CAPACITY)
            buffers.append(np.empty(shape, state.dtype))
            _first(buffers[-1], each.axis, state.shape[each.axis])[...] = state
        return buffers
