"""Losses: from a prediction and a target to one number, summed over the batch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from descant.dialects.graph.base import FLOATS, INTEGERS, LayerOp, common_type
from descant.dialects.graph.functions import Log1pOp, SigmoidOp
from descant.dialects.graph.layers import SoftmaxOp
from descant.ir.builder import Builder, Replacement
from descant.ir.context import op_named
from descant.ir.movement import ReshapeBase
from descant.ir.op import TensorOp
from descant.ir.tensor import Tensor, loss_op_name
from descant.ir.types import shape_of
from descant.support.arrays import INT64, kind_of, show_shape, working_type
from descant.support.errors import require


class LossOp(LayerOp, ABC):
    TAKES_LABELS: ClassVar[bool] = False
    """Whether the target may be integers, each the place of a 1 on the last axis."""

    prediction = operand_def(TensorType)
    target = operand_def(TensorType)

    def __init__(self, prediction: SSAValue, target: SSAValue):
        super().__init__([prediction, target])

    @abstractmethod
    def terms_of(self, x: Tensor, target: Tensor) -> Tensor: ...

    def widened(self, x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Both operands, cast to the working type and given the same shape."""
        wide = x.cast(working_type(common_type([x.dtype], FLOATS)))
        require(x.rank or not self.TAKES_LABELS, "it needs an axis of classes")
        are_labels = self.TAKES_LABELS and kind_of(target.dtype) in INTEGERS
        wanted = x.shape[:-1] if are_labels else x.shape
        require(
            target.shape == wanted,
            f"the target must be {show_shape(wanted)}, not {show_shape(target.shape)}",
        )
        if are_labels:
            labels, count = target.cast(INT64), x.shape[-1]
            classes = labels.like(np.arange(count))
            # The lookup refuses what is no class. A negative label must not count from the end.
            target = classes.gather((labels < 0).select(count, labels))[..., None].equal(classes)
        return wide, target.cast(wide.dtype)

    def decompose(self, *operands: Tensor) -> Tensor:
        return self.terms_of(*self.widened(*operands)).sum()


class LossWithSlopeOp(LossOp, ABC):
    """A loss whose slope takes less work, or rounds less, than that of its parts."""

    @abstractmethod
    def slope(self, x: Tensor, target: Tensor) -> Tensor: ...

    @abstractmethod
    def target_slope(self, x: Tensor, target: Tensor) -> Tensor: ...

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        slope = self.target_slope if operand else self.slope
        return (dy * slope(*self.widened(*xs))).cast(xs[operand].dtype)


def _times_log(weight: Tensor, probability: Tensor) -> Tensor:
    """`weight * log(probability)`, taken as 0 where both are 0."""
    return weight * (weight.equal(0) & probability.equal(0)).select(1, probability).log()


@irdl_op_definition
class RegressionOp(LossWithSlopeOp):
    """Half the sum of the squared errors."""

    name = "graph.regression"

    def terms_of(self, x: Tensor, target: Tensor) -> Tensor:
        return (x - target).square() * 0.5

    def slope(self, x: Tensor, target: Tensor) -> Tensor:
        return x - target

    def target_slope(self, x: Tensor, target: Tensor) -> Tensor:
        return target - x


@irdl_op_definition
class HingeOp(LossWithSlopeOp):
    """The hinge loss, `sum(max(0, 1 - target * prediction))`, for targets of -1 and 1."""

    name = "graph.hinge"

    def terms_of(self, x: Tensor, target: Tensor) -> Tensor:
        return (1 - target * x).relu()

    def slope(self, x: Tensor, target: Tensor) -> Tensor:
        return (target * x < 1).select(-target, 0)

    def target_slope(self, x: Tensor, target: Tensor) -> Tensor:
        return (target * x < 1).select(-x, 0)


@irdl_op_definition
class SoftmaxCrossEntropyOp(LossWithSlopeOp):
    """`cross_entropy` of the softmax of scores."""

    name = "graph.softmax_cross_entropy"
    TAKES_LABELS: ClassVar = True

    def terms_of(self, x: Tensor, target: Tensor) -> Tensor:
        # A class that is masked out has a score of minus infinity.
        return -target * (target.equal(0) & x.equal(-np.inf)).select(0, x.log_softmax())

    def slope(self, x: Tensor, target: Tensor) -> Tensor:
        return x.softmax() * target.sum(-1, keepdims=True) - target

    def target_slope(self, x: Tensor, target: Tensor) -> Tensor:
        return -x.log_softmax()


@irdl_op_definition
class SigmoidCrossEntropyOp(LossWithSlopeOp):
    """`binary_cross_entropy` of the sigmoid of scores."""

    name = "graph.sigmoid_cross_entropy"

    def terms_of(self, x: Tensor, target: Tensor) -> Tensor:
        return x.relu() - x * target + (-abs(x)).exp().apply(Log1pOp)

    def slope(self, x: Tensor, target: Tensor) -> Tensor:
        return x.sigmoid() - target

    def target_slope(self, x: Tensor, target: Tensor) -> Tensor:
        return -x


def _behind_reshapes(value: SSAValue) -> object:
    while isinstance(value.owner, ReshapeBase):
        value = value.owner.input
    return value.owner


def _on_scores(loss: LossOp, fused: type[LossOp], scores: SSAValue, builder: Builder) -> TensorOp:
    return fused(Tensor(builder, scores).reshape(shape_of(loss.prediction)).value, loss.target)


@irdl_op_definition
class CrossEntropyOp(LossOp):
    """The cross-entropy loss of class probabilities along the last axis."""

    name = "graph.cross_entropy"
    TAKES_LABELS: ClassVar = True

    def terms_of(self, x: Tensor, target: Tensor) -> Tensor:
        return -_times_log(target, x)

    def canonicalize(self, builder: Builder) -> Replacement:
        source = _behind_reshapes(self.prediction)
        if isinstance(source, SoftmaxOp) and (
            source.shape[source.axis.value.data :] == shape_of(self.prediction)[-1:]
        ):
            return _on_scores(self, SoftmaxCrossEntropyOp, source.input, builder)
        return None


@irdl_op_definition
class BinaryCrossEntropyOp(LossOp):
    """The cross-entropy loss of independent probabilities, each of a yes or a no."""

    name = "graph.binary_cross_entropy"

    def terms_of(self, x: Tensor, target: Tensor) -> Tensor:
        return -(_times_log(target, x) + _times_log(1 - target, 1 - x))

    def canonicalize(self, builder: Builder) -> Replacement:
        if isinstance(source := _behind_reshapes(self.prediction), SigmoidOp):
            return _on_scores(self, SigmoidCrossEntropyOp, source.input, builder)
        return None


def loss_named(name: str) -> type[LossOp]:
    op = op_named(loss_op_name(name))
    assert issubclass(op, LossOp)
    return op
