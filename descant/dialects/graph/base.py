"""What all `graph` ops have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block
from xdsl.irdl import ParsePropInAttrDict, irdl_op_definition
from xdsl.rewriter import Rewriter

from descant.dialects.graph.scaling import Scaling
from descant.ir.builder import Builder
from descant.ir.evaluate import Evaluator
from descant.ir.op import FUNCTIONAL_FORMAT, ConstantBase, TensorOp
from descant.ir.types import (
    dtype_of,
    quantization_of,
    shape_of,
    stored_type,
    tensor_type,
    type_of,
)
from descant.support.arrays import Array, DType, Shape, kind_of, show_shape
from descant.support.errors import InvalidOp, require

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

    SCALING: ClassVar[Scaling | None] = None
    """What it means on quantized operands, if it takes them."""

    def moved_axis(self, axis: int) -> int | None:
        """Where an axis of the input ends up whole, so that its scales can follow it."""
        return None

    def channel_axis(self, operand: int, axis: int) -> int | None:
        """The axis of a product that follows this axis of a factor, unless it is summed over."""
        return None

    def terms(self) -> int:
        """How many products are summed for each element."""
        return 1

    def takes_whole_rows(self) -> bool:
        return False

    def checked_type(self) -> TensorType:
        if self.SCALING is None or not any(map(quantization_of, self.operands)):
            return super().checked_type()
        return self.SCALING.result_type(self, self.infer_type())

    def applied_to(self, *operands: Tensor) -> Tensor:
        """Build the same op on operands of other element types."""
        from descant.dialects.graph.tensor import build

        op = type(self).create(
            operands=[x.value for x in operands],
            result_types=[tensor_type(self.shape, self.dtype)],
            properties=dict(self.properties),
        )
        Rewriter.replace_value_with_new_type(op.result, op.checked_type())
        return build(operands[0].builder, op)

    def on_integers(self, *stored: Tensor) -> Tensor:
        """For a quantized op: its stored result, from its operands as they are stored."""
        assert self.SCALING is not None
        return self.SCALING.on_integers(self, *stored)

    def _apart(
        self, types: Sequence[Attribute], body: Callable[..., Tensor]
    ) -> tuple[Block, Tensor]:
        from descant.dialects.graph.tensor import Tensor

        block, builder = Block(arg_types=types), Builder(self.location)
        return block, body(*(Tensor(builder, argument) for argument in block.args))

    def kernel_of(
        self, types: Sequence[Attribute], body: Callable[..., Tensor]
    ) -> Callable[..., Array]:
        block, result = self._apart(types, body)
        run = Evaluator(block.args, result.builder.ops, [result.value])
        return lambda *arrays: run(*arrays)[0]

    def integer_kernel(self) -> Callable[..., Array]:
        return self.kernel_of([*map(stored_type, self.operands)], self.on_integers)

    def _runs_on_integers(self) -> bool:
        return self.SCALING is not None and self.is_quantized()

    def run(self, *arrays: Array) -> Array:
        return self.integer_kernel()(*arrays) if self._runs_on_integers() else super().run(*arrays)

    def prepared(self) -> Callable[..., Array]:
        return self.integer_kernel() if self._runs_on_integers() else super().run


@irdl_op_definition
class ConstantOp(ConstantBase):
    name = "graph.constant"


_INFERRED: dict[tuple[object, ...], TensorType] = {}
_MOST_INFERRED = 1024


class CompositeOp(GraphOp, ABC):
    """An op that is defined by simpler ones. A back end may keep it whole, or expand it."""

    @abstractmethod
    def decompose(self, *operands: Tensor) -> Tensor: ...

    def expand(self, builder: Builder) -> Tensor:
        from descant.dialects.graph.tensor import Tensor

        return self.decompose(*(Tensor(builder, operand) for operand in self.operands))

    def gradient_parts(self, *xs: Tensor) -> Tensor | None:
        return self.decompose(*xs) if type(self).gradient is TensorOp.gradient else None

    def infer_type(self) -> TensorType:
        types = self.operand_types
        if self.SCALING is not None:
            types = [tensor_type(shape_of(type), dtype_of(type)) for type in types]
        # Decomposing takes milliseconds, and each verification would do it again.
        key = type(self), *types, self.result.type, *self.properties.items()
        if (found := _INFERRED.get(key)) is None:
            if len(_INFERRED) >= _MOST_INFERRED:
                _INFERRED.clear()
            found = _INFERRED[key] = type_of(self._apart(types, self.decompose)[1].value)
        return found

    def evaluate(self, *arrays: Array) -> Array:
        return self.kernel_of(self.operand_types, self.decompose)(*arrays)

    def prepared(self) -> Callable[..., Array]:
        has_shortcut = type(self).evaluate is not CompositeOp.evaluate
        if has_shortcut or self._runs_on_integers():
            return super().prepared()
        return self.kernel_of(self.operand_types, self.decompose)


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


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from this shape, by summing over the copies."""
    aligned = (1,) * (x.rank - len(shape)) + shape
    repeated = [axis for axis, size in enumerate(aligned) if size != x.shape[axis]]
    return x.sum(repeated).reshape(shape)
