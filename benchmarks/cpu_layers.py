"""Common layers on the `cpu` back end, as times the time of the faster of onnxruntime and OpenVINO.

Every runtime chooses its own layout between convolutions. So a layer of images stands between two
narrow 1 x 1 convolutions, as it does in a model. Arguments choose the layers by name.
"""

import logging
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from measure import best_times, report
from peers import peers_for

import descant

Shape = tuple[int, ...]
Layer = tuple[str, Shape, str, dict[str, Shape]]


def window(size: int, stride: int) -> str:
    pads = [(size - 1) // 2] * 4
    return f"kernel_shape = {[size] * 2}, strides = {[stride] * 2}, pads = {pads}"


def of_images(
    name: str, channels: int, side: int, op: str, out: int = 0, **weights: Shape
) -> Layer:
    ends = {"first": (channels, 3, 1, 1), "last": (1, out or channels, 1, 1)}
    body = f"c = Conv(x, first)  a = Relu(c)  b = {op}  r = Relu(b)  y = Conv(r, last)"
    return f"{name}, {channels} x {side} x {side}", (1, 3, side, side), body, weights | ends


def layers() -> Iterator[Layer]:
    for size, stride, channels, side in (
        (3, 1, 32, 112), (3, 2, 96, 112), (3, 1, 384, 14),
        (5, 1, 240, 28), (5, 2, 672, 14), (7, 1, 96, 56),
    ):  # fmt: skip
        op = f"Conv <group = {channels}, {window(size, stride)}> (a, w)"
        name = f"depthwise {size}x{size} stride {stride}"
        yield of_images(name, channels, side, op, w=(channels, 1, size, size))
    for size, stride, channels, out, side in (
        (1, 1, 64, 256, 56), (1, 1, 960, 160, 7), (1, 1, 144, 24, 56), (1, 2, 256, 512, 56),
        (3, 1, 64, 64, 56), (3, 2, 128, 128, 56), (3, 1, 512, 512, 7), (5, 1, 32, 32, 28),
    ):  # fmt: skip
        op, name = (
            f"Conv <{window(size, stride)}> (a, w)",
            f"conv {size}x{size} stride {stride} to {out}",
        )
        yield of_images(name, channels, side, op, out, w=(out, channels, size, size))
    for size in 2, 4:
        op = f"ConvTranspose <{window(size, 2)}> (a, w)"
        yield of_images(f"transposed conv {size}x{size}", 64, 32, op, w=(64, 64, size, size))
    for kind, size, stride, side in ("Max", 3, 2, 112), ("Max", 5, 1, 20), ("Average", 2, 2, 56):
        name = f"{kind}Pool {size}x{size} stride {stride}"
        yield of_images(name, 128, side, f"{kind}Pool <{window(size, stride)}> (a)")
    for mode in "nearest", "linear":
        how = 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'
        op = f'Resize <mode = "{mode}", {how}> (a, , twice)'
        yield of_images(f"{mode} upsampling", 128, 40, op)
    for op in "Sin", "Sigmoid", "Tanh", "Erf", "Softmax":
        yield op, (256, 1024), f"y = {op}(x)", {}
    yield "LayerNormalization", (256, 768), "y = LayerNormalization(x, w)", {"w": (768,)}
    for rows in 1, 128:
        yield f"MatMul of {rows} rows", (rows, 768), "y = MatMul(x, w)", {"w": (768, 3072)}


def measure(path: Path, name: str, shape: Shape, body: str, weights: dict[str, Shape]) -> None:
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18]> g (float{[*shape]} x) '
        f"=> (float[{','.join('?' * len(shape))}] y) <float[4] twice = {{1, 1, 2, 2}}> {{ {body} }}"
    )
    for key, sizes in weights.items():
        array = random.standard_normal(sizes, "f") / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, key))
    onnx.save(model, path)
    inputs = {"x": random.standard_normal(shape, "f")}
    run, peers = (
        partial(descant.compile(descant.load(path), "cpu"), inputs),
        peers_for(path, inputs),
    )
    np.testing.assert_allclose(run()["y"], *peers["onnxruntime"](), 1e-3, 1e-2)
    ours, *theirs = best_times(3, run, *peers.values(), calls=10)
    detail = f"{ours * 1e6:.0f} us / {min(theirs) * 1e6:.0f} us ({[*peers][np.argmin(theirs)]})"
    report(name, ours / min(theirs), 1.3, detail)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        for layer in layers():
            if any(word in layer[0] for word in sys.argv[1:] or [""]):
                measure(Path(folder, "layer.onnx"), *layer)
