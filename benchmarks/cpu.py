"""The `cpu` back end beside onnxruntime with its full optimisation.

Arguments choose the cases whose names contain them.
"""

import itertools
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from measure import best_times, report, report_at_least, session_for
from onnxruntime import quantization
from peers import exact_weights

import descant
from descant.passes.quantization.report import signal_to_noise

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import real_models

Inputs = dict[str, np.ndarray]
WIDE = (800, 1024, 1024, 1024, 1024, 64)


def mlp(widths: tuple[int, ...], batch: int, folder: Path) -> tuple[Path, Inputs]:
    random, lines, weights = np.random.default_rng(0), [], []
    for n, (rows, columns) in enumerate(itertools.pairwise(widths)):
        lines.append(f"p{n} = MatMul(x{n}, w{n}) s{n} = Add(p{n}, b{n}) x{n + 1} = Relu(s{n})")
        for name, shape in (f"w{n}", (rows, columns)), (f"b{n}", columns):
            array = random.normal(0, (2 / rows) ** 0.5, shape).astype(np.float32)
            weights.append(onnx.numpy_helper.from_array(array, name))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18]> mlp (float[{batch},{widths[0]}] x0) '
        f"=> (float[{batch},{widths[-1]}] x{len(lines)}) {{ {' '.join(lines)} }}"
    )
    model.graph.initializer.extend(weights)
    onnx.save(model, folder / "mlp.onnx")
    return folder / "mlp.onnx", {"x0": random.standard_normal((batch, widths[0]), np.float32)}


@dataclass(frozen=True)
class Case:
    name: str
    target: float
    make: Callable[[Path], tuple[Path, Inputs]]
    is_int8: bool = False
    reduce_range: bool = False


CASES = [
    Case("MLP, float32, batch 8", 1.5, partial(mlp, WIDE, 8)),
    Case("MLP, float32, batch 256", 1.15, partial(mlp, WIDE, 256)),
    Case("MLP, int8, batch 8", 1.15, partial(mlp, WIDE, 8), is_int8=True),
    Case("MLP, int8, batch 256", 1.15, partial(mlp, WIDE, 256), is_int8=True),
    Case("MLP, int8 with reduce_range, batch 8", 1, partial(mlp, WIDE, 8), True, True),
    Case("MLP, int8 with reduce_range, batch 256", 1, partial(mlp, WIDE, 256), True, True),
    Case("MiniLM, 128 tokens", 1.1, lambda _: (real_models.minilm(), real_models.tokens())),
    Case("ResNet-18, batch 1", 1, lambda path: (real_models.resnet18(path), real_models.images())),
    Case("Odd MLP 301-517-263-37, batch 1", 1, partial(mlp, (301, 517, 263, 37), 1)),
    Case("Odd MLP 301-517-263-37, batch 13", 1, partial(mlp, (301, 517, 263, 37), 13)),
    Case("Odd MLP 777-1001-999-10, batch 101", 1, partial(mlp, (777, 1001, 999, 10), 101)),
]

# Each runs in a new process. It prints its seconds to compile, and its peak memory in kB after the
# imports and at the end.
_START = """import sys, time, numpy as np
inputs = dict(np.load(sys.argv[2]))
def peak(): return open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
"""
_END = "\nprint(seconds, imported, peak())"
_OURS = """import descant, descant.backends.cpu.program, descant.api.onnx_models
imported = peak()
model = descant.load(sys.argv[1], {name: x.shape for name, x in inputs.items()})
start = time.perf_counter(); run = descant.compile(model, "cpu")
seconds = time.perf_counter() - start; run(inputs)"""
_THEIRS = """import onnxruntime as ort
imported, seconds = peak(), 0
options = ort.SessionOptions(); options.intra_op_num_threads = 1
ort.InferenceSession(sys.argv[1], options).run(None, inputs)"""


def cold(script: str, model: Path, inputs: Path) -> list[float]:
    command = [sys.executable, "-c", _START + script + _END, model, inputs]
    output = subprocess.check_output(command, env=os.environ | {"DESCANT_CACHE": ""})
    return [*map(float, output.split())]


def quantized_by_onnxruntime(path: Path, inputs: Inputs, reduce_range: bool) -> dict[str, Path]:
    dynamic, static = path.with_name("dynamic.onnx"), path.with_name("static.onnx")
    batches = iter([inputs])
    reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
    options = exact_weights(reduce_range)
    quantization.quantize_dynamic(path, dynamic, **options)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(path, static, reader, activation_type=unsigned, **options)
    return {"dynamic": dynamic, "static": static}


def measure(case: Case, folder: Path) -> None:
    path, inputs = case.make(folder)
    (exact,) = session_for(path).run(None, inputs)
    ours, peers = path, {"float32": path}
    model = descant.load(path, {name: x.shape for name, x in inputs.items()})
    if case.is_int8:
        model = descant.quantize(model, inputs, reduce_range=case.reduce_range)
        ours = folder / "int8.mlir"
        descant.save(model, ours)
        peers = quantized_by_onnxruntime(path, inputs, case.reduce_range)
    for threads in (1, 2):
        run = descant.compile(model, "cpu", threads)
        sessions = {name: session_for(peer, threads) for name, peer in peers.items()}
        (found,) = run(inputs).values()
        if case.is_int8:
            np.testing.assert_array_equal(found, *descant.compile(model)(inputs).values())
        else:
            np.testing.assert_allclose(found, exact, 1e-4, 1e-4)
        contenders = [
            partial(run, inputs),
            *(partial(s.run, None, inputs) for s in sessions.values()),
        ]
        (once,) = best_times(3, contenders[0])
        mine, *theirs = best_times(
            20, *contenders, calls=max(round(0.02 / once), 3), pause=0.05 * (threads > 1)
        )
        peer = [*peers][np.argmin(theirs)]
        detail = f"{mine * 1e3:.3f} ms / {min(theirs) * 1e3:.3f} ms"
        if case.is_int8:
            (rival,) = sessions[peer].run(None, inputs)
            ratios = [signal_to_noise(exact, each) for each in (found, rival)]
            detail += f" ({peer}); {ratios[0]:.1f} dB / {ratios[1]:.1f} dB"
        target = case.target if threads == 1 else None
        report_at_least(f"{case.name}, threads={threads}", min(theirs) / mine, target, detail)
    np.savez(folder / "inputs.npz", **inputs)
    seconds, imported, memory = cold(_OURS, ours, folder / "inputs.npz")
    _, their_imported, their_memory = cold(_THEIRS, peers[peer], folder / "inputs.npz")
    report("  cold compilation, in seconds", seconds, 3, "with no cache")
    report(
        "  peak memory / onnxruntime's",
        memory / their_memory,
        1.5,
        f"{memory / 1024:.0f} MB / {their_memory / 1024:.0f} MB, "
        f"of which the imports are {imported / 1024:.0f} MB / {their_imported / 1024:.0f} MB",
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for case in CASES:
        if all(word in case.name for word in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as scratch:
                measure(case, Path(scratch))
