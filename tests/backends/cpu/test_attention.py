"""Attention as exporters spell it, with keys that several heads share."""

import numpy as np
import pytest
from support.levels import after
from support.oracles import run_onnxruntime
from support.quantized import model_of

import descant
from descant.backends.cpu.jit import host_targets
from descant.passes.cpu.cpu_block_attention import CpuBlockAttention

SOURCE = model_of(
    """(float[1,6,L,8] q, float[1,2,1,T,8] k) => (y) {
        copies = Expand(k, three) heads = Reshape(copies, six) t = Transpose<perm=[0,1,3,2]>(heads)
        scaled = Mul(t, half) scores = MatMul(q, scaled) p = Softmax(scores) y = MatMul(p, heads)
    }""",
    three=[3, 1, 1],
    six=[1, 6, -1, 8],
    half=0.5,
)


@pytest.mark.parametrize("target", host_targets())
def test_shared_keys(target):
    rng, model = np.random.default_rng(0), descant.load(SOURCE)
    shared = after(model, "cpu-share-keys")
    assert "graph.broadcast" not in str(shared)
    general = descant.compile(model, "cpu", target=target)
    for length, total in (1, 1), (1, 37), (5, 16), (9, 70):
        shapes = {"q": (1, 6, length, 8), "k": (1, 2, 1, total, 8)}
        inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        fixed = descant.compile(model.specialize(inputs), "cpu", target=target)
        for run in descant.compile(shared), general, fixed:
            np.testing.assert_allclose(
                run(inputs)["y"], run_onnxruntime(SOURCE, inputs)["y"], 1e-4, 1e-5
            )


@pytest.mark.parametrize("mask", [(9,), (11, 9), (2, 1, 1, 9), (1, 3, 11, 1)])
@pytest.mark.parametrize("block_size", [1, 70])
def test_attention_in_blocks(mask, block_size):
    rng = np.random.default_rng(0)
    source = model_of(
        """(float[2,3,11,4] q, float[2,1,4,9] k, float[9,5] v) => (y) {
            s = MatMul(q, k) t = Mul(s, half) m = Add(mask, t) p = Softmax(m) y = MatMul(p, v) }""",
        half=0.5,
        mask=rng.normal(size=mask),
    )
    model = descant.load(source)
    blocked = after(model, CpuBlockAttention(block_size))
    assert str(blocked).count("graph.softmax") == 6 and "2x3x11x9" not in str(blocked)
    inputs = {x.name: rng.standard_normal(x.shape, np.float32) for x in model.inputs}
    found = descant.compile(blocked, "cpu")(inputs)["y"]
    np.testing.assert_allclose(found, run_onnxruntime(source, inputs)["y"], 1e-4, 1e-5)
