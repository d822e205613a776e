"""Reading TABLA's JSON, in either dialect and from any compiler, a block of nodes at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import orjson
from xdsl.dialects.builtin import ModuleOp

from descant.backends.tabla.graph.node_list import NodeList
from descant.backends.tabla.graph.raise_to_ir import raise_to_ir
from descant.dialects.tabla.alu import set_alu
from descant.dialects.tabla.limits import MAX_NODES
from descant.ir.signature import main_function
from descant.support import progress
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, check_nodes, json_fault, reading_text

_BLOCK_CHARACTERS = 1 << 22
_NODE_KEY = '"parents":'
_LEAST_NODE_BYTES = 32
_BETWEEN_NODES = re.compile(r".*\}(\s*,)\s*\{", re.DOTALL)


def read_nodes(path: PathLike, max_nodes: int = MAX_NODES) -> NodeList:
    with reading_text(path, most_bytes=None) as stream:
        nodes, size = NodeList(), Path(path).stat().st_size
        if size > max_nodes * _LEAST_NODE_BYTES:
            _count_unparsed(path, stream.encoding, max_nodes)
        for block in _blocks(stream, size):
            check_nodes(len(nodes.ids) + len(block), max_nodes)
            nodes.extend(block)
        return nodes


def _count_unparsed(path: PathLike, encoding: str, max_nodes: int) -> None:
    """Parsing up to the limit would take minutes, and gigabytes."""
    # Without its last byte, the little-endian spelling is found in either order of bytes.
    key = _NODE_KEY.encode("utf-16-le")[:-1] if encoding == "utf-16" else _NODE_KEY.encode()
    count = 0
    with Path(path).open("rb") as stream:
        while block := stream.read(_BLOCK_CHARACTERS):
            check_nodes(count := count + block.count(key), max_nodes)


def read_json(path: PathLike, max_nodes: int = MAX_NODES) -> ModuleOp:
    with blaming(path):
        module = raise_to_ir(nodes := read_nodes(path, max_nodes))
        if nodes.header is not None and "machine" in nodes.header:
            set_alu(main_function(module), str(nodes.header["machine"]))
        return module


def _blocks(stream: IO[str], size: int) -> Iterator[list[Any]]:
    """The array's elements in groups, since all at once would take a kilobyte for each node."""
    text = stream.read(_BLOCK_CHARACTERS).lstrip()
    if not text.startswith("["):
        raise DescantError("this is not a TABLA graph, which is a JSON array of nodes")
    done = lines_done = 0
    while more := stream.read(max(_BLOCK_CHARACTERS, len(text))):
        cut = _BETWEEN_NODES.match(text)
        if cut and (block := _parse_part(text[: cut.start(1)], lines_done)) is not None:
            yield block
            done += cut.end(1)
            lines_done += text.count("\n", 0, cut.end(1))
            text = "[" + text[cut.end(1) :]
            progress.report("Reading nodes", done, size)
        text += more
    try:
        yield orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise json_fault(error, lines_done) from None


def _parse_part(text: str, lines_done: int) -> list[Any] | None:
    """None if the text was cut inside a string or a node, which shows as an error at its end."""
    try:
        return orjson.loads(text + "]")
    except orjson.JSONDecodeError as error:
        if error.pos < len(text) - 1 and "end of data" not in error.msg:
            raise json_fault(error, lines_done) from None
        return None
