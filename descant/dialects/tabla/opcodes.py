"""TABLA's opcodes, and the recipes that build what it lacks from them."""

from collections.abc import Callable
from enum import Enum
from math import pi, sqrt
from typing import Protocol, TypeVar

import numpy as np

from descant.support.arrays import INT32, Array, DType, kind_of

T = TypeVar("T")


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _gaussian(x: Array) -> Array:
    return np.exp(-x * x / 2) / sqrt(2 * pi)


def _sigmoid_symmetric(x: Array) -> Array:
    return np.tanh(x / 2)


class Opcode(Enum):
    """Each has its spelling in TABLA's JSON, its number of operands and its meaning."""

    ADD = "+", 2, np.add
    SUB = "-", 2, np.subtract
    MUL = "*", 2, np.multiply
    DIV = "/", 2, np.divide
    LT = "<", 2, np.less
    LE = "<=", 2, np.less_equal
    GT = ">", 2, np.greater
    GE = ">=", 2, np.greater_equal
    EQ = "==", 2, np.equal
    NE = "!=", 2, np.not_equal
    SIGMOID = "sigmoid", 1, _sigmoid
    GAUSSIAN = "gaussian", 1, _gaussian
    SQRT = "sqrt", 1, np.sqrt
    SIGMOID_SYMMETRIC = "sigmoid_symmetric", 1, _sigmoid_symmetric
    LOG = "log", 1, np.log
    SQUARE = "square", 1, np.square
    PASS = "pass", 1, np.asarray

    def __init__(self, spelling: str, arity: int, compute: Callable[..., Array]):
        self.spelling = spelling
        self.arity = arity
        self.compute = compute

    @property
    def compares(self) -> bool:
        return self.name in ("LT", "LE", "GT", "GE", "EQ", "NE")

    @property
    def commutes(self) -> bool:
        return self.name in ("ADD", "MUL", "EQ", "NE")

    @property
    def identity(self) -> int | None:
        """The right operand that leaves the left one unchanged."""
        return {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1}.get(self.name)

    @property
    def needs_reals(self) -> bool:
        return self.name in ("DIV", "SIGMOID", "GAUSSIAN", "SQRT", "SIGMOID_SYMMETRIC", "LOG")

    def can_give(self, dtype: DType) -> bool:
        is_divider = self is Opcode.DIV and dtype == INT32
        return not self.needs_reals or kind_of(dtype) == "f" or is_divider


class Emit(Protocol[T]):
    """Applies an opcode to whatever stands for values: arrays, node ids or reads."""

    def __call__(self, opcode: Opcode, /, *operands: T) -> T: ...


def blend(emit: Emit[T], chosen: T, on_true: T, not_chosen: T, on_false: T) -> T:
    """Choose by two opposite flags. It is exact, because one of the products is zero."""
    # The flags go on the left, of which the hardware's multiplier reads only 16 bits.
    return emit(
        Opcode.ADD, emit(Opcode.MUL, chosen, on_true), emit(Opcode.MUL, not_chosen, on_false)
    )


def maximum(emit: Emit[T], lhs: T, rhs: T) -> T:
    return blend(emit, emit(Opcode.GT, lhs, rhs), lhs, emit(Opcode.LE, lhs, rhs), rhs)


def minimum(emit: Emit[T], lhs: T, rhs: T) -> T:
    return blend(emit, emit(Opcode.LT, lhs, rhs), lhs, emit(Opcode.GE, lhs, rhs), rhs)


def join(emit: Emit[T], combiner: str, lhs: T, rhs: T) -> T:
    """Combine two values, as one step of a reduction tree does."""
    if combiner in ("sum", "prod"):
        return emit(Opcode.ADD if combiner == "sum" else Opcode.MUL, lhs, rhs)
    return (maximum if combiner == "max" else minimum)(emit, lhs, rhs)


NODES_PER_STEP = {"sum": 1, "prod": 1, "max": 5, "min": 5}


OPCODES = list(Opcode)
"""In arrays, an opcode is its position here."""
