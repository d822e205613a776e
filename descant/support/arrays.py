"""Small helpers over numpy arrays."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL: DType = np.dtype(np.bool_)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)


def kind_of(dtype: DType) -> str:
    """numpy's kind letter (b, i, u, f), also for the narrow types that numpy calls opaque."""
    if dtype.type.__module__ != ml_dtypes.__name__:
        return dtype.kind
    return "f" if "float" in dtype.name else dtype.name[0]


@cache
def working_type(dtype: DType) -> DType:
    """The type to compute in: numpy is slow or imprecise in the narrow ones."""
    kind = kind_of(dtype)
    if kind == "f":
        return FLOAT32 if dtype.itemsize < 4 else dtype
    return dtype if kind == dtype.kind else np.dtype(f"{kind}1")


def widen(array: Array) -> Array:
    return array.astype(working_type(array.dtype), copy=False)


def as_factors(lhs: Array, rhs: Array, terms: int) -> tuple[Array, Array]:
    """The operands of a sum of products, in the type that gives the exact result fastest.

    numpy multiplies integer matrices without BLAS. Floats give the same bits where they hold every
    partial sum as a whole number.
    """
    most, lhs, rhs = highest(lhs.dtype), widen(lhs), widen(rhs)
    if lhs.dtype.kind in "iu" and lhs.size and rhs.size:
        left, right = (max(-int(each.min()), int(each.max())) for each in (lhs, rhs))
        if (bound := left * right * terms) <= min(2**53, most):
            exact = FLOAT32 if bound <= 2**24 else FLOAT64
            return lhs.astype(exact), rhs.astype(exact)
    return lhs, rhs


def bit_width(dtype: DType) -> int:
    kind = kind_of(dtype)
    return 8 if kind == "b" else (ml_dtypes.finfo if kind == "f" else ml_dtypes.iinfo)(dtype).bits


def lowest(dtype: DType) -> float:
    kind = kind_of(dtype)
    return -np.inf if kind == "f" else kind != "b" and int(ml_dtypes.iinfo(dtype).min)


def highest(dtype: DType) -> float:
    kind = kind_of(dtype)
    return np.inf if kind == "f" else kind == "b" or int(ml_dtypes.iinfo(dtype).max)


def convert(array: Array, dtype: DType) -> Array:
    """`astype`, also between two narrow types, where numpy may have no direct conversion."""
    if array.dtype == dtype:
        return array
    if dtype.kind == "V" and kind_of(dtype) in "iu" and kind_of(array.dtype) == "f":
        # What does not fit wraps. Left to ml_dtypes, that would depend on its release.
        array = widen(array).astype(INT32)
    return widen(array).astype(dtype, copy=False)


def as_bits(array: Array) -> Array:
    """View the elements as unsigned integers, so that -0.0 and NaN compare as they are stored."""
    return array.view(f"u{array.dtype.itemsize}")


def without_repeats(array: Array) -> Array:
    """Shrink each broadcast axis to one element."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


def splat_value(array: Array) -> Array | None:
    """The one value that fills the array, if there is one."""
    distinct = without_repeats(array)
    if distinct.size == 0:
        return None
    bits = as_bits(distinct)
    first, last = bits.flat[0], bits.flat[-1]
    if first != last or (bits != first).any():
        return None
    return distinct[(*(0,) * distinct.ndim, ...)]


def show_shape(shape: tuple[object, ...]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def is_numpys_own(dtype: DType) -> bool:
    # Not `isbuiltin`, which is 0 even for float32 once it has been through pickle.
    return dtype.type.__module__ == np.__name__
