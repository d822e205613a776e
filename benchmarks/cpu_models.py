"""Common models on the `cpu` back end, beside onnxruntime and OpenVINO, on one thread.

The first argument is the folder that `torch_exports.py` wrote. Any others choose the parts.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from ceilings import least_seconds
from measure import best_times, report, report_at_least, session_for
from onnxruntime import quantization
from peers import Inputs, exact_weights, peers_for

import descant

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import real_models

os.environ["DESCANT_CACHE"] = ""
TARGETS = {"mobilenet": 1.2, "efficientnet": 1.2, "resnet50": 1.4}
TARGETS |= {"whisper": 1.25, "dinov2": 1.25, "minilm": 1.25}

_PEAK = 'print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])'
_INPUT = '{"x": numpy.ones((1, 3, 224, 224), "f")}'
_NUMPY = f"import numpy; {_PEAK}"
_BUNDLE = f"import sys, numpy, descant.bundle; descant.bundle.load(sys.argv[1])({_INPUT}); {_PEAK}"
_SESSION = f"""import sys, numpy, onnxruntime as ort
options = ort.SessionOptions(); options.intra_op_num_threads = 1
ort.InferenceSession(sys.argv[1], options).run(None, {_INPUT}); {_PEAK}"""


def loaded(name: str) -> tuple[Path, descant.Model, Inputs]:
    if name == "minilm":
        path, inputs = real_models.minilm(), real_models.tokens()
        return path, descant.load(path, {key: x.shape for key, x in inputs.items()}), inputs
    model = descant.load(path := Path(sys.argv[1], f"{name}.onnx"))
    return path, model, {"x": np.random.default_rng(0).standard_normal(model.inputs[0].shape, "f")}


def compare(what: str, model: descant.Model, path: Path, inputs: Inputs, target: float) -> None:
    run, peers = partial(descant.compile(model, "cpu"), inputs), peers_for(path, inputs)
    (once,) = best_times(2, run)
    ours, *theirs = best_times(8, run, *peers.values(), calls=max(round(0.05 / once), 1))
    times = (f"{name} {x * 1e3:.2f} ms" for name, x in zip(peers, theirs, strict=True))
    report_at_least(what, min(theirs) / ours, target, f"{ours * 1e3:.2f} ms, {', '.join(times)}")


def floats(_: Path) -> None:
    for name, target in TARGETS.items():
        path, model, inputs = loaded(name)
        compare(name, model, path, inputs, target)
        print(f"  at the peak rate: {least_seconds(model) * 1e3:.2f} ms")


def int8(scratch: Path) -> None:
    """The peers run what onnxruntime's quantizer writes: dynamic for MiniLM, and else static."""
    for name, reduce_range in product(("mobilenet", "resnet50", "minilm"), (True, False)):
        (path, model, inputs), theirs = loaded(name), scratch / "int8.onnx"
        options = {"per_channel": True} | exact_weights(reduce_range)
        if name == "minilm":
            quantization.quantize_dynamic(path, theirs, **options)
        else:
            quantization.quant_pre_process(path, theirs, skip_symbolic_shape=True)
            reader = type("Reader", (), {"get_next": partial(next, iter([inputs]), None)})()
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                theirs, theirs, reader, activation_type=unsigned, **options
            )
        small = descant.quantize(model, inputs, reduce_range=reduce_range)
        target = 1.1 if name == "mobilenet" else 1 if reduce_range else 1.15
        compare(f"{name}, int8{' with reduce_range' * reduce_range}", small, theirs, inputs, target)
        if not reduce_range:
            print(f"  at the peak rate: {least_seconds(model, 'int8') * 1e3:.2f} ms")


def starting(scratch: Path) -> None:
    def peak(script: str, path: Path) -> float:
        return int(subprocess.check_output([sys.executable, "-c", script, path])) / 1024

    for name in "mobilenet", "resnet50":
        start = time.perf_counter()
        path, model, inputs = loaded(name)
        run = descant.compile(model, "cpu")
        seconds = time.perf_counter() - start
        report(f"{name}, seconds to load and compile", seconds, 1.75, "with no cache")
        np.testing.assert_allclose(
            *run(inputs).values(), *session_for(path).run(None, inputs), 1e-3, 1e-3
        )
        descant.save(model, scratch / "m.so", backend="cpu")
        processes = partial(peak, _BUNDLE, scratch / "m.so"), partial(peak, _SESSION, path)
        ours, theirs, bare = best_times(5, *processes, partial(peak, _NUMPY, path))
        detail = "{:.3f} s / {:.3f} s, {:.0f} MB / {:.0f} MB".format(
            ours, theirs, *(x() for x in processes)
        )
        detail += f"; importing numpy alone takes {bare:.3f} s"
        report_at_least("  a bundle, from process start to first result", theirs / ours, 2, detail)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for part in floats, int8, starting:
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
