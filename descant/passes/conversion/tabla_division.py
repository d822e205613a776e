"""Shifts, and division by a constant, from comparisons: TABLA has no shifter and seldom a divider.

No step overflows, and the left operand of each product fits the 16 bits that the multiplier reads.
"""

from dataclasses import dataclass
from functools import reduce
from math import floor, inf

from descant.dialects.dataflow import MapOp, TermOp
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.origin import describe
from descant.ir.subscripts import Read
from descant.passes.analysis.value_ranges import Bounds, bounds_of
from descant.passes.conversion.tabla_emitter import Emitter, known_number
from descant.passes.conversion.tabla_subscripts import wired
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import FLOAT64, INT32, INT64, DType, bit_width, kind_of
from descant.support.errors import warn

_LONGEST_SHIFT = 14
"""The longest left shift that one multiplication can do, with a signed 16-bit left operand."""


def _integers_of(dtype: DType) -> Bounds:
    """The machine's numbers have 32 bits, also where they stand for floats."""
    return Bounds.of_type(INT64 if dtype == INT64 else INT32)


class _LongDivision:
    """Finds `floor(x / divisor)` among the candidates from `low` to `high`, or the nearest one.

    Each step splits the candidates into two or four equal parts, which may overlap, and moves the
    part that holds x onto the first. So the work depends on the quotient's range, and not on x's.
    """

    def __init__(self, emit: Emitter, x: Read, is_whole: bool, divisor: int, low: int, high: int):
        self.emit, self.x, self.divisor = emit, x, divisor
        # A negative fraction would be rounded if it were moved, so there the thresholds move.
        self.moves_x = is_whole or low >= 0
        self.origin = low
        self.digits: list[tuple[Read, int]] = []
        """The quotient is the origin, plus each digit times its weight."""
        self._moved: Read | None = None
        self._digits_moved = 0

        count, room = high - low + 1, int(_integers_of(emit.dtype).high + 1) // divisor
        if low < 0 and count > 1:
            # The lower half moves up, as the upper could be too far from it to move down.
            stride = min(count // 2, room, (room - low) // 2)
            self.origin, count = low + stride, count - stride
            self.digits.append((emit(Opcode.LT, x, emit.literal(self.origin * divisor)), -stride))
        while count > 1:
            # Two bits at once take 9 nodes at a depth of 5, and one at a time 10 at a depth of 6.
            parts = 4 if count % 4 < 2 and count // 4 * 3 < room else 2
            stride = count // parts
            flags = [self._has_reached(self.origin + n * stride) for n in range(1, parts)]
            self.digits.append((reduce(lambda a, b: emit(Opcode.ADD, a, b), flags), stride))
            count -= (parts - 1) * stride

    def _times(self, digit: Read, weight: int) -> Read:
        return digit if weight == 1 else self.emit(Opcode.MUL, digit, self.emit.literal(weight))

    def _position(self) -> Read | None:
        """The remainder of x after the digits so far or, if x stays, the thresholds' offset."""
        for digit, weight in self.digits[self._digits_moved :]:
            step = self._times(digit, weight * self.divisor)
            if self.moves_x:
                self._moved = self.emit(Opcode.SUB, self._moved or self.x, step)
            else:
                self._moved = self.emit(Opcode.ADD, self._moved, step) if self._moved else step
        self._digits_moved = len(self.digits)
        return self._moved

    def _against(self, opcode: Opcode, candidate: int) -> Read:
        position, threshold = self._position(), self.emit.literal(candidate * self.divisor)
        if self.moves_x or position is None:
            return self.emit(opcode, position or self.x, threshold)
        return self.emit(opcode, self.x, self.emit(Opcode.ADD, position, threshold))

    def _has_reached(self, candidate: int) -> Read:
        return self._against(Opcode.GE, candidate)

    def quotient(self) -> Read:
        emit, terms = self.emit, [self._times(*each) for each in self.digits]
        if self.origin or not terms:
            terms.insert(0, emit.literal(self.origin))
        return emit.retyped(reduce(lambda a, b: emit(Opcode.ADD, a, b), terms), emit.dtype)

    def remainder(self) -> Read:
        if self.moves_x and not self.origin:
            return self._position() or self.x
        return self._against(Opcode.SUB, self.origin)


@dataclass(frozen=True)
class _Dividend:
    read: Read
    low: int
    high: int
    is_whole: bool

    @staticmethod
    def of(emit: Emitter, op: TermOp, read: Read, *, is_saturated: bool = False) -> "_Dividend":
        bounds, limits = bounds_of(read.tensor), _integers_of(emit.dtype)
        if not (is_saturated or (limits.low <= bounds.low and bounds.high <= limits.high)):
            warn(
                f"{describe(op)} is exact only for an operand within TABLA's 32 bits; "
                "clip the operand to its range, which also takes fewer nodes"
            )
        low, high = (floor(min(max(x, limits.low), limits.high)) for x in (bounds.low, bounds.high))
        return _Dividend(wired(emit, read), low, high, bounds.is_whole)

    def divided(self, emit: Emitter, divisor: int, low: float, high: float) -> _LongDivision:
        least, most = (int(min(max(x // divisor, low), high)) for x in (self.low, self.high))
        return _LongDivision(emit, self.read, self.is_whole, divisor, least, most)

    def remainder(self, emit: Emitter, divisor: int) -> Read:
        low, high = self.low // divisor, self.high // divisor
        # A lone candidate below zero, times the divisor, could overflow.
        high += low == high < 0
        return _LongDivision(emit, self.read, self.is_whole, divisor, low, high).remainder()


def _whole_number(read: Read) -> int | None:
    number = known_number(read)
    return None if number is None or not abs(number) < inf or number % 1 else int(number)


def _as_floor_division(
    function: str | None, reads: list[Read], dtype: DType
) -> tuple[Read, int] | None:
    """The dividend and the positive divisor, for a right shift or the floor of a float."""
    if function == "shr" and dtype in (INT32, INT64):
        if (count := _whole_number(reads[1])) is None:
            return None
        return reads[0], 1 << (count if count in range(bit_width(dtype)) else bit_width(dtype) - 1)
    if function != "floor" or dtype != FLOAT64:
        return None
    if quotient := _operands_behind(reads[0], "div"):
        divisor = _whole_number(quotient[1])
        if divisor is not None and 0 < divisor <= 2**31:
            return quotient[0], divisor
    return reads[0], 1


def _operands_behind(read: Read, function: str) -> list[Read] | None:
    source = read.tensor.owner
    if not isinstance(source, MapOp) or source.function != function:
        return None
    operands = [moved for each in source.reads if (moved := each.through(read))]
    return operands if len(operands) == len(source.reads) else None


def _split_constant(reads: list[Read] | None) -> tuple[Read, int] | None:
    for x, other in (reads, reads[::-1]) if reads else ():
        if (number := _whole_number(other)) is not None:
            return x, number
    return None


def saturated_quotient(emit: Emitter, op: TermOp) -> Read | None:
    """`min(max(x >> s, low), high)` in only the steps that tell `low` to `high` apart."""
    if op.function != "min" or not (outer := _split_constant(op.reads)):
        return None
    if not (inner := _split_constant(_operands_behind(outer[0], "max"))):
        return None
    (quotient, low), high = inner, outer[1]
    function = "floor" if emit.dtype == FLOAT64 else "shr"
    operands = _operands_behind(quotient, function)
    if low > high or not operands or not (pair := _as_floor_division(function, operands, op.dtype)):
        return None
    (x, divisor), limits = pair, _integers_of(emit.dtype)
    if divisor == 1 and bounds_of(x.tensor).is_whole:
        return None
    covers = limits.low // divisor <= low and high <= limits.high // divisor
    dividend = _Dividend.of(emit, op, x, is_saturated=covers)
    if not dividend.low // divisor <= high or not low <= dividend.high // divisor:
        return emit.literal(high if high < dividend.low // divisor else low)
    return dividend.divided(emit, divisor, low, high).quotient()


def _shift_left(emit: Emitter, x: Read, count: int) -> Read:
    if count not in range(bit_width(emit.dtype)):
        return emit.literal(0)
    for done in range(0, count, _LONGEST_SHIFT):
        x = emit(Opcode.MUL, emit.literal(1 << min(count - done, _LONGEST_SHIFT)), x)
    return x


def _toward_zero(emit: Emitter, x: _Dividend, divisor: int) -> tuple[_Dividend, Read | None]:
    """The dividend whose floor division truncates x's, and what was added to x."""
    if x.low >= 0 or divisor == 1:
        return x, None
    is_negative = emit(Opcode.LT, x.read, emit.literal(0))
    lift = emit(Opcode.MUL, is_negative, emit.literal(divisor - 1))
    low = min(x.low + divisor - 1, 0)
    high = x.high + divisor - 1 if x.high < 0 else max(x.high, divisor - 2)
    return _Dividend(emit(Opcode.ADD, x.read, lift), low, high, is_whole=True), lift


def is_division(function: str | None, dtype: DType) -> bool:
    if kind_of(dtype) == "f":
        return dtype == FLOAT64 and function in ("floor", "mod")
    return function in ("shl", "shr", "div", "mod", "rem")


def divide(emit: Emitter, op: TermOp) -> Read:
    """The term of an op whose function `is_division`."""
    function, reads, dtype = op.function, op.reads, emit.dtype
    if dtype not in (INT32, INT64, FLOAT64):
        raise Refusal(f"TABLA has no {function} of {dtype}; cast to int32")
    if pair := _as_floor_division(function, reads, dtype):
        x, divisor = pair
        if divisor == 1 and bounds_of(x.tensor).is_whole:
            return wired(emit, x)
        return _Dividend.of(emit, op, x).divided(emit, divisor, -inf, inf).quotient()
    if (number := _whole_number(reads[1])) is None:
        what = "division that rounds to an integer" if function == "div" else function
        raise Refusal(f"TABLA has no {what}, except by one constant whole number")
    if function == "shl":
        return _shift_left(emit, wired(emit, reads[0]), number)
    if number == 0:
        raise Refusal("it divides by zero")
    if dtype == FLOAT64 and not 0 < number <= 2**31:
        raise Refusal(f"TABLA has no remainder of a float by {number}, only by 1 to 2**31")
    dividend, size = _Dividend.of(emit, op, reads[0]), abs(number)
    if function == "mod":
        rest = dividend.remainder(emit, size)
        if number > 0:
            return rest
        excess = emit(Opcode.MUL, emit(Opcode.GT, rest, emit.literal(0)), emit.literal(number))
        return emit(Opcode.ADD, rest, excess)
    dividend, lift = _toward_zero(emit, dividend, size)
    if function == "rem":
        rest = dividend.remainder(emit, size)
        return emit(Opcode.SUB, rest, lift) if lift else rest
    quotient = dividend.read if size == 1 else dividend.divided(emit, size, -inf, inf).quotient()
    return quotient if number > 0 else emit(Opcode.SUB, emit.literal(0), quotient)
