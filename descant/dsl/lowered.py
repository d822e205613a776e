"""Lazy views of a node table, in PolyMath's two forms: a lowered graph, and a list of dicts."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from functools import cached_property
from math import prod
from typing import Any, overload

import numpy as np
import orjson
from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.driver import lower_to_table
from descant.backends.tabla.graph.json_writer import JsonWriter
from descant.backends.tabla.graph.names import has_bare_name
from descant.backends.tabla.graph.table import FIRST_ID, NodeTable, Segment
from descant.dsl.scalar_graph import OP_NAMES, ScalarGraph, find_key
from descant.frontends.dsl.declarations import placeholder
from descant.frontends.dsl.keys import Elements, group_keys, make_key, split_key
from descant.frontends.dsl.node import Node, no_open_graph
from descant.frontends.dsl.program import argument_value, to_module
from descant.ir.signature import Role
from descant.support.arrays import Array, Shape
from descant.support.errors import DescantError


class NodeDicts(Sequence[dict[str, Any]]):
    """The nodes of a JSON file, made a block at a time when they are asked for."""

    def __init__(self, writer: JsonWriter):
        self._writer = writer
        self._blocks: dict[int, list[dict[str, Any]]] = {}

    @cached_property
    def _ranges(self) -> list[tuple[int, int, Segment | None]]:
        segments = self._writer.table.segments
        blocks = [(*ids, segment) for segment in segments for ids in self._writer.blocks(segment)]
        return [(0, FIRST_ID, None), *blocks]

    def _block(self, number: int) -> list[dict[str, Any]]:
        if number not in self._blocks:
            start, stop, segment = self._ranges[number]
            writer = self._writer
            text = writer.lines(segment, start, stop)[1:] if segment else writer.source_and_sink()
            self._blocks[number] = orjson.loads(b"[" + text + b"]")
        return self._blocks[number]

    def __len__(self) -> int:
        return len(self._writer.table)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        number = bisect_right(self._ranges, chosen, key=lambda entry: entry[0]) - 1
        return self._block(number)[chosen - self._ranges[number][0]]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number in range(len(self._ranges)):
            yield from self._block(number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<list of {len(self):,} TABLA nodes>"


def _keys(name: str, shape: Shape, elements: Array) -> list[str]:
    if has_bare_name(shape):
        return [name] * len(elements)
    columns = (column.tolist() for column in np.unravel_index(elements, shape))
    return [make_key(name, index) for index in zip(*columns, strict=True)]


class _NodeView(MutableMapping[str, Node]):
    """Keys cost a string each once they are listed, and a node is made only when it is read."""

    def __init__(self, graph: LoweredGraph):
        self._graph = graph
        self._made: dict[int, Node] = {}

    @cached_property
    def _key_of(self) -> list[str]:
        keys = [""] * FIRST_ID
        for s in self._graph.table.segments:
            keys += _keys(s.name, s.shape, s.elements_of(s.start, s.stop))
        return keys

    @cached_property
    def _writes(self) -> dict[int, str]:
        table, writes = self._graph.table, dict[int, str]()
        for port, ids in zip(table.results, table.result_ids, strict=True):
            if self._graph.is_result(port.name):
                keys = _keys(port.updates or port.name, port.shape, np.arange(len(ids)))
                writes.update(zip(ids.tolist(), keys, strict=True))
        return writes

    @cached_property
    def entries(self) -> dict[str, int | Node | None]:
        """A node's id, a node that is left whole, or None for an element of an output."""
        table, entries = self._graph.table, dict[str, int | Node | None]()
        outputs = dict.fromkeys(
            self._writes[id]
            for port, ids in zip(table.results, table.result_ids, strict=True)
            for id in ids.tolist()
            if port.role is Role.OUTPUT and id in self._writes
        )
        for segment in table.segments:
            if segment.operand is None:
                entries |= outputs
                outputs = {}
            maker = "" if segment.is_added else table.origin_of(segment.start).node
            if (whole := self._graph.whole.get(maker)) is not None:
                entries[whole.name] = whole
            elif segment.literals is None:
                for id in range(segment.start, segment.stop):
                    # An ONNX output has the name of the tensor that fills it.
                    self._key_of[id] += "'" if self._key_of[id] in entries else ""
                    entries[self._key_of[id]] = id
        return entries

    def _scalar(self, id: int) -> Any:
        segment = self._segment(id)
        if segment.literals is None:
            return self._made[id]
        number = segment.literals[segment.elements_of(id, id + 1)[0]].item()
        return int(number) if number % 1 == 0 else number

    def _segment(self, id: int) -> Segment:
        segments = self._graph.table.segments
        return segments[bisect_right(segments, id, key=lambda segment: segment.start) - 1]

    def _make(self, wanted: int) -> Node:
        table, pending = self._graph.table, [wanted]
        while pending:
            id, segment = pending[-1], self._segment(pending[-1])
            parents = [parent for parent in table.parents[:, id].tolist() if parent]
            missing = [
                p for p in parents if p not in self._made and self._segment(p).literals is None
            ]
            if missing:
                pending += missing
                continue
            if pending.pop() in self._made:
                continue
            if segment.opcode is not None:
                node = self._node(Node, id, op_name=OP_NAMES[segment.opcode])
                node.args = tuple(map(self._scalar, parents))
                node.kwargs |= {"writes": [self._writes[id]]} if id in self._writes else {}
            else:
                assert segment.operand is not None
                port = segment.operand
                node = self._node(
                    placeholder, id, type_modifier=port.role.value, root_name=port.name
                )
                node.kwargs |= {} if segment.elements is None else {"root_shape": list(port.shape)}
                if port.default is not None:
                    value = port.default.flat[segment.elements_of(id, id + 1)[0]]
                    key = "default" if port.role is Role.PARAM else "init_value"
                    node.kwargs[key] = float(value)
            self._made[id] = node
        return self._made[wanted]

    def _node(self, kind: Callable[..., Node], id: int, **kwargs: Any) -> Node:
        node = self._graph.make(kind, self._key_of[id], **kwargs)
        if (listed := self._graph.listed) is not None:
            entry = listed[id]
            node.kwargs |= {"tabla_id": id, "tabla_op": entry["operation"]}
            node.kwargs |= {"tabla_dtype": entry["dataType"]} if entry["dataType"] else {}
            node.kwargs |= {key: entry[key] for key in ("parents", "children")}
            node.kwargs |= {"computed": entry["value"]} if "value" in entry else {}
        return node

    def __getitem__(self, key: str) -> Node:
        entry = self.entries[key]
        if entry is None:
            entry = self.entries[key] = self._graph.make(placeholder, key, type_modifier="output")
        return entry if isinstance(entry, Node) else self._make(entry)

    def id_of(self, key: str) -> int:
        """The node whose value a key has at the end."""
        key = find_key(key, self.entries)
        written = {name: id for id, name in self._writes.items()}
        found = written.get(key, self.entries[key])
        assert isinstance(found, int)
        return found

    def __contains__(self, key: object) -> bool:
        return key in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __setitem__(self, key: str, node: Node) -> None:
        raise DescantError("this lowered graph is a view; edit it in a Pass, or edit its copy()")

    def __delitem__(self, key: str) -> None:
        self[key] = self._graph


