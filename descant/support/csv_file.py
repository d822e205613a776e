"""A table of numbers in a CSV file, as people and spreadsheets save it."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from descant.support.arrays import Array
from descant.support.errors import DescantError, counted, warn
from descant.support.files import reading_text

_SEPARATORS = "\t;|, "
_LINES_SAMPLED = 30
_WORDS = {"true": "1", "false": "0"}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def _rows(lines: Sequence[str], separator: str) -> list[tuple[int, list[str]]]:
    """Those that hold anything, with the numbers of their lines."""
    trimmed = (line.strip() for line in lines) if separator == " " else lines
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, row) for line, row in rows if any(row) and row[0][:2].strip() != "#"]


def _number(cell: str) -> int | float | None:
    text = _WORDS.get(cell.lower(), cell).replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        return int(text) if text.lstrip("+-").isdecimal() and len(text) < 19 else float(text)
    except ValueError:
        return None


def _separator(lines: Sequence[str]) -> str:
    """The first that cuts the last lines into the most rows of several numbers."""
    sample = [*islice(filter(str.strip, reversed(lines)), _LINES_SAMPLED)]

    def fit(separator: str) -> int:
        rows = (row for _, row in _rows(sample, separator))
        return sum(len(row) > 1 and any(_number(x) is not None for x in row) for row in rows)

    return max(_SEPARATORS, key=fit) if any(map(fit, _SEPARATORS)) else ","


def read_table(path: Path) -> tuple[list[str], list[Array]]:
    """The header, which may be empty, and the columns. Titles above the header are left out."""
    with reading_text(path) as stream:
        lines = stream.readlines()
        try:
            rows = _rows(lines, _separator(lines))
        except csv.Error as error:
            raise DescantError(f"this is not a CSV table ({error})") from None
        numeric = (n for n, (_, row) in enumerate(rows) if any(_number(x) is not None for x in row))
        if (first := next(numeric, None)) is None:
            raise DescantError("it has no row of numbers")
        body = rows[first:]
        used = sorted({n for _, row in body for n, cell in enumerate(row) if cell})
        above = rows[first - 1][1] if first else []
        names = [above[n] if n < len(above) else "" for n in used]
        header = names if all(names[1:]) and any(names) else []
        if not header and len(used) > 2 and body[0][1] == [*map(str, range(len(used)))]:
            warn(f"{path}: the first row is read as data; if it numbers the columns, remove it")
        # pandas writes the numbers of the rows in a column without a name.
        used, header = (used[1:], header[1:]) if header and not header[0] else (used, header)
        commas = [(line, cell) for line, row in body for cell in row if "," in cell]
        if commas and (
            all(_GROUPED.fullmatch(cell) for _, cell in commas)
            or any("." in cell for _, row in body for cell in row)
        ):
            line, cell = commas[0]
            raise DescantError(
                f"line {line}: {cell!r} could be decimals or thousands; write it without a comma"
            )
        return header, [np.array([_cell(line, row, n) for line, row in body]) for n in used]


def _cell(line: int, row: Sequence[str], column: int) -> int | float:
    if column >= len(row):
        raise DescantError(f"line {line} has only {counted(len(row), 'column')}")
    if (number := _number(row[column])) is None:
        cause = (
            f"{row[column]!r:.40} is not a number"
            if row[column]
            else "it is empty; write nan for a missing value"
        )
        raise DescantError(f"line {line}, column {column + 1}: {cause}")
    return number
