"""The elementwise functions of `dataflow`, on scalars and vectors."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from descant.backends.cpu.llvm import Operand, Value, constant
from descant.backends.cpu.numbers import Numbers, in_memory, is_signed
from descant.support.arrays import DType

_COMPARISONS = ("lt", "le", "gt", "ge")
_ROUNDINGS = {"sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "round": "rint", "abs": "fabs"}
_ROUNDER = 1.5 * 2**23
"""Adding this to a float leaves the nearest integer in its low bits."""
ROUNDER_BITS = 0x4B400000
_EXPONENT_BIAS = 127
_WIDE_ROUNDER = 1.5 * 2**52
_FARTHEST_ANGLE = 2.0**20
_PI_HEAD = round(math.pi * 2**28) / 2**28
_PI_PARTS = _PI_HEAD, math.pi - _PI_HEAD + math.sin(math.pi)
"""The first has so few bits that its multiples are exact. sin(pi) is what pi as a double lacks."""

# exp(x) = 1 + x + x * x * p(x) within 1.4e-8 of exp(x) - 1, by a minimax fit for |x| <= ln(2) / 2.
_EXP_TERMS = 0.49999997, 0.166665435, 0.0416672006, 8.36658012e-3, 1.38825097e-3

# r * coth(r / 2) = p(r * r) within 5e-9, by a minimax fit for |r| <= ln(2) / 2.
_COTH_TERMS = 2, 0.16666626, -2.76673e-3

# erf(x) = 1 - (1 + x * p(x)) ** -16 within 3e-8, by a minimax fit of p on [0, 4].
_ERF_TERMS = (
    0.0705236995,
    0.0422753956,
    9.28964456e-3,
    1.39905032e-4,
    2.5328549e-4,
    8.16881621e-5,
    -1.99232916e-5,
    3.45427596e-6,
)

COSTLY = frozenset({"exp", "expm1", "tanh", "erf", "sigmoid", "log", "pow", "div", "sin", "cos"})
"""The functions that cost more to compute twice than to store and load."""


def _polynomial(f: Numbers, x: Value, terms: Sequence[float]) -> Value:
    total: Operand = terms[-1]
    for term in terms[-2::-1]:
        total = f.multiply_add(x, total, term)
    assert isinstance(total, Value)
    return total


def _clamp(f: Numbers, x: Value, low: float, high: float) -> Value:
    """Clamp to a range. A NaN stays NaN."""
    x = f.select(f.compare("ogt", low, x), low, x)
    return f.select(f.compare("olt", high, x), high, x)


def _reduced(f: Numbers, x: Value, bias: int) -> tuple[Value, Value]:
    """The n and r for which `exp(x)` is `2**n * exp(r)`, with `n + bias` in the low bits."""
    shifted = f.multiply_add(x, math.log2(math.e), _ROUNDER + bias)
    whole = f.sub(shifted, _ROUNDER + bias)
    # The first part of ln 2 has so few bits that its product is exact.
    rest = f.multiply_add(whole, -355 / 512, x)
    return f.cast("bitcast", shifted, "i32"), f.multiply_add(whole, 355 / 512 - math.log(2), rest)


def _with_exponent(f: Numbers, bits: Value) -> Value:
    """A power of two. The shift drops the bits of `_ROUNDER`."""
    return f.cast("bitcast", f.op("shl", bits, 23), "float")


def _exp(f: Numbers, x: Value) -> Value:
    bits, rest = _reduced(f, _clamp(f, x, -104, 89), 2 * _EXPONENT_BIAS)
    p = f.multiply_add(f.mul(rest, rest), _polynomial(f, rest, _EXP_TERMS), rest)
    if "avx512f" in f.target.features and x.lanes % 16 == 0:
        operands = (
            f.add(p, 1),
            f.sub(f.cast("bitcast", bits, "float"), _ROUNDER + 2 * _EXPONENT_BIAS),
        )
        all_lanes, usual_rounding = constant(-1, "i16"), constant(4, "i32")
        parts = ([f.shuffle(y, range(n, n + 16)) for y in operands] for n in range(0, x.lanes, 16))
        name = "llvm.x86.avx512.mask.scalef.ps.512"
        return f.joined(
            [f.call(name, [a, b, a, all_lanes, usual_rounding], "float", 16) for a, b in parts]
        )
    # In two halves, so that the result can overflow or be subnormal.
    half = f.op("ashr", bits, 1)
    first = _with_exponent(f, half)
    return f.mul(f.multiply_add(p, first, first), _with_exponent(f, f.sub(bits, half)))


def _exp_as_ratio(f: Numbers, x: Value, power: int = 0) -> tuple[Value, Value, Value]:
    """The s, c and r for which `exp(x) * 2**power` is `s * (c + r) / (c - r)`, if s is normal.

    This takes fewer steps than `_exp`, for a function that has to divide anyway.
    """
    bits, rest = _reduced(f, x, _EXPONENT_BIAS + power)
    return _with_exponent(f, bits), _polynomial(f, f.mul(rest, rest), _COTH_TERMS), rest


def _size(f: Numbers, x: Value, most: float) -> Value:
    size = f.intrinsic("fabs", x)
    return f.select(f.compare("olt", most, size), most, size)


def _tanh(f: Numbers, x: Value) -> Value:
    scale, c, r = _exp_as_ratio(f, f.mul(_size(f, x, 10), 2), -1)
    part = f.multiply_add(f.sub(scale, 0.5), f.add(c, r), r)
    return f.intrinsic("copysign", f.op("fdiv", part, f.add(part, f.sub(c, r))), x)


def _erf(f: Numbers, x: Value) -> Value:
    size = _size(f, x, 4)
    excess = f.mul(size, _polynomial(f, size, _ERF_TERMS))
    for _ in range(4):
        excess = f.mul(excess, f.add(excess, 2))
    # This is excess / (excess + 1). Near 1 it is taken from 1, since GELU goes on to subtract that.
    less = f.op("fdiv", f.select(f.compare("olt", 1, excess), 1, excess), f.add(excess, 1))
    share = f.select(f.compare("oge", excess, 1), f.sub(1, less), less)
    return f.intrinsic("copysign", share, x)


def _sigmoid(f: Numbers, x: Value) -> Value:
    scale, c, r = _exp_as_ratio(f, _clamp(f, _on_floats(f, "neg", x), -80, 89))
    below = f.sub(c, r)
    return f.op("fdiv", below, f.multiply_add(scale, f.add(c, r), below))


def _wave(name: str, f: Numbers, x: Value) -> Value:
    """`sin` or `cos`: the sine of the distance to the nearest zero, which is found in doubles."""
    size, phase = f.intrinsic("fabs", x), 0.5 * (name == "cos")
    wide = f.cast("fpext", size, "double")
    shifted = f.add(f.multiply_add(wide, 1 / math.pi, phase), _WIDE_ROUNDER)
    turns = f.sub(shifted, _WIDE_ROUNDER)
    for part in _PI_PARTS:
        wide = f.multiply_add(f.sub(turns, phase), -part, wide)
    rest = f.cast("fptrunc", wide, "float")
    square = f.mul(rest, rest)
    tail = _polynomial(f, square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7)])
    bits = f.cast("bitcast", f.multiply_add(f.mul(rest, square), tail, rest), "i32")
    sign = f.op("shl", f.cast("trunc", f.cast("bitcast", shifted, "i64"), "i32"), 31)
    if name == "sin":
        sign = f.op("xor", sign, f.op("and", f.cast("bitcast", x, "i32"), -(2**31)))
    near = f.cast("bitcast", f.op("xor", bits, sign), "float")
    is_far = f.compare("ogt", size, _FARTHEST_ANGLE)

    def by_the_library(_: Value, y: Value) -> list[Value]:
        return [f.select(is_far, _from_the_c_library(f, name, x), y)]

    # A loop that runs once or not at all serves as a branch with a result.
    return f.loop(0, f.cast("zext", f.any_lane(is_far), "i64"), by_the_library, [near])[0]


_VECTORISED: dict[str, Callable[[Numbers, Value], Value]] = {
    "exp": _exp,
    "tanh": _tanh,
    "erf": _erf,
    "sigmoid": _sigmoid,
    "sin": partial(_wave, "sin"),
    "cos": partial(_wave, "cos"),
}


def _from_the_c_library(f: Numbers, name: str, *xs: Value) -> Value:
    xs = (*f.spread(*xs),)
    symbol = name + "f" * (xs[0].element == "float")
    return f.from_lanes(
        [f.call(symbol, [f.lane(x, n) for x in xs], xs[0].element) for n in range(xs[0].lanes)]
    )


def extreme(f: Numbers, name: str, signed: bool, a: Value, b: Value) -> Value:
    """`max` or `min`, which is NaN if either operand is."""
    if not a.is_float:
        return f.intrinsic("us"[signed] + name, a, b)
    a, b = (b, a) if a.name.startswith("%") else (a, b)
    chosen = f.select(f.compare("ogt" if name == "max" else "olt", a, b), a, b)
    is_number = a.name.startswith("0x") and a.name[2:5] not in ("7ff", "fff")
    return chosen if is_number else f.select(f.compare("uno", a, a), a, chosen)


def _with_the_divisors_sign(f: Numbers, remainder: Value, b: Value) -> Value:
    less, differs = ("olt", "one") if b.is_float else ("slt", "ne")
    is_opposed = f.op("xor", f.compare(less, remainder, 0), f.compare(less, b, 0))
    is_wrong = f.op("and", is_opposed, f.compare(differs, remainder, 0))
    return f.select(is_wrong, f.add(remainder, b), remainder)


def _rounded_product(f: Numbers, a: Value, b: Value) -> Value:
    """The whole number nearest to the exact product, plus `_ROUNDER`."""
    if a.element == "float" and f.target.has_fused_multiply_add:
        return f.intrinsic("fma", *f.spread(a, b), _ROUNDER)
    exact = f.mul(*(f.cast("fpext", each, "double") for each in (a, b)))
    return f.add(f.cast("fptrunc", f.intrinsic("rint", exact), a.element), _ROUNDER)


def _on_floats(f: Numbers, name: str, x: Value, *rest: Value) -> Value:
    match name:
        case "div":
            return f.op("fdiv", x, *rest)
        case "round_product":
            return f.sub(_rounded_product(f, x, *rest), _ROUNDER)
        case "rounded_bits":
            return f.cast(
                "bitcast", f.cast("fptrunc", _rounded_product(f, x, *rest), "float"), "i32"
            )
        case "neg":
            return f.emit(f"fneg {x}", *x[1:])
        case "rem":
            return _from_the_c_library(f, "fmod", x, *rest)
        case "mod":
            remainder = _with_the_divisors_sign(f, _on_floats(f, "rem", x, *rest), *rest)
            return f.intrinsic("copysign", remainder, *rest)
        case "sigmoid" if x.element != "float":
            return f.op("fdiv", 1, f.add(_on_floats(f, "exp", _on_floats(f, "neg", x)), 1))
        case _ if name in _ROUNDINGS:
            return f.intrinsic(_ROUNDINGS[name], x)
        case _ if name in _VECTORISED and x.element == "float":
            return _VECTORISED[name](f, x)
        case _:
            return _from_the_c_library(f, name, x, *rest)


def _divide(f: Numbers, name: str, signed: bool, a: Value, b: Value) -> Value:
    """The processor would trap on a divisor of 0, and of -1. numpy gives 0, and wraps."""
    is_zero, is_minus_one = f.compare("eq", b, 0), f.compare("eq", b, -1 if signed else 0)
    safe = f.select(f.op("or", is_zero, is_minus_one), 1, b)
    if name != "div":
        remainder = f.op("us"[signed] + "rem", a, safe)
        return _with_the_divisors_sign(f, remainder, b) if name == "mod" and signed else remainder
    quotient = f.select(is_minus_one, f.sub(0, a), f.op("us"[signed] + "div", a, safe))
    return f.select(is_zero, 0, quotient)


def _power(f: Numbers, signed: bool, base: Value, exponent: Value) -> Value:
    def square_and_multiply(_: Value, total: Value, factor: Value, bits: Value) -> list[Value]:
        is_set = f.cast("trunc", bits, "i1")
        return [
            f.select(is_set, f.mul(total, factor), total),
            f.mul(factor, factor),
            f.op("lshr", bits, 1),
        ]

    size = _on_integers(f, "abs", signed, exponent)
    total = f.loop(0, base.bits, square_and_multiply, f.spread(1, base, size))[0]
    is_fraction = f.op(
        "and",
        f.compare("slt", exponent, 0),
        f.compare("ne", _on_integers(f, "abs", signed, base), 1),
    )
    return f.select(is_fraction, 0, total) if signed else total


def _on_integers(f: Numbers, name: str, signed: bool, x: Value, *rest: Value) -> Value:
    match name:
        case "div" | "mod" | "rem":
            return _divide(f, name, signed, x, *rest)
        case "pow":
            return _power(f, signed, x, *rest)
        case "neg":
            return f.sub(0, x)
        case "abs":
            return f.intrinsic("smax", x, f.sub(0, x)) if signed else x
        case "not":
            return f.op("xor", x, -1)
        case "shr" if signed:
            return f.op("ashr", x, f.intrinsic("umin", *rest, x.bits - 1))
        case "shl" | "shr":
            shifted = f.op("shl" if name == "shl" else "lshr", x, *rest)
            return f.select(f.compare("ult", rest[0], x.bits), shifted, 0)
        case _:
            return f.op(name, x, *rest)


def apply(f: Numbers, name: str, source: DType, dtype: DType, *xs: Value) -> Value:
    """A function of operands of the type `source`, before it is rounded to `dtype`."""
    x, signed = xs[-1], is_signed(source)
    match name:
        case "add" | "sub" | "mul":
            return f.op("f" * x.is_float + name, *xs)
        case "square":
            return f.mul(x, x)
        case "max" | "min":
            return extreme(f, name, signed, *xs)
        case "select":
            return f.select(*xs)
        case "cast":
            return f.convert(x, source, dtype)
        case "bitcast":
            return f.decode(f.cast("bitcast", f.encode(x, source), in_memory(dtype)), dtype)
        case "eq" | "ne":
            return f.compare(("oeq" if name == "eq" else "une") if x.is_float else name, *xs)
        case _ if name in _COMPARISONS:
            return f.compare(("o" if x.is_float else "us"[signed]) + name, *xs)
        case _:
            return _on_floats(f, name, *xs) if x.is_float else _on_integers(f, name, signed, *xs)
