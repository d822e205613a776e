"""Between a model's arrays, in its own units, and the words of a graph's leaves and results."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from descant.backends.binding import result_for
from descant.backends.tabla.graph.interface import Interface, Placed, find_interface
from descant.backends.tabla.graph.node_list import NodeList
from descant.backends.tabla.graph.table import SINK, SOURCE
from descant.backends.tabla.hardware.dfg import Dfg
from descant.dialects.tabla.alu import WORD_BITS, WORDS
from descant.ir.signature import Role
from descant.support.arrays import FLOAT64, INT32, Array
from descant.support.errors import DescantError, warn

_MOST_PARAMETER_ERROR = 0.1


def interface_of(dfg: Dfg) -> Interface:
    try:
        names = dict(zip(dfg.results, dfg.header["results"], strict=True)) if dfg.header else {}
        header = dfg.header["graph"] if dfg.header else None
    except (KeyError, TypeError, ValueError):
        raise DescantError("dfg.json does not name its results as Descant does") from None
    nodes = NodeList()
    nodes.extend([{"id": SOURCE, "operation": "source", "parents": [], "descant": header}])
    nodes.extend([{"id": SINK, "operation": "sink", "parents": [*dfg.results]}])
    nodes.extend(
        {
            "id": id,
            "operation": op,
            "dataType": type,
            "parents": [*args] or [SOURCE],
            "value": value,
        }
        | ({"result": names[id]} if id in names else {})
        for id, (op, type, args, value) in dfg.nodes.items()
    )
    return find_interface(nodes)


def words_of(operand: Placed, arrays: Array) -> Array:
    """From an array for each sample, to a row for each sample with a word for each leaf."""
    port, scale = operand.port, operand.port.quantized
    numbers = arrays.astype(FLOAT64)
    if scale is not None:
        # A narrower type saturates by design, as it does on every back end.
        rank = len(port.shape)
        numbers = np.rint(numbers.astype(np.float32) / scale.scale(rank)) + scale.zero_point(rank)
        numbers = (
            numbers.clip(scale.lowest, scale.highest) if scale.storage.itemsize < 2 else numbers
        )
        if port.role is Role.PARAM and port.size == 1:
            given, held = arrays.item(), scale.dequantize(numbers[0]).item()
            if abs(held - given) > _MOST_PARAMETER_ERROR * abs(given):
                warn(f"{port.name!r} is {given:.3g}, which its format holds as {held:.3g}")
    words = numbers.reshape(len(arrays), -1)[:, operand.elements]
    if (is_bad := (words != np.rint(words)) | (words < WORDS.start) | (words >= WORDS.stop)).any():
        sample, leaf = np.argwhere(is_bad)[0]
        value = arrays[sample].flat[operand.elements[leaf]]
        where = f"sample {sample:,} of {port.name!r}" if len(arrays) > 1 else repr(port.name)
        raise DescantError(
            f"{where} holds {value:.7g}, and the machine holds only integers of {WORD_BITS} bits; "
            "scale it, or quantize the model"
            if scale is None
            else f"{where} holds {value:.7g}, far beyond the data that its format was chosen for"
        )
    return words.astype(INT32)


def arrays_of(
    dfg: Dfg, interface: Interface, words: Array, given: Mapping[str, Array]
) -> Iterator[tuple[Placed, Array]]:
    """From a row of result words for each sample, to an array for each result, stacked by sample.

    An element of a weight that is not updated keeps its value, or is 0 if it has none.
    """
    columns = {id: n for n, id in enumerate(dfg.results)}
    old = {each.port.name: each.port.example for each in interface.operands} | {**given}
    for each in interface.results:
        port = each.port
        start = old.get(port.name) if dfg.header is None and port.updates else None
        array = np.zeros((len(words), port.size), INT32)
        array[:] = 0 if start is None else start.ravel()
        array[:, each.elements] = words[:, [columns[id] for id in each.ids.tolist()]]
        yield each, np.array([result_for(port, x.reshape(port.shape), True) for x in array])


def named_results(dfg: Dfg, words: Sequence[int]) -> dict[str, Array]:
    """Of one sample."""
    found = arrays_of(dfg, interface_of(dfg), np.array([words]), {})
    return {each.port.name: array[0, ...] for each, array in found}
