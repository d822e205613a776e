"""Comparing shapes whose open sizes may be known to be equal only at run time."""

from contextlib import suppress

import numpy as np

from descant.ir.sizes import any_open, is_open, may_equal
from descant.support.arrays import Shape, show_shape
from descant.support.errors import InvalidOp


class SizesDiffer(InvalidOp):
    """Two different size expressions must be equal.

    `Tensor` adds a run-time check, and continues with `kept`.
    """

    def __init__(self, a: int, b: int):
        super().__init__(f"the sizes {a} and {b} must be the same")
        self.kept, self.other = sorted((a, b), key=lambda x: (is_open(x), len(str(x)), str(x)))


def agree(first: Shape, second: Shape) -> bool:
    """Whether the shapes are equal. Raises `SizesDiffer` if that depends on open sizes."""
    if first == second or len(first) != len(second) or not all(map(may_equal, first, second)):
        return first == second
    raise next(SizesDiffer(a, b) for a, b in zip(first, second, strict=True) if a != b)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """As numpy broadcasts. An open size is never stretched, even if it turns out to be 1."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    if any(map(any_open, shapes)):
        rank = max(map(len, shapes))
        columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
        choices = [[size for size in column if size != 1] or [1] for column in columns]
        if all(agree((sizes[0],), (size,)) for sizes in choices for size in sizes):
            return tuple(sizes[0] for sizes in choices)
    else:
        with suppress(ValueError):
            return np.broadcast_shapes(*shapes)
    raise InvalidOp(f"the shapes {' and '.join(map(show_shape, shapes))} do not broadcast")
