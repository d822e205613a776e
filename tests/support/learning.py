"""Small learning tasks, each with a float step of SGD, data, and a score of the trained weights."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import onnx
from sklearn import datasets
from sklearn.model_selection import train_test_split
from support.oracles import parse_onnx

import descant
from descant import models


@dataclass(frozen=True)
class Task:
    step: descant.Model
    data: dict
    epochs: int
    score: Callable
    """From the final states to the accuracy, or to the error, on data that was held out."""

    def in_floats(self):
        run, ports = descant.compile(self.step), {port.name: port for port in self.step.inputs}
        inputs = {n: x for n, x in self.data.items() if ports[n].role == "input"}
        state = {n: x for n, x in self.data.items() if n not in inputs}
        for number in [*range(len(next(iter(inputs.values()))))] * self.epochs:
            results = run(state | {n: x[number].reshape(ports[n].shape) for n, x in inputs.items()})
            state |= {x.updates: results[x.name] for x in self.step.outputs if x.updates}
        return state


def split(load, scale=None):
    x, y = load(return_X_y=True)
    x = (x - x.mean(0)) / x.std(0) if scale is None else x / scale
    return train_test_split(x.astype(np.float32), y, test_size=0.3, random_state=0)


def forward(inputs, outputs, body, batch=1, **weights):
    proto = parse_onnx(
        f"(float[{batch}, {inputs}] x) => (float[{batch}, {outputs}] y) {{ {body} }}"
    )
    for name, array in weights.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
    return proto


def linear_model(features, last="Identity", batch=1):
    body = f"[dense] z = Gemm(x, w, b)  [last] y = {last}(z)"
    return forward(features, 1, body, batch, w=np.zeros((features, 1)), b=np.zeros(1))


def _step(proto, loss, rate):
    return descant.differentiate(descant.load(proto), loss, descant.SGD(rate)).flat()


def _scores(x, state):
    return (x @ state["w"] + state["b"])[:, 0]


def regression():
    x, unseen, y, truth = split(datasets.load_diabetes)
    return Task(
        _step(linear_model(10), "regression", 0.005),
        {"x": x, "target": y},
        5,
        lambda state: np.mean((_scores(unseen, state) - truth) ** 2),
    )


def _classifier(last, loss, labels):
    x, unseen, y, truth = split(datasets.load_breast_cancer)
    return Task(
        _step(linear_model(30, last), loss, 0.02),
        {"x": x, "target": np.float32(labels)[y]},
        3,
        lambda state: np.mean((_scores(unseen, state) > 0) == truth),
    )


def logistic():
    return _classifier("Sigmoid", "binary_cross_entropy", [0, 1])


def svm():
    return _classifier("Identity", "hinge", [-1, 1])


def recommender(users=24, items=20, rank=3):
    """TABLA's own program: it fits the factors of all users to one item, and the reverse."""
    rng = np.random.default_rng(0)
    u, v = (rng.normal(size=(count, rank)) for count in (users, items))
    ratings, known = u @ v.T + rng.normal(0, 0.1, (users, items)), rng.random((users, items)) < 0.6
    user, item = rng.integers(users, size=200), rng.integers(items, size=200)
    given = ratings * known
    data = {"x1": u[user], "r2": known[user], "y2": given[user]}
    data |= {"x2": v[item], "r1": known.T[item], "y1": given.T[item]}
    data |= {"w1": rng.normal(0, 0.1, u.shape), "w2": rng.normal(0, 0.1, v.shape)}
    return Task(
        descant.load(models.reco(users, items, rank, mu=0.02)),
        {name: array.astype(float) for name, array in data.items()},
        3,
        lambda state: np.mean((state["w1"] @ state["w2"].T - ratings)[~known] ** 2),
    )


