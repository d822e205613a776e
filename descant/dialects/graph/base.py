"""What all `graph` ops have in common."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence

from xdsl.irdl import irdl_op_definition

from descant.ir.composite import CompositeOp
from descant.ir.constants import ConstantBase
from descant.ir.quantizable import QuantizableOp
from descant.ir.tensor import Tensor
from descant.support.arrays import DType, Shape, kind_of
from descant.support.errors import InvalidOp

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


class GraphOp(QuantizableOp, ABC):
    """An op of this dialect that has one result."""


@irdl_op_definition
class ConstantOp(ConstantBase):
    """A tensor that is known at compile time. One with a `weight` name can be trained."""

    name = "graph.constant"


class LayerOp(GraphOp, CompositeOp, ABC):
    """A composite that quantization and 16-bit conversion treat as one op, not by its parts."""

    def changes_precision_whole(self) -> bool:
        return True


def common_type(dtypes: Sequence[DType], kinds: str) -> DType:
    """The one element type of the operands, which must be of one of these kinds."""
    first = dtypes[0]
    for dtype in dtypes[1:]:
        if dtype != first:
            raise InvalidOp(f"the operands must have one type, but are {first} and {dtype}")
    if kind_of(first) not in kinds:
        raise InvalidOp(f"it takes {_KIND_NAMES[kinds]}, not {first}")
    return first


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from this shape, by summing over the copies."""
    aligned = (1,) * (x.rank - len(shape)) + shape
    repeated = [axis for axis, size in enumerate(aligned) if size != x.shape[axis]]
    return x.sum(repeated).reshape(shape)
