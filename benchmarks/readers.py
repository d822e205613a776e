"""How each reader's time and memory grow when its input grows tenfold. For Linux.

python benchmarks/readers.py [WORD]    only the formats whose name has that word
"""

import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import descant
from descant.api.scheduling import schedule
from descant.api.training.checkpoints import Checkpoint
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.program_files import read_program, write_program
from descant.frontends import glow
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.profile import Profile, read_profile
from descant.support.tensor_files import read_tensors, write_tensors

ROUNDS = 2


def chain(length: int, width: int) -> onnx.ModelProto:
    nodes = [helper.make_node("Add", [f"v{n}", "v0"], [f"v{n + 1}"]) for n in range(length)]
    first, last = (helper.make_tensor_value_info(f"v{n}", 1, [width]) for n in (0, length))
    graph = helper.make_graph(nodes, "chain", [first], [last])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def write_long(path: Path, count: int) -> None:
    if path.suffix == ".onnx":
        onnx.save(chain(count, 1), path)
    elif path.suffix == ".zip":
        glow.write_archive(chain(count, 1), {}, path)
    else:
        descant.save(descant.load(chain(count, 1)), path, optimize=0)


def write_wide(path: Path, count: int) -> None:
    descant.save(descant.load(chain(1, count // 2)), path, stage="tabla")


def write_scheduled(path: Path, count: int) -> None:
    model = descant.load(chain(max(count // 100, 1), 100))
    path.mkdir()
    write_program(schedule(model, {"v0": np.ones(100)}, Config()).program, path)


def write_histograms(path: Path, count: int) -> None:
    histogram = Histogram(0.0, 1.0, np.arange(2048.0))
    Profile({f"t{n}": histogram for n in range(count)}).save(path)


def write_arrays(path: Path, count: int) -> None:
    arrays = {f"t{n}": np.ones(256, np.float32) for n in range(count)}
    if path.stem == "checkpoint":
        Checkpoint(1, arrays, {}).save(path)
    else:
        write_tensors(path, arrays)


def read_arrays(path: Path) -> object:
    return read_tensors([str(path)])


Reader = Callable[[Path], object]
FORMATS: dict[str, tuple[int, str, Callable[[Path, int], None], Reader]] = {
    "model.onnx": (5000, "ops", write_long, descant.load),
    "glow.zip": (5000, "ops", write_long, descant.load),
    "model.mlir": (5000, "ops", write_long, descant.load),
    "model.srdfg": (1000, "ops", write_long, descant.load),
    "scalars.srdfg": (10_000, "nodes", write_wide, descant.load),
    "deep.json": (5000, "nodes", write_long, descant.load),
    "wide.json": (300_000, "nodes", write_wide, descant.load),
    "program": (20_000, "nodes", write_scheduled, read_program),
    "profile.json": (100, "tensors", write_histograms, read_profile),
    "profile.yaml": (100, "tensors", write_histograms, read_profile),
    "inputs.npz": (5000, "tensors", write_arrays, read_arrays),
    "inputs.safetensors": (20_000, "tensors", write_arrays, read_arrays),
    "checkpoint.safetensors": (5000, "tensors", write_arrays, Checkpoint.read),
}


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def cost(name: str, warm_up: Path, path: Path) -> tuple[float, float]:
    """The least CPU time, and what the first reading adds to the peak of resident memory."""
    read = FORMATS[name][-1]
    read(warm_up)
    before, costs = megabytes("VmRSS"), list[tuple[float, float]]()
    for _ in range(ROUNDS):
        start = time.process_time()
        read(path)
        costs.append((time.process_time() - start, megabytes("VmHWM") - before))
    return min(costs)[0], costs[0][1]


def measure(name: str, folder: Path) -> None:
    count, unit, write, _ = FORMATS[name]
    paths: list[Path] = []
    for size in (2, count, 10 * count):
        (own := folder / str(size)).mkdir(exist_ok=True)
        write(own / name, size)
        paths.append(own / name)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        small, large = pool.map(partial(cost, name, paths[0]), paths[1:], chunksize=1)
    print(
        f"{name}, {count:,} to {10 * count:,} {unit}: "
        f"{small[0]:.3f} to {large[0]:.3f} s ({large[0] / small[0]:.1f}x), "
        f"{small[1]:.1f} to {large[1]:.1f} MB ({large[1] / max(small[1], 0.1):.1f}x)",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for each in FORMATS:
            if "".join(sys.argv[1:]) in each:
                measure(each, Path(scratch))
