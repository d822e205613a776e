"""Finding the user's line on the call stack."""

import os
import sys
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def first_outside(*packages: str) -> tuple[FrameType, int]:
    """The first frame outside these packages of Descant, or outside all, and its stack level."""
    folders = tuple(f"{_PACKAGE}{name}{os.sep}" for name in packages) or _PACKAGE
    frame, level = sys._getframe(1), 1  # pyright: ignore[reportPrivateUsage]
    while frame.f_back is not None and frame.f_code.co_filename.startswith(folders):
        frame, level = frame.f_back, level + 1
    return frame, level