def mlp(hidden=32):
    x, unseen, y, truth = split(datasets.load_digits, 16)
    rng = np.random.default_rng(0)
    weights = {
        "w": rng.normal(0, 64**-0.5, (64, hidden)),
        "b": np.zeros(hidden),
        "v": rng.normal(0, hidden**-0.5, (hidden, 10)),
    }
    proto = forward(64, 10, "z = Gemm(x, w, b)  h = Relu(z)  y = MatMul(h, v)", **weights)
    return Task(
        _step(proto, "softmax_cross_entropy", 0.02),
        {"x": x, "target": y},
        5,
        lambda s: np.mean((np.maximum(unseen @ s["w"] + s["b"], 0) @ s["v"]).argmax(1) == truth),
    )


def network(*sizes, activation="Relu", seed=0):
    """Dense layers with biases, untrained."""
    rng, weights, lines = np.random.default_rng(seed), {}, []
    for n, (inputs, outputs) in enumerate(pairwise(sizes)):
        weights |= {
            f"w{n}": rng.normal(0, inputs**-0.5, (inputs, outputs)),
            f"b{n}": np.zeros(outputs),
        }
        source, result = f"h{n}" if n else "x", "y" if n == len(sizes) - 2 else f"z{n}"
        lines.append(f"[fc{n}] {result} = Gemm({source}, w{n}, b{n})")
        lines += [f"[act{n}] h{n + 1} = {activation}(z{n})"] * (result != "y")
    return forward(sizes[0], sizes[-1], " ".join(lines), "n", **weights)


def lenet():
    """LeNet-5 for flat images of 28 x 28, untrained."""
    rng = np.random.default_rng(0)
    shapes = {
        "k1": (6, 1, 5, 5),
        "k2": (16, 6, 5, 5),
        "w1": (120, 400),
        "w2": (84, 120),
        "w3": (10, 84),
    }
    weights = {name: rng.normal(0, np.prod(x[1:]) ** -0.5, x) for name, x in shapes.items()}
    weights |= {f"{name}b": rng.normal(0, 0.1, x[0]) for name, x in shapes.items()}
    body = """
        image = Constant<value = int64[4] {-1, 1, 28, 28}>()  i = Reshape(x, image)
        [conv1] a = Conv<pads=[2,2,2,2]>(i, k1, k1b)  b = Relu(a)
        [pool1] c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
        [conv2] d = Conv(c, k2, k2b)  e = Relu(d)
        [pool2] f = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)  g = Flatten(f)
        [fc1] h = Gemm<transB=1>(g, w1, w1b)  j = Relu(h)
        [fc2] k = Gemm<transB=1>(j, w2, w2b)  l = Relu(k)
        [fc3] m = Gemm<transB=1>(l, w3, w3b)  y = Softmax(m)
    """
    return forward(784, 10, body, "n", **weights)


def small_cnn(pool="MaxPool"):
    """Two convolutions for images of 8 x 8, untrained."""
    rng = np.random.default_rng(0)
    shapes = {"k1": (4, 1, 3, 3), "k2": (8, 4, 3, 3), "w": (10, 32)}
    weights = {name: rng.normal(0, (2 / np.prod(x[1:])) ** 0.5, x) for name, x in shapes.items()}
    body = f"""
        image = Constant<value = int64[4] {{-1, 1, 8, 8}}>()  i = Reshape(x, image)
        [conv1] a = Conv(i, k1)  b = Relu(a)  [conv2] c = Conv(b, k2)  d = Relu(c)
        [pool] e = {pool}<kernel_shape=[2,2], strides=[2,2]>(d)  f = Flatten(e)
        [fc] y = Gemm<transB=1>(f, w)
    """
    return forward(64, 10, body, "n", **weights)


def accuracies(load, epochs=5, backend="fpga"):
    """Of an MLP with 32 hidden units, trained in floats and on a machine, on held-out data."""
    x, unseen, y, truth = split(load, 16 if load is datasets.load_digits else None)
    model, found = descant.load(network(x.shape[1], 32, y.max() + 1)), []
    options = {"optimizer": descant.SGD(0.02), "epochs": epochs, "batch_size": 1}
    for each in ("cpu", backend):
        trained = descant.train(
            model, {"x": x, "target": y}, "softmax_cross_entropy", backend=each, **options
        )
        found.append(np.mean(descant.compile(trained)({"x": unseen})["y"].argmax(1) == truth))
    return found
