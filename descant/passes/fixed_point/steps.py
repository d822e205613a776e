"""What each kind of op means for the formats of its operands and its result.

A format is a number of fraction bits. A table has the cost of making a tensor in each format of
`FORMATS`: the noise that reaches the results, plus the operations that it takes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np
from xdsl.ir import Operation, SSAValue

from descant.dialects.dataflow import MapOp, ReduceOp, ReshapeOp, WriteOp
from descant.dialects.dataflow.functions import function_named
from descant.ir.constants import known_value
from descant.ir.types import holds_floats, size_of
from descant.passes.fixed_point.machines import FixedPointMachine
from descant.passes.fixed_point.ranges import Range
from descant.passes.fixed_point.tables import Segments, sampled
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import BOOL, FLOAT64, Array, splat_value

FORMATS = np.arange(-40, 72)
HEADROOM = 2
"""A number may grow to this many times the greatest that was seen."""
STATE_HEADROOM = 4
"""Weights go on growing after the calibration ends."""

_KEEP_FORMAT = {None, "add", "sub", "neg", "abs", "max", "min", "select", "cast"}
_COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne"}
_JUMPING = {"floor", "ceil", "round", "mod", "rem", "bitcast"}
_LOUD_NOISE = 0.05
"""Above this level rounding costs more than its noise, since small numbers all become 0."""
_FUNCTION_NOISE = 1e-3
"""The most that the segments of one function should add to the noise."""
_REST = FORMATS[:, None] - FORMATS - FORMATS[0]
"""For each format of a product and of one factor, the position of the other factor's."""


def up_to(limit: int) -> Array:
    """A table that forbids the formats with more fraction bits."""
    return np.where(limit >= FORMATS, 0, np.inf)


def only(format: int) -> Array:
    return np.where(format == FORMATS, 0, np.inf)


def most_fraction_bits(magnitude: float, bits: int) -> int:
    """The most fraction bits with which a signed integer of `bits` bits holds the magnitude."""
    most = bits - 1 - int(np.frexp(magnitude * 1.001)[1]) if magnitude else FORMATS[-1]
    return int(np.clip(most, FORMATS[0], FORMATS[-1]))


def _pairs(first: Array, second: Array) -> Array:
    """The cost for each format of a product, and each format of its first factor."""
    is_inside = (_REST >= 0) & (len(FORMATS) > _REST)
    return np.where(is_inside, first + second[_REST * is_inside], np.inf)


@dataclass(eq=False)
class Number:
    """A float tensor."""

    value: SSAValue
    range: Range
    maker: Step
    headroom: float = HEADROOM
    sensitivity: float = 0
    """The cost of noise in it, for a variance of 1."""
    readers: list[Step] = field(default_factory=list["Step"])

    @property
    def size(self) -> int:
        return size_of(self.value)

    def limit(self, bits: int) -> int:
        return most_fraction_bits(self.range.magnitude * self.headroom, bits)

    @cached_property
    def noise(self) -> Array:
        """The cost of rounding it to each format."""
        is_exact = self.range.exact is not None and self.range.exact <= FORMATS
        noise = self.sensitivity * 4.0**-FORMATS / 12
        return np.where(is_exact, 0, noise * (1 + noise / _LOUD_NOISE))


@dataclass(eq=False)
class Step:
    """An op whose operands and result share one format, as those of a sum or a comparison do."""

    op: Operation | None
    operands: Sequence[Number]
    machine: FixedPointMachine
    result: Number | None = None
    allowed: Array | float = 0
    """A table of what the format itself costs."""

    @property
    def terms(self) -> int:
        is_sum = isinstance(self.op, ReduceOp) and self.op.combiner.data == "sum"
        return prod(self.op.over) if is_sum else 1  # pyright: ignore[reportAttributeAccessIssue, reportOptionalMemberAccess]

    def as_factor(self, table: Array, operand: Number) -> Array:
        return table + up_to(operand.limit(self.machine.factor_bits))

    def gains(self) -> list[float]:
        """By how much the variance of noise grows from each operand to the result."""
        return [self.terms] * len(self.operands)

    def costs(self, tables: Sequence[Array]) -> Array:
        return sum(tables, np.zeros(len(FORMATS))) + self.allowed

    def operand_formats(self, tables: Sequence[Array], format: int) -> list[int]:
        return [format] * len(tables)


