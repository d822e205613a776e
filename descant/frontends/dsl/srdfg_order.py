"""Sorting the messages of an `.srdfg` file, so that each node follows those that it reads."""

from collections.abc import Iterable, Iterator
from typing import Any

from descant.frontends.dsl.srdfg_schema import DERIVED, Kind
from descant.support.ordering import topologically_sorted


def _names_in(attributes: Iterable[Any], untyped_is_node: bool) -> Iterator[bytes]:
    for attribute in attributes:
        if attribute.type in (Kind.NODE, Kind.NODES) or (untyped_is_node and not attribute.type):
            yield from filter(None, (attribute.s, *attribute.ss))
        parts = *attribute.dom.domains, *(entry.value for entry in attribute.mapping)
        yield from _names_in(parts, untyped_is_node)


def put_in_order(message: Any) -> tuple[set[bytes], set[bytes]]:
    """Returns the names that the node reads from outside, and those that are made inside it."""
    children = list(message.nodes)
    found = [put_in_order(child) for child in children]
    makers: dict[bytes, int] = {}
    for position, child in enumerate(children):
        makers.setdefault(child.name.encode(), position)
    for position, (_, inner) in enumerate(found):
        for name in inner:
            makers.setdefault(name, position)
    order = topologically_sorted(
        range(len(children)),
        lambda position: (makers[name] for name in found[position][0] if name in makers),
        lambda position: f"node {children[position].name!r}",
    )
    ranks = {id(children[position]): rank for rank, position in enumerate(order)}
    message.nodes.sort(key=lambda child: ranks[id(child)])

    kwargs = (entry.value for entry in message.kwargs if entry.key not in DERIVED)
    own = {*_names_in(message.args, True), *_names_in(kwargs, False)}
    outer = {name for reads, _ in found for name in reads if name not in makers}
    return own | outer, makers.keys() - own
