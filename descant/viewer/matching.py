"""Checks that a scheduled program computes the model, and finds the box of each of its nodes.

Nodes are compared by what they compute. That needs no origins, which a program lacks if it is of
version 1 or was scheduled from JSON, and it tells two models with the same names apart.
"""

import warnings
from collections.abc import Hashable
from contextlib import suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.graph.names import split_element
from descant.backends.tabla.graph.table import NodeTable
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode, ValueNumbering
from descant.backends.tabla.hardware.fitting import fitted
from descant.backends.tabla.hardware.ports import interface_of
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.schedule.from_graphs import structure_of
from descant.passes.pipelines import lower
from descant.support.errors import DescantError, DescantWarning, listing, warn
from descant.viewer.boxes import NO_BOX, Boxes
from descant.viewer.layers import Layers
from descant.viewer.origins import boxes_of_origins
from descant.viewer.scalars import Scalars, scalars_of


def _match(program: Program, table: NodeTable) -> dict[int, int] | None:
    """The table's id for each of the program's, if the two compute the same results."""
    dfg, operands = program.dfg, {port.name for port in table.operands}
    # PolyMath's sink may also list nodes that are no element of any output.
    results = [id for each in interface_of(dfg).results for id in each.ids.tolist()]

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
    ours = numbering.of(graph if program.leaves is None else fitted(graph), leaf_key)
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


def _lowered(dfg: Dfg, module: ModuleOp, boxes: Boxes) -> Scalars | None:
    try:
        with warnings.catch_warnings(action="ignore", category=DescantWarning):
            return scalars_of(lower(module, "tabla", divider=dfg.alu == "divider"), boxes)
    except DescantError:
        return None


def _by_origins(dfg: Dfg, layers: Layers, boxes: Boxes) -> dict[int, int]:
    texts = {origin: str(origin) for _, origin in dfg.origins}
    operands = [each.port for each in interface_of(dfg).operands]
    found = boxes_of_origins(texts.values(), operands, layers, boxes)
    warn("the schedule is of another quantized form or another model: only names were compared")
    return {id: found.get(texts.get(dfg.origin_of(id), ""), NO_BOX) for id in dfg.nodes}


def boxes_of_nodes(
    program: Program, layers: Layers, boxes: Boxes, in_int8: ModuleOp | None, drawn: Scalars | None
) -> dict[int, int]:
    """The number of a box for each of the program's ids.

    `in_int8` is what a profile makes of the model. `drawn` is the page's own lowering of that, or
    else of the model, and is usually the graph that was scheduled.
    """
    dfg, module, scalars = program.dfg, layers.model.module, drawn
    is_not_drawn = in_int8 is not None and dfg.alu is None
    if (layers.model.source or "").lower().endswith(".json"):
        # The scheduler takes such a graph as it is.
        scalars = scalars_of(module, boxes, simplify=False)
    elif is_not_drawn:
        scalars = _lowered(dfg, module, boxes)
    elif dfg.alu == "divider" and drawn is not None and drawn.table.alu == "stock":
        scalars = _lowered(dfg, module if in_int8 is None else in_int8, boxes)
    if scalars is not None and (found := _match(program, scalars.table)) is not None:
        if is_not_drawn:
            warn("the schedule is of the model as it is given, not of its int8 form")
        inputs = {box.name for box in boxes if box.kind == "input"}
        _check_weights(dfg, scalars.table, found, inputs)
        owners = scalars.owners.tolist()
        return {id: owners[x] for id, x in found.items()}
    # The scales of a program in integers depend on data and options that the page does not have.
    if dfg.alu is not None and dfg.origins:
        return _by_origins(dfg, layers, boxes)
    raise DescantError(
        "the schedule is of another model: its results are computed otherwise; "
        "view the file that was scheduled, with the same options"
    )
