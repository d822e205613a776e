"""A program as `program.json`, `memory.json` and `dfg.json` in one folder."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import asdict, fields
from operator import itemgetter
from pathlib import Path
from typing import Any

import orjson

from descant.backends.tabla.hardware.config import PORTS, Config
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode, in_order
from descant.backends.tabla.hardware.instructions import Widths
from descant.backends.tabla.hardware.memory import MEMORY_WORD_BITS, MemoryInstruction
from descant.backends.tabla.hardware.program import NO_NODE, Leaves, Output, Program
from descant.dialects.tabla.alu import WORDS
from descant.ir.origin import Origin
from descant.support.errors import DescantError, blaming, check_version
from descant.support.files import digest_of, read_json_file

VERSION = 2
"""Version 1 lacks the `digests`, `origins` in `dfg.json`, and `leaves` in `memory.json`."""
_MOST_INDEX_BITS = 24


def _digest(entries: dict[str, Any]) -> str:
    """A digest of a file's values, which ignores its formatting and the order of its nodes."""
    kept: dict[str, Any] = {**entries, "descant": None} if "streams" in entries else {**entries}
    if "nodes" in kept:
        kept["nodes"] = sorted(kept["nodes"], key=itemgetter("id"))
    return digest_of(orjson.dumps(kept, option=orjson.OPT_SORT_KEYS))


def write_program(program: Program, folder: Path) -> None:
    """Write the program into a folder that is not in use yet."""
    nodes = [
        {"id": id, "op": op, "type": type, "args": args} | ({} if args else {"value": value})
        for id, (op, type, args, value) in program.dfg.nodes.items()
    ]
    origins = [
        {"first": id} | {key: x for key, x in asdict(origin).items() if x}
        for id, origin in program.dfg.origins
    ]
    total = program.widths.total
    files: dict[str, dict[str, Any]] = {
        "program.json": {
            "descant": {"version": VERSION, "config": asdict(program.config)},
            "widths": asdict(program.widths) | {"total": total},
            "streams": [[f"{word:0{total}b}" for word in stream] for stream in program.streams],
            "node_of_instruction": program.node_of_instruction,
        },
        "memory.json": {
            "ND": program.nd,
            "NW": program.nw,
            "NM": program.nm,
            "axi_streams": program.axi_streams,
            "leaves": program.leaves and program.leaves._asdict(),
            "memory_instructions": [
                f"{x.encode():0{MEMORY_WORD_BITS}b}" for x in program.memory_instructions
            ],
        },
        "dfg.json": {"nodes": nodes, "outputs": [each._asdict() for each in program.outputs]}
        | {"origins": origins}
        | ({} if program.dfg.header is None else {"descant": program.dfg.header}),
    }
    files["program.json"]["descant"]["digests"] = {name: _digest(x) for name, x in files.items()}
    for name, entries in files.items():
        lines = (b' "%s": %s' % (key.encode(), orjson.dumps(x)) for key, x in entries.items())
        (folder / name).write_bytes(b"{\n" + b",\n".join(lines) + b"\n}\n")


@contextmanager
def _entries(path: Path, digests: dict[str, str]) -> Generator[Any]:
    with blaming(path):
        try:
            yield (entries := read_json_file(path))
            digests[path.name] = _digest(entries)
        except KeyError as error:
            raise DescantError(f"it has no {error}") from None
        except (TypeError, ValueError, AttributeError) as error:
            raise DescantError(f"it is not part of a TABLA program: {error}") from None


def _integers(values: Any, low: int, high: int) -> list[int]:
    if not isinstance(values, list) or not all(type(x) is int and low <= x < high for x in values):
        raise ValueError(f"expected integers from {low} to {high - 1}, not {values!r:.60}")
    return values


def _bits(texts: Any, width: int) -> list[int]:
    if not isinstance(texts, list) or any(len(text) != width or text.strip("01") for text in texts):
        raise ValueError(f"an instruction must be {width} bits")
    return [int(text, 2) for text in texts]


def _lists(entries: Any, key: str, count: int) -> list[Any]:
    if not isinstance(entries[key], list) or len(entries[key]) != count:
        raise ValueError(f"{key} must have {count} lists")
    return entries[key]