class LoweredGraph(ScalarGraph):
    """A program or model as scalars. Nothing is lowered until its nodes are looked at."""

    def __init__(
        self,
        name: str,
        module: ModuleOp,
        program: Node | None = None,
        *,
        table: NodeTable | None = None,
        listed: NodeDicts | None = None,
    ):
        """With `listed`, each node's `kwargs` has its fields from the JSON."""
        super().__init__(name)
        self._module = module
        self._table = table
        self.program = program
        self.listed = listed
        self.whole: dict[str, Node] = {}
        """For the program's nodes that are not flattened, the node that stands for them."""
        self.nodes = _NodeView(self)

    @staticmethod
    def of_program(program: Node, supported_ops: Collection[str]) -> LoweredGraph:
        graph = LoweredGraph(program.name, to_module(program, keep_unused=True), program)
        for node in reversed(list(program.walk())[1:]):
            if node.op_name in supported_ops:
                graph.whole |= {inner.name: node for inner in node.walk()}
        return graph

    @property
    def table(self) -> NodeTable:
        if self._table is None:
            self._table = lower_to_table(self._module, optimize=0)
        return self._table

    def is_result(self, name: str) -> bool:
        """The module also returns what nothing reads, to keep its nodes."""
        return self.program is None or isinstance(self.program[name], placeholder)

    def make(self, kind: Callable[..., Node], key: str, **kwargs: Any) -> Node:
        with no_open_graph():
            node = kind(name=key, **kwargs)
        node.graph = self
        return node

    def module(self) -> ModuleOp:
        return self._module if self.program is None else to_module(self.program)

    def flattened(self) -> LoweredGraph:
        """The same graph with nothing left whole."""
        table, listed = self.table, self.listed
        return LoweredGraph(self.name, self._module, self.program, table=table, listed=listed)

    def copy(self) -> Any:
        result, fresh = ScalarGraph(self.name), self.flattened()
        fresh.whole = {name: node.copy() for name, node in self.whole.items()}
        result.nodes, result.left_whole = dict(fresh.nodes), bool(self.whole)
        for node in result.nodes.values():
            node.graph = result
        return result

    def evaluate(self, keys: Sequence[str | Node], values: Mapping[str, Any]) -> list[Any]:
        names = [key if isinstance(key, str) else key.name for key in keys]
        given = group_keys(values, ())
        if self.program is not None and not _has_gaps(self.program, given):
            known = self.program.by_name()
            tensors = (known.get(name, known.get(split_key(name)[0])) for name in names)
            is_joint = (
                n is None or (n.op_name in ("sum", "prod") and n.shape == (1,)) for n in tensors
            )
            if not any(is_joint):
                return [_unboxed(value) for value in self.program.evaluate(names, values)]
        numbers = self.table.evaluate(operand_values(self, self.table, given))
        view = self.flattened().nodes
        assert isinstance(view, _NodeView)
        return [numbers[view.id_of(name)] for name in names]


def operand_values(graph: Node, table: NodeTable, values: Mapping[str, Any]) -> list[Array]:
    """An array for each operand of the table. Only the elements that have a leaf must be given."""
    leaves = {s.operand: s.elements_of(s.start, s.stop) for s in table.segments if s.operand}
    return [
        argument_value(graph, port, values, leaves[port])
        if port in leaves
        else np.zeros(port.shape)
        for port in table.operands
    ]


def _has_gaps(program: Node, values: Mapping[str, Any]) -> bool:
    operands = program.by_name()
    return any(
        isinstance(value, Elements)
        and name in operands
        and len(value.indices) < prod(operands[name].shape)
        for name, value in values.items()
    )


def _unboxed(value: Any) -> Any:
    return value[0] if np.shape(value) == (1,) else value
