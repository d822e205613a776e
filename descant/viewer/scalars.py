"""The scalar nodes that `descant compile` writes, and the box that each belongs to."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.graph.expand import build_table
from descant.backends.tabla.graph.table import NodeTable
from descant.ir.signature import main_function
from descant.support.arrays import Array
from descant.support.errors import DescantError, DescantWarning
from descant.viewer.boxes import NO_BOX, Box

_MOST_NODES = 4_000_000
"""Twice the scheduler's limit, since this also counts the nodes that are dropped."""


@dataclass(frozen=True)
class Scalars:
    table: NodeTable
    owners: Array
    """The number of each node's box. Weights and literals have none."""

    def operations_by_box(self, boxes: int) -> list[int]:
        owners = self.owners[self.table.parents[0] > 0]
        return np.bincount(owners[owners != NO_BOX], minlength=boxes).tolist()


def _owners(table: NodeTable, boxes: Sequence[Box]) -> Array:
    numbers = {(box.kind, box.name): number for number, box in enumerate(boxes)}
    layers = [numbers.get(("layer", origin.node), NO_BOX) for origin in table.origins]
    owners = np.array(layers, np.int32)[table.origin_ids]
    for segment in table.segments:
        if segment.operand is not None:
            owners[segment.ids] = numbers.get(("input", segment.operand.name), NO_BOX)
    # A node that passes a leaf on as a result has no origin, so it goes to the result's layer.
    for port, ids in zip(table.results, table.result_ids, strict=True):
        output = numbers.get(("output", port.name), NO_BOX)
        sources = [x.box for x in boxes[output].reads] if output != NO_BOX else []
        owner = next((x for x in sources if boxes[x].kind == "layer"), output)
        for _ in ("the results", "their operands"):
            ids = ids[(owners[ids] == NO_BOX) & (table.parents[0, ids] > 0)]
            owners[ids] = owner
            ids = table.parents[:, ids].ravel()
    return owners


def scalars_of(lowered: ModuleOp, boxes: Sequence[Box], simplify: bool = True) -> Scalars | None:
    """None if there are too many to make at once, or the module makes no TABLA graph."""
    try:
        with warnings.catch_warnings(action="ignore", category=DescantWarning):
            table = build_table(main_function(lowered), _MOST_NODES, simplify=simplify)
    except DescantError:
        return None
    return Scalars(table, _owners(table, boxes))
