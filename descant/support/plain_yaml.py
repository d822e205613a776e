"""YAML as strings, lists and dicts, within limits.

PyYAML's loaders keep 400 bytes for each number, and bound neither aliases nor, with some builds of
libyaml, the C stack. So the values are put together here, from the events of its parser.
"""

from typing import Any, NamedTuple

import yaml

from descant.support.errors import DescantError

_MOST_LEVELS = 100
_MOST_ALIASED_VALUES = 20_000_000


class _Collection(NamedTuple):
    anchor: str | None
    values_before: int
    items: list[Any]


def read_documents(text: str) -> list[Any]:
    """Raises `yaml.YAMLError` for text that is not YAML."""
    unfinished = [_Collection(None, 0, [])]
    anchors: dict[str | None, tuple[Any, int]] = {}
    values, most_values = 0, len(text) + _MOST_ALIASED_VALUES
    parse: Any = yaml.parse  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
    for event in parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            if len(unfinished) > _MOST_LEVELS:
                raise DescantError(f"it is nested too deeply: over {_MOST_LEVELS} levels")
            unfinished.append(_Collection(event.anchor, values, []))
            continue
        if isinstance(event, yaml.ScalarEvent):
            value, size = anchors[event.anchor] = event.value, 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, items = unfinished.pop()
            value = _mapping(items) if isinstance(event, yaml.MappingEndEvent) else items
            anchors[anchor], size = (value, values - before + 1), 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise DescantError(f"the alias {event.anchor!r} is not defined before its use")
            value, size = anchors[event.anchor]
        else:
            continue
        if (values := values + size) > most_values:
            raise DescantError(f"its aliases expand to over {_MOST_ALIASED_VALUES:,} values")
        unfinished[-1].items.append(value)
    return unfinished[0].items


def _mapping(items: list[Any]) -> dict[str, Any]:
    if not all(isinstance(key, str) for key in items[::2]):
        raise DescantError("it has a list or a mapping as a key")
    return dict(zip(items[::2], items[1::2], strict=True))
