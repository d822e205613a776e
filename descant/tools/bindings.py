"""`--shape` and `--size`, as both commands take them."""

import re
from collections.abc import Iterable

from descant.support.arrays import Shape
from descant.support.errors import DescantError


def parse_shapes(given: Iterable[str]) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for text in given:
        if not (match := re.fullmatch(r"(.+)=((?:[0-9]+[x,])*[0-9]+)?", text)):
            raise DescantError(f"--shape {text!r} is not like x=8x784")
        shapes[match[1]] = tuple(map(int, re.findall("[0-9]+", match[2] or "")))
    return shapes


def parse_sizes(given: Iterable[str]) -> dict[str, float]:
    sizes: dict[str, float] = {}
    for text in given:
        name, _, number = text.rpartition("=")
        try:
            sizes[name] = float(number if name else "")
        except ValueError:
            raise DescantError(f"--size {text!r} is not like m=784") from None
    return sizes
