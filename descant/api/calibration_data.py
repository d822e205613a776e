"""Sample data as users have it, cut into the pieces that a model takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from descant.api.model import Inputs, Model
from descant.backends.binding import as_array
from descant.ir.signature import Port
from descant.ir.sizes import size_at, symbols_in
from descant.ir.types import size_of
from descant.support.arrays import Array
from descant.support.errors import DescantError

_TARGET = "target"
_MOST_ELEMENTS = 1 << 21
"""The limit on the largest intermediate tensor that one piece of the data may produce."""
_ACTIVATIONS_FOR_EACH_INPUT = 16
_HEAD_BATCHES, _HEAD_ELEMENTS = 256, 1 << 22


def as_batches(given: object) -> Iterable[Inputs]:
    if given is None or isinstance(given, Mapping):
        return [] if given is None else [given]
    if not isinstance(given, Iterable):
        raise DescantError(f"the batches must be dicts of arrays, not {type(given).__name__}")
    return given


def with_head(batches: Iterable[Inputs]) -> tuple[list[Inputs], Iterable[Inputs]]:
    """The first few batches, and all of them again, although they may be readable only once."""
    rest, head, elements = iter(batches), list[Inputs](), 0
    for batch in rest:
        head.append(batch)
        arrays = batch.values() if isinstance(batch, Mapping) else ()  # pyright: ignore[reportUnnecessaryIsInstance]
        elements += sum(getattr(each, "size", 1) for each in arrays)
        if len(head) >= _HEAD_BATCHES or elements >= _HEAD_ELEMENTS:
            break
    return head, chain(head, rest) if rest is batches else batches


def _open_batch_size(model: Model, ports: Sequence[Port], arrays: Mapping[str, Array]) -> int:
    """How many samples to run at once."""
    batch = ports[0].shape[0]
    elements = max(arrays[port.name][0].size for port in ports) * _ACTIVATIONS_FOR_EACH_INPUT
    if model.has_general_form:
        general = model.general()
        given = (port for port in general.inputs if port.name in arrays)
        pairs = (
            x for port in given for x in zip(port.shape, arrays[port.name].shape, strict=False)
        )
        binding = {name: n for size, n in pairs if (name := getattr(size, "name", None))}
        batches = {port.shape[0] for port in general.inputs if port.name == ports[0].name}
        binding |= dict.fromkeys(symbols_in(batches), 1)
        sizes = {size_of(x) for op in general.module.walk() for x in op.results}
        known = (x for x in sizes if {*symbols_in(batches)} <= {*symbols_in([x])} <= binding.keys())
        elements = max((size_at(x, binding) for x in known), default=elements)
    is_kept_apart = all(not port.shape or type(port.shape[0]) is not int for port in model.outputs)
    is_one_axis = all(port.shape[0] == batch or not isinstance(batch, str) for port in ports)
    return max(_MOST_ELEMENTS // max(elements, 1), 1) if is_kept_apart and is_one_axis else 0


def pieces(model: Model, batch: Inputs) -> Iterator[Inputs]:
    """Cut data along its first axis: to the model's batch size, or else to bound the memory."""
    if not isinstance(batch, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"a batch is a dict of arrays by name, not {type(batch).__name__}")
    ports = {port.name: port for port in (*model.declared, *model.inputs)}
    arrays = {k: as_array(k, x) for k, x in batch.items() if k in ports or k != _TARGET}
    given = [ports[name] for name, x in arrays.items() if name in ports and x.ndim and len(x)]
    stacked = [port for port in given if arrays[port.name].shape[1:] == port.shape]
    given = [port for port in given if arrays[port.name].ndim == len(port.shape)]
    sizes = {x.name: x.shape[0] for x in given if type(x.shape[0]) is int}
    sizes = {name: size for name, size in sizes.items() if 0 < size != len(arrays[name])}
    if stacked and len({len(arrays[port.name]) for port in stacked}) == 1:
        for n in range(len(arrays[stacked[0].name])):
            yield arrays | {port.name: arrays[port.name][n] for port in stacked}
    elif len(counts := {-(-len(arrays[name]) // size) for name, size in sizes.items()}) == 1:
        # The last piece is filled up with the first samples.
        for n in range(counts.pop()):
            cuts = {name: np.arange(n * size, (n + 1) * size) for name, size in sizes.items()}
            yield arrays | {name: arrays[name].take(x, 0, mode="wrap") for name, x in cuts.items()}
    else:
        given = [port for port in given if type(port.shape[0]) is not int]
        counts = {len(arrays[port.name]) for port in given}
        count = counts.pop() if len(counts) == 1 else 1
        size = (count > 1 and _open_batch_size(model, given, arrays)) or count
        for n in range(0, count, size):
            yield arrays | {x.name: arrays[x.name][n : n + size] for x in given if size < count}
