"""A TABLA graph's JSON as a `Dfg`, with its ids and its sink's order, and names for its results."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import ArrayLike

from descant.backends.binding import bind_inputs, result_for
from descant.backends.tabla.graph.interface import Interface, Placed, find_interface
from descant.backends.tabla.graph.node_list import CAST, LEAF, NodeList
from descant.backends.tabla.graph.table import SINK, SOURCE
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode
from descant.dialects.tabla.opcodes import OPCODES
from descant.support.arrays import Array, widen
from descant.support.errors import DescantError

_ROLES = {
    "model_input": "input",
    "model_output": "input",
    "model": "state",
    "param": "param",
    "input": "input",
    "state": "state",
}


def _leaf_values(interface: Interface, inputs: Mapping[str, ArrayLike] | None) -> dict[int, float]:
    values = dict(zip(interface.literal_ids.tolist(), interface.literals.tolist(), strict=True))
    used = [
        each for each in interface.operands if len(each.ids) or each.port.name in (inputs or ())
    ]
    for each, array in zip(
        used, bind_inputs([each.port for each in used], inputs or {}), strict=True
    ):
        values.update(
            zip(each.ids.tolist(), widen(array).reshape(-1)[each.elements].tolist(), strict=True)
        )
    return values


def to_dfg(nodes: NodeList, inputs: Mapping[str, ArrayLike] | None) -> Dfg:
    """The list has passed the checks of `descant.load`. Without inputs, its own values are used."""
    interface, results = find_interface(nodes), [*(nodes.sink_parents or ())]
    values, found = _leaf_values(interface, inputs), dict[int, DfgNode]()
    # Any other leaf keeps its role, since that may decide what the results are.
    constants = set(interface.literal_ids.tolist()).difference(results)
    for id, text, role, _ in nodes.leaves:
        if not (float(values[id]).is_integer() and -(1 << 15) <= values[id] < 1 << 15):
            raise DescantError(
                f"{text} is {values[id]:.7g}, and the machine holds only integers of 16 bits; "
                "scale it, or quantize the model"
            )
        type = _ROLES.get(role or "", "constant" if id in constants else role)
        found[id] = DfgNode(text, type, (), int(values[id]))
    for id, code, *args in zip(nodes.ids, nodes.codes, nodes.lhs, nodes.rhs, strict=True):
        if code != LEAF:
            role = nodes.roles.get(id)
            op = "pass" if code == CAST else OPCODES[code].spelling
            found[id] = DfgNode(
                op, _ROLES.get(role or "", role), tuple(x for x in args if x != SOURCE)
            )
    order = sorted(found)
    if any(x >= id for id, node in found.items() for x in node.args):
        order = TopologicalSorter({id: found[id].args for id in order}).static_order()
    header = nodes.header and {
        "graph": nodes.header,
        "results": [nodes.result_names.get(id) for id in results],
    }
    return Dfg({id: found[id] for id in order}, results, header)


def named_results(dfg: Dfg, words: Sequence[int]) -> dict[str, Array]:
    """The words that a program wrote back, as the model's outputs."""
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
