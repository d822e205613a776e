"""Runs instructions on the machine's memories with numpy, exactly in bits and in cycles."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided

from descant.backends.fpga.instructions import Access, Instruction, sample_cycles
from descant.backends.streaming import MOST_OVERFLOWS, Overflow
from descant.dialects.simd.formula import wrapped
from descant.dialects.simd.machine import FACTORS, WIDE, WORDS, Machine, Memory
from descant.support.arrays import INT64, Array, Shape

_HOLDERS = {WORDS: "a word", FACTORS: "a factor", WIDE: "a result"}


class Device(Protocol):
    """The machine as its host sees it, with a program loaded."""

    @property
    def cycles(self) -> int:
        """The cycles of all streams so far, each from its first transfer to its last result."""
        ...

    @property
    def overflows(self) -> Sequence[Overflow]: ...

    def write(self, memory: Memory, addresses: Array, words: Array) -> None: ...

    def read(self, memory: Memory, addresses: Array) -> Array: ...

    def stream(self, samples: Array, epochs: int) -> Array:
        """From a row of words for each sample, in whole transfers, to a row of output words."""
        ...


def stream_cycles(samples: int, transfers: int, each: int) -> int:
    """A sample arrives while the one before it is computed."""
    return transfers + each + (samples - 1) * max(transfers, each)


class Simulator:
    def __init__(self, instructions: Sequence[Instruction], machine: Machine):
        self.instructions, self.machine = instructions, machine
        self.cycles, self.samples = 0, 0
        self.overflows: list[Overflow] = []
        self._memories = {
            x: np.zeros(machine.words(x), INT64) for x in Memory if x is not Memory.LITERAL
        }
        self._views = [
            (
                {name: self._view(x, each.extents) for name, x in each.operands.items()},
                self._view(each.result, each.extents[: each.kept]),
            )
            for each in instructions
        ]
        sent = [x.result.span(x.extents) for x in instructions if x.result.memory is Memory.OUTPUT]
        self._output = self._memories[Memory.OUTPUT][: max((x.stop for x in sent), default=0)]

    def _view(self, access: Access, extents: Shape) -> Array:
        """An axis that the address does not move along has one element."""
        if access.memory is Memory.LITERAL:
            return np.full([1] * len(extents), access.base)
        strides = access.strides[: len(extents)]
        shape = [n if stride else 1 for n, stride in zip(extents, strides, strict=True)]
        start = self._memories[access.memory][access.base :]
        return as_strided(start, shape, [x * start.itemsize for x in strides])

    def write(self, memory: Memory, addresses: Array, words: Array) -> None:
        self._memories[memory][addresses] = words

    def read(self, memory: Memory, addresses: Array) -> Array:
        return self._memories[memory][addresses]

    def stream(self, samples: Array, epochs: int) -> Array:
        count, words = samples.shape
        outputs = np.empty((epochs * count, len(self._output)), INT64)
        for number, output in enumerate(outputs):
            self._memories[Memory.INPUT][:words] = samples[number % count]
            self._run_program()
            output[:], self.samples = self._output, self.samples + 1
        each = sample_cycles(self.instructions, self.machine)
        self.cycles += stream_cycles(len(outputs), words // self.machine.input_words, each)
        return outputs

    def _run_program(self) -> None:
        for number, (operands, result) in enumerate(self._views):
            each, narrow = self.instructions[number], partial(self._narrow, number)
            made = each.formula.evaluate(operands, each.extents, each.kept, narrow)
            result[...] = made if each.result.memory is Memory.SCRATCH else narrow(made, WORDS)

    def _narrow(self, number: int, values: Array, to: range) -> Array:
        low, high = int(values.min()), int(values.max())
        if low in to and high in to:
            return values
        if len(self.overflows) < MOST_OVERFLOWS:
            bits = len(to).bit_length() - 1
            cause = f"{high if low in to else low} does not fit in {_HOLDERS[to]} of {bits} bits"
            origin = self.instructions[number].origin
            self.overflows.append(Overflow(self.samples, number, origin, cause))
        return wrapped(values, to)
