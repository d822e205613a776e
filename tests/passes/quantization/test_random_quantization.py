"""Random graphs with awkward ranges: each stays near the floats or says so, and exports."""

import numpy as np
import pytest
from support.oracles import run_onnxruntime
from support.quantized import (
    FLOAT_PRODUCTS,
    by_default,
    exported,
    floats_left,
    model_of,
    warnings_of_descant,
)
from support.random_graphs import RandomGraph

import descant
from descant.passes.quantization.report import signal_to_noise

WIDTH = 8
ANYWHERE = [
    "Relu({x})",
    "Gelu({x})",
    "HardSwish({x})",
    "Sigmoid({x})",
    "Softplus({x})",
    "LeakyRelu({x})",
    "Softmax<axis=1>({x})",
    "Clip({x}, zero, six)",
    "Add({x}, {other})",
    "Mul({x}, {other})",
    "Max({x}, {other})",
    "Mul({x}, {gains})",
    "Div({x}, {number})",
    "Add({x}, {number})",
    "LpNormalization<axis=1>({x})",
    "BatchNormalization({x}, {list}, {list}, {list}, ones)",
]
ON_ROWS = [
    *["MatMul({x}, {matrix})", "Gemm<transB=1>({x}, {matrix}, {list})"] * 5,
    "LayerNormalization({x}, {list}, {list})",
    "ReduceLogSumExp({x}, last) {y} = Sub({x}, {inner})",
    "Concat<axis=1>({x}, {other}) {y} = MatMul({inner}, {tall})",
]
ON_IMAGES = [
    *["Conv<pads=[1,1,1,1]>({x}, {filters}, {list})", "Conv({x}, {points})"] * 4,
    "Conv<group=8, pads=[1,1,1,1]>({x}, {depthwise}, {list})",
    "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>({x})",
    "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>({x})",
    "GlobalAveragePool({x}) {y} = Mul({x}, {inner})",
    "InstanceNormalization({x}, {list}, {list})",
]
OPTIONS = [{}, {}, {"schema": "symmetric"}, {"precision": "uint8"}, {"per_channel": False}]
OPTIONS += [{"reduce_range": True}, {"symmetric_weights": False}, {"bias_precision": "int16"}]


class Placeholders(dict):
    def __init__(self, rng, weights, rank, **given):
        super().__init__(given)
        self.rng, self.weights, self.rank = rng, weights, rank

    def __missing__(self, kind):
        shape = {
            "number": (),
            "list": (WIDTH,),
            "gains": (WIDTH, *[1] * (self.rank - 2)),
            "matrix": (WIDTH, WIDTH),
            "tall": (2 * WIDTH, WIDTH),
            "filters": (WIDTH, WIDTH, 3, 3),
            "points": (WIDTH, WIDTH, 1, 1),
            "depthwise": (WIDTH, 1, 3, 3),
        }[kind]
        name = f"w{len(self.weights)}"
        self.weights[name] = self.rng.normal(size=shape) * awkward(self.rng, shape) / 3
        return name


def awkward(rng, shape):
    """Sizes that are often alike, and now and then differ by thousands along one axis."""
    axis = rng.integers(min(len(shape), 2)) if shape else None
    along = [size if n == axis else 1 for n, size in enumerate(shape)]
    return 10 ** (rng.uniform(-1, 1, along) * rng.choice([0, 0, 0.5, 2]))


def layered(rng):
    shape = [(64, WIDTH), (4, WIDTH, 6, 6)][rng.integers(2)]
    weights = {"zero": 0.0, "six": 6.0, "ones": np.ones(WIDTH), "last": [1]}
    names, lines = ["x"], []
    for n in range(rng.integers(2, 7)):
        layer = rng.choice(ANYWHERE + (ON_ROWS if len(shape) == 2 else ON_IMAGES))
        parts = {"x": names[-1], "other": rng.choice(names), "y": f"t{n}", "inner": f"i{n}"}
        first = "{inner}" if "{y}" in layer else "{y}"
        lines.append(
            f"{first} = {layer}".format_map(Placeholders(rng, weights, len(shape), **parts))
        )
        names.append(f"t{n}")
    type = f"float[N,{','.join(map(str, shape[1:]))}]"
    text = f"({type} x) => ({type} y) {{ {' '.join(lines)} y = Identity({names[-1]}) }}"
    x = rng.normal(rng.choice([0, 2]), 1, shape) * awkward(rng, (1, *shape[1:]))
    return model_of(text, **weights), {"x": x.astype(np.float32)}


def check(source, inputs, options):
    """Returns the quantized model, and the operators that onnxruntime ran for it."""
    expected = run_onnxruntime(source, inputs)
    with warnings_of_descant() as said:
        small = descant.quantize(descant.load(source, guess_state=False), inputs, **options)
    ours, (theirs, operators) = descant.compile(small)(inputs), by_default(exported(small), inputs)
    for name, floats in expected.items():
        if not any(text.startswith(repr(name)) for text in said):
            near = signal_to_noise(floats, ours[name])
            assert near >= 10, name
            assert signal_to_noise(floats, theirs[name]) >= min(near - 3, 40), name
    return small, operators


@pytest.mark.parametrize(
    "seed", [*range(32), *(pytest.param(n, marks=pytest.mark.slow) for n in range(32, 160))]
)
def test_layers(seed):
    source, inputs = layered(np.random.default_rng(seed))
    small, operators = check(source, inputs, OPTIONS[seed % len(OPTIONS)])
    kinds = {x.operator for x in small.report.layers if x.name in floats_left(small)}
    assert kinds & FLOAT_PRODUCTS or not operators.keys() & FLOAT_PRODUCTS


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(n, marks=pytest.mark.slow) for n in range(24, 200))]
)
def test_any_wiring(seed):
    graph = RandomGraph(seed)
    check(graph.model, graph.inputs, OPTIONS[seed % len(OPTIONS)])
