"""Parsing protocol buffers, which take many times their size once parsed."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError

from descant.support.files import check_nodes

_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def parse(message_class: Any, data: bytes, nodes: Sequence[int] = (), most_nodes: int = 0) -> Any:
    """The message, or None if it is damaged.

    `nodes` are the field numbers that lead to a list of nodes, which is counted first.
    """
    try:
        if nodes and len(data) > most_nodes:
            found = islice(_fields(data, 0, len(data), nodes), most_nodes + 1)
            check_nodes(sum(1 for _ in found), most_nodes)
        return message_class.FromString(data)
    except DecodeError as error:
        if "alloc" in str(error):
            raise MemoryError from None
        if "MaxDepth" in str(error):
            raise RecursionError from None
        return None


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = shift = 0
    for byte in data[start : start + 10]:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number, start + shift // 7
    raise DecodeError


def _fields(data: bytes, position: int, end: int, path: Sequence[int]) -> Iterator[None]:
    """Yield once for each message at the end of the path."""
    wanted, inner = path[0] << 3 | _WITH_LENGTH, path[1:]
    while position < end:
        key, position = _varint(data, position)
        if (kind := key & 7) == _WITH_LENGTH:
            length, start = _varint(data, position)
            position = start + length
            if key == wanted:
                yield from _fields(data, start, position, inner) if inner else (None,)
        elif kind == _VARINT:
            _, position = _varint(data, position)
        elif kind in _FIXED_BYTES and key >> 3:
            position += _FIXED_BYTES[kind]
        else:
            return
