"""Upstream types as numpy's. A signless integer is held as a signed one."""

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerType,
    NoneAttr,
    Signedness,
    TensorType,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from descant.ir.types import check_type, dtype_of
from descant.support.arrays import INT64, DType
from descant.support.errors import require


def element_dtype(type: Attribute) -> DType:
    """The dtype of a scalar type, or of a tensor type's elements."""
    element = type.element_type if isa(type, TensorType) else type
    if isinstance(element, IndexType):
        return INT64
    if isa(element, IntegerType) and element.signedness.data is Signedness.SIGNED:
        element = IntegerType(element.bitwidth)
    check_type(scalar := TensorType(element, []))
    return dtype_of(scalar)


def declared_shape(type: Attribute) -> tuple[int | None, ...]:
    """The shape of a tensor type, with None for each dynamic size."""
    is_plain = isa(type, TensorType) and isinstance(type.encoding, NoneAttr)
    require(is_plain, f"expected a ranked tensor without an encoding, not {type}")
    assert isa(type, TensorType)
    return tuple(None if size == DYNAMIC_INDEX else size for size in type.get_shape())
