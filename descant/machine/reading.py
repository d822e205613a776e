"""A TABLA graph's JSON as a `Dfg`, with its ids and its sink's order, and names for its results."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import ArrayLike

from descant.backends.executable import bind_inputs, result_for
from descant.backends.tabla.interface import find_interface
from descant.backends.tabla.node_list import CAST, LEAF, OPCODES, NodeList
from descant.backends.tabla.table import SINK, SOURCE
from descant.machine.dfg import Dfg, Node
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


def _leaf_values(nodes: NodeList, inputs: Mapping[str, ArrayLike] | None) -> dict[int, float]:
    interface = find_interface(nodes)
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
    values, found = _leaf_values(nodes, inputs), dict[int, Node]()
    for id, text, role, _ in nodes.leaves:
        if not (float(values[id]).is_integer() and -(1 << 15) <= values[id] < 1 << 15):
            raise DescantError(
                f"{text} is {values[id]:.7g}, and the machine holds only integers of 16 bits; "
                "scale it, or quantize the model"
            )
        found[id] = Node(text, _ROLES.get(role or "", "constant"), (), int(values[id]))
    results = [*(nodes.sink_parents or ())]
    for id, code, *args in zip(nodes.ids, nodes.codes, nodes.lhs, nodes.rhs, strict=True):
        if code != LEAF:
            role = nodes.roles.get(id)
            op = "pass" if code == CAST else OPCODES[code].spelling
            found[id] = Node(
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
    by_id, results = dict(zip(dfg.results, words, strict=True)), dict[str, Array]()
    for each in find_interface(nodes).results:
        array = np.zeros(each.port.size, np.int32)
        array[each.elements] = [by_id[id] for id in each.ids.tolist()]
        results[each.port.name] = result_for(each.port, array.reshape(each.port.shape), True)
    return results
