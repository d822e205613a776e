"""The ten models against plain numpy, and against the slope of the loss that each descends."""

import numpy as np
import pytest
from support import oracles
from support.levels import assert_same, check_every_level, random_inputs

import descant
from descant import models

MU = 0.3


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def descend(loss, **weights):
    """One step of gradient descent, by central differences."""
    stepped = {}
    for name, w in weights.items():
        slope = np.zeros(w.shape)
        for index in np.ndindex(w.shape):
            nudge = np.zeros(w.shape)
            nudge[index] = 1e-6
            up, down = (loss(**weights | {name: w + sign * nudge}) for sign in (1, -1))
            slope[index] = (up - down) / 2e-6
        stepped[name] = w - MU * slope
    return stepped


def cross_entropy(p, y):
    return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))


def conv(data, w, bias):
    padded = np.pad(data, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::2, ::2]
    return {"out": np.einsum("nkyxij,ckij->ncyx", windows, w) + bias[:, None, None]}


def svm_wifi(x_train, y_train, y_train_inv, weights):
    def loss(weights):
        scores = x_train @ weights
        return np.maximum(scores - scores @ y_train + 0.5, 0) @ y_train_inv

    return descend(loss, weights=weights)


CASES = {
    "linear": (
        models.linear(5, mu=MU),
        lambda x, y, w: descend(lambda w: (w @ x - y) ** 2 / 2, w=w),
    ),
    "logistic": (
        models.logistic(5, mu=MU),
        lambda x, y, w: descend(lambda w: cross_entropy(sigmoid(w @ x), y), w=w),
    ),
    "svm": (models.svm(5, mu=MU), lambda x, y, w: descend(lambda w: max(0, 1 - y * (w @ x)), w=w)),
    "linear_inference": (models.linear_inference(5), lambda x, w: {"y": np.array([w @ x])}),
    "reco": (
        models.reco(3, 4, 2, mu=MU),
        lambda x1, x2, r1, y1, w1, r2, y2, w2: {
            "w1": w1 - MU * np.outer(w1 @ x2 * r1 - y1, x2),
            "w2": w2 - MU * np.outer(w2 @ x1 * r2 - y2, x1),
        },
    ),
    "backprop": (
        models.backprop(3, 4, 2, mu=MU),
        lambda x, y, w1, w2: descend(
            lambda w1, w2: cross_entropy(sigmoid(sigmoid(x @ w1) @ w2), y), w1=w1, w2=w2
        ),
    ),
    "conv": (models.conv(2, 2, 5, 4, 3, 3, 2, stride=2, pad=1), conv),
    "fft": (models.fft(6), lambda x: {"X": np.abs(np.fft.fft(x))}),
    "svm_wifi": (models.svm_wifi(4, 3, learning_rate=MU, delta=0.5), svm_wifi),
    "svm_wifi_inference": (
        models.svm_wifi_inference(4, 3),
        lambda x_train, weights: {"scores": x_train @ weights},
    ),
}


@pytest.mark.parametrize("name", [name for name in models.__all__ if name != "RecSys"])
def test_model_matches_numpy(name, tmp_path):
    graph, reference = CASES[name]
    model = descant.load(graph)
    for seed in range(6):
        inputs = random_inputs(model, seed)
        if name == "svm_wifi":
            inputs |= {"y_train": np.eye(3)[seed % 3], "y_train_inv": 1 - np.eye(3)[seed % 3]}
        expected = reference(**inputs)
        for level in (0, 1, 2):
            assert_same(descant.compile(model, "tabla", optimize=level)(inputs), expected, name)
    check_every_level(model, inputs, expected, tmp_path)
    for stage in (None, "tabla"):
        descant.save(model, tmp_path / "m.srdfg", stage=stage)
        actual = descant.compile(descant.load(tmp_path / "m.srdfg"))(inputs)
        for key, array in expected.items():
            np.testing.assert_allclose(actual[key], array, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("graph", "as_written", "optimised"),
    [
        (models.linear(54), {"*": 162, "+": 53, "-": 55}, {"*": 109, "+": 53, "-": 55}),
        (models.conv(1, 1, 2, 2, 1, 3, 3, pad=1), {"*": 36, "+": 36}, {"*": 16, "+": 16}),
    ],
)
def test_optimising_cuts_nodes(graph, as_written, optimised, tmp_path):
    for level, expected in ((0, as_written), (2, optimised)):
        descant.save(descant.load(graph), tmp_path / "m.json", optimize=level)
        assert oracles.operator_counts(oracles.read_nodes(tmp_path / "m.json")) == expected
