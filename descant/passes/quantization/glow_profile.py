"""Translating a profile between our JSON and Glow's YAML.

Glow ignores the version of its tools, so that field carries what its format has no place for. In
version 1 that is the model's outline. From version 2 it is a JSON object with the version, the
fingerprint, and our key for each of Glow's.
"""

import json
from typing import Any

from descant.support.errors import DescantError

_SIGNATURE = "descant "


def to_yaml(stored: dict[str, Any]) -> str:
    import yaml

    entries = [
        {
            "NodeOutputName": x["glow_key"],
            "Min": x["min"],
            "Max": x["max"],
            "Histogram": x["histogram"],
        }
        for x in stored["tensors"].values()
    ]
    documents = {"GlowToolsVersion": _header(stored)}, {"GraphPreLowerHash": 0}, entries
    return yaml.dump_all(
        documents,
        Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper),
        explicit_start=True,
        explicit_end=True,
        default_flow_style=None,
        sort_keys=False,
        allow_unicode=True,
        width=1 << 30,
    )


def _header(stored: dict[str, Any]) -> str:
    version, fingerprint = stored["descant_profile"], stored["fingerprint"]
    if version == 1:
        return f"{_SIGNATURE}{fingerprint}" if fingerprint else ""
    # Models of different shapes can number their tensors differently, so Glow's keys may repeat.
    keys: dict[str, list[str]] = {}
    for name, each in stored["tensors"].items():
        keys.setdefault(each["glow_key"], []).append(name)
    header = {"descant_profile": version, "fingerprint": fingerprint, "keys": keys}
    return _SIGNATURE + json.dumps(header, separators=(",", ":"))


def from_yaml(text: str) -> dict[str, Any]:
    import yaml

    from descant.support.plain_yaml import read_documents

    try:
        head, _, entries = read_documents(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise DescantError(f"this is not a whole profile: the YAML is damaged{place}") from None
    _, is_ours, header = head["GlowToolsVersion"].partition(_SIGNATURE)
    stored: dict[str, Any] = (
        json.loads(header)
        if header.startswith("{")
        else {"descant_profile": 1, "fingerprint": header if is_ours else None}
    )
    keys, tensors = stored.pop("keys", {}), dict[Any, Any]()
    for entry in entries or ():
        key = entry["NodeOutputName"]
        bounds = {"min": entry["Min"], "max": entry["Max"], "histogram": entry["Histogram"]}
        tensors.setdefault(keys[key].pop(0) if keys.get(key) else key, bounds | {"glow_key": key})
    return stored | {"tensors": tensors}
