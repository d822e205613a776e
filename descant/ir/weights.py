"""The `.safetensors` file that holds the large arrays of an `.mlir` file.

An array's key is a digest of its contents. Equal arrays are therefore stored once, and text can
never pick up the weights of another version of its model.
"""

import hashlib
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import TensorType

from descant.ir.types import dtype_of, shape_of
from descant.support.arrays import Array, as_bits, is_numpys_own
from descant.support.errors import DescantError, blaming, check_version
from descant.support.files import writing
from descant.support.memory import MOST_READ_BYTES

VERSION = 1


def weights_path(text_path: Path) -> Path:
    return text_path.with_suffix(".safetensors")


def storable(array: Array) -> tuple[str, Array]:
    """The key and stored form of an array. Types that numpy lacks are stored as their bits."""
    dense = np.asarray(array if is_numpys_own(array.dtype) else as_bits(array), order="C")
    digest = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode())
    digest.update(dense.data)
    return digest.hexdigest()[:24], dense


@contextmanager
def replacing_weights(path: Path, arrays: Mapping[str, Array]) -> Generator[None]:
    """Keep both the old and the new arrays while the text is replaced, so either version loads."""
    if not arrays:
        yield
        return
    from descant.support.safetensors_file import holds_weights

    if path.exists() and not holds_weights(path):
        with blaming(path):
            raise DescantError(
                "the weights belong here, but this is not a weights file of ours; "
                "remove it, or choose another output name"
            )
    both = dict(arrays)
    with suppress(DescantError, FileNotFoundError):
        both = read_weights(path) | both
    _write_weights(path, both)
    yield
    if len(both) > len(arrays):
        # The output is whole by now, and this only makes it smaller.
        with suppress(DescantError):
            _write_weights(path, arrays)


def _write_weights(path: Path, arrays: Mapping[str, Array]) -> None:
    from descant.support.safetensors_file import WEIGHTS_KEY, encode_safetensors

    with writing(path) as stream:
        stream.write(encode_safetensors(arrays, {WEIGHTS_KEY: str(VERSION)}))


def read_weights(path: Path) -> dict[str, Array]:
    status = path.stat()
    return _read_weights(path.resolve(), status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2)
def _read_weights(path: Path, *_stamp: int) -> dict[str, Array]:
    from descant.support.safetensors_file import WEIGHTS_KEY, read_safetensors

    arrays, metadata = read_safetensors(path)
    with blaming(path):
        if (version := metadata.get(WEIGHTS_KEY)) is None:
            raise DescantError("this is not a weights file of ours")
        check_version(
            int(version) if version.isdecimal() else version, VERSION, "the weights format"
        )
    return arrays


def load_stored(text_file: str, file: str, key: str, type: TensorType) -> Array:
    """Find an array in the file that the text names or, if both were renamed, in its namesake."""
    if Path(file).name != file:
        raise DescantError(f"the weights file {file!r} must lie in the same folder as the IR")
    named, dtype = Path(text_file).parent / file, dtype_of(type)
    for path in (named, weights_path(Path(text_file))):
        if path.is_file() and (array := read_weights(path).get(key)) is not None:
            if array.shape != shape_of(type) or array.itemsize != dtype.itemsize:
                raise DescantError(f"the array {key!r} in {path.name} is not a {type}")
            # Older files may hold an unpickled array as its bits. The key still confirms its type.
            differs = is_numpys_own(dtype) and array.dtype != dtype
            is_checked = differs or path.stat().st_size <= MOST_READ_BYTES
            if is_checked and storable(array.view(dtype))[0] != key:
                cause = f"holds {array.dtype}" if differs else "is damaged"
                raise DescantError(f"the array {key!r} in {path.name} {cause}")
            return array.view(dtype)
    if named.is_file():
        raise DescantError(f"{file} has no array {key!r}; it was saved with another model")
    raise DescantError(f"its weights file {file} is missing")
