"""Sequences and optionals at a model's ports. In the IR, each of their tensors is a port.

The items of a sequence `x` are `x[0]`, `x[1]` and so on. An empty one is `x[]`, an empty tensor,
and an empty optional has no port.
"""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Any


def item_names(name: str, known: Mapping[str, Any]) -> list[str]:
    """The names of the ports among `known` that stand for the port `name`."""
    items = takewhile(known.__contains__, (f"{name}[{n}]" for n in count()))
    return [each for each in (name, f"{name}[]") if each in known] or [*items]


def flattened(name: str, value: Any, empty: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        yield from (
            ((f"{name}[{n}]", x) for n, x in enumerate(value)) if value else [(f"{name}[]", empty)]
        )
    elif value is not None:
        yield name, value


def gathered(name: str, flat: Mapping[str, Any]) -> Any:
    if name in flat or not (names := item_names(name, flat)):
        return flat.get(name)
    return [flat[each] for each in names if each != f"{name}[]"]
