"""The node table as TABLA's JSON, a node to a line, written in blocks."""

from collections.abc import Iterator, Sequence
from typing import IO, Any, Literal, get_args

import numpy as np
import orjson

from descant.backends.tabla.graph.header import header_of
from descant.backends.tabla.graph.names import (
    check_distinct,
    index_pieces,
    literal_text,
)
from descant.backends.tabla.graph.table import FIRST_ID, SINK, SOURCE, NodeTable, Segment
from descant.backends.tabla.graph.text_columns import (
    Piece,
    lists,
    naturals,
    numbers,
    render,
    side_by_side,
)
from descant.dialects.tabla.alu import WORDS
from descant.ir.signature import Port, Role
from descant.support import progress
from descant.support.arrays import Array
from descant.support.errors import DescantError, listing, warn

JsonDialect = Literal["current", "legacy"]
DIALECTS: tuple[JsonDialect, ...] = get_args(JsonDialect)

LEGACY_ROLES = {
    Role.INPUT: "model_input",
    Role.STATE: "model",
    Role.PARAM: "constant",
    Role.OUTPUT: "output",
}

# A block's text stays within the processor's second-level cache.
_BLOCK_NODES = 4096
_BLOCK_CELLS = 16 * _BLOCK_NODES


def _escape(name: str) -> bytes:
    return orjson.dumps(name)[1:-1]


def truncate(values: Array) -> Array:
    """`computed`: the value cut toward zero, as the integer hardware holds it."""
    if values.dtype.kind != "f":
        return values
    return np.clip(values, -(2.0**62), 2.0**62).astype(np.int64)


