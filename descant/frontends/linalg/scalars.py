"""The ops of `arith` and `math`, as functions of terms."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS, CMPI_COMPARISON_OPERATIONS

from descant.frontends.linalg.simplifying import OPPOSITE
from descant.frontends.linalg.space import Space
from descant.frontends.linalg.terms import Term, as_linear, known
from descant.ir.sizes import at_most
from descant.ir.types import DTYPES
from descant.support.arrays import BOOL, DType, bit_width, kind_of
from descant.support.errors import InvalidOp, require

_SAME_NAME = "sqrt floor ceil exp expm1 log log1p erf sin cos tan sinh cosh tanh".split()
_SAME_NAME += "asin acos atan asinh acosh atanh".split()
_FUNCTIONS = {
    **{f"math.{name}": name for name in _SAME_NAME},
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "if"},
    **{f"arith.{name}i": name for name in ("and", "or", "xor", "shl")},
    **{f"arith.{name}si": name for name in ("div", "rem", "floordiv", "max", "min", "shr")},
    **{f"arith.{name}f": name for name in ("div", "rem", "neg", "maxnum", "minnum")},
    **{"arith.maximumf": "max", "arith.minimumf": "min", "arith.select": "select"},
    **{"math.absf": "abs", "math.absi": "abs", "math.roundeven": "round"},
    **{"math.powf": "pow", "math.ipowi": "pow"},
}
_UNSIGNED = {f"arith.{name}ui": name for name in ("div", "rem", "max", "min", "shr")}
_OF_BITS = {"add": "xor", "sub": "xor", "mul": "and"}
"""Arithmetic on `i1` wraps around, so it is these logical functions."""


def _with_kind(kind: str, dtype: DType) -> DType:
    return DTYPES[f"{kind}{bit_width(dtype)}"]


def _unsigned(space: Space, x: Term) -> Term:
    """The same bits without a sign."""
    if kind_of(x.dtype) != "i":
        return x
    return space.call("bitcast", x, dtype=_with_kind("uint", x.dtype))


def _are_natural(space: Space, operands: Sequence[Term]) -> bool:
    forms = [*map(as_linear, operands)]
    return all(form is not None and at_most(0, form.bounds(space.domain)[0]) for form in forms)


def _signed(space: Space, x: Term) -> Term:
    """A bit that is set stands for -1."""
    return space.call("neg", space.cast(x, np.dtype(np.int8))) if x.dtype == BOOL else x


def apply_unsigned(space: Space, function: str, *operands: Term) -> Term:
    if operands[0].dtype == BOOL:
        wide = (space.cast(x, np.dtype(np.uint8)) for x in operands)
        return space.cast(space.call(function, *wide), BOOL)
    if _are_natural(space, operands):
        return space.call(function, *operands)
    result = space.call(function, *(_unsigned(space, x) for x in operands))
    return (
        result if function in OPPOSITE else space.call("bitcast", result, dtype=operands[0].dtype)
    )


def convert(space: Space, x: Term, dtype: DType, *, is_signed: bool) -> Term:
    """Convert between any two types. `is_signed` says how to read the integers on either side."""
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        whole = space.cast(x, np.dtype(np.int64)) if kind_of(x.dtype) == "f" else x
        return space.call("ne", space.call("and", whole, 1), 0)
    if is_signed:
        return space.cast(_signed(space, x), dtype)
    if kind_of(x.dtype) == "f" and kind_of(dtype) == "i":
        return space.call("bitcast", space.cast(x, _with_kind("uint", dtype)), dtype=dtype)
    return space.cast(_unsigned(space, x), dtype)


def _compare_floats(space: Space, predicate: str, a: Term, b: Term) -> Term:
    """Our comparisons fail for a NaN, except `ne`."""
    match predicate:
        case "false" | "true":
            return known(predicate == "true", BOOL)
        case "uno":
            return space.call("or", space.call("ne", a, a), space.call("ne", b, b))
        case "ord" | "ueq":
            return space.call(
                "not", _compare_floats(space, "uno" if predicate == "ord" else "one", a, b)
            )
        case "one":
            return space.call("or", space.call("lt", a, b), space.call("gt", a, b))
        case _ if predicate == "une" or predicate[0] == "o":
            return space.call(predicate[1:], a, b)
        case _:
            return space.call("not", space.call(OPPOSITE[predicate[1:]], a, b))


def compare(space: Space, predicate: str | int, a: Term, b: Term) -> Term:
    """The generic syntax numbers the predicates."""
    is_float = kind_of(a.dtype) == "f"
    names = CMPF_COMPARISON_OPERATIONS if is_float else CMPI_COMPARISON_OPERATIONS
    name = names[predicate] if isinstance(predicate, int) else predicate
    require(name in names, f"there is no predicate {name} of {a.dtype}")
    if is_float:
        return _compare_floats(space, name, a, b)
    if name[0] == "u":
        return apply_unsigned(space, name[1:], a, b)
    return space.call(name[-2:], *(_signed(space, x) if name[0] == "s" else x for x in (a, b)))


def _is_negative(space: Space, x: Term) -> Term:
    """Whether the sign bit is set, as it is for -0.0."""
    return space.call("lt", space.call("bitcast", x, dtype=_with_kind("int", x.dtype)), 0)


def _copy_sign(space: Space, x: Term, sign: Term) -> Term:
    size = space.call("abs", x)
    return space.call("select", _is_negative(space, sign), space.call("neg", size), size)


def _truncate(space: Space, x: Term) -> Term:
    return space.call(
        "select", space.call("lt", x, 0), space.call("ceil", x), space.call("floor", x)
    )


def _round_away(space: Space, x: Term) -> Term:
    whole = _truncate(space, x)
    return space.call(
        "select",
        space.call("eq", space.call("abs", space.call("sub", x, whole)), 0.5),
        space.call("add", whole, space.call("mul", space.call("sub", x, whole), 2)),
        space.call("round", x),
    )


_DEFINITIONS: dict[str, Callable[..., Term]] = {
    "math.rsqrt": lambda s, x: s.call("div", 1, s.call("sqrt", x)),
    "math.exp2": lambda s, x: s.call("pow", 2, x),
    "math.log2": lambda s, x: s.call("div", s.call("log", x), math.log(2)),
    "math.log10": lambda s, x: s.call("div", s.call("log", x), math.log(10)),
    "math.fma": lambda s, a, b, c: s.call("add", s.call("mul", a, b), c),
    "math.fpowi": lambda s, x, n: s.call("pow", x, s.cast(n, x.dtype)),
    "math.isnan": lambda s, x: s.call("ne", x, x),
    "math.isinf": lambda s, x: s.call("eq", s.call("abs", x), math.inf),
    "math.isfinite": lambda s, x: s.call("lt", s.call("abs", x), math.inf),
    "math.copysign": _copy_sign,
    "math.trunc": _truncate,
    "math.round": _round_away,
    "arith.ceildivsi": Space.ceildiv,
}
_CONVERSIONS = {
    **dict.fromkeys("extsi trunci extf truncf sitofp fptosi index_cast".split(), True),
    **dict.fromkeys("extui uitofp fptoui index_castui".split(), False),
}
_BITCASTS = ("arith.bitcast", "tensor.bitcast", "builtin.unrealized_conversion_cast")


def is_scalar_op(name: str) -> bool:
    return name.startswith(("arith.", "math.")) or name in _BITCASTS


def apply(space: Space, name: str, operands: Sequence[Term], dtype: DType) -> Term:
    """The op of this name, whose result is a `dtype`."""
    if name in _BITCASTS:
        return space.call("bitcast", *operands, dtype=dtype)
    if (is_signed := _CONVERSIONS.get(name.removeprefix("arith."))) is not None:
        return convert(space, operands[0], dtype, is_signed=is_signed)
    if name in _UNSIGNED:
        return apply_unsigned(space, _UNSIGNED[name], *operands)
    if name in _DEFINITIONS:
        return _DEFINITIONS[name](space, *operands)
    if (function := _FUNCTIONS.get(name)) is None:
        raise InvalidOp(f"dataflow has no function like {name}")
    return space.call(_OF_BITS.get(function, function) if dtype == BOOL else function, *operands)
