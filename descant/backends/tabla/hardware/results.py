"""Turns the words that a program writes back into the model's named outputs."""

from collections.abc import Iterator, Sequence

import numpy as np

from descant.backends.binding import result_for
from descant.backends.tabla.graph.interface import Placed, find_interface
from descant.backends.tabla.graph.node_list import NodeList
from descant.backends.tabla.graph.table import SINK, SOURCE
from descant.backends.tabla.hardware.dfg import Dfg
from descant.support.arrays import Array
from descant.support.errors import DescantError


def named_results(dfg: Dfg, words: Sequence[int]) -> dict[str, Array]:
    return {each.port.name: array for each, array in placed_results(dfg, words)}


def placed_results(dfg: Dfg, words: Sequence[int]) -> Iterator[tuple[Placed, Array]]:
    """A weight that is not updated keeps its value, or is 0 if the graph has no node for it."""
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
    by_id, interface = dict(zip(dfg.results, words, strict=True)), find_interface(nodes)
    old = {each.port.name: each.port.example for each in interface.operands}
    for each in interface.results:
        start = old.get(each.port.name) if header is None and each.port.updates else None
        array = (
            np.zeros(each.port.size, np.int32) if start is None else start.astype(np.int32).ravel()
        )
        array[each.elements] = [by_id[id] for id in each.ids.tolist()]
        yield each, result_for(each.port, array.reshape(each.port.shape), True)
