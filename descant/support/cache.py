"""Generated code that is kept on disk between runs."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from descant.support.errors import DescantError
from descant.support.files import writing

_FORMAT = b"descant-cpu-1\n"
_CACHE_BYTES = 256 << 20


def cache_folder() -> Path | None:
    if (chosen := os.environ.get("DESCANT_CACHE")) is not None:
        return Path(chosen) if chosen else None
    return user_cache_path("descant", appauthor=False)


def _seal(key: str, code: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(key.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    """The entry, if it is whole, and was written by this user."""
    with suppress(OSError):
        if sys.platform != "win32" and path.stat().st_uid != os.geteuid():
            return None
        entry, start = path.read_bytes(), len(_seal("", b""))
        if entry[:start] == _seal(path.stem, entry[start:]):
            with suppress(OSError):
                path.touch()
            return entry[start:]
    return None


def _write(path: Path, code: bytes) -> None:
    """A cache that cannot be written only costs time. The least recently used entries go."""
    with suppress(OSError, DescantError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with writing(path) as stream:
            stream.write(_seal(path.stem, code) + code)
        entries, total = {each: each.stat() for each in path.parent.glob("*.descant-code")}, 0
        for each, status in sorted(entries.items(), key=lambda entry: -entry[1].st_mtime):
            if (total := total + status.st_size) > _CACHE_BYTES:
                each.unlink()


def _path_of(source: str) -> Path | None:
    key, folder = hashlib.sha256(source.encode()).hexdigest(), cache_folder()
    return None if folder is None else folder / f"{key}.descant-code"


def cached(source: str) -> bytes | None:
    """What was stored for this source, which must hold all that the code depends on."""
    return None if (path := _path_of(source)) is None else _read(path)


def store(source: str, code: bytes) -> None:
    if (path := _path_of(source)) is not None:
        _write(path, code)
