"""Reading ONNX's protocol buffers: files, tensors, types and attributes."""

from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from descant.dialects.core.types import DTYPES
from descant.support.arrays import Array, DType
from descant.support.errors import DescantError
from descant.support.files import PathLike, reading


def read_model(path: PathLike) -> onnx.ModelProto:
    with reading(path) as stream:
        try:
            return onnx.ModelProto.FromString(stream.read())
        except DecodeError:
            raise DescantError("this is not an ONNX model, or it is cut short") from None


def to_dtype(element_type: int) -> DType:
    known = element_type in onnx.helper.get_all_tensor_dtypes()
    if (
        not known
        or (dtype := onnx.helper.tensor_dtype_to_np_dtype(element_type)).name not in DTYPES
    ):
        name = onnx.TensorProto.DataType.Name(element_type) if known else element_type
        raise DescantError(f"the element type {name} is not supported")
    return dtype


def to_array(tensor: onnx.TensorProto) -> Array:
    to_dtype(tensor.data_type)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise DescantError("its data is in another file, which is not supported")
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError
        return np.asarray(onnx.numpy_helper.to_array(tensor))
    except ValueError:
        raise DescantError(f"its data does not fill its shape, {list(tensor.dims)}") from None


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
