"""Reading ONNX's protocol buffers: files, tensors, types and attributes."""

import os
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from descant.ir.types import DTYPES, tensor_type
from descant.support.arrays import Array, DType, bit_width
from descant.support.errors import DescantError
from descant.support.files import MAX_OPS, PathLike, reading
from descant.support.memory import contents_of
from descant.support.protobufs import parse

_BY_NUMBER = {
    number: dtype
    for number in onnx.helper.get_all_tensor_dtypes()
    if (dtype := onnx.helper.tensor_dtype_to_np_dtype(number)).name in DTYPES
}


class ModelFolder:
    """The files of external data beside a model. Each is opened once."""

    def __init__(self, model: Path):
        self._folder, self._files = model.parent.resolve(), dict[Path, Array]()
        # A download cache links each of a model's files into one other folder.
        self._linked_folder = model.resolve().parent

    def contents(self, location: str) -> Array:
        named = Path(os.path.normpath(self._folder / location))
        path = named.resolve()
        is_inside = path.is_relative_to(self._folder) or path.parent == self._linked_folder
        if Path(location).is_absolute() or not (is_inside and named.is_relative_to(self._folder)):
            raise DescantError(f"its data is in {location!r}, which is outside the model's folder")
        if path not in self._files:
            if not path.is_file():
                raise DescantError(f"its data is in {location!r}, which is missing")
            try:
                with path.open("rb") as stream:
                    self._files[path] = contents_of(stream)
            except OSError as error:
                raise DescantError(f"cannot read {location!r}: {error.strerror}") from None
        return self._files[path]


def parse_model(data: bytes) -> onnx.ModelProto | None:
    nodes = onnx.ModelProto.GRAPH_FIELD_NUMBER, onnx.GraphProto.NODE_FIELD_NUMBER
    return parse(onnx.ModelProto, data, nodes, MAX_OPS)


def model_from(data: bytes) -> onnx.ModelProto:
    if (model := parse_model(data)) is None:
        raise DescantError("this is not an ONNX model, or it is cut short")
    return model


def read_model(path: PathLike) -> onnx.ModelProto:
    with reading(path) as stream:
        return model_from(stream.read())


def to_dtype(element_type: int) -> DType:
    if element_type not in _BY_NUMBER:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise DescantError(
            f"the element type {names.get(element_type, element_type)} is not supported"
        )
    return _BY_NUMBER[element_type]


def to_array(
    tensor: onnx.TensorProto | onnx.SparseTensorProto, folder: ModelFolder | None
) -> Array:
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
            return _external(tensor, folder)
        return np.asarray(onnx.numpy_helper.to_array(tensor))
    except (ValueError, IndexError, TypeError):
        raise DescantError(f"its data does not fill its shape, {list(tensor.dims)}") from None


def _external(tensor: onnx.TensorProto, folder: ModelFolder | None) -> Array:
    place = {entry.key: entry.value for entry in tensor.external_data}
    location, dtype, shape = place.get("location", ""), to_dtype(tensor.data_type), (*tensor.dims,)
    if folder is None:
        raise DescantError(f"its data is in {location!r}; load the model by its path")
    contents = folder.contents(location)
    offset, size = int(place.get("offset", 0)), -(-prod(shape) * bit_width(dtype) // 8)
    if offset < 0 or int(place.get("length", size)) != size or offset + size > contents.size:
        raise DescantError(f"{location!r} does not hold its {size:,} bytes at offset {offset:,}")
    data = contents[offset : offset + size]
    if bit_width(dtype) < 8:
        packed = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data.tobytes())
        return onnx.numpy_helper.to_array(packed)
    return data.view(dtype).reshape(shape)


def attribute_value(attribute: onnx.AttributeProto, folder: ModelFolder | None) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        return to_array(value, folder)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
