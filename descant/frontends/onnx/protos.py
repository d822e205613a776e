"""Reading ONNX's protocol buffers: files, tensors, types and attributes."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from descant.ir.types import DTYPES, tensor_type
from descant.support.arrays import Array, DType, bit_width
from descant.support.errors import DescantError
from descant.support.files import MAX_OPS, PathLike, reading
from descant.support.protobufs import parse

_BY_NUMBER = {
    number: dtype
    for number in onnx.helper.get_all_tensor_dtypes()
    if (dtype := onnx.helper.tensor_dtype_to_np_dtype(number)).name in DTYPES
}


def parse_model(data: bytes) -> onnx.ModelProto | None:
    nodes = onnx.ModelProto.GRAPH_FIELD_NUMBER, onnx.GraphProto.NODE_FIELD_NUMBER
    return parse(onnx.ModelProto, data, nodes, MAX_OPS)


def read_model(path: PathLike) -> onnx.ModelProto:
    with reading(path) as stream:
        if (model := parse_model(stream.read())) is None:
            raise DescantError("this is not an ONNX model, or it is cut short")
        return model


def to_dtype(element_type: int) -> DType:
    if element_type not in _BY_NUMBER:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise DescantError(
            f"the element type {names.get(element_type, element_type)} is not supported"
        )
    return _BY_NUMBER[element_type]


def to_array(tensor: onnx.TensorProto | onnx.SparseTensorProto, folder: Path | None) -> Array:
    """`folder` is the model's, the only place from which external data is read."""
    try:
        if isinstance(tensor, onnx.SparseTensorProto):
            values, places = to_array(tensor.values, folder), to_array(tensor.indices, folder)
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            dense.put(
                places if places.ndim == 1 else np.ravel_multi_index(places.T, dense.shape), values
            )
            return dense
        if tensor.data_type != onnx.TensorProto.STRING:
            tensor_type(tensor.dims, to_dtype(tensor.data_type))
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return _map_external(tensor, folder)
        return np.asarray(onnx.numpy_helper.to_array(tensor))
    except (ValueError, IndexError, TypeError):
        raise DescantError(f"its data does not fill its shape, {list(tensor.dims)}") from None


def _map_external(tensor: onnx.TensorProto, folder: Path | None) -> Array:
    place = {entry.key: entry.value for entry in tensor.external_data}
    location, dtype, shape = place.get("location", ""), to_dtype(tensor.data_type), (*tensor.dims,)
    if folder is None:
        raise DescantError(f"its data is in {location!r}; load the model by its path")
    path = (folder / location).resolve()
    if Path(location).is_absolute() or not path.is_relative_to(folder.resolve()):
        raise DescantError(f"its data is in {location!r}, which is outside the model's folder")
    if not path.is_file():
        raise DescantError(f"its data is in {location!r}, which is missing")
    offset, size = int(place.get("offset", 0)), -(-prod(shape) * bit_width(dtype) // 8)
    if offset < 0 or int(place.get("length", size)) != size or offset + size > path.stat().st_size:
        raise DescantError(f"{location!r} does not hold its {size:,} bytes at offset {offset:,}")
    if not size:
        return np.empty(shape, dtype)
    try:
        data = np.asarray(np.memmap(path, np.uint8, "r", offset, size))
    except OSError as error:
        raise DescantError(f"cannot read {location!r}: {error.strerror}") from None
    if bit_width(dtype) < 8:
        packed = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data.tobytes())
        return onnx.numpy_helper.to_array(packed)
    return data.view(dtype).reshape(shape)


def attribute_value(attribute: onnx.AttributeProto, folder: Path | None) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        return to_array(value, folder)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
