"""The float tensors of a program, and how much noise in each one matters to the results."""

from dataclasses import replace

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.ir.constants import ConstantBase
from descant.ir.origin import describe
from descant.ir.signature import Signature, body_ops, returned_values
from descant.ir.types import holds_floats
from descant.passes.fixed_point.machines import FixedPointMachine
from descant.passes.fixed_point.ranges import RANGE, Range
from descant.passes.fixed_point.steps import (
    STATE_HEADROOM,
    Function,
    Leaf,
    Number,
    Step,
    most_fraction_bits,
    step_for,
    up_to,
)
from descant.passes.rewriting.patterns import Refusal
from descant.support.errors import DescantError

_OUTPUT_WEIGHT = 100
"""How much more the noise in an output or a comparison counts than that in a weight update, which
later samples make up for. Noise is measured relative to the signal's power."""


class Numbers:
    def __init__(self, function: FuncOp, machine: FixedPointMachine):
        self.machine = machine
        self.steps: list[Step] = []
        """Each after those that make its operands."""
        self.of_value: dict[SSAValue, Number] = {}
        self.of_op: dict[Operation, Step] = {}
        self.results: dict[int, Step] = {}
        self.states: dict[Step, Number] = {}
        """For each result that is an update, its state."""
        signature = Signature.of(function)
        for argument, port in zip(function.args, signature.arguments, strict=True):
            if holds_floats(argument):
                try:
                    self._leaf(argument, Range.decode(port.attributes.get(RANGE)), is_word=True)
                except DescantError as error:
                    raise DescantError(f"the input {port.name!r}: {error}") from None
        for op in body_ops(function):
            try:
                self._add(op)
            except (Refusal, DescantError) as error:
                raise DescantError(f"{describe(op)}: {error}") from None
        arguments = dict(zip((x.name for x in signature.arguments), function.args, strict=True))
        for n, (value, port) in enumerate(
            zip(returned_values(function), signature.results, strict=True)
        ):
            if holds_floats(value):
                state = None if port.updates is None else self.of_value[arguments[port.updates]]
                self.results[n] = self._result(self._number(value), state)
        self._propagate()

    def _append(self, step: Step) -> Step:
        self.steps.append(step)
        for operand in step.operands:
            operand.readers.append(step)
        return step

    def _leaf(self, value: SSAValue, seen: Range, *, is_word: bool) -> Number:
        leaf = self._append(Leaf(None, [], self.machine))
        leaf.result = number = self.of_value[value] = Number(value, seen, leaf)
        if isinstance(value.owner, ConstantBase):
            number.headroom = 1
        if is_word:
            leaf.allowed = up_to(number.limit(self.machine.word_bits))
        return number

    def _number(self, value: SSAValue) -> Number:
        """Each use of a literal has a format of its own."""
        op = value.owner
        if not isinstance(op, ConstantBase) or (op.weight is not None and value in self.of_value):
            return self.of_value[value]
        if not np.isfinite((seen := Range.of(op.value.array)).rms):
            raise Refusal("it reads a constant that is not finite")
        return self._leaf(value, seen, is_word=op.weight is not None)

    def _add(self, op: Operation) -> None:
        if isinstance(op, ConstantBase):
            return
        step = self.of_op[op] = self._append(step_for(op, self._number, self.machine))
        if not holds_floats(value := op.results[0]):
            loudest = max((x.range.rms for x in step.operands), default=0)
            for operand in step.operands:
                operand.sensitivity += _OUTPUT_WEIGHT / (loudest or 1) ** 2
            return
        seen = Range.decode(op.attributes.get(RANGE))
        if isinstance(step, Function):
            x, y = step.points
            seen = replace(seen, low=y.min(), high=y.max(), exact=None)
            # A segment's term goes on growing after its end, where the next one cancels it.
            term = 4 * np.abs(np.diff(y) / np.diff(x)).max() * np.abs(x).max()
            step.allowed = up_to(most_fraction_bits(term, self.machine.wide_bits))
        step.result = self.of_value[value] = Number(value, seen, step)

    def _result(self, number: Number, state: Number | None) -> Step:
        step, bits = self._append(Step(None, [number], self.machine)), self.machine.word_bits
        if state is None:
            step.allowed = up_to(number.limit(bits))
            number.sensitivity += _OUTPUT_WEIGHT / (number.range.rms or 1) ** 2
            return step
        self.states[step] = state
        low, high = min(state.range.low, number.range.low), max(state.range.high, number.range.high)
        state.range = replace(state.range, low=low, high=high, exact=None)
        state.headroom = number.headroom = STATE_HEADROOM
        state.maker.allowed = up_to(state.limit(bits))
        number.sensitivity += 1 / (state.range.change or number.range.rms or 1) ** 2
        return step

    def _propagate(self) -> None:
        for step in reversed(self.steps):
            if step.result is not None:
                for operand, gain in zip(step.operands, step.gains(), strict=True):
                    operand.sensitivity += step.result.sensitivity * gain
