"""Building `graph` ops as one writes numpy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import SSAValue

from descant.dialects.core.array_attr import ArrayData
from descant.dialects.core.builder import Builder
from descant.dialects.core.op import TensorOp, require
from descant.dialects.core.types import dtype_of, shape_of
from descant.dialects.graph import elementwise, movement, reduction
from descant.dialects.graph.base import ConstantOp, check_axes, check_axis
from descant.dialects.graph.linear_algebra import MatMulOp
from descant.support.arrays import INT64, DType, Shape, kind_of, show_shape, widen, working_type

Axes = int | Sequence[int] | None


def constant(builder: Builder, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    return Tensor(builder, builder.emit(ConstantOp(np.asarray(value, dtype))))


def build(builder: Builder, op: TensorOp) -> Tensor:
    """Emit an op, unless it folds."""
    if (folded := op.fold()) is None:
        return Tensor(builder, builder.emit(op))
    op.drop_all_references()
    if isinstance(value := folded[0], SSAValue):
        return Tensor(builder, value)
    assert isinstance(value, ArrayData)
    return Tensor(builder, builder.emit(ConstantOp(value)))


def _binary(
    op: type[elementwise.BinaryOp], *, reflected: bool = False
) -> Callable[[Tensor, Tensor | float], Tensor]:
    def method(self: Tensor, other: Tensor | float) -> Tensor:
        lhs, rhs = (self.like(other), self) if reflected else (self, self.like(other))
        return build(self.builder, op(lhs.value, rhs.value))

    return method


def _unary(op: Callable[[SSAValue], TensorOp]) -> Callable[[Tensor], Tensor]:
    return lambda self: self.apply(op)


def _reduce(op: type[reduction.ReductionOp]):
    def method(self: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.reduce(op, axes, keepdims=keepdims)

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value, and the builder that receives the ops applied to it."""

    builder: Builder
    value: SSAValue

    # Make numpy scalars defer to our reflected operators.
    __array_ufunc__ = None

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.value)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while the graph is being built; use select()")

    def like(self, other: Tensor | ArrayLike) -> Tensor:
        """Numbers as a constant of this tensor's element type."""
        if isinstance(other, Tensor):
            return other
        with np.errstate(all="ignore"):
            array = np.asarray(other).astype(self.dtype)
        if kind_of(self.dtype) != "f":
            require(np.array_equal(widen(array), other), f"{other} is not a value of {self.dtype}")
        return constant(self.builder, array)

    def apply(self, op: Callable[..., TensorOp], *arguments: Any) -> Tensor:
        """Build any op whose first operand is this tensor."""
        plain = [item.value if isinstance(item, Tensor) else item for item in arguments]
        return build(self.builder, op(self.value, *plain))

    __add__ = _binary(elementwise.AddOp)
    __radd__ = _binary(elementwise.AddOp, reflected=True)
    __sub__ = _binary(elementwise.SubOp)
    __rsub__ = _binary(elementwise.SubOp, reflected=True)
    __mul__ = _binary(elementwise.MulOp)
    __rmul__ = _binary(elementwise.MulOp, reflected=True)
    __truediv__ = _binary(elementwise.DivOp)
    __rtruediv__ = _binary(elementwise.DivOp, reflected=True)
    __lt__ = _binary(elementwise.LessOp)
    __le__ = _binary(elementwise.LessEqualOp)
    __gt__ = _binary(elementwise.GreaterOp)
    __ge__ = _binary(elementwise.GreaterEqualOp)
    __and__ = _binary(elementwise.AndOp)
    __or__ = _binary(elementwise.OrOp)
    __xor__ = _binary(elementwise.XorOp)
    equal = _binary(elementwise.EqualOp)
    not_equal = _binary(elementwise.NotEqualOp)
    maximum = _binary(elementwise.MaxOp)
    minimum = _binary(elementwise.MinOp)
    __neg__ = _unary(elementwise.NegOp)
    __abs__ = _unary(elementwise.AbsOp)
    __invert__ = _unary(elementwise.NotOp)
    square = _unary(elementwise.SquareOp)
    sqrt = _unary(elementwise.SqrtOp)
    exp = _unary(elementwise.ExpOp)
    log = _unary(elementwise.LogOp)
    tanh = _unary(elementwise.TanhOp)
    sigmoid = _unary(elementwise.SigmoidOp)
    relu = _unary(elementwise.ReluOp)
    sum = _reduce(reduction.ReduceSumOp)
    prod = _reduce(reduction.ReduceProdOp)
    max = _reduce(reduction.ReduceMaxOp)
    min = _reduce(reduction.ReduceMinOp)

    def cast(self, dtype: DTypeLike) -> Tensor:
        return self.apply(elementwise.CastOp, dtype)

    def select(self, on_true: Tensor | float, on_false: Tensor | float) -> Tensor:
        """Choose between two values by this boolean tensor."""
        model = next((x for x in (on_true, on_false) if isinstance(x, Tensor)), None)
        if model is None:
            raise TypeError("at least one of the two choices must be a tensor")
        return self.apply(elementwise.SelectOp, model.like(on_true), model.like(on_false))

    def axes(self, axes: Axes) -> tuple[int, ...]:
        """Axes counted from the front; None stands for all of them."""
        if axes is None:
            return tuple(range(self.rank))
        return check_axes([axes] if isinstance(axes, int) else axes, self.rank)

    def reduce(
        self, op: type[reduction.ReductionOp], axes: Axes = None, *, keepdims: bool = False
    ) -> Tensor:
        chosen = self.axes(axes)
        result = self.apply(op, chosen)
        return result.unsqueeze(chosen) if keepdims else result

    def mean(self, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        count = prod(self.shape[axis] for axis in self.axes(axes))
        # The sum may not fit in a type that holds the mean.
        wide = working_type(self.dtype) if kind_of(self.dtype) == "f" else INT64
        return (self.cast(wide).sum(axes, keepdims=keepdims) / count).cast(self.dtype)

    def __matmul__(self, other: Tensor) -> Tensor:
        """numpy's matmul: a vector stands for one row on the left, one column on the right."""
        if self.rank == 1 and other.rank:
            return (self.unsqueeze(0) @ other).squeeze(-1 if other.rank == 1 else -2)
        if other.rank == 1 and self.rank:
            return (self @ other.unsqueeze(1)).squeeze(-1)
        return self.apply(MatMulOp, other)

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """One size may be -1, for whatever is left."""
        sizes = list(shape)
        if sizes.count(-1) == 1:
            known = -prod(sizes)
            require(
                known > 0 and self.size % known == 0,
                f"cannot reshape {show_shape(self.shape)} to {sizes}",
            )
            sizes[sizes.index(-1)] = self.size // known
        return self.apply(movement.ReshapeOp, sizes)

    def squeeze(self, axes: Axes = None) -> Tensor:
        """Drop axes of size 1: those given, or all."""
        ones = [axis for axis, size in enumerate(self.shape) if size == 1]
        dropped = ones if axes is None else self.axes(axes)
        for axis in dropped:
            require(axis in ones, f"axis {axis} of {show_shape(self.shape)} is not of size 1")
        return self.reshape([size for n, size in enumerate(self.shape) if n not in dropped])

    def unsqueeze(self, axes: int | Sequence[int]) -> Tensor:
        """Insert axes of size 1 at these positions of the result."""
        listed = [axes] if isinstance(axes, int) else axes
        rank = self.rank + len(listed)
        new, sizes = check_axes(listed, rank), iter(self.shape)
        return self.reshape([1 if axis in new else next(sizes) for axis in range(rank)])

    def transpose(self, perm: Sequence[int] | None = None) -> Tensor:
        """Reorder the axes; by default, reverse them."""
        order = range(self.rank)[::-1] if perm is None else check_axes(perm, self.rank)
        return self.apply(movement.TransposeOp, order)

    def broadcast(self, shape: Sequence[int]) -> Tensor:
        return self.apply(movement.BroadcastOp, shape)

    def take_ranges(self, ranges: dict[int, range]) -> Tensor:
        """Keep a range of each of some axes."""
        chosen = {check_axis(axis, self.rank): kept for axis, kept in ranges.items()}
        every = [chosen.get(axis, range(size)) for axis, size in enumerate(self.shape)]
        return self.apply(
            movement.SliceOp,
            [kept.start if kept else 0 for kept in every],
            [kept.step if len(kept) > 1 else 1 for kept in every],
            [len(kept) for kept in every],
        )


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    require(tensors, "there is nothing to join")
    op = movement.ConcatOp([tensor.value for tensor in tensors], check_axis(axis, tensors[0].rank))
    return build(tensors[0].builder, op)
