"""Reading files with clear errors, and writing them atomically."""

import codecs
import hashlib
import io
import os
import secrets
import stat
from collections.abc import Generator
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path
from typing import IO, Any, TextIO

from descant.support.errors import DescantError, blaming

PathLike = str | os.PathLike[str]

# What a failed download leaves under a model's name.
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the file itself; run `git lfs pull`",
    b"<!doctype html": "an HTML page; download the raw file",
    b"<html": "an HTML page; download the raw file",
}
_BLANKS_AND_MARKS = b" \t\r\n" + codecs.BOM_UTF8
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

MAX_PARSED_BYTES = 1 << 31
"""The size limit of a file that is parsed whole, which is also that of protocol buffers."""
MAX_OPS = 1_000_000
"""The most ops in a model's file. Each takes about 3 kB as IR."""


def at_home(path: PathLike) -> str:
    """With `~` as the home folder, which a shell leaves alone in `--inputs x=~/x.npy`."""
    if not isinstance(path, str | os.PathLike):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"expected a path, not {type(path).__name__}")
    return os.path.expanduser(path)  # noqa: PTH111  # `Path` would tidy the rest of the name.


def check_nodes(count: int, limit: int, unit: str = "nodes") -> None:
    if count > limit:
        raise DescantError(f"it has over {limit:,} {unit}, which is the limit")


@contextmanager
def within_resources() -> Generator[None]:
    """Report input that exhausts the stack or the memory as bad input."""
    try:
        yield
    except RecursionError:
        raise DescantError("it is nested too deeply") from None
    except MemoryError:
        raise DescantError("there is not enough memory for what it holds or declares") from None


def _check_start(start: bytes) -> None:
    if not start:
        raise DescantError("the file is empty")
    if start.startswith(_UTF16_MARKS):
        start = start.decode("utf-16", "replace").encode()
    for prefix, what in _IMPOSTORS.items():
        if start.lstrip(_BLANKS_AND_MARKS).lower().startswith(prefix):
            raise DescantError(f"this is {what}")


@contextmanager
def reading(
    path: PathLike, most_bytes: int | None = MAX_PARSED_BYTES
) -> Generator[io.BufferedReader]:
    """Open a file that is neither empty nor too long. Errors raised inside name it."""
    with blaming(path), within_resources():
        try:
            with Path(at_home(path)).open("rb") as stream:
                _check_start(stream.peek())
                size = os.fstat(stream.fileno()).st_size
                if most_bytes is not None and size > most_bytes:
                    raise DescantError(f"it has {size:,} bytes, over the limit of {most_bytes:,}")
                yield stream
        except OSError as error:
            raise DescantError(f"cannot read it: {error.strerror or error}") from None


@contextmanager
def reading_text(path: PathLike, most_bytes: int | None = MAX_PARSED_BYTES) -> Generator[TextIO]:
    with reading(path, most_bytes) as stream, as_text(stream) as text:
        yield text


@contextmanager
def as_text(stream: io.BufferedReader) -> Generator[TextIO]:
    """Decode UTF-8, or UTF-16 with a byte-order mark, as PowerShell redirects it."""
    wide = stream.peek(2).startswith(_UTF16_MARKS)
    try:
        with io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig") as text:
            yield text
    except UnicodeError:
        raise DescantError("this is not a text file in UTF-8 or UTF-16") from None


def draft_beside(target: Path) -> Path:
    return target.with_name(f".descant-{secrets.token_hex(6)}.tmp")


@contextmanager
def writing(path: PathLike) -> Generator[IO[bytes]]:
    """Write beside the path and rename on success, so that a failure leaves the old file whole."""
    path = at_home(path)
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device must be written through, not replaced.
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(path).resolve()
        draft = draft_beside(target)
        try:
            with draft.open("xb") as stream:
                yield stream
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        with blaming(path):
            raise DescantError(f"cannot write it: {error.strerror or error}") from None


def read_json_file(path: PathLike) -> Any:
    import orjson

    with reading_text(path) as stream:
        try:
            return orjson.loads(stream.read())
        except orjson.JSONDecodeError as error:
            raise json_fault(error) from None


def json_fault(error: JSONDecodeError, lines_before: int = 0) -> DescantError:
    line = lines_before + error.lineno
    return DescantError(f"line {line}: the JSON is cut short or damaged ({error.msg})")


def digest_of(*parts: bytes) -> str:
    """A digest by which one file can check the contents of a companion file."""
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in parts)).hexdigest()[
        :32
    ]
