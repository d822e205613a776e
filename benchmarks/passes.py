"""How the time of each pass grows when the model has ten times as many ops.

python benchmarks/passes.py [TASK ...]

The tasks are what users ask for, and each pass is timed wherever one of them runs it.
"""

import gc
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import descant
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.steps import named
from descant.passes.registry import PASSES
from descant.runtime import Device, partition

BLOCKS = 25
RNG = np.random.default_rng(0)
IMAGE, ROW = ({"t0": RNG.random(shape, "f")} for shape in ((1, 4, 3, 3), (1, 4)))
seconds = Counter[str]()


def stack(count: int, shape: str, block: str, **weights: tuple[int, ...]) -> descant.Model:
    """Each block also reads the input, so that one value has many users."""
    body = "".join(block.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))
    header = f'<ir_version: 10, opset_import: ["": 18]> g (float[{shape}] t0) => (t{count})'
    proto = onnx.parser.parse_model(f"{header} {{ {body} }}")
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(RNG.random(size, "f") / 8 + 0.05, f"{name}{n}")
        for n in range(count)
        for name, size in weights.items()
    )
    return descant.load(proto)


def convolutions(count: int) -> descant.Model:
    block = """c# = Conv<pads = [1, 1, 1, 1]>(t#, w#) b# = BatchNormalization(c#, s#, s#, s#, s#)
        r# = Sigmoid(b#) t@ = Add(r#, t0) """
    return stack(count, "1, 4, 3, 3", block, w=(4, 4, 3, 3), s=(4,))


def dense(count: int, batch: str = "1") -> descant.Model:
    block = "m# = MatMul(t#, w#) a# = Add(m#, b#) r# = Relu(a#) t@ = Add(r#, t0) "
    return stack(count, f"{batch}, 4", block, w=(4, 4), b=(4,))


def lookups(count: int) -> descant.Model:
    block = "i# = ArgMax<axis = 1, keepdims = 0>(t#) g# = Gather(e#, i#) t@ = Add(g#, t0) "
    return stack(count, "1, 4", block, e=(64, 4))


def through(model: descant.Model, *passes: str, **options: object) -> None:
    after_passes(model.module, *(named(name, **options) for name in passes))


def quantized(count: int, folder: Path) -> None:
    small = descant.quantize(convolutions(count), IMAGE)
    descant.save(small, folder / "m.onnx")
    through(small, "convert-quant-to-integer")
    through(descant.quantize(dense(max(count // 5, 1)), ROW), "convert-quant-to-machine")
    through(dense(count), "quantize-weights")


def training(count: int, _: Path) -> None:
    """A backward pass keeps most tensors alive at once."""
    descant.differentiate(dense(count), "regression").lower("tabla")
    for batch in "1", "n":
        through(descant.differentiate(dense(count, batch), "regression"), "lower-to-cpu")


def accelerated(count: int, _: Path) -> None:
    fixed = descant.quantize(dense(count), ROW, precision="fixed", machine="fpga")
    through(fixed, "lower-to-simd")


def from_files(count: int, folder: Path) -> None:
    """The passes that `descant-opt` has for what the functions above do directly."""
    model = dense(count)
    descant.profile(model, ROW).save(profile := folder / "profile.json")
    through(model, "convert-graph-to-quant", profile=str(profile))
    through(model, "differentiate", loss="regression")
    np.savez(inputs := folder / "inputs.npz", **ROW)
    ranges = named("record-ranges", inputs=(str(inputs),))
    after_passes(model.lower("dataflow").module, ranges, named("convert-to-fixed-point"))


def partitioned(count: int, _: Path) -> None:
    partition(dense(count), [Device()] * 8, min_devices=4, saturate=True).whole()
    through(lookups(count), "split-tables", over=600)


TASKS: dict[str, Callable[[int, Path], object]] = {
    "cpu": lambda n, _: through(convolutions(n), "lower-to-cpu", "cpu-grow-in-place"),
    "tabla": lambda n, _: through(dense(n).lower("tabla", 2), "tabla-scalarize"),
    "open": lambda n, _: through(
        dense(n, "n"), "sink-constants", "unroll-loops", "cpu-multiply-blocks", "specialize-shapes"
    ),
    "fp16": lambda n, _: descant.to_fp16(convolutions(n)),
    "training": training,
    "quantized": quantized,
    "accelerated": accelerated,
    "partitioned": partitioned,
    "linalg": lambda n, _: through(convolutions(n), "lower-to-linalg"),
    "from_files": from_files,
}


def timed(name: str, apply: Callable[..., None]) -> Callable[..., None]:
    def wrapper(*arguments: object) -> None:
        start = time.process_time()
        apply(*arguments)
        seconds[name] += time.process_time() - start

    return wrapper


def cost(task: str, count: int) -> dict[str, float]:
    """Python's collector would charge one pass for the garbage of others."""
    seconds.clear()
    gc.collect()
    gc.disable()
    with TemporaryDirectory() as folder:
        timed("the whole task", TASKS[task])(count, Path(folder))
    gc.enable()
    return dict(seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, factory in PASSES.items():
        factory().apply = timed(name, factory().apply)
    untimed = set(PASSES)
    for task in sys.argv[1:] or TASKS:
        _, small, large = (cost(task, count) for count in (2, BLOCKS, 10 * BLOCKS))
        untimed -= large.keys()
        for name in small:
            print(
                f"{task}, {name}: {large[name]:.3f} s, {large[name] / small[name]:.1f}x", flush=True
            )
    print("Not timed:", ", ".join(sorted(untimed)) or "none")
