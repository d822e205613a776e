"""The language's reductions and functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from descant.frontends.dsl.node import Expression, Node, apply, nodes_in, operand


def _reduction(op_name: str):
    def reduce(indices: Sequence[Node] | Node, term: Any, name: str | None = None) -> Node:
        over = list(indices) if isinstance(indices, list | tuple) else [indices]
        node = Expression(over, operand(term), name=name, op_name=op_name)
        if len({*nodes_in(over)}) != len(over) or any(n.op_name != "index" for n in nodes_in(over)):
            raise node.fault(f"{op_name} takes a list of different indices, and then a term")
        return node

    return reduce


def _function(op_name: str):
    def function(x: Any, name: str | None = None) -> Node:
        return apply(op_name, x, name=name)

    return function


REDUCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin")
sum, prod, max, min, argmax, argmin = map(_reduction, REDUCTIONS)

sigmoid, tanh, exp = _function("sigmoid"), _function("tanh"), _function("exp")
log, log2, log10 = _function("log"), _function("log2"), _function("log10")
sqrt, rsqrt, square = _function("sqrt"), _function("rsqrt"), _function("square")
abs, floor, ceil = _function("abs"), _function("floor"), _function("ceil")


def cast(dtype: Any, x: Any, name: str | None = None) -> Node:
    """Round as a conversion to this type does. It may be `np.float32`, a dtype or its name."""
    try:
        type_name = np.dtype(dtype).name
    except TypeError:
        type_name = str(dtype)
    return apply("cast", x, name=name, np_dtype=type_name)


def clip(lower: Any, upper: Any, x: Any, name: str | None = None) -> Node:
    return apply("clip", x, name=name, minval=operand(lower), maxval=operand(upper))


def where(condition: Any, on_true: Any, on_false: Any, name: str | None = None) -> Node:
    """`on_true` where the condition is not 0, and `on_false` elsewhere."""
    return apply("where", condition, on_true, on_false, name=name)


def constant(values: ArrayLike, name: str | None = None) -> Node:
    """A table of numbers that is part of the program, and is subscripted like any tensor."""
    try:
        array = np.array(values)
    except ValueError:
        array = np.array(None)
    node = Expression(array, name=name, op_name="constant", shape=array.shape or None)
    if array.dtype.kind not in "fiub":
        raise node.fault("a constant is an array of real numbers")
    return node
