"""Between a model's arrays, in its own units, and the words of a graph's leaves and results."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from descant.backends.binding import result_for
from descant.backends.tabla.graph.interface import Interface, Placed, find_interface
from descant.backends.tabla.graph.node_list import NodeList
from descant.backends.tabla.graph.table import SINK, SOURCE
from descant.backends.tabla.hardware.dfg import Dfg
from descant.support.arrays import INT32, Array
from descant.support.errors import DescantError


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
    """The results of one sample, by name."""
    found = arrays_of(dfg, interface_of(dfg), np.array([words]), {})
    return {each.port.name: array[0, ...] for each, array in found}
