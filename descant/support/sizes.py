"""Amounts of memory, as people write them."""

import re

from descant.support.errors import DescantError

_PREFIXES = "KMGT"


def show_bytes(count: int) -> str:
    power = min((max(count, 1).bit_length() - 1) // 10, len(_PREFIXES))
    return f"{count / 1024**power:.4g} {_PREFIXES[power - 1]}iB" if power else f"{count} bytes"


def parse_bytes(amount: int | str) -> int:
    """A number of bytes, or text such as `32MiB` or `8 GB`."""
    match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]+)?) ?(?:([KMGT])(I?))?B?", str(amount).upper())
    if match is None:
        raise DescantError(f"{amount!r} is not an amount of memory, such as 32MiB")
    unit = (1024 if match[3] else 1000) ** (_PREFIXES.index(match[2]) + 1) if match[2] else 1
    return int(float(match[1]) * unit)
