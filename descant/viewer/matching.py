"""Which box each node of a scheduled program belongs to, if the program is the model's at all.

Nodes are matched by what they compute, since a JSON file may number them in any way.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.graph.names import has_bare_name, split_element
from descant.backends.tabla.graph.table import NodeTable
from descant.backends.tabla.hardware.dfg import Dfg
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.schedule.reading import placed_results
from descant.dialects import is_quantized
from descant.dialects.tabla.opcodes import Opcode
from descant.passes.pipelines import lower
from descant.support.errors import DescantError, DescantWarning, listing, warn
from descant.viewer.boxes import Box
from descant.viewer.scalars import Scalars, scalars_of

_COMMUTING = {opcode.spelling for opcode in Opcode if opcode.commutes}
_UNKNOWN = -1

Key = tuple[str, Sequence[int]] | float


def _operation(op: str, args: Sequence[int]) -> Key:
    return op, tuple(sorted(args) if op in _COMMUTING else args)


class _Meanings:
    """Stands for each value of a table by the first node that computes it."""

    def __init__(self, table: NodeTable):
        self._operations: dict[Key, int] = {}
        self._leaves: dict[Key, int] = {}
        self.firsts = firsts = [*range(len(table))]
        for segment in table.segments:
            ids = range(segment.start, segment.stop)
            if (opcode := segment.opcode) is not None:
                parents = table.parents[: opcode.arity, segment.ids].T.tolist()
                for id, args in zip(ids, parents, strict=True):
                    key = _operation(opcode.spelling, [firsts[x] for x in args])
                    is_copy = opcode is Opcode.PASS
                    firsts[id] = (
                        firsts[args[0]] if is_copy else self._operations.setdefault(key, id)
                    )
            elif segment.operand is None:
                numbers = np.asarray(table.leaf_values(segment, ())).tolist()
                self._leaves.update(zip(numbers, ids, strict=True))
            elif has_bare_name(segment.shape):
                self._leaves[segment.operand.name, ()] = segment.start
            else:
                elements = segment.elements_of(segment.start, segment.stop)
                indices = np.transpose(np.unravel_index(elements, segment.shape)).tolist()
                for id, index in zip(ids, indices, strict=True):
                    self._leaves[segment.operand.name, tuple(index)] = id

    def _leaf(self, text: str) -> int:
        name, index = split_element(text)
        keys: list[Key] = [(text, ()), (name, index), *[(name, ())] * (index == (0,))]
        with suppress(ValueError):
            keys.append(float(text))
        return next((self._leaves[key] for key in keys if key in self._leaves), _UNKNOWN)

    def find(self, dfg: Dfg) -> dict[int, int]:
        found: dict[int, int] = {}
        for id, node in dfg.nodes.items():
            args = [found.get(x, _UNKNOWN) for x in node.args]
            if not args:
                found[id] = self._leaf(node.op)
            elif node.op == Opcode.PASS.spelling:
                found[id] = args[0]
            else:
                found[id] = self._operations.get(_operation(node.op, args), _UNKNOWN)
        return found


def _matched(dfg: Dfg, results: Sequence[int], table: NodeTable) -> dict[int, int] | None:
    """The table's id for each of the program's, if the two compute the same results."""
    meanings = _Meanings(table)
    found = meanings.find(dfg)
    ours = {meanings.firsts[id] for id in table.sink_parents.tolist()}
    theirs = {found.get(id, _UNKNOWN) for id in results}
    # A graph may leave out the elements of a state that it does not change.
    fits = theirs <= ours and not table.parents[0, [*ours - theirs]].any()
    return found if fits else None


def _check_weights(dfg: Dfg, table: NodeTable, found: dict[int, int], inputs: set[str]) -> None:
    held = {found[id]: node.value for id, node in dfg.nodes.items() if not node.args}
    others: list[str] = []
    for segment in table.segments:
        if segment.operand is not None and segment.operand.name not in inputs:
            values = np.asarray(table.leaf_values(segment, ())).tolist()
            if any(held.get(id, x) != x for id, x in enumerate(values, segment.start)):
                others.append(segment.operand.name)
    if others:
        warn(f"the schedule has this model's graph, but other weights in {listing(others, 3)}")


def _ways(module: ModuleOp, boxes: Sequence[Box], may_divide: bool) -> Iterator[Scalars]:
    """Each graph that `descant compile` can make of a model, the usual one first."""
    dividers = (True, False) if may_divide and is_quantized(module) else (False,)
    for optimize, divider in product((1, 0, 2), dividers):
        try:
            with warnings.catch_warnings(action="ignore", category=DescantWarning):
                lowered = lower(module, "tabla", optimize, divider)
        except DescantError:
            continue
        if scalars := scalars_of(lowered, boxes, simplify=optimize > 0):
            yield scalars


def boxes_of_nodes(
    program: Program, module: ModuleOp, in_int8: ModuleOp | None, boxes: Sequence[Box]
) -> dict[int, int]:
    """By the program's ids. `in_int8` is what a profile makes of the module."""
    inputs = {box.name for box in boxes if box.kind == "input"}
    # PolyMath's sink may also list nodes that are no element of any output.
    placed = placed_results(program.dfg, [0] * len(program.dfg.results))
    results = [id for each, _ in placed for id in each.ids.tolist()]
    for each in [module] if in_int8 is None else [in_int8, module]:
        for scalars in _ways(each, boxes, program.config.divider):
            if (found := _matched(program.dfg, results, scalars.table)) is None:
                continue
            if in_int8 is not None and each is module:
                warn("the schedule is of the model as it is given, not of its int8 form")
            _check_weights(program.dfg, scalars.table, found, inputs)
            owners = scalars.owners.tolist()
            return {id: owners[x] for id, x in found.items() if x != _UNKNOWN}
    raise DescantError(
        "the schedule is of another model: its results are computed otherwise; "
        "view the file that was scheduled, with the same options"
    )
