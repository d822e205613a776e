"""Files of inputs, as a model's ports take them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path

import numpy as np

from descant.api.model import Model
from descant.ir.signature import Port, Role
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, listing
from descant.support.tensor_files import Columns, Unnamed, read_tensors, split_argument

_TARGET = "target"


class _FromGlow(str):
    """A tensor's name in an input file of Glow's.

    Such files mangle names, hold the outputs too, and may hold fewer rows than the input has.
    """


def _as_glow_spells(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


class InputFiles:
    """The tensors of some files, of which some may have no name yet."""

    def __init__(self, arguments: Sequence[str]):
        glows = [each for each in arguments if Path(each).suffix.lower() == ".onnx"]
        self._tensors = read_tensors((x for x in arguments if x not in glows), needs_names=False)
        for path in (split_argument(each)[1] for each in glows):
            from descant.frontends import glow
            from descant.frontends.onnx.protos import to_array

            with blaming(path):
                self._tensors |= {
                    _FromGlow(x.name): to_array(x, None) for x in glow.read_inputs(path)
                }

    @property
    def named(self) -> dict[str, Array]:
        """What is known without the model, from which a program may take its sizes."""
        return {name: x for name, x in self._tensors.items() if not isinstance(name, Unnamed)}

    def for_model(self, model: Model) -> dict[str, Array]:
        return self.for_ports(model.declared, model.outputs)

    def for_ports(self, ports: Sequence[Port], outputs: Sequence[Port] = ()) -> dict[str, Array]:
        """The tensors without a name are the inputs that are left, in order."""
        found: dict[str, Array] = {}
        unnamed: dict[str, Array] = {}
        for key, array in self._tensors.items():
            if isinstance(key, _FromGlow):
                found |= _from_glow(key, array, ports, outputs)
            elif isinstance(key, Columns):
                by_name, rest = _split_columns(key, array, ports)
                found |= by_name
                unnamed |= {key: rest} if rest.size else {}
            else:
                (unnamed if isinstance(key, Unnamed) else found)[key] = array
        left = [x for x in ports if x.name not in found and x.default is None and x.example is None]
        samples = [x for x in left if x.role is Role.INPUT and x.name != _TARGET]
        left = left if len(left) == len(unnamed) else samples
        if unnamed and len(left) != len(unnamed):
            first, names = next(iter(unnamed)), listing(port.name for port in left)
            raise DescantError(
                f"{first}: its tensor has no name, and the inputs that lack a value are {names}; "
                f"give it as NAME={first}"
            )
        for port, (key, array) in zip(left, unnamed.items(), strict=False):
            found[port.name] = _shaped(array, port) if isinstance(key, Columns) else array
        return found


def _shaped(rows: Array, port: Port | None) -> Array:
    """A row of a table is a sample, unless the whole table is just one."""
    shape = () if port is None else port.shape
    fixed = [size for size in shape if type(size) is int]
    if (
        port is not None
        and len(fixed) == len(shape)
        and prod(shape) == rows.size
        and len(rows) in (1, *shape[:1])
    ):
        return rows.reshape(shape)
    if all(type(size) is int for size in shape[1:]) and prod(shape[1:]) == rows.shape[1]:
        return rows.reshape(len(rows), *shape[1:])
    return rows[0] if len(shape) == len(rows) == 1 else rows


def _split_columns(
    key: Columns, table: Array, ports: Sequence[Port]
) -> tuple[dict[str, Array], Array]:
    """The inputs that the table names, and the columns that are left."""
    by_name: dict[str, Port | None] = {_TARGET: None} | {port.name: port for port in ports}
    if key.input is not None:
        return {key.input: _shaped(table, by_name.get(key.input))}, table[:0]
    spellings = {name.lower(): name for name in by_name} | {name: name for name in by_name}
    names = [spellings.get(title) or spellings.get(title.lower()) for title in key.header]
    # A column `x` beside `y` and `z` is just a feature of an input `x` that has several.
    wide = {x.name for x in ports if any(size != 1 for size in x.shape[1:])}
    taken = {n: name for n, name in enumerate(names) if name and name not in wide}
    found = {name: _shaped(table[:, [n]], by_name[name]) for n, name in taken.items()}
    return found, np.delete(table, [*taken], 1)


def _from_glow(
    name: str, array: Array, ports: Sequence[Port], outputs: Sequence[Port]
) -> Mapping[str, Array]:
    known = {key: port for port in ports for key in (_as_glow_spells(port.name), port.name)}
    if (port := known.get(name) or known.get(_as_glow_spells(name))) is None:
        return (
            {}
            if any(_as_glow_spells(x.name) == _as_glow_spells(name) for x in outputs)
            else {str(name): array}
        )
    is_fixed = all(type(size) is int for size in port.shape) and array.ndim == len(port.shape) > 0
    if is_fixed and array.shape[1:] == port.shape[1:] and len(array) < port.shape[0]:
        array = np.concatenate(
            [array, np.zeros((port.shape[0] - len(array), *array.shape[1:]), array.dtype)]
        )
    return {port.name: array}


class BatchFiles:
    """A batch for each file, read when it is needed. `NAME=FILE`s join until a name repeats."""

    def __init__(self, arguments: Iterable[str]):
        groups: list[dict[str | None, str]] = []
        for argument in arguments:
            name, last = split_argument(argument)[0], groups[-1] if groups else {}
            # `x.npy target=y.npy` is one batch too.
            is_whole = any(
                Path(x).suffix.lower() not in (".npy", ".csv", ".pb")
                for key, x in last.items()
                if key is None
            )
            if not groups or name is None or name in last or is_whole:
                groups.append({})
            groups[-1][name] = argument
        self.groups = [[*group.values()] for group in groups]
        self.model: Model | None = None

    def for_model(self, model: Model) -> "BatchFiles":
        self.model = model
        return self

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[dict[str, Array]]:
        assert self.model is not None
        return (InputFiles(group).for_model(self.model) for group in self.groups)
