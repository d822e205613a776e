"""The integer arithmetic of TABLA's arithmetic logic unit (ALU).

Memories hold words of 16 bits, and intermediate results have 32. The rules are written once, for
Python's integers and for numpy's arrays, so that the simulator and the node table agree.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp

from descant.dialects.tabla.opcodes import Opcode
from descant.support.arrays import INT32, INT64, Array
from descant.support.errors import DescantError, listing

WORD_BITS, RESULT_BITS = 16, 32
WORDS = range(-(1 << WORD_BITS - 1), 1 << WORD_BITS - 1)
"""The numbers that a memory can hold."""
RADIX = 1 << WORD_BITS - 2
"""A longer literal is computed from its digits in this base."""

ALUS = ("stock", "divider")
"""The variants of the ALU: VeriGOOD's default build, and the one that can divide."""

_KEY = "descant.machine"
_WORD_SIGN, _WORD_MASK = 1 << WORD_BITS - 1, (1 << WORD_BITS) - 1
_RESULT_SIGN, _RESULT_MASK = 1 << RESULT_BITS - 1, (1 << RESULT_BITS) - 1
_SIGMOID_EDGE = 1024
"""The ALU drops the 7 fraction bits of its sigmoid table, so the result is 1 only from here on."""

_Integers = TypeVar("_Integers", int, Array)


def alu_of(function: FuncOp) -> str | None:
    """The ALU that a function's integer arithmetic was made for, if any.

    Such a function is lowered as it is written, since the order of its operands matters.
    """
    if (mark := function.attributes.get(_KEY)) is None:
        return None
    if not isinstance(mark, StringAttr) or mark.data not in ALUS:
        raise DescantError(f"the machine is one of {listing(ALUS)}, not {mark}")
    return mark.data


def set_alu(function: FuncOp, alu: str) -> None:
    function.attributes[_KEY] = StringAttr(alu)


def as_word(value: _Integers) -> _Integers:
    """The value as a memory stores it: its low 16 bits, with a sign."""
    return (value + _WORD_SIGN & _WORD_MASK) - _WORD_SIGN


def _divide(a: Any, b: Any) -> Any:
    """The divider is unsigned, and gives 0 for a divisor of 0."""
    return (a & _RESULT_MASK) // (b & _RESULT_MASK | (b == 0)) * (b != 0)


_RULES: dict[Opcode, Callable[[Any, Any], Any]] = {
    Opcode.ADD: operator.add,
    Opcode.SUB: operator.sub,
    Opcode.MUL: lambda a, b: as_word(a) * b,
    Opcode.DIV: _divide,
    Opcode.LT: operator.lt,
    Opcode.LE: operator.le,
    Opcode.GT: operator.gt,
    Opcode.GE: operator.ge,
    Opcode.EQ: operator.eq,
    Opcode.NE: operator.ne,
    Opcode.SIGMOID: lambda a, _: as_word(a) >= _SIGMOID_EDGE,
    Opcode.PASS: lambda a, _: a,
}
"""The operations that the Verilog implements, before their results wrap around at 32 bits."""


def _wrapping(rule: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda a, b: (rule(a, b) + _RESULT_SIGN & _RESULT_MASK) - _RESULT_SIGN


ARITHMETIC = {opcode: _wrapping(rule) for opcode, rule in _RULES.items()}
"""For single numbers. An operation of one operand ignores the second."""


def _divide_arrays(a: Array, b: Array) -> Array:
    return _divide(a.astype(INT64), b.astype(INT64)).astype(INT32)


ON_ARRAYS: dict[Opcode, Callable[[Array, Array], Array]] = _RULES | {Opcode.DIV: _divide_arrays}
"""For arrays of int32, which wrap around by themselves."""


def compute(alu: str, opcode: Opcode, *operands: Array) -> Array:
    # The hardware's sigmoid is a step, which does not compute what `tabla.sigmoid` means.
    is_divider = opcode is Opcode.DIV and alu == "divider"
    if opcode not in ON_ARRAYS or (opcode.needs_reals and not is_divider):
        raise DescantError(f"the {alu} machine has no {opcode.name.lower()}")
    return ON_ARRAYS[opcode](operands[0], operands[-1])
