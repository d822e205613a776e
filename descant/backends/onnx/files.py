"""Writing an ONNX model, with its arrays in a second file if one message cannot hold them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from descant.support.arrays import Array, as_bits, bit_width
from descant.support.files import draft_beside, writing

_LARGEST_MESSAGE = 2**31 - 2**26
"""Protocol buffers end at 2 GB. Past this, the weights go to a file of their own."""


def write_proto(model: onnx.ModelProto, arrays: Mapping[str, Array], path: Path) -> None:
    if sum(array.nbytes for array in arrays.values()) < _LARGEST_MESSAGE:
        tensors = (onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
        model.graph.initializer.extend(tensors)
        with writing(path) as stream:
            stream.write(model.SerializeToString())
        return
    data = path.with_name(f"{path.name}.data")
    if path.exists() and data.exists():
        # The old model must never be paired with the new data, so it is first replaced by one whose
        # data is in a temporary file.
        aside = draft_beside(data)
        _write_pair(model, arrays, path, aside)
        _write_pair(model, arrays, path, data)
        aside.unlink()
    else:
        _write_pair(model, arrays, path, data)


def _write_pair(
    without_arrays: onnx.ModelProto, arrays: Mapping[str, Array], path: Path, data: Path
) -> None:
    model = onnx.ModelProto()
    model.CopyFrom(without_arrays)
    with writing(path) as stream:
        _write_external(model, arrays, data)
        stream.write(model.SerializeToString())


def _write_external(model: onnx.ModelProto, arrays: Mapping[str, Array], path: Path) -> None:
    with writing(path) as stream:
        for name, array in arrays.items():
            tensor = model.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            if array.size <= 1024 or array.dtype == object:
                tensor.CopyFrom(onnx.numpy_helper.from_array(array, name))
                continue
            # ONNX packs the types of less than a byte.
            is_packed = bit_width(array.dtype) < 8 and array.dtype != bool
            data = (
                onnx.numpy_helper.from_array(array).raw_data
                if is_packed
                else as_bits(np.ascontiguousarray(array)).reshape(-1).view(np.uint8).data
            )
            # Whole pages, so that each array can be mapped.
            stream.write(bytes(-stream.tell() % 4096))
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": path.name, "offset": stream.tell(), "length": len(data)}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            stream.write(data)
