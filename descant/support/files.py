"""Reading files with clear errors, and writing them atomically."""

import codecs
import io
import os
import secrets
import shutil
import stat
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from descant.support.errors import DescantError, blaming

PathLike = str | os.PathLike[str]

# What a failed download leaves under a model's name.
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the file itself; run `git lfs pull`",
    b"<!doctype html": "an HTML page; download the raw file",
    b"<html": "an HTML page; download the raw file",
}


@contextmanager
def reading(path: PathLike) -> Generator[io.BufferedReader]:
    """Open a file that is not empty. Errors raised inside name it."""
    with blaming(path):
        try:
            with Path(path).open("rb") as stream:
                start = stream.peek(64)[:64]
                if not start:
                    raise DescantError("the file is empty")
                for prefix, what in _IMPOSTORS.items():
                    if start.lstrip().lower().startswith(prefix):
                        raise DescantError(f"this is {what}")
                yield stream
        except OSError as error:
            raise DescantError(f"cannot read it: {error.strerror or error}") from None


@contextmanager
def reading_text(path: PathLike) -> Generator[IO[str]]:
    """Open text in UTF-8, or in UTF-16 with a byte-order mark, as PowerShell redirects it."""
    with reading(path) as stream:
        wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        try:
            with io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig") as text:
                yield text
        except UnicodeError:
            raise DescantError("this is not a text file in UTF-8 or UTF-16") from None


@contextmanager
def writing(path: PathLike) -> Generator[IO[bytes]]:
    """Write beside the path and rename on success, so that a failure leaves the old file whole."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device must be written through, not replaced.
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(path).resolve()
        draft = target.with_name(f".descant-{secrets.token_hex(6)}.tmp")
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


def make_folder(path: PathLike) -> Path:
    with blaming(path):
        try:
            Path(path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DescantError(f"cannot make the folder: {error.strerror or error}") from None
    return Path(path)


@contextmanager
def writing_folder(path: PathLike) -> Generator[Path]:
    """Fill a new folder, and then put it in place of the old one.

    If the old one also holds other things it stays, and the finished files are renamed into it.
    """
    target = Path(path).resolve()
    draft = make_folder(target.parent) / f".descant-{secrets.token_hex(6)}.tmp"
    with blaming(path):
        if target.exists() and not target.is_dir():
            raise DescantError("it must be a folder")
        try:
            draft.mkdir()
            yield draft
            _replace_folder(draft, target)
        except OSError as error:
            raise DescantError(f"cannot write it: {error.strerror or error}") from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _replace_folder(draft: Path, target: Path) -> None:
    if not target.exists():
        draft.rename(target)
    elif {each.name for each in target.iterdir()} <= {
        each.name for each in draft.iterdir()
    } and target != Path.cwd():
        old = target.rename(draft.with_suffix(".old"))
        draft.rename(target)
        shutil.rmtree(old)
    else:
        for each in sorted(draft.rglob("*")):
            if each.is_file():
                each.replace(make_folder((target / each.relative_to(draft)).parent) / each.name)


def read_json_file(path: PathLike) -> Any:
    import orjson

    with reading_text(path) as stream:
        try:
            return orjson.loads(stream.read())
        except orjson.JSONDecodeError as error:
            raise DescantError(
                f"line {error.lineno}: the JSON is cut short or damaged ({error.msg})"
            ) from None
