"""Writing a folder of files as one output."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, at_home, draft_beside

_AT_FDCWD = -100
_SWAP = 2
"""Linux's RENAME_EXCHANGE, and macOS's RENAME_SWAP."""


def make_folder(path: PathLike) -> Path:
    with blaming(path):
        try:
            Path(path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DescantError(f"cannot make the folder: {error.strerror or error}") from None
    return Path(path)


@contextmanager
def writing_folder(path: PathLike) -> Generator[Path]:
    """Fill a new folder, and then put it in place of the old one. Other files there are kept."""
    target = Path(at_home(path)).resolve()
    make_folder(target.parent)
    draft = draft_beside(target)
    with blaming(path):
        if target.exists() and not target.is_dir():
            raise DescantError("it must be a folder")
        try:
            draft.mkdir()
            yield draft
            _put_in_place(draft, target)
        except OSError as error:
            raise DescantError(f"cannot write it: {error.strerror or error}") from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _put_in_place(draft: Path, target: Path) -> None:
    if not target.exists():
        draft.rename(target)
    elif _is_earlier_output(target, draft):
        for name in _files_in(target) - _files_in(draft):
            make_folder((draft / name).parent)
            shutil.copy2(target / name, draft / name, follow_symlinks=False)
        shutil.copymode(target, draft)
        _swap(draft, target)
    else:
        for name in sorted(_files_in(draft)):
            make_folder((target / name).parent)
            (draft / name).replace(target / name)


def _is_earlier_output(folder: Path, draft: Path) -> bool:
    """Whether the folder looks like an earlier output. Any other is the user's, and must stay."""
    old, new = ({each.name for each in parent.iterdir()} for parent in (folder, draft))
    has_only_files_besides = all((folder / name).is_file() for name in old - new)
    is_mostly_ours = 2 * len(old & new) >= len(old)
    return is_mostly_ours and has_only_files_besides and not Path.cwd().is_relative_to(folder)


def _files_in(folder: Path) -> set[Path]:
    found = (each for each in folder.rglob("*") if each.is_symlink() or each.is_file())
    return {each.relative_to(folder) for each in found}


def _swap(first: Path, second: Path) -> None:
    if not _swap_atomically(os.fsencode(first), os.fsencode(second)):
        aside = second.rename(draft_beside(second))
        try:
            first.rename(second)
        finally:
            aside.rename(first if second.exists() else second)


def _swap_atomically(first: bytes, second: bytes) -> bool:
    """Python has no call for this. False where the system or the disk cannot do it."""
    library = None if sys.platform == "win32" else ctypes.CDLL(None)
    if rename := getattr(library, "renameat2", None):
        return rename(_AT_FDCWD, first, _AT_FDCWD, second, _SWAP) == 0
    if rename := getattr(library, "renamex_np", None):
        return rename(first, second, _SWAP) == 0
    return False


@contextmanager
def writing_any(path: PathLike) -> Generator[Path]:
    """Yield a temporary path for a file or a folder.

    It is moved into place last, after any files that are written beside it.
    """
    target = Path(path).resolve()
    # A pipe or a device is written through, and has no folder to draft in.
    is_stream = Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())
    scratch = draft_beside(Path(tempfile.gettempdir(), target.name) if is_stream else target)
    try:
        scratch.mkdir()
        yield scratch / target.name
        for draft in sorted(scratch.iterdir(), key=lambda each: each.name == target.name):
            place = Path(path) if is_stream else target.with_name(draft.name)
            if draft.is_dir() and place.exists() and not place.is_dir():
                raise NotADirectoryError("it must be a folder")
            if draft.is_dir():
                _put_in_place(draft, place)
            elif place.is_file() or not place.exists():
                if place.exists():
                    shutil.copymode(place, draft)
                draft.replace(place)
            else:
                with place.open("wb") as stream, draft.open("rb") as source:
                    shutil.copyfileobj(source, stream)
    except OSError as error:
        with blaming(path):
            raise DescantError(f"cannot write it: {error.strerror or error}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
