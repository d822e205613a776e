"""The 27 cases of Glow's gradient check, at its steps and tolerances. Images are NHWC there.

The gradient is derived in float32. It is measured on a twin in float64, because before training
the loss is too large for differences in float32.
"""

import numpy as np
import pytest

import descant
from descant.builder import Graph, concat

U, X = (-1, 1), (-(3**0.5), 3**0.5)


class Net(Graph):
    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.rng = dtype, np.random.default_rng(5489)

    def draw(self, shape, bounds):
        return self.rng.uniform(*bounds, shape).astype(np.float32)

    def fixed(self, shape, bounds=U):
        return self.constant(self.draw(shape, bounds), self.dtype)

    def trainable(self, name, value, shape=None):
        return self.weight(name, np.full(shape or np.shape(value), value, np.float32), self.dtype)

    def xavier(self, name, shape, fan_in):
        return self.trainable(name, self.draw(shape, X) / np.float32(fan_in**0.5))

    def fc(self, x):
        x = x.reshape([x.shape[0], -1])
        return x @ self.xavier("fc", (x.shape[1], 10), x.shape[1]) + self.trainable("b", 0.1, (10,))

    def conv(self, x, groups=1, dilation=1):
        channels = x.shape[-1]
        filters = self.xavier("k", (channels, channels // groups, 2, 2), 4 * channels)
        y = x.move_axis(3, 1).conv(filters, 1, 1, dilation, groups).move_axis(1, 3)
        return y + self.trainable("b", 0.1, (channels,))

    def head(self, pooled):
        return self.fc(pooled.move_axis(1, 3).tanh())

    def average(self, x, counts_pads):
        sums, counts = (
            z.move_axis(3, 1).windows(3, 3, 1).sum([4, 5]) for z in (x, x.like(np.ones(x.shape)))
        )
        return self.head(sums / (9 if counts_pads else counts))

    def adaptive_average(self, x):
        bins = [slice(n * 10 // 3, -(-(n + 1) * 10 // 3)) for n in range(3)]
        means = [x[:, rows, columns].mean([1, 2]) for rows in bins for columns in bins]
        return self.head(concat(means, 1).reshape([1, 1, 3, 3]))

    def batch_norm(self, x):
        values = {"scale": 0.001, "bias": 0.1, "mean": 0, "variance": 1}
        vectors = (self.trainable(name, value, (3,)) for name, value in values.items())
        return x.move_axis(3, 1).batch_norm(*vectors, 1e-4, 0.9).move_axis(1, 3).reshape([1, 75])

    def arithmetic(self, x):
        zeros = x.like(np.zeros(x.shape))
        # Training diverges at this rate where a divisor is nearer to 0.
        divisor = self.fixed(x.shape, (0.1, 1)) * x.like(self.rng.choice([-1, 1], x.shape))
        return (zeros - (x * self.trainable("B", 0, x.shape) + zeros)) / divisor

    def pairwise(self, a):
        b, c = self.fixed((1, 3)), self.fixed((1, 3))
        return concat([(p * q).sum(1, keepdims=True) for p, q in ((b, a), (c, a), (c, b))], 1)


IMAGE, PAIRS = (1, 10, 10), np.int32([[0, 2], [3, 1]])
CASES = {
    "Concat": ((1, 10), U, 1e-3, 0.01, lambda g, a: concat([a, a.like(np.zeros((1, 10)))], 1)),
    "MatMul": ((10, 10), U, 1e-3, 0.01, lambda g, a: a @ g.fixed((10, 10))),
    "BatchMatMul": ((4, 5, 6), U, 1e-3, 0.01, lambda g, a: a @ g.fixed((4, 6, 7))),
    "Tile": (
        (2, 3, 4, 5),
        U,
        1e-3,
        0.01,
        lambda g, a: a[:, None].broadcast([2, 5, 3, 4, 5]).reshape([2, 15, 4, 5]),
    ),
    "BatchedReduceAddAxis0": ((4, 3, 5), U, 1e-3, 0.01, lambda g, a: a.sum(0)),
    "BatchedReduceAddAxis1": ((3, 4, 5), U, 1e-3, 0.01, lambda g, a: a.sum(1)),
    "GatherVec": ((3, 4), U, 1e-3, 0.01, lambda g, a: a.gather(g.constant(PAIRS[0]))),
    "GatherDim": ((8, 4), U, 1e-3, 0.01, lambda g, a: a.gather(g.constant(PAIRS))),
    "Conv": ((*IMAGE, 1), U, 1e-3, 0.04, Net.conv),
    "DepthwiseConv": ((*IMAGE, 4), U, 1e-3, 0.04, lambda g, a: g.conv(a, 4)),
    "GroupConv": ((*IMAGE, 4), U, 1e-3, 0.04, lambda g, a: g.conv(a, 2)),
    "DilatedConv": ((*IMAGE, 1), U, 1e-3, 0.04, lambda g, a: g.conv(a, dilation=2)),
    "AvgPool": ((*IMAGE, 2), X, 1e-3, 0.004, lambda g, a: g.average(a, True)),
    "AvgPoolCountExcludePads": ((*IMAGE, 2), X, 1e-3, 0.004, lambda g, a: g.average(a, False)),
    "MaxPool": (
        (*IMAGE, 2),
        X,
        1e-3,
        0.004,
        lambda g, a: g.head(a.move_axis(3, 1).max_pool(3, 3, 1)),
    ),
    "AdaptiveAvgPool": ((*IMAGE, 1), X, 1e-3, 0.005, Net.adaptive_average),
    "BatchNorm": ((1, 5, 5, 3), X, 1e-3, 0.004, Net.batch_norm),
    "ArithmeticDiv": ((1, 10), (0.1, 1), 1e-4, 0.001, lambda g, b: g.xavier("w", (1, 10), 1) / b),
    "Arithmetic": ((1, 20), U, 1e-2, 0.004, Net.arithmetic),
    "FCConcatTanh": ((1, 20), X, 1e-4, 0.001, lambda g, a: g.fc(a).tanh()),
    "FC": ((1, 20), X, 1e-4, 0.0001, Net.fc),
    "Sigmoid": ((1, 20), X, 1e-3, 0.01, lambda g, a: a.sigmoid()),
    "Relu": ((1, 20), X, 1e-3, 0.01, lambda g, a: a.relu()),
    "Transpose": ((1, 5, 10, 5), U, 1e-4, 0.001, lambda g, a: g.fc(a.transpose([0, 3, 1, 2]))),
    "BatchedPairwiseDotProduct": ((1, 3), X, 1e-3, 0.01, Net.pairwise),
}


def measured(loss_at, a, step):
    nudges = np.eye(a.size).reshape(-1, *a.shape) * step
    return np.reshape([(loss_at(a + d) - loss_at(a - d)) / (2 * step) for d in nudges], a.shape)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_case_before_and_after_training(name):
    shape, bounds, step, tolerance, body = CASES[name]
    models = []
    for dtype in (np.float32, np.float64):
        g = Net(dtype)
        g.output("y", y := body(g, g.input("A", shape, dtype)))
        models.append(g.build())
    a, target = g.draw(shape, bounds), g.draw(y.shape, bounds)
    a = 6 * a + 4 if name == "BatchNorm" else a
    states = [{}]
    if 'graph.constant "' in str(models[0]):
        train = descant.compile(descant.differentiate(models[0]))
        losses = [train({"A": a, "target": target})["loss"] for _ in range(300)]
        assert losses[-1] < losses[0]
        states.append(train.state)
    for state in states:
        single, double = (descant.with_weights(model, state) for model in models)
        record = descant.compile(descant.differentiate(single, record=True))
        derived = record({"A": a, "target": target})["grad_A"]
        # In training, a batch norm goes by the batch's statistics.
        forward = descant.compile(
            descant.differentiate(double, record=True) if name == "BatchNorm" else double
        )

        def loss_at(point, forward=forward):
            given = {"A": point} | ({"target": target} if name == "BatchNorm" else {})
            return np.square(target - forward(given)["y"]).sum() / 2

        found = measured(loss_at, a, step)
        gap = np.abs(derived - found)
        assert np.minimum(gap, gap / np.abs(derived + found + 1)).max() <= tolerance
        assert found.any() or (name == "Arithmetic" and not state)


@pytest.mark.parametrize("seed", range(5))
def test_cross_entropy_loss(seed):
    g, labels = Graph(), [2, 0, 1, 0, 0, 0]
    g.output("y", g.input("P", (6, 4)))
    # Nearer to 0, the central difference of a logarithm is itself off by more than the tolerance.
    p = np.random.default_rng(seed).uniform(0.01, 1, (6, 4)).astype(np.float32)
    step = descant.compile(descant.differentiate(g.build(), "cross_entropy", record=True))
    results = step({"P": p, "target": labels})

    def loss_at(point):
        return -np.log(point[range(6), labels]).sum()

    assert results["loss"] == pytest.approx(loss_at(p))
    np.testing.assert_allclose(results["grad_P"], measured(loss_at, p, 1e-4), 0, 0.015)


@pytest.mark.parametrize("backend", ["interpreter", "tabla"])
@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (descant.SGD(), (-0.21294, 0.01656)),
        (descant.SGD(momentum=0.9, l1=0.1, l2=0.01, batch_size=2), (0.636313, 0.130995)),
    ],
)
def test_fc2(optimizer, expected, backend):
    g = Graph()
    g.output("y", g.input("A", (2, 1)) @ g.weight("X", [[-1.26274]]) + g.weight("Y", [0.1]))
    run = descant.compile(descant.differentiate(g.build(), "regression", optimizer), backend)
    for _ in range(3):
        run({"A": [[4.2], [9.875]], "target": [[-13.1], [3.14]]})
    assert (run.state["X"].item(), run.state["Y"].item()) == pytest.approx(expected, abs=1e-5)
