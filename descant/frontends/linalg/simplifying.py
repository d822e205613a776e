"""Applying a function to terms, with the folds that bring back sizes, subscripts and layers."""

import numpy as np

from descant.dialects.dataflow import FUNCTIONS
from descant.frontends.linalg.terms import (
    Call,
    Known,
    Linear,
    Term,
    as_linear,
    as_size,
    integer,
    is_number,
    known,
    same,
)
from descant.ir.sizes import at_most, below, is_open, larger, smaller
from descant.support.arrays import BOOL, DType, Shape, convert, kind_of

OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_PLAIN = {"maxnum": "max", "minnum": "min", "floordiv": "div"}


def call(domain: Shape, function: str, *operands: Term, dtype: DType | None = None) -> Term:
    """Only a cast needs to be told its `dtype`."""
    op = FUNCTIONS[_PLAIN.get(function, function)]
    dtype = op.result_dtype([x.dtype for x in operands], dtype)
    arrays = [x.array for x in operands if isinstance(x, Known)]
    if len(arrays) == len(operands) and function in FUNCTIONS:
        with np.errstate(all="ignore"):
            return Known(convert(np.asarray(op.apply(dtype, *arrays)), dtype))
    forms = [form for x in operands if (form := as_linear(x)) is not None]
    if len(forms) == len(operands) == 2:
        found = _of_integers(domain, function, *forms)
    else:
        found = _by_algebra(domain, function, operands, dtype)
    return found or Call(function, operands, dtype)


def _proves(domain: Shape, relation: str, difference: Linear) -> bool:
    """Whether the difference has this relation to 0 everywhere."""
    low, high = difference.bounds(domain)
    return {
        "lt": below(high, 0),
        "le": at_most(high, 0),
        "gt": below(0, low),
        "ge": at_most(0, low),
        "eq": low == 0 == high,
        "ne": below(high, 0) or below(0, low),
    }[relation]


def _of_integers(domain: Shape, function: str, a: Linear, b: Linear) -> Term | None:
    difference, are_sizes = a + b.times(-1), not (a.factors or b.factors)
    match function:
        case "add":
            return integer(a + b)
        case "sub":
            return integer(difference)
        case "mul":
            scales = ((x, y.offset) for x, y in ((a, b), (b, a)) if not y.factors)
            return next(
                (integer(x.times(k)) for x, k in scales if are_sizes or not is_open(k)), None
            )
        case "max" | "min" if are_sizes:
            return integer((larger if function == "max" else smaller)(a.offset, b.offset))
        case "max" | "min":
            wins, loses = ("ge", "le") if function == "max" else ("le", "ge")
            found = ((a, wins), (b, loses))
            return next((integer(x) for x, how in found if _proves(domain, how, difference)), None)
        case "div" | "floordiv" | "rem" | "mod" if are_sizes and _is_divisor(b.offset):
            x, y = a.offset, b.offset
            is_floor = function in ("floordiv", "mod")
            quotient = x // y if is_floor else larger(x, 0) // y - larger(-x, 0) // y
            return integer(quotient if function.endswith("div") else x - quotient * y)
        case _ if function in OPPOSITE:
            answers = ((function, True), (OPPOSITE[function], False))
            return next(
                (known(x, BOOL) for how, x in answers if _proves(domain, how, difference)), None
            )
        case _:
            return None


def _is_divisor(size: int) -> bool:
    return size != 0 and at_most(0, size)


def _by_algebra(
    domain: Shape, function: str, operands: tuple[Term, ...], dtype: DType
) -> Term | None:
    match function, *operands:
        case "cast" | "bitcast", x if x.dtype == dtype:
            return x
        case "bitcast", Call("bitcast", (x,)):
            return call(domain, "bitcast", x, dtype=dtype)
        case "cast", Call("cast", (Linear() as x,)) if _holds_any_size(operands[0], dtype):
            return x
        case "not", Call("not", (x,)):
            return x
        case ("and" | "or" | "xor", Known() as k, x) | ("and" | "or" | "xor", x, Known() as k) if (
            dtype == BOOL
        ):
            if function == "xor":
                return call(domain, "not", x) if k.array else x
            return x if bool(k.array) == (function == "and") else k
        case "select", condition, a, b:
            return _selected(domain, condition, a, b)
        case "div", one, Call("add", (p, q)) if is_number(one, 1):
            for other, term in (p, q), (q, p):
                match term:
                    case Call("exp", (Call("neg", (x,)),)) if is_number(other, 1):
                        return Call("sigmoid", (x,), dtype)
                    case _:
                        pass
        case "pow", x, two if is_number(two, 2):
            return Call("square", (x,), dtype)
        case _:
            return None


def _holds_any_size(narrow: Term, wide: DType) -> bool:
    """Exporters pass sizes through 32 bits and back."""
    return (narrow.dtype, wide) == (np.int32, np.int64)


def _selected(domain: Shape, condition: Term, a: Term, b: Term) -> Term | None:
    match condition:
        case Known():
            return a if condition.array else b
        case _ if same(a, b):
            return a
        case Call("not", (opposite,)):
            return call(domain, "select", opposite, b, a)
        case Call("eq", (p, q)) if kind_of(a.dtype) != "f" and (
            (same(a, p) and same(b, q)) or (same(a, q) and same(b, p))
        ):
            return b
        case Call("eq", (size, one)) if is_number(one, 1) and is_number(a, 0):
            # An index is 0 anyway where its range is 1, which is how torch-mlir broadcasts.
            match b:
                case Linear(0, ((index, 1),)) if domain[index] == as_size(size):
                    return b
                case _:
                    return None
        case Call("lt" | "le" | "gt" | "ge" as relation, (p, q)):
            picks_first = same(a, p) and same(b, q)
            # The comparison fails for a NaN, so only the second choice may be one.
            is_safe = kind_of(a.dtype) != "f" or (isinstance(a, Known) and a.array == a.array)
            if is_safe and (picks_first or (same(a, q) and same(b, p))):
                return call(domain, "max" if (relation[0] == "g") == picks_first else "min", b, a)
        case _:
            return None
