"""Between IR types and numpy's shapes and dtypes."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, cast

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerType, Signedness, TensorType
from xdsl.ir import Attribute, SSAValue

from descant.ir.quantized import Quantization, Uniform
from descant.ir.size_attr import SizesAttr
from descant.ir.sizes import any_open, below, is_open
from descant.support.arrays import FLOAT32, DType, Shape, kind_of
from descant.support.errors import InvalidOp, require

MAX_RANK = 32
"""numpy's limit for broadcasting."""

_WIDTHS = (2, 4, 8, 16, 32, 64)
_BY_NAME: dict[str, Attribute] = {
    "bool": builtin.i1,
    **{f"int{bits}": IntegerType(bits) for bits in _WIDTHS},
    **{f"uint{bits}": IntegerType(bits, Signedness.UNSIGNED) for bits in _WIDTHS},
    "float16": builtin.f16,
    "float32": builtin.f32,
    "float64": builtin.f64,
    "bfloat16": builtin.bf16,
    "float8_e4m3fn": builtin.f8E4M3FN,
    "float8_e4m3fnuz": builtin.f8E4M3FNUZ,
    "float8_e5m2": builtin.f8E5M2,
    "float8_e5m2fnuz": builtin.f8E5M2FNUZ,
    "float8_e8m0fnu": builtin.f8E8M0FNU,
    "float6_e2m3fn": builtin.f6E2M3FN,
    "float6_e3m2fn": builtin.f6E3M2FN,
    "float4_e2m1fn": builtin.f4E2M1FN,
}
DTYPES: dict[str, DType] = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in _BY_NAME}
_ELEMENT_TYPES = {DTYPES[name]: element for name, element in _BY_NAME.items()}
_DTYPES = {element: dtype for dtype, element in _ELEMENT_TYPES.items()}


def tensor_type(shape: Iterable[int], dtype: DTypeLike) -> TensorType:
    return _tensor_type(tuple(x if is_open(x) else int(x) for x in shape), np.dtype(dtype))


@lru_cache(maxsize=4096)
def _tensor_type(shape: Shape, dtype: DType) -> TensorType:
    if dtype not in _ELEMENT_TYPES:
        raise InvalidOp(f"tensors cannot hold {dtype}")
    result = shaped(_ELEMENT_TYPES[dtype], shape)
    check_type(result)
    return result


def shaped(element: Attribute, shape: Shape) -> TensorType:
    """An open size is written `?`, and is named in the type's encoding."""
    if not any_open(shape):
        return TensorType(element, shape)
    marked = [DYNAMIC_INDEX if is_open(size) else size for size in shape]
    return TensorType(element, marked, SizesAttr(tuple(filter(is_open, shape))))


def check_type(type: Attribute) -> None:
    """Every value is a tensor of numbers, whose sizes are numbers or have names."""
    if not isinstance(type, TensorType):
        raise InvalidOp(f"expected a tensor, not {type}")
    if "descant_is_checked" in (kept := cast("Any", type).__dict__):
        return
    names = type.encoding.data if isinstance(type.encoding, SizesAttr) else ()
    if type.get_shape().count(DYNAMIC_INDEX) != len(names) or not all(map(is_open, names)):
        raise InvalidOp(f"{type} must have a static shape, or name each ? in #descant.sizes<...>")
    shape = shape_of(type)
    if (quantization := quantization_of(type)) is not None:
        quantization.check_shape(shape)
    elif type.element_type not in _DTYPES:
        raise InvalidOp(f"tensors cannot hold {type.element_type}")
    if any(below(size, 0) for size in shape):
        raise InvalidOp(f"{type} must have a static shape with no negative size")
    if len(shape) > MAX_RANK or prod(x for x in shape if x and not is_open(x)) >= 2**59:
        raise InvalidOp(f"{type} is too large: the limits are {MAX_RANK} axes, 2^59 elements")
    kept["descant_is_checked"] = True


def type_of(value: SSAValue | Attribute) -> TensorType:
    # `isinstance` is slow for xDSL's abstract classes, and this is called millions of times.
    return cast("TensorType", getattr(value, "type", value))


def shape_of(value: SSAValue | Attribute) -> Shape:
    # A type never changes, so it keeps its shape as a cached property would.
    kept: Any = (tensor := type_of(value)).__dict__
    if "descant_shape" not in kept:
        named = iter(names.data if type(names := tensor.encoding) is SizesAttr else ())
        sizes = (next(named, n) if n == DYNAMIC_INDEX else n for n in tensor.get_shape())
        kept["descant_shape"] = tuple(sizes)
    return kept["descant_shape"]


def has_open_type(value: SSAValue | Attribute) -> bool:
    return type(getattr(type_of(value), "encoding", None)) is SizesAttr


def size_of(value: SSAValue | Attribute) -> int:
    return prod(shape_of(value))


def dtype_of(value: SSAValue | Attribute) -> DType:
    """For quantized numbers, the float type that they stand for."""
    element = type_of(value).element_type
    return FLOAT32 if hasattr(element, "quantization") else _DTYPES[element]


def quantization_of(value: SSAValue | Attribute) -> Quantization | None:
    return getattr(getattr(type_of(value), "element_type", None), "quantization", None)


def uniform_of(value: SSAValue | Attribute) -> Uniform:
    if not isinstance(found := quantization_of(value), Uniform):
        raise InvalidOp(f"expected !quant.uniform for a tensor or an axis, not {type_of(value)}")
    return found


def storage_of(value: SSAValue | Attribute) -> DType:
    """The type of the array that holds a value."""
    return dtype_of(value) if (found := quantization_of(value)) is None else found.storage


def stored_type(value: SSAValue | Attribute) -> TensorType:
    return tensor_type(shape_of(value), storage_of(value))


def check_axis(axis: int, rank: int) -> int:
    """An axis counted from the front, given one that may count from the back."""
    require(-rank <= axis < rank, f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def check_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    checked = tuple(check_axis(axis, rank) for axis in axes)
    require(len(set(checked)) == len(checked), f"the axes {list(axes)} repeat")
    return checked


def holds_floats(value: SSAValue) -> bool:
    """It may be asked of a value of any type, such as one that a plug-in defines."""
    dtype = _DTYPES.get(getattr(value.type, "element_type", builtin.i1))
    return dtype is not None and kind_of(dtype) == "f"
