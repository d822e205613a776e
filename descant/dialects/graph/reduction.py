"""Ops that combine the elements along some axes, and drop those axes.

They are also the combiners of `dataflow.reduce`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import prod
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from descant.dialects.graph.base import ANYTHING, NUMBERS, GraphOp, common_type
from descant.dialects.graph.scaling import KEEPS, MULTIPLIES
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type, type_of
from descant.support.arrays import INT64, Array, DType, highest, lowest, widen
from descant.support.errors import require


def product_of_others(x: Tensor, without_zeros: Tensor, zeros: Tensor) -> Tensor:
    """The slope of a product at its factor x, given its other factors and its count of zeros."""
    is_zero = x.equal(0)
    return zeros.equal(is_zero.cast(zeros.dtype)).select(without_zeros / is_zero.select(1, x), 0)


class ReductionOp(GraphOp, ABC):
    KINDS: ClassVar[str] = NUMBERS

    input = operand_def(TensorType)
    axes = prop_def(DenseArrayBase[I64])

    def __init__(self, input: SSAValue, axes: Sequence[int]):
        super().__init__([input], axes=sorted(axes))

    @classmethod
    def combiner_name(cls) -> str:
        return cls.name.removeprefix("graph.").removeprefix("reduce_")

    @classmethod
    def result_dtype(cls, operand: DType, terms: int) -> DType:
        return common_type([operand], cls.KINDS)

    @classmethod
    @abstractmethod
    def combine(cls, array: Array, axes: tuple[int, ...]) -> Array: ...

    def infer_type(self) -> TensorType:
        shape, axes = shape_of(self.input), list(self.axes.get_values())
        require(
            axes == sorted(set(axes) & set(range(len(shape)))),
            f"the axes {axes} must ascend, and be axes of {self.input.type}",
        )
        kept = [size for axis, size in enumerate(shape) if axis not in axes]
        return tensor_type(kept, self.result_dtype(dtype_of(self.input), self.terms()))

    def terms(self) -> int:
        return prod(shape_of(self.input)[axis] for axis in self.axes.get_values())

    def evaluate(self, *arrays: Array) -> Array:
        return self.combine(arrays[0], tuple(self.axes.get_values()))

    def simplify(self) -> SSAValue | None:
        return None if self.axes.get_values() else self.input

    def spread(self, reduced: Tensor) -> Tensor:
        """Shaped like the result, but to broadcast against the input."""
        return reduced.unsqueeze(self.axes.get_values())


@irdl_op_definition
class ReduceSumOp(ReductionOp):
    """The sum over the axes, which the result lacks."""

    name = "graph.reduce_sum"
    SCALING: ClassVar = MULTIPLIES

    @classmethod
    def combine(cls, array: Array, axes: tuple[int, ...]) -> Array:
        return widen(array).sum(axes)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return self.spread(dy).broadcast(xs[0].shape)


@irdl_op_definition
class ReduceProdOp(ReductionOp):
    """The product over the axes, which the result lacks."""

    name = "graph.reduce_prod"

    @classmethod
    def combine(cls, array: Array, axes: tuple[int, ...]) -> Array:
        return widen(array).prod(axes)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        (x,), axes = xs, self.axes.get_values()
        rest = x.equal(0).select(1, x).prod(axes, keepdims=True)
        zeros = x.equal(0).cast(INT64).sum(axes, keepdims=True)
        return self.spread(dy) * product_of_others(x, rest, zeros)


class ExtremeOp(ReductionOp, ABC):
    SCALING: ClassVar = KEEPS
    KINDS: ClassVar = ANYTHING

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        """Tied extremes share the gradient, which keeps that of `log_sum_exp` correct."""
        chosen = xs[0].equal(self.spread(y)).cast(dy.dtype)
        return chosen * self.spread(dy / chosen.sum(self.axes.get_values()))


@irdl_op_definition
class ReduceMaxOp(ExtremeOp):
    """The largest element over the axes, which the result lacks."""

    name = "graph.reduce_max"

    @classmethod
    def combine(cls, array: Array, axes: tuple[int, ...]) -> Array:
        array = widen(array)
        return array.max(axes, initial=lowest(array.dtype))


@irdl_op_definition
class ReduceMinOp(ExtremeOp):
    """The smallest element over the axes, which the result lacks."""

    name = "graph.reduce_min"

    @classmethod
    def combine(cls, array: Array, axes: tuple[int, ...]) -> Array:
        array = widen(array)
        return array.min(axes, initial=highest(array.dtype))


class PositionOp(ReductionOp, ABC):
    """Where the first extreme is, counted row-major over the axes."""

    FIND: ClassVar[Callable[..., Array]]

    @classmethod
    def result_dtype(cls, operand: DType, terms: int) -> DType:
        require(terms, "there is no element to choose")
        return INT64

    @classmethod
    def combine(cls, array: Array, axes: tuple[int, ...]) -> Array:
        moved = np.moveaxis(widen(array), axes, range(-len(axes), 0))
        kept = array.ndim - len(axes)
        return cls.FIND(moved.reshape(*moved.shape[:kept], prod(moved.shape[kept:])), -1)

    def simplify(self) -> SSAValue | None:
        return None


@irdl_op_definition
class ArgMaxOp(PositionOp):
    """The position of the first largest element over the axes."""

    name = "graph.argmax"
    SCALING: ClassVar = KEEPS
    FIND: ClassVar = np.argmax


@irdl_op_definition
class ArgMinOp(PositionOp):
    """The position of the first smallest element over the axes."""

    name = "graph.argmin"
    SCALING: ClassVar = KEEPS
    FIND: ClassVar = np.argmin


class CumulativeOp(GraphOp, ABC):
    """Element n of an axis combines elements 0 to n."""

    COMBINER: ClassVar[str]
    UFUNC: ClassVar[np.ufunc]

    input = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    def __init__(self, input: SSAValue, axis: int):
        super().__init__([input], axis=axis)

    def infer_type(self) -> TensorType:
        axis = self.axis.value.data
        require(0 <= axis < len(shape_of(self.input)), f"there is no axis {axis}")
        common_type([dtype_of(self.input)], NUMBERS)
        return type_of(self.input)

    def evaluate(self, *arrays: Array) -> Array:
        return self.UFUNC.accumulate(widen(arrays[0]), self.axis.value.data)

    def sums_from_the_end(self, x: Tensor) -> Tensor:
        axis = self.axis.value.data
        return x.flip(axis).cumsum(axis).flip(axis)


@irdl_op_definition
class CumSumOp(CumulativeOp):
    """The running sum along an axis, each element included in its own."""

    name = "graph.cumsum"
    COMBINER: ClassVar = "sum"
    UFUNC: ClassVar = np.add

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        return self.sums_from_the_end(dy)


@irdl_op_definition
class CumProdOp(CumulativeOp):
    """The running product along an axis, each element included in its own."""

    name = "graph.cumprod"
    COMBINER: ClassVar = "prod"
    UFUNC: ClassVar = np.multiply

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        (x,), axis = xs, self.axis.value.data
        is_zero = x.equal(0)
        is_first_zero = is_zero & is_zero.cast(INT64).cumsum(axis).equal(1)
        past_zero = self.sums_from_the_end(dy * is_first_zero.select(1, x).apply(CumProdOp, axis))
        usual = self.sums_from_the_end(dy * y) / is_zero.select(1, x)
        return is_first_zero.select(past_zero, usual)