class JsonWriter:
    def __init__(
        self,
        table: NodeTable,
        dialect: JsonDialect = "current",
        inputs: Sequence[Array] | None = None,
    ):
        """With `inputs`, an array for each argument, every node carries its value."""
        if dialect not in DIALECTS:
            raise DescantError(f"there is no dialect {dialect!r}; there are {listing(DIALECTS)}")
        if dialect == "legacy" and any(
            port.quantized for port in (*table.operands, *table.results)
        ):
            raise DescantError("the legacy dialect has no header to record the scales in")
        self.table = table
        self.legacy = dialect == "legacy"
        self.values = np.zeros(len(table), table.dtype)
        self.has_values: set[Segment] = set()
        if inputs is None:
            for segment in table.segments:
                if (known := table.leaf_values(segment, ())) is not None:
                    self.values[segment.ids] = known
                    self.has_values.add(segment)
        else:
            self.values = table.evaluate(inputs)
            self.has_values.update(table.segments)
        if fault := table.first_not_finite(self.values):
            raise DescantError(fault)
        self.operand_names = {port.name for port in table.operands}
        for ports in (table.operands, table.results):
            check_distinct(ports, legacy=self.legacy)
        self.sink_position = np.full(len(table), -1, np.int32)
        self.sink_position[table.sink_parents] = np.arange(len(table.sink_parents))
        self.result_starts = np.cumsum([0, *map(len, table.result_ids)])
        self.distances = table.distances_to_sink() if self.legacy else None

    def write(self, stream: IO[bytes]) -> None:
        self.warn_of_losses()
        stream.write(b"[\n" + self.source_and_sink())
        for segment in self.table.segments:
            for start, stop in self.blocks(segment):
                stream.write(self.lines(segment, start, stop))
                progress.report("Writing nodes", stop - FIRST_ID, len(self.table) - FIRST_ID)
        stream.write(b"\n]\n")

    def source_and_sink(self) -> bytes:
        leaves = [s for s in self.table.segments if s.opcode is None]
        leaf_ids = np.concatenate([np.empty(0, int), *(np.arange(s.start, s.stop) for s in leaves)])
        sink = self._end_node(SINK, self.table.sink_parents, [])
        return self._end_node(SOURCE, [], leaf_ids) + b",\n" + sink

    def warn_of_losses(self) -> None:
        """The back end loads `computed` into 16-bit integer memories."""
        lost: dict[str, float] = {}
        for segment in self.table.segments:
            if segment.opcode is None and segment in self.has_values:
                values = self.values[segment.ids]
                changed = values[np.clip(truncate(values), WORDS[0], WORDS[-1]) != values]
                if len(changed):
                    lost[segment.name or f"{changed[0]:g}"] = changed[0].item()
        if lost and not self.legacy:
            warn(
                f"TABLA holds 16-bit integers, which cannot be the values of {listing(lost)} "
                f"(such as {next(iter(lost.values())):g}). `value` keeps the exact numbers, but "
                "the hardware reads `computed`, which is cut toward zero: scale the model to "
                "integers before running it there"
            )

    def _end_node(self, id: int, parents: Array | list[int], children: Array | list[int]) -> bytes:
        node: dict[str, Any] = {
            "id": id,
            "parents": parents,
            "dataType": None,
            "children": children,
            "dfg_node_name": "source",
            "operation": "source" if id == SOURCE else "sink",
        }
        if id == SOURCE:
            node["descant"] = header_of(self.table)
        if self.distances is not None:
            del node["dfg_node_name"]
            node = dict(sorted({**node, "dist2sink": int(self.distances[id])}.items()))
        return orjson.dumps(node, option=orjson.OPT_SERIALIZE_NUMPY)

    def blocks(self, segment: Segment) -> Iterator[tuple[int, int]]:
        """Ranges of ids.

        Every line is padded to the longest, so a node with many children gets its own.
        """
        offsets, start = self.table.children.offsets, segment.start
        while start < segment.stop:
            stop = min(start + _BLOCK_NODES, segment.stop)
            widest = np.maximum.accumulate(np.diff(offsets[start : stop + 1]))
            fits = widest * np.arange(1, len(widest) + 1) <= _BLOCK_CELLS
            stop = start + max(int(np.count_nonzero(fits)), 1)
            yield start, stop
            start = stop

    def lines(self, segment: Segment, start: int, stop: int) -> bytes:
        """Some nodes of a segment, each with the comma and line break that go before it."""
        children, ids = self.table.children, slice(start, stop)
        fields: dict[str, list[Piece]] = {
            "id": [naturals(np.arange(start, stop))],
            "parents": [b"[0]"],
            "dataType": [b"null"],
            "children": [b"[", lists(children.offsets[start : stop + 1], children.ids), b"]"],
        }
        if segment.literals is not None:
            literals = self.values[ids].tolist()
            text = np.array([literal_text(x, self.operand_names).encode() for x in literals])
            fields["dataType"] = [b'"constant"']
            fields["dfg_node_name"] = [text]
            fields["computed"] = []
            fields["operation"] = [b'"', text, b'"']
        else:
            name, elements = _escape(segment.name), segment.elements_of(start, stop)
            index = index_pieces(segment.shape, elements, legacy=self.legacy)
            fields["dfg_node_name"] = [b'"' + (name + b"/" if index else b"") + name, *index, b'"']
            fields["operation"] = [b'"' + name, *index, b'"']
        if segment.operand is not None:
            fields["dataType"] = [self._role(segment.operand)]
        if segment in self.has_values:
            fields["computed"] = [numbers(truncate(self.values[ids]))]
            fields["value"] = [numbers(self.values[ids])]
        ending: list[Piece] = []
        if segment.opcode is not None:
            lhs, rhs = self.table.parents[:, ids]
            second = [b",", naturals(rhs)] if segment.opcode.arity == 2 else []
            fields["parents"] = [b"[", naturals(lhs), *second, b"]"]
            fields["operation"] = [f'"{segment.opcode.spelling}"'.encode()]
            if (positions := self.sink_position[ids]).max() >= 0:
                fields["dataType"], ending = self._results(positions)
        if self.distances is not None:
            fields["dist2sink"] = [naturals(self.distances[ids])]
            fields = {k: fields[k] for k in sorted(fields.keys() - {"dfg_node_name", "computed"})}
        pieces: list[Piece] = []
        for key, parts in fields.items():
            pieces += [b"," if pieces else b",\n{", f'"{key}":'.encode(), *parts]
        return render([*pieces, *ending, b"}"], stop - start)

    def _role(self, port: Port) -> bytes:
        return orjson.dumps(LEGACY_ROLES[port.role] if self.legacy else port.role.value)

    def _results(self, positions: Array) -> tuple[list[Piece], list[Piece]]:
        """The role and the `result` key of nodes at these places in the sink's list, or at -1."""
        which = np.searchsorted(self.result_starts, positions, "right") - 1
        roles = np.full(len(positions), b"null", "S8")
        keys: list[tuple[Array, Array]] = []
        for result in np.flatnonzero(np.bincount(which + 1)[1:]).tolist():
            port, rows = self.table.results[result], np.flatnonzero(which == result)
            elements = positions[rows] - self.result_starts[result]
            index = index_pieces(port.shape, elements, legacy=self.legacy)
            key = [b',"result":"' + _escape(port.name), *index, b'"']
            if len(rows) == len(positions):
                return [self._role(port)], key
            roles[rows] = self._role(port)
            keys.append((rows, side_by_side(key, len(rows))))
        column = np.zeros(len(positions), f"S{max(text.itemsize for _, text in keys)}")
        for rows, text in keys:
            column[rows] = text
        return [roles], [column]
