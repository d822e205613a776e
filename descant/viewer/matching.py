"""Checks that a scheduled program computes the model, and finds the box of each of its nodes.

Nodes are compared by what they compute, since a JSON file may number them in any way.
"""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.graph.names import split_element
from descant.backends.tabla.graph.table import NodeTable
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode, ValueNumbering
from descant.backends.tabla.hardware.fitting import fitted
from descant.backends.tabla.hardware.ports import interface_of
from descant.backends.tabla.schedule.from_graphs import structure_of
from descant.passes.pipelines import lower
from descant.support.errors import DescantError, DescantWarning, listing, warn
from descant.viewer.boxes import Box
from descant.viewer.scalars import Scalars, scalars_of

_LEVELS = (1, 0, 2)
"""The optimisation levels, with the default first."""


def _match(
    dfg: Dfg, results: Sequence[int], table: NodeTable, is_as_given: bool
) -> dict[int, int] | None:
    """The table's id for each of the program's, if the two compute the same results."""
    operands = {port.name for port in table.operands}

    def leaf_key(id: int, leaf: DfgNode) -> Hashable:
        name, index = (leaf.op, ()) if leaf.op in operands else split_element(leaf.op)
        if name not in operands:
            with suppress(ValueError):
                return float(leaf.op)
        # Other compilers write `y(0,)` for a tensor of one element.
        return name, () if index == (0,) else index

    numbering = ValueNumbering(commute=True)
    # A program of version 1 has its graph as it was, and a later one as it was mended.
    graph = structure_of(table)
    ours = numbering.of(graph if is_as_given else fitted(graph), leaf_key)
    try:
        theirs = numbering.of(dfg, leaf_key)
        computed = {theirs[id] for id in results}
    except KeyError as error:
        raise DescantError(f"dfg.json uses {error} without defining it first") from None
    first_with = {number: id for id, number in reversed(ours.items()) if id < len(table)}
    wanted = {ours[id] for id in table.sink_parents.tolist()}
    # A graph may leave out the elements of a state that it does not change.
    if computed - wanted or table.parents[0, [first_with[x] for x in wanted - computed]].any():
        return None
    return {id: first_with[number] for id, number in theirs.items() if number in first_with}


def _check_weights(dfg: Dfg, table: NodeTable, found: dict[int, int], inputs: set[str]) -> None:
    held = {found[id]: dfg.nodes[id].value for id in found if not dfg.nodes[id].args}
    others: list[str] = []
    for segment in table.segments:
        if segment.operand is not None and segment.operand.name not in inputs:
            values = np.asarray(table.leaf_values(segment, ())).tolist()
            if any(held.get(id, x) != x for id, x in enumerate(values, segment.start)):
                others.append(segment.operand.name)
    if others:
        warn(f"the schedule has this model's graph, but other weights in {listing(others, 3)}")


def _lowerings(
    dfg: Dfg, module: ModuleOp, drawn: Scalars | None, boxes: Sequence[Box]
) -> Iterator[Scalars]:
    """The module, lowered as the program records. A JSON file does not record its level."""
    divider = dfg.alu == "divider"
    for optimize in _LEVELS if dfg.optimize is None else [dfg.optimize]:
        if drawn is not None and optimize == _LEVELS[0] and not divider:
            yield drawn
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=DescantWarning):
                lowered = lower(module, "tabla", optimize, divider)
        except DescantError:
            continue
        if scalars := scalars_of(lowered, boxes, simplify=optimize > 0):
            yield scalars


def boxes_of_nodes(
    dfg: Dfg,
    module: ModuleOp,
    in_int8: ModuleOp | None,
    drawn: Scalars | None,
    boxes: Sequence[Box],
) -> dict[int, int]:
    """The number of a box for each of the program's ids.

    `in_int8` is what a profile makes of the module. `drawn` is the page's own lowering of that, or
    else of the module, and is usually the graph that was scheduled.
    """
    # PolyMath's sink may also list nodes that are no element of any output.
    results = [id for each in interface_of(dfg).results for id in each.ids.tolist()]
    if is_not_drawn := in_int8 is not None and dfg.alu is None:
        lowerings = _lowerings(dfg, module, None, boxes)
    else:
        lowerings = _lowerings(dfg, module if in_int8 is None else in_int8, drawn, boxes)
    for scalars, is_as_given in ((x, flag) for x in lowerings for flag in (False, True)):
        if (found := _match(dfg, results, scalars.table, is_as_given)) is not None:
            if is_not_drawn:
                warn("the schedule is of the model as it is given, not of its int8 form")
            inputs = {box.name for box in boxes if box.kind == "input"}
            _check_weights(dfg, scalars.table, found, inputs)
            owners = scalars.owners.tolist()
            return {id: owners[x] for id, x in found.items()}
    raise DescantError(
        "the schedule is of another model: its results are computed otherwise; "
        "view the file that was scheduled, with the same options"
    )
