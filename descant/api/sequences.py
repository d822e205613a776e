"""Calling a model whose inputs or outputs are ONNX's sequences and optionals: lists and None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from descant.api.model import Model
from descant.backends.executable import Executable
from descant.frontends.containers import flattened, gathered, item_names
from descant.ir.signature import Port


def has_containers(model: Model) -> bool:
    return any(port.container for port in (*model.declared, *model.declared_outputs))


def as_tensors(ports: Sequence[Port], given: Mapping[str, Any]) -> dict[str, Any]:
    kinds, flat = {port.name: port for port in ports if port.container}, dict[str, Any]()
    for name, value in given.items():
        if (port := kinds.get(name)) is not None and (
            value is None or "sequence" in str(port.container)
        ):
            items = None if value is None else [*value] if np.iterable(value) else value
            flat.update(flattened(name, items, np.empty(0, port.dtype)))
        else:
            flat[name] = value
    return flat


class NestedExecutable(Executable):
    """The back end sees only the tensors."""

    model: Model

    def __call__(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
        is_dict = isinstance(inputs, Mapping)
        flat = super().__call__(as_tensors(self.model.declared, inputs) if is_dict else inputs)
        names = [port.name for port in self.model.declared_outputs]
        taken = {item for name in names for item in item_names(name, flat)}
        rest = {name: x for name, x in flat.items() if name not in taken}
        return {name: gathered(name, flat) for name in names} | rest
