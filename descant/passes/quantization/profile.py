"""What a model's tensors held on sample data, and the files that keep it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from descant.passes.analysis.fingerprint import Fingerprint
from descant.passes.quantization.glow_profile import from_yaml, to_yaml
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.profile_keys import glow_name
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, check_version, counted
from descant.support.files import PathLike, reading_text, writing

VERSION = 2


@dataclass(frozen=True)
class Profile:
    """The range and histogram of each tensor of a model."""

    tensors: Mapping[str, Histogram]
    fingerprint: Fingerprint | str | None = None
    """Version 1 has only the model's outline, and a profile that Glow wrote has nothing."""
    glow_keys: Mapping[str, str] = field(default_factory=dict[str, str])
    version: int = VERSION
    """Decides what its keys mean, so an old profile is saved in its own version again."""

    def has_input(self, name: str) -> bool:
        return name in self.tensors or f"{glow_name(name)}:0" in self.tensors

    def save(self, path: PathLike) -> None:
        """Write `.json`, or Glow's `.yaml`."""
        with blaming(path):
            is_yaml = _is_yaml(path)
        stored = _as_json(self)
        text = to_yaml(stored).encode() if is_yaml else orjson.dumps(stored) + b"\n"
        with writing(path) as stream:
            stream.write(text)

    def __repr__(self) -> str:
        return f"<Profile of {counted(len(self.tensors), 'tensor')}>"


def read_profile(path: PathLike) -> Profile:
    with reading_text(path) as stream:
        parse, text = from_yaml if _is_yaml(path) else orjson.loads, stream.read()
        try:
            return _from_json(parse(text))
        except KeyError as error:
            cause = f"the key {error} is missing"
        except orjson.JSONDecodeError as error:
            cause = f"the JSON is damaged at line {error.lineno}"
        except (AttributeError, OverflowError, RecursionError, TypeError, ValueError):
            cause = "a part is missing, or of the wrong kind"
        raise DescantError(f"this is not a whole profile: {cause}")


def _is_yaml(path: PathLike) -> bool:
    if (suffix := Path(path).suffix.lower()) not in (".json", ".yaml", ".yml"):
        raise DescantError("a profile's name must end in .json, or in .yaml for Glow's format")
    return suffix != ".json"


def _as_json(profile: Profile) -> dict[str, Any]:
    tensors = {
        name: {
            "min": each.low,
            "max": each.high,
            "glow_key": profile.glow_keys.get(name, name),
            "histogram": [int(n) if n.is_integer() else n for n in each.counts.tolist()],
            "channels": {str(axis): x.tolist() for axis, x in each.channels.items()},
        }
        for name, each in profile.tensors.items()
    }
    recorded = profile.fingerprint
    fingerprint = recorded.as_json() if isinstance(recorded, Fingerprint) else recorded
    return {"descant_profile": profile.version, "fingerprint": fingerprint, "tensors": tensors}


def _from_json(stored: Any) -> Profile:
    check_version(version := stored["descant_profile"], VERSION, "Descant's profile")
    entries = stored["tensors"].items()
    tensors = {name: _histogram(name, e) for name, e in entries}
    if (fingerprint := stored["fingerprint"]) is not None:
        fingerprint = str(fingerprint) if version == 1 else Fingerprint.from_json(fingerprint)
    return Profile(tensors, fingerprint, {name: str(e["glow_key"]) for name, e in entries}, version)


def _numbers(stored: Any) -> Array:
    return np.array([float(each) for each in stored])


def _histogram(name: object, entry: Any) -> Histogram:
    low, high, counts = entry["min"], entry["max"], entry["histogram"]
    try:
        channels = {int(axis): _numbers(x) for axis, x in entry.get("channels", {}).items()}
        found = Histogram(float(low), float(high), _numbers(counts), channels)
    except (TypeError, ValueError):
        raise DescantError(f"the entry for {name!r} holds something other than numbers") from None
    if not (isinstance(name, str) and isinstance(counts, list)):
        raise TypeError
    if not -np.inf < found.low <= found.high < np.inf:
        raise DescantError(f"the range of {name!r}, from {low} to {high}, is not a finite range")
    if not (np.isfinite(found.counts) & (found.counts >= 0)).all():
        raise DescantError(f"the histogram of {name!r} holds something other than counts")
    if not all(((x >= 0) & (x <= found.magnitude)).all() for x in channels.values()):
        raise DescantError(f"a channel of {name!r} lies outside that tensor's range")
    return found
