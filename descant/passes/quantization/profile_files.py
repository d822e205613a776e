"""Profiles as our JSON, and as Glow's YAML."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.profile import Profile
from descant.support.errors import DescantError, blaming, check_version
from descant.support.files import PathLike, reading_text, writing

VERSION = 1
_SIGNATURE = "descant "
"""Glow ignores its tools' version, so that field carries our fingerprint."""


def _is_yaml(path: PathLike) -> bool:
    if (suffix := Path(path).suffix.lower()) not in (".json", ".yaml", ".yml"):
        raise DescantError("a profile's name must end in .json, or in .yaml for Glow's format")
    return suffix != ".json"


def write_profile(profile: Profile, path: PathLike) -> None:
    with blaming(path):
        text = _as_yaml(profile) if _is_yaml(path) else _as_json(profile)
    with writing(path) as stream:
        stream.write(text)


def _counts(histogram: Histogram) -> list[float]:
    return [int(count) if count.is_integer() else count for count in histogram.counts.tolist()]


def _as_json(profile: Profile) -> bytes:
    tensors = {
        name: {
            "min": each.low,
            "max": each.high,
            "glow_key": profile.glow_keys.get(name, name),
            "histogram": _counts(each),
        }
        for name, each in profile.tensors.items()
    }
    whole = {"descant_profile": VERSION, "fingerprint": profile.fingerprint, "tensors": tensors}
    return orjson.dumps(whole, option=orjson.OPT_APPEND_NEWLINE)


def _exactly(number: float) -> str:
    text = f"{Decimal(number):f}"
    return text if "." in text else f"{text}.0"


def _as_yaml(profile: Profile) -> bytes:
    version = f"{_SIGNATURE}{profile.fingerprint}" if profile.fingerprint else ""
    entries = "".join(
        f"- NodeOutputName: {_quoted(profile.glow_keys.get(name, name))}\n"
        f"  Min: {_exactly(each.low)}\n  Max: {_exactly(each.high)}\n"
        f"  Histogram: {_counts(each)}\n"
        for name, each in profile.tensors.items()
    )
    documents = (
        f"GlowToolsVersion: {_quoted(version)}\n",
        "GraphPreLowerHash: 0x0\n",
        entries or "[]\n",
    )
    return "".join(f"---\n{document}...\n" for document in documents).encode()


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _histogram(name: object, low: Any, high: Any, counts: Any) -> Histogram:
    try:
        found = Histogram(float(low), float(high), np.array([float(count) for count in counts]))
    except (TypeError, ValueError):
        raise DescantError(f"the entry for {name!r} holds something other than numbers") from None
    if not (isinstance(name, str) and isinstance(counts, list)):
        raise TypeError
    if not -np.inf < found.low <= found.high < np.inf:
        raise DescantError(f"the range of {name!r}, from {low} to {high}, is not a finite range")
    if not (np.isfinite(found.counts) & (found.counts >= 0)).all():
        raise DescantError(f"the histogram of {name!r} holds something other than counts")
    return found


def read_profile(path: PathLike) -> Profile:
    with reading_text(path) as stream:
        parse, text = _from_yaml if _is_yaml(path) else _from_json, stream.read()
        try:
            return parse(text)
        except KeyError as error:
            cause = f"the key {error} is missing"
        except orjson.JSONDecodeError as error:
            cause = f"the JSON is damaged at line {error.lineno}"
        except (AttributeError, OverflowError, RecursionError, TypeError, ValueError):
            cause = "a part is missing, or of the wrong kind"
        raise DescantError(f"this is not a whole profile: {cause}")


def _from_json(text: str) -> Profile:
    whole = orjson.loads(text)
    check_version(whole["descant_profile"], VERSION, "Descant's profile")
    entries = whole["tensors"].items()
    tensors = {name: _histogram(name, e["min"], e["max"], e["histogram"]) for name, e in entries}
    return Profile(tensors, whole["fingerprint"], {name: str(e["glow_key"]) for name, e in entries})


def _from_yaml(text: str) -> Profile:
    import yaml

    from descant.support.plain_yaml import read_documents

    try:
        head, _, entries = read_documents(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise DescantError(f"this is not a whole profile: the YAML is damaged{place}") from None
    tensors: dict[str, Histogram] = {}
    for entry in entries or ():
        name = entry["NodeOutputName"]
        tensors.setdefault(name, _histogram(name, entry["Min"], entry["Max"], entry["Histogram"]))
    version: str = head["GlowToolsVersion"]
    return Profile(tensors, version.removeprefix(_SIGNATURE) if _SIGNATURE in version else None)
