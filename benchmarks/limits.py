"""How long it takes to refuse a file that is past a limit, with 2 GB of address space. For Linux.

python benchmarks/limits.py    needs 6 GB in the temporary folder
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx
from readers import chain

import descant
from descant.dialects.tabla.limits import MAX_NODES
from descant.frontends import glow
from descant.frontends.dsl.srdfg_schema import NodeMessage
from descant.support.files import MAX_OPS, MAX_PARSED_BYTES

CAP = 2 * 10**9


def repeating(marker: bytes, count: int) -> Callable[[Path], None]:
    """Write a small model, with its last line that has the marker repeated."""

    def write(path: Path) -> None:
        descant.save(descant.load(chain(3, 1)), path, optimize=0)
        lines = path.read_bytes().splitlines(keepends=True)
        chosen = max(n for n, line in enumerate(lines) if marker in line and line[-2:] != b"}\n")
        with path.open("wb") as stream:
            stream.writelines(lines[:chosen])
            stream.writelines([lines[chosen] * 1000] * (count // 1000 + 1))
            stream.writelines(lines[chosen:])

    return write


def write_srdfg(path: Path) -> None:
    descant.save(descant.load(chain(3, 1)), path, stage="tabla")
    last = NodeMessage.FromString(data := path.read_bytes()).nodes[-1]
    path.write_bytes(NodeMessage(nodes=[last]).SerializeToString() * MAX_OPS + data)


def write_loop(path: Path) -> None:
    text = """<ir_version: 10, opset_import: ["": 18]> m (float[2] x) => (float[2] y) {
        n = Constant<value = int64 {600000}>()
        y = Loop(n, , x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] b) {
            d = Identity(c)  t = Neg(a)  b = Abs(t) }> }"""
    onnx.save(onnx.parser.parse_model(text), path)


def write_long(path: Path) -> None:
    path.write_text("[")
    os.truncate(path, MAX_PARSED_BYTES + 1)


WRITERS: dict[str, Callable[[Path], object]] = {
    "ops.onnx": lambda path: onnx.save(chain(MAX_OPS + 1, 1), path),
    "ops.zip": lambda path: glow.write_archive(chain(MAX_OPS + 1, 1), {}, path),
    "loop.onnx": write_loop,
    "ops.mlir": repeating(b"graph.add", MAX_OPS),
    "nodes.srdfg": write_srdfg,
    "nodes.json": repeating(b'"+"', MAX_NODES),
    "bytes.mlir": write_long,
}


def measure(path: Path) -> None:
    start = time.perf_counter()
    result = subprocess.run(
        [Path(sys.executable).with_name("descant"), "compile", path.name, "-o", "out.json"],
        cwd=path.parent,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    )
    seconds, megabytes = time.perf_counter() - start, path.stat().st_size / 1e6
    print(
        f"{megabytes:,.0f} MB, {seconds:.1f} s, status {result.returncode}, {result.stderr}", end=""
    )


if __name__ == "__main__":
    for name, write in WRITERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch, name))
            measure(Path(scratch, name))
