"""The quick forms of rescaling and clipping give the interpreter's bits."""

import numpy as np
import pytest
from support.cpu import built, check, normal

import descant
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
