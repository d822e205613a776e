"""What all `graph` ops have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block
from xdsl.irdl import ParsePropInAttrDict, irdl_op_definition

from descant.dialects.core.builder import Builder
from descant.dialects.core.evaluate import Evaluator
from descant.dialects.core.op import FUNCTIONAL_FORMAT, ConstantBase, TensorOp, require
from descant.dialects.core.types import type_of
from descant.support.arrays import Array, DType, Shape, kind_of, show_shape
from descant.support.errors import InvalidOp

if TYPE_CHECKING:
    from descant.dialects.graph.tensor import Tensor

FLOATS = "f"
INTEGERS = "iu"
NUMBERS = "fiu"
BITS = "biu"
ANYTHING = "fiub"
_KIND_NAMES = {
    FLOATS: "floats",
    INTEGERS: "integers",
    NUMBERS: "numbers",
    BITS: "booleans or integers",
}


class GraphOp(TensorOp, ABC):
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = FUNCTIONAL_FORMAT


@irdl_op_definition
class ConstantOp(ConstantBase):
    name = "graph.constant"


class CompositeOp(GraphOp, ABC):
    """An op that is defined by simpler ones. A back end may keep it whole, or expand it."""

    @abstractmethod
    def decompose(self, *operands: Tensor) -> Tensor: ...

    def expand(self, builder: Builder) -> Tensor:
        from descant.dialects.graph.tensor import Tensor

        return self.decompose(*(Tensor(builder, operand) for operand in self.operands))

    def _expand_apart(self) -> tuple[Block, Tensor]:
        from descant.dialects.graph.tensor import Tensor

        block, builder = Block(arg_types=self.operand_types), Builder(self.location)
        return block, self.decompose(*(Tensor(builder, argument) for argument in block.args))

    def infer_type(self) -> TensorType:
        return type_of(self._expand_apart()[1].value)

    def evaluate(self, *arrays: Array) -> Array:
        return self._expanded_kernel()(*arrays)

    def _expanded_kernel(self) -> Callable[..., Array]:
        block, result = self._expand_apart()
        run = Evaluator(block.args, result.builder.ops, [result.value])
        return lambda *arrays: run(*arrays)[0]

    def prepared(self) -> Callable[..., Array]:
        has_shortcut = type(self).evaluate is not CompositeOp.evaluate
        return self.run if has_shortcut else self._expanded_kernel()


def common_type(dtypes: Sequence[DType], kinds: str) -> DType:
    """The one element type of the operands, which must be of one of these kinds."""
    first = dtypes[0]
    for dtype in dtypes[1:]:
        if dtype != first:
            raise InvalidOp(f"the operands must have one type, but are {first} and {dtype}")
    if kind_of(first) not in kinds:
        raise InvalidOp(f"it takes {_KIND_NAMES[kinds]}, not {first}")
    return first


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        spelt = " and ".join(map(show_shape, shapes))
        raise InvalidOp(f"the shapes {spelt} do not broadcast") from None


def check_axis(axis: int, rank: int) -> int:
    """An axis counted from the front, given one that may count from the back."""
    require(-rank <= axis < rank, f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def check_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    checked = tuple(check_axis(axis, rank) for axis in axes)
    require(len(set(checked)) == len(checked), f"the axes {list(axes)} repeat")
    return checked
