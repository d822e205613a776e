"""`.safetensors` files as numpy arrays, which are memory-mapped if the file is large.

The library validates and writes them. Its numpy reader copies every tensor and has no narrow
float types, so the mapping is done here.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import DTypeLike

from descant.support.arrays import Array, widen
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, reading, writing
from descant.support.memory import contents_of

WEIGHTS_KEY = "descant.weights"
"""The metadata that marks the weights of an `.mlir` file, and gives their format's version."""

_TYPES: dict[str, DTypeLike] = {
    "BOOL": np.bool_,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}


def read_safetensors(path: PathLike) -> tuple[dict[str, Array], dict[str, str]]:
    """The file's tensors, read-only, and its metadata."""
    with reading(path, most_bytes=None) as stream:
        try:
            safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            raise DescantError(f"this is not a whole safetensors file ({error})") from None
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
        data = contents_of(stream)[start:]
        metadata = header.pop("__metadata__", None) or {}
        tensors: dict[str, Array] = {}
        for name, entry in header.items():
            if entry["dtype"] not in _TYPES:
                raise DescantError(f"tensor {name!r} has the unsupported type {entry['dtype']}")
            begin, end = entry["data_offsets"]
            dtype = np.dtype(_TYPES[entry["dtype"]])
            try:
                tensors[name] = data[begin:end].view(dtype).reshape(entry["shape"])
            except ValueError as error:
                raise DescantError(f"tensor {name!r} has an impossible shape ({error})") from None
        return tensors, metadata


def encode_safetensors(tensors: Mapping[str, Array], metadata: dict[str, str] | None) -> bytes:
    # The library writes the buffer as it lies, whatever its strides.
    dense = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    return safetensors.numpy.save(dense, metadata)


def holds_weights(path: PathLike) -> bool:
    try:
        return Path(path).is_file() and WEIGHTS_KEY in read_safetensors(path)[1]
    except DescantError:
        return False


def write_results(path: PathLike, tensors: Mapping[str, Array]) -> None:
    if holds_weights(path):
        with blaming(path):
            raise DescantError("this holds the weights of an .mlir file; choose another name")
    if texts := [name for name, array in tensors.items() if array.dtype.kind in "UO"]:
        with blaming(path):
            raise DescantError(f"{texts[0]!r} holds text, which only an .npz file can")
    known = {np.dtype(dtype) for dtype in _TYPES.values()}
    storable = {name: a if a.dtype in known else widen(a) for name, a in tensors.items()}
    with writing(path) as stream:
        stream.write(encode_safetensors(storable, None))
