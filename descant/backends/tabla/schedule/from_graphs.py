"""Makes the scheduler's graph of a node table, or of the nodes of a JSON file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
from numpy.typing import ArrayLike

from descant.backends.binding import bind_inputs
from descant.backends.tabla.graph.header import header_of
from descant.backends.tabla.graph.interface import Placed, find_interface
from descant.backends.tabla.graph.names import check_distinct, element_names, literal_text
from descant.backends.tabla.graph.node_list import CAST, LEAF, NodeList
from descant.backends.tabla.graph.table import FIRST_ID, SOURCE, NodeTable
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode, in_order
from descant.dialects.tabla.alu import RESULT_BITS, WORD_BITS, WORDS
from descant.dialects.tabla.opcodes import OPCODES
from descant.ir.origin import Origin
from descant.support.arrays import widen
from descant.support.errors import DescantError, warn

Inputs = Mapping[str, ArrayLike] | None

_LITERALS = range(-(1 << RESULT_BITS - 1), 1 << RESULT_BITS - 1)
"""The range of a literal. One that does not fit in a word is built from several."""
_ROLES = {"model_input": "input", "model_output": "input", "model": "state"}
"""The current names for the roles of the legacy dialect."""


def dfg_of_table(table: NodeTable, inputs: Inputs) -> Dfg:
    """The graph has the ids and the names that the table's JSON would have."""
    for ports in (table.operands, table.results):
        check_distinct(ports)
    none = np.empty(0, np.int64)
    operands = {port: Placed(port, none, none) for port in table.operands}
    literals: dict[int, float] = {}
    for segment in table.segments:
        start, stop = segment.start, segment.stop
        if (port := segment.operand) is not None:
            operands[port] = Placed(port, np.arange(start, stop), segment.elements_of(start, stop))
        elif segment.opcode is None:
            literals.update(enumerate(np.asarray(table.leaf_values(segment, ())).tolist(), start))
    return _with_values(structure_of(table), literals | _values_of([*operands.values()], inputs))


def structure_of(table: NodeTable) -> Dfg:
    """The graph without the values of its operands."""
    nodes: dict[int, DfgNode] = {}
    operand_names = {port.name for port in table.operands}
    for segment in table.segments:
        if (opcode := segment.opcode) is not None:
            args = zip(*table.parents[: opcode.arity, segment.ids].tolist(), strict=True)
            made = map(DfgNode, repeat(opcode.spelling), repeat(None), args)
        elif (port := segment.operand) is not None:
            elements = segment.elements_of(segment.start, segment.stop)
            names = element_names(port.name, port.shape, elements)
            made = map(DfgNode, names, repeat(port.role.value))
        else:
            numbers = np.asarray(table.leaf_values(segment, ())).tolist()
            made = (
                DfgNode(literal_text(x, operand_names), "constant", (), _whole(x, _LITERALS))
                for x in numbers
            )
        nodes.update(enumerate(made, segment.start))

    result_names: list[str] = []
    for port, ids in zip(table.results, table.result_ids, strict=True):
        result_names += element_names(port.name, port.shape, np.arange(len(ids)))
        for id in ids.tolist():
            nodes[id] = DfgNode(nodes[id].op, port.role.value, nodes[id].args)
    header = {"graph": header_of(table), "results": result_names}
    return Dfg(nodes, table.sink_parents.tolist(), header, _origin_runs(table))


def _origin_runs(table: NodeTable) -> list[tuple[int, Origin]]:
    runs = [(FIRST_ID, Origin())]
    for id in (np.flatnonzero(np.diff(table.origin_ids)) + 1).tolist():
        if (origin := table.origin_of(id)) != runs[-1][1]:
            runs.append((id, origin))
    return runs[1:]


def dfg_of_file(nodes: NodeList, inputs: Inputs) -> Dfg:
    """The graph keeps the file's ids and its sink's order. Without inputs, it has its values too.

    The file must have passed the checks of `descant.load`.
    """
    interface, results = find_interface(nodes), [*(nodes.sink_parents or ())]
    literals = dict(zip(interface.literal_ids.tolist(), interface.literals.tolist(), strict=True))
    # Any other leaf keeps its role, since that may decide what the results are.
    constants, found = literals.keys() - results, dict[int, DfgNode]()
    for id, text, role, _ in nodes.leaves:
        found[id] = DfgNode(text, "constant" if id in constants else _ROLES.get(role or "", role))
    for id, code, *args in zip(nodes.ids, nodes.codes, nodes.lhs, nodes.rhs, strict=True):
        if code != LEAF:
            role = nodes.roles.get(id)
            op = "pass" if code == CAST else OPCODES[code].spelling
            found[id] = DfgNode(
                op, _ROLES.get(role or "", role), tuple(x for x in args if x != SOURCE)
            )
    header = nodes.header and {
        "graph": nodes.header,
        "results": [nodes.result_names.get(id) for id in results],
    }
    dfg = Dfg(in_order(found), results, header)
    return _with_values(dfg, literals | _values_of(interface.operands, inputs))


def _values_of(operands: Sequence[Placed], inputs: Inputs) -> dict[int, float]:
    """The value of each of the operands' leaves. An operand that has none need not be given.

    Without any inputs, the leaves that have no default or example are left out.
    """
    used = [each for each in operands if len(each.ids) or each.port.name in (inputs or ())]
    if inputs is None:
        used = [x for x in used if x.port.default is not None or x.port.example is not None]
    arrays = bind_inputs([each.port for each in used], inputs or {})
    values: dict[int, float] = {}
    for each, array in zip(used, arrays, strict=True):
        numbers = widen(array).reshape(-1)[each.elements].tolist()
        values.update(zip(each.ids.tolist(), numbers, strict=True))
    return values


def _whole(value: float, allowed: range) -> int | None:
    return int(value) if float(value).is_integer() and int(value) in allowed else None


def _with_values(dfg: Dfg, values: Mapping[int, float]) -> Dfg:
    """Give the leaves their values.

    A graph that lacks some only serves to count cycles, so there a value that does not fit is a
    warning.
    """
    nodes, unfit = dict(dfg.nodes), list[int]()
    for id in sorted(values):
        leaf = nodes[id]
        word = _whole(values[id], _LITERALS if leaf.type == "constant" else WORDS)
        nodes[id] = DfgNode(leaf.op, leaf.type, (), word)
        unfit += [id] * (word is None)
    for id in unfit[:1]:
        reader = next((other for other, node in nodes.items() if id in node.args), None)
        cause = ("" if reader is None else f"{dfg.describe(reader)}: ") + (
            f"{nodes[id].op} is {values[id]:.7g}, and the machine holds only integers of "
            f"{WORD_BITS} bits; scale it, or quantize the model"
        )
        if all(node.args or other in values for other, node in nodes.items()):
            raise DescantError(cause)
        warn(f"the program serves only for its cycles: {cause}")
    return replace(dfg, nodes=nodes)
