"""The quick forms of rescaling and clipping give the interpreter's bits."""

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from support.cpu import built, check, normal
from support.oracles import parse_onnx

import descant
from descant.builder import Graph
from descant.dialects import quant
from descant.ir.quantized import Uniform
from descant.ir.tensor import constant


@pytest.mark.parametrize("seed", range(8))
def test_a_rescale_after_a_clip(cpu, seed):
    rng = np.random.default_rng(seed)

    def one(g, x):
        scales = 2.0 ** rng.integers(-30, 6) * rng.choice([1, 3, rng.random() + 0.5], 5)
        source = Uniform.of(np.int32, scales, 0, 1)
        storage = rng.choice([np.int8, np.uint8, np.int16, np.int32])
        target = Uniform.of(storage, 1, 0 if storage == np.int32 else rng.integers(100))
        y = x.apply(quant.StorageCastOp, source)
        for clip in rng.choice(["maximum", "minimum"], rng.integers(3)):
            ends = np.clip(rng.integers(-50, 300) / scales, -(2**30), 2**30).round()[None]
            y = getattr(y, clip)(
                constant(y.builder, ends, np.int32).apply(quant.StorageCastOp, source)
            )
        return y.apply(quant.RescaleOp, target).apply(quant.StorageCastOp)

    x = rng.integers(-(2**31), 2**31, (400, 5)) >> rng.integers(0, 31, (400, 5))
    x[:2] = [[-(2**31)], [2**31 - 1]]
    check(cpu, *built(lambda g, x: [one(g, x) for _ in range(6)], x.astype(np.int32)), tolerance=0)


@pytest.mark.parametrize("seed", range(6))
def test_chains_of_casts_offsets_and_clips_wrap_where_numpy_does(cpu, seed):
    rng, types = np.random.default_rng(seed), [np.int8, np.uint8, np.int16, np.uint16, np.int32]

    def chain(x):
        for step in rng.integers(5, size=8):
            limits = np.iinfo(x.dtype)
            number = int(rng.integers(limits.min, limits.max)) >> int(rng.integers(limits.bits))
            steps = x + number, x - number, x.maximum(number), x.minimum(number)
            x = (*steps, x.cast(rng.choice(types)))[step]
        return x

    arrays = [rng.integers(np.iinfo(t).min, np.iinfo(t).max, 99, t, True) for t in types]
    check(cpu, *built(lambda g, *xs: [chain(x) for x in xs * 4], *arrays), tolerance=0)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_depthwise_convolution_reads_bytes(cpu, stride):
    rng = np.random.default_rng(0)

    def block(g, x):
        x = x.conv(g.weight("a", normal(rng, 40, 8, 1, 1))).clip(0, 6)
        x = x.conv(g.weight("b", normal(rng, 40, 1, 3, 3)), stride, 1, groups=40).clip(0, 6)
        return x.conv(g.weight("c", normal(rng, 24, 40, 1, 1)))

    model, inputs = built(block, normal(rng, 1, 8, 12, 12))
    small = descant.quantize(model, inputs)
    check(cpu, small, inputs, tolerance=0)
    steps = cpu(small).latest.kernel.steps
    assert any(str(step.op.results[0].type) == "tensor<1x40x14x14xui8>" for step in steps)


# Four times the greatest sum of 960 channels would not fit in 32 bits.
@pytest.mark.parametrize("shape", [(1, 64, 15, 17), (2, 67, 9, 12), (1, 960, 14, 14)])
@pytest.mark.parametrize("cpu", ["avx2"], indirect=True)
def test_a_convolution_of_bytes_by_winograds_method_is_exact(cpu, shape):
    rng, g = np.random.default_rng(0), Graph()
    x = rng.choice([0, 255, 255, 255, 77], shape).astype(np.uint8)
    filters = rng.choice([-128, -128, 127, 3], (65, shape[1], 3, 3)).astype(np.int8)
    filters[0] = -128
    data = g.input("x", shape, np.uint8)
    weights = constant(data.builder, filters, np.int8)
    sums = data.apply(quant.StorageCastOp, Uniform.of(np.uint8, 1, 2)).conv(
        weights.apply(quant.StorageCastOp, Uniform.of(np.int8, 1, 127)), pads=1
    )
    g.output("y", sums.apply(quant.StorageCastOp))
    run = cpu(g.build())
    padded = np.pad(x.astype(float) - 2, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    expected = np.einsum("bchwij,fcij->bfhw", windows, filters - 127.0, optimize=True)
    np.testing.assert_array_equal(run({"x": x})["y"], expected)
    ops = (op for step in run.latest.kernel.steps for op in step.op.members)
    (product,) = (op for op in ops if op.name == "cpu.contract")
    assert (product.over == (shape[1],)) == (shape[1] < 960)


def test_a_wide_convolution_of_bytes_with_open_sizes(cpu):
    rng = np.random.default_rng(0)
    proto = parse_onnx("(float[n,64,h,w] x) => (float[] y) { y = Conv<pads = [1,1,1,1]>(x, k) }")
    proto.graph.initializer.append(from_array(normal(rng, 64, 64, 3, 3), "k"))
    small = descant.quantize(descant.load(proto), {"x": normal(rng, 1, 64, 8, 8)})
    for shape in (2, 64, 9, 12), (1, 64, 1, 3):
        check(cpu, small, {"x": normal(rng, *shape)}, tolerance=0)


def test_products_of_the_least_words_wrap_as_numpy_does(cpu):
    x, w = np.full((5, 6), -(2**15), np.int16), np.full((6, 9), -(2**15), np.int32)
    model, inputs = built(lambda g, x: x.cast(np.int32) @ g.weight("w", w), x)
    np.testing.assert_array_equal(cpu(model)(inputs)["y0"], x.astype(np.int32) @ w)