def _leaves(entries: Any, images: list[Any]) -> Leaves:
    counts = [*map(len, images), PORTS]
    lists = [
        [_integers(ids, NO_NODE, 1 << 63) for ids in _lists(entries, key, count)]
        for key, count in zip(Leaves._fields, counts, strict=True)
    ]
    if any([*map(len, a)] != [*map(len, b)] for a, b in zip(lists, images, strict=False)):
        raise ValueError("there must be a leaf for each word of an image")
    return Leaves(*lists)


def _origins(entries: Any) -> list[tuple[int, Origin]]:
    defaults, runs = asdict(Origin()), dict[int, Origin]()
    for entry in entries:
        values = {key: entry.get(key, default) for key, default in defaults.items()}
        if any(type(values[key]) is not type(default) for key, default in defaults.items()):
            raise ValueError(f"{entry!r:.60} is not an origin")
        (first,) = _integers([entry["first"]], 0, 1 << 63)
        runs[first] = Origin(**values)
    return sorted(runs.items())


def read_program(folder: Path) -> Program:
    if not folder.is_dir():
        raise DescantError(f"{folder}: a TABLA program is a folder, with a program.json")
    found: dict[str, str] = {}
    with _entries(folder / "program.json", found) as entries:
        sizes = _integers(
            [entries["widths"][each.name] for each in fields(Widths)], 1, _MOST_INDEX_BITS
        )
        widths, own = Widths(*sizes), entries.get("descant")
        if own is not None:
            check_version(own["version"], VERSION, "the TABLA program format")
        recorded = {} if own is None else dict(own.get("digests", {}))
        per_pu = 1 << widths.pegb_field - 1
        config = (
            Config(len(entries["streams"]), per_pu) if own is None else Config.of(own["config"])
        )
        if (widths.pegb_field, widths.pugb_field) != config.bus_fields:
            raise ValueError("the widths of the bus fields do not suit the number of PEs")
        streams = [
            _bits(stream, widths.total) for stream in _lists(entries, "streams", config.num_pes)
        ]
        nodes_of = [
            _integers(each, -1, 1 << 63)
            for each in _lists(entries, "node_of_instruction", config.num_pes)
        ]
        if [*map(len, streams)] != [*map(len, nodes_of)]:
            raise ValueError("there must be a node for each instruction")
    with _entries(folder / "memory.json", found) as entries:
        counts = {
            "ND": config.num_pes,
            "NW": config.num_pes,
            "NM": config.num_pes,
            "axi_streams": PORTS,
        }
        nd, nw, nm, axi = (
            [_integers(x, WORDS.start, WORDS.stop) for x in _lists(entries, *each)]
            for each in counts.items()
        )
        loads = [
            *map(MemoryInstruction.decode, _bits(entries["memory_instructions"], MEMORY_WORD_BITS))
        ]
        leaves = entries.get("leaves") and _leaves(entries["leaves"], [nd, nw, nm])
    with _entries(folder / "dfg.json", found) as entries:
        nodes = {
            x["id"]: DfgNode(
                str(x["op"]), x["type"], (*_integers(x["args"], 0, 1 << 63),), x.get("value")
            )
            for x in entries["nodes"]
        }
        outputs = [
            Output(*_integers([x[key] for key in Output._fields], 0, 1 << 63))
            for x in entries["outputs"]
        ]
        for _, pe, index in outputs:
            if pe not in config.data_pes or index >> widths.nw_index:
                raise ValueError(f"PE {pe} has no NW word {index}")
        held = {id for lists in leaves or () for ids in lists for id in ids} - {NO_NODE}
        if any(id not in nodes or nodes[id].args for id in held):
            raise ValueError("it lacks a leaf that memory.json names")
        origins = _origins(entries.get("origins", []))
        results = [each.node for each in outputs]
        dfg = Dfg(in_order(nodes), results, entries.get("descant"), origins)
    for name, digest in found.items():
        if recorded.get(name, digest) != digest:
            raise DescantError(
                f"{folder / name}: it is damaged, or of another program; "
                "after an edit by hand, remove the digests from program.json"
            )
    return Program(config, widths, streams, nodes_of, nd, nw, nm, axi, loads, dfg, outputs, leaves)
