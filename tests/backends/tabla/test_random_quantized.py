"""Random layers with weights of very different sizes: TABLA must neither wrap nor drift."""

from dataclasses import replace

import numpy as np
import pytest

import descant
from descant.backends.binding import bind_inputs
from descant.backends.tabla.driver import lower_to_table
from descant.builder import Graph
from descant.passes.quantization.report import signal_to_noise

SCHEMAS = ["asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"]


def random_model(rng):
    g, width = Graph(), int(rng.choice([3, 16, 100]))
    x = g.input("x", [4, width])
    for n in range(rng.integers(1, 4)):
        spread = 10 ** rng.uniform(-3, 0, width) * 10 ** rng.uniform(-1, 1) / np.sqrt(width)
        weights = g.weight(f"w{n}", rng.normal(size=(width, width)) * spread, np.float32)
        bias = g.weight(f"b{n}", rng.normal(size=width) * 10 ** rng.uniform(-3, 1), np.float32)
        y = x @ weights + bias
        x = [y, y.relu(), y.tanh(), y + x, y.relu() - x, y * 0.3, y.clip(-1, 1)][rng.integers(7)]
    g.output("y", x)
    return g.build(), width


@pytest.mark.parametrize("seed", range(16))
def test_tabla_follows_the_interpreter(seed):
    rng = np.random.default_rng(seed)
    model, width = random_model(rng)
    data = rng.normal(rng.choice([0, 3]), 1, (64, width))
    small = descant.quantize(model, {"x": data}, schema=SCHEMAS[seed % 4], per_channel=seed % 3 > 0)
    expected = descant.compile(small)({"x": data[:4]})["y"]
    assert signal_to_noise(descant.compile(model)({"x": data[:4]})["y"], expected) > 10
    actual = descant.compile(small, "tabla", divider=seed % 5 == 0)({"x": data[:4]})["y"]
    assert signal_to_noise(expected, actual) > 30

    table = lower_to_table(small.module)
    extremes = bind_inputs(table.operands[:1], {"x": rng.choice([-99, 99], (4, width))})
    unbounded = replace(table, alu=None, dtype=np.dtype(np.int64))
    np.testing.assert_array_equal(table.evaluate(extremes), unbounded.evaluate(extremes))