class Leaf(Step):
    """An argument or a constant, which is rounded before the program runs."""

    def costs(self, tables: Sequence[Array]) -> Array:
        assert self.result is not None
        return self.result.noise + self.allowed


class Product(Step):
    def gains(self) -> list[float]:
        return [self.terms * other.range.rms**2 for other in self.operands[::-1]]

    def _choices(self, tables: Sequence[Array]) -> Array:
        """One of the factors has to fit in a word."""
        a, b = map(self.as_factor, tables, self.operands)
        first, second = (up_to(x.limit(self.machine.word_bits)) for x in self.operands)
        return np.minimum(_pairs(a + first, b), _pairs(a, b + second))

    def costs(self, tables: Sequence[Array]) -> Array:
        return self._choices(tables).min(1)

    def operand_formats(self, tables: Sequence[Array], format: int) -> list[int]:
        first = int(FORMATS[self._choices(tables)[format - FORMATS[0]].argmin()])
        return [first, format - first]


@dataclass(eq=False)
class Function(Step):
    """A piecewise linear function, whose slopes are treated as the second factor of a product."""

    points: tuple[Array, Array] = (FORMATS, FORMATS)

    @cached_property
    def segments(self) -> Segments:
        assert self.result is not None
        tolerance = (3 * _FUNCTION_NOISE / (self.result.sensitivity or 1e-30)) ** 0.5
        return Segments.through(*self.points, tolerance)

    def gains(self) -> list[float]:
        # Few numbers lie where it is steepest.
        return [self.segments.steepest**2 / 4]

    @cached_property
    def _slope_costs(self) -> Array:
        assert self.result is not None
        bends = up_to(most_fraction_bits(2 * self.segments.steepest, self.machine.word_bits))
        return self.result.sensitivity * self.segments.rounding_noise(FORMATS) + bends

    def _choices(self, tables: Sequence[Array]) -> Array:
        return _pairs(self.as_factor(tables[0], self.operands[0]), self._slope_costs)

    def costs(self, tables: Sequence[Array]) -> Array:
        assert self.result is not None
        return self._choices(tables).min(1) + self.result.noise + self.allowed

    def operand_formats(self, tables: Sequence[Array], format: int) -> list[int]:
        return [int(FORMATS[self._choices(tables)[format - FORMATS[0]].argmin()])]


def step_for(
    op: Operation, number: Callable[[SSAValue], Number], machine: FixedPointMachine
) -> Step:
    floats = [x for x in op.operands if holds_floats(x)]
    if not isinstance(op, MapOp | ReduceOp | WriteOp | ReshapeOp):
        raise Refusal(f"{op.name} has no form in fixed point; lower the model to dataflow first")
    function = op.function if isinstance(op, MapOp | ReduceOp) else None
    combiner = None if isinstance(op, MapOp | ReshapeOp) else op.combiner and op.combiner.data
    if floats and (combiner == "prod" or function in _JUMPING):
        raise Refusal(f"{function or combiner} has no form in fixed point")
    if function == "mul" and floats:
        return Product(op, [*map(number, floats)], machine)
    if floats and function not in _KEEP_FORMAT | _COMPARISONS:
        assert function is not None
        return _function(op, function, number, machine)
    step = Step(op, [*map(number, floats)], machine)
    if function == "cast" and holds_floats(op.result) != bool(floats) and op.dtype != BOOL:
        if floats and step.operands[0].range.exact != 0:
            raise Refusal("it cuts off a fraction, and fixed point only rounds")
        step.allowed = only(0)
    return step


def _function(
    op: Operation, name: str, number: Callable[[SSAValue], Number], machine: FixedPointMachine
) -> Function:
    known = (known_value(x) for x in op.operands)
    fixed = [None if array is None else splat_value(array) for array in known]
    varying = [x for x, each in zip(op.operands, fixed, strict=True) if each is None]
    if len(varying) != 1 or not isinstance(op, MapOp):
        raise Refusal(f"{name} has a form in fixed point only as a function of one tensor")

    def function(x: Array) -> Array:
        operands = (x if each is None else np.array(each, FLOAT64) for each in fixed)
        return function_named(name).apply(FLOAT64, *operands)

    source = number(varying[0])
    if name == "div" and source.range.low <= 0 <= source.range.high:
        raise Refusal("it divides by numbers on both sides of 0, or by 0")
    return Function(op, [source], machine, points=sampled(function, source.range))
