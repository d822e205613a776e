"""A run of training at one step, as a `.safetensors` file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from descant.passes.analysis.fingerprint import Fingerprint
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, check_version
from descant.support.files import PathLike, digest_of, writing
from descant.support.safetensors_file import encode_safetensors, read_safetensors

VERSION = 2
_KEY = "descant.checkpoint"


def _digest(state: Mapping[str, Array]) -> str:
    return digest_of(*(state[name].tobytes() for name in sorted(state)))


@dataclass(frozen=True)
class Checkpoint:
    step: int
    """How many steps have been run."""
    state: Mapping[str, Array]
    settings: Mapping[str, Any]
    """All else that decides what the next steps do."""
    fingerprint: Fingerprint | None = None
    """Of the model without the weights that are trained. Version 1 has none."""

    def save(self, path: PathLike) -> None:
        header = {
            "version": VERSION,
            "step": self.step,
            "settings": self.settings,
            "digest": _digest(self.state),
            "fingerprint": self.fingerprint and self.fingerprint.as_json(),
        }
        with writing(path) as stream:
            stream.write(encode_safetensors(self.state, {_KEY: json.dumps(header)}))

    @staticmethod
    def read(path: PathLike) -> Checkpoint:
        arrays, metadata = read_safetensors(path)
        with blaming(path):
            if _KEY not in metadata:
                raise DescantError("this is not a checkpoint of `descant train`")
            try:
                header = json.loads(metadata[_KEY])
                check_version(header["version"], VERSION, "the checkpoint format")
                step, settings = header["step"], dict(header["settings"])
                if type(step) is not int or not 0 <= step < 2**48:
                    raise ValueError
                stored = None if header["version"] == 1 else header["fingerprint"]
                fingerprint = None if stored is None else Fingerprint.from_json(stored)
            except (ValueError, KeyError, TypeError, RecursionError):
                raise DescantError("the checkpoint's header is damaged") from None
            if header.get("digest", found := _digest(arrays)) != found:
                raise DescantError("the checkpoint's arrays are damaged")
        state = {name: array.copy() for name, array in arrays.items()}
        return Checkpoint(step, state, settings, fingerprint)
