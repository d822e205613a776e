"""Files of named tensors: a model's inputs and results."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from descant.support.archives import ZIP_FAULTS, check_unpacked_size
from descant.support.arrays import Array, is_numpys_own, widen
from descant.support.csv_file import read_table
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, at_home, reading, writing

_NUMPY_FAULTS = (*ZIP_FAULTS, MemoryError, OverflowError, SyntaxError, TokenError, TypeError)
_MOST_UNPACKED = 1 << 34
"""The most bytes by which an `.npz` may grow when unpacked.

Arrays of zeros shrink a thousandfold, so a limit on the ratio would not work.
"""


class Unnamed(str):
    """The key of a tensor that has no name: its file's name. The model decides its input."""


class Columns(Unnamed):
    """The key of a CSV table's matrix. The header may name inputs."""

    header: Sequence[str] = ()
    input: str | None = None
    """The one that `NAME=FILE` gave."""


def read_tensors(arguments: Iterable[str], *, needs_names: bool = True) -> dict[str, Array]:
    """Merge files that are each given as `FILE`, or as `NAME=FILE` if they hold one tensor."""
    tensors: dict[str, Array] = {}
    for argument in arguments:
        name, path = split_argument(argument)
        with blaming(path):
            found = _read(path)
            if name is not None:
                if len(found) != 1:
                    raise DescantError(f"NAME=FILE takes one tensor, and this has {len(found)}")
                ((key, array),) = found.items()
                if isinstance(key, Columns) and not needs_names:
                    key.input = name
                else:
                    found = {name: array}
            for key, array in found.items():
                if needs_names and isinstance(key, Unnamed):
                    raise DescantError(f"its tensor has no name; give it as NAME={path}")
                if key in tensors:
                    raise DescantError(f"{key!r} is given twice")
                tensors[key] = array
    return tensors


def split_argument(argument: str) -> tuple[str | None, Path]:
    if "=" not in argument or Path(argument).exists():
        return None, Path(at_home(argument))
    name, path = argument.split("=", 1)
    return name, Path(at_home(path))


def _read(path: Path) -> dict[str, Array]:
    if path.is_dir():
        return _read_test_data(path)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            key = Columns(path)
            key.header, columns = read_table(path)
            return {key: np.stack(columns, 1)}
        case ".npz" | ".npy":
            return _read_numpy(path)
        case ".safetensors":
            from descant.support.safetensors_file import read_safetensors

            return read_safetensors(path)[0]
        case ".pb":
            return _read_tensor_proto(path)
        case _:
            raise DescantError("a tensor file must end in .npz, .npy, .safetensors, .pb or .csv")


def _read_test_data(folder: Path) -> dict[str, Array]:
    """As ONNX's tests and model zoo keep their inputs."""
    files = sorted(folder.glob("input_*.pb"), key=lambda path: (len(path.name), path.name))
    if not files:
        raise DescantError("a folder of inputs has the files input_0.pb, input_1.pb and so on")
    return {name: x for path in files for name, x in _read_tensor_proto(path).items()}


def _read_numpy(path: Path) -> dict[str, Array]:
    with reading(path, most_bytes=None) as stream:
        if not stream.peek(6).startswith((b"PK", b"\x93NUMPY")):
            raise DescantError("this is not a numpy file")
        try:
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {Unnamed(path): loaded}
            check_unpacked_size(loaded.zip, path.stat().st_size + _MOST_UNPACKED)
            return {name: np.asarray(loaded[name]) for name in loaded.files}
        except _NUMPY_FAULTS as error:
            raise DescantError(
                f"this is not a whole numpy file of numbers ({error!s:.150})"
            ) from None


def _read_tensor_proto(path: Path) -> dict[str, Array]:
    import onnx
    from google.protobuf.message import DecodeError

    with reading(path) as stream:
        try:
            tensor = onnx.TensorProto.FromString(stream.read())
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                raise DescantError("the tensor's data is in another file")
            return {tensor.name or Unnamed(path): onnx.numpy_helper.to_array(tensor)}
        except (DecodeError, KeyError, TypeError, ValueError):
            raise DescantError("this is not a whole ONNX TensorProto") from None


def write_tensors(path: PathLike, tensors: Mapping[str, Array]) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".npz", ".safetensors"):
        with blaming(path):
            raise DescantError("results are written as .npz or .safetensors")
    if suffix == ".safetensors":
        from descant.support.safetensors_file import write_results

        write_results(path, tensors)
        return
    # `np.savez` takes names as keywords, so it cannot store one called "file".
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in tensors.items():
            storable = array if is_numpys_own(array.dtype) else widen(array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, storable, allow_pickle=False)
