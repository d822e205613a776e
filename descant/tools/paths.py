"""Types for a command's files. They keep an output from taking the place of an input."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from descant.support.files import at_home
from descant.support.tensor_files import split_argument

_KEY = "descant.paths"


class _Named(click.Path):
    """Readers and writers report what else is wrong with a path, in their own words."""

    def __init__(self, *, writes: bool, inside: Sequence[str] = (), is_model: bool = False):
        super().__init__(readable=False)
        self.writes, self.inside, self.is_model = writes, inside, is_model

    def files(self, value: str) -> list[Path]:
        return [Path(value, name) for name in self.inside] or [Path(value)]

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        value = at_home(value)
        named: list[tuple[Path, _Named]] = ctx.meta.setdefault(_KEY, []) if ctx else []
        for file in self.files(value):
            for other, kind in named:
                is_rewrite = self.is_model and kind.is_model and file.suffix.lower() == ".mlir"
                if (self.writes or kind.writes) and not is_rewrite and _is_same(file, other):
                    uses = (
                        "two outputs" if self.writes and kind.writes else "an input and an output"
                    )
                    raise click.UsageError(f"{file} is given as {uses}; choose another name", ctx)
            named.append((file, self))
        return value


class _Tensors(_Named):
    def files(self, value: str) -> list[Path]:
        return [split_argument(value)[1]]


def _is_same(first: Path, second: Path) -> bool:
    try:
        if first.exists() and second.exists():
            return first.is_file() and first.samefile(second)
        return first.resolve() == second.resolve()
    except (OSError, RuntimeError, ValueError):
        return False


INPUT = _Named(writes=False)
TENSORS = _Tensors(writes=False)
PROGRAM = _Named(writes=False, inside=("program.json", "memory.json", "dfg.json", "design.json"))
MODEL = _Named(writes=False, is_model=True)
OUTPUT = _Named(writes=True)
NEW_MODEL = _Named(writes=True, is_model=True)
"""IR may be rewritten in place, as by any opt tool."""
NEW_PROGRAM = _Named(writes=True, inside=PROGRAM.inside)
