"""Files of inputs, as a model's ports take them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from descant.api.model import Model
from descant.support.arrays import Array
from descant.support.errors import blaming
from descant.support.tensor_files import read_tensors


def _as_glow_spells(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def is_glows(argument: str) -> bool:
    return Path(argument).suffix.lower() == ".onnx"


def read_inputs(arguments: Sequence[str]) -> dict[str, Array]:
    """Our tensor files, and Glow's."""
    tensors = read_tensors(each for each in arguments if not is_glows(each))
    for path in map(Path, filter(is_glows, arguments)):
        from descant.frontends import glow
        from descant.frontends.onnx.protos import to_array

        with blaming(path):
            tensors |= {each.name: to_array(each, None) for each in glow.read_inputs(path)}
    return tensors


def fitted(
    tensors: Mapping[str, Array], model: Model, arguments: Sequence[str]
) -> dict[str, Array]:
    """Glow's files spell names their own way, hold the outputs too, and may end a list early."""
    if not any(map(is_glows, arguments)):
        return dict(tensors)
    ports = {
        key: port for port in model.declared for key in (_as_glow_spells(port.name), port.name)
    }
    outputs = {_as_glow_spells(port.name) for port in model.outputs}
    found: dict[str, Array] = {}
    for name, array in tensors.items():
        if (port := ports.get(name) or ports.get(_as_glow_spells(name))) is None:
            found |= {} if _as_glow_spells(name) in outputs else {name: array}
            continue
        is_fixed = (
            all(type(size) is int for size in port.shape) and array.ndim == len(port.shape) > 0
        )
        if is_fixed and array.shape[1:] == port.shape[1:] and len(array) < port.shape[0]:
            array = np.concatenate(
                [array, np.zeros((port.shape[0] - len(array), *array.shape[1:]), array.dtype)]
            )
        found[port.name] = array
    return found
