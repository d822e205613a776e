"""Plain tables for a terminal."""

from collections.abc import Iterable, Sequence


def tabulate(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[*header], *([*map(str, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
