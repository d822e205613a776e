"""TABLA's ten benchmark programs, with PolyMath's names for their operands.

A size that is left out stays a parameter, to be bound later or inferred from the arrays.
"""

import numpy as np

import descant.dsl as pm
from descant.frontends.dsl.templates import indices_of

Size = int | None


def _sizes(**sizes: Size) -> list[pm.parameter]:
    return [pm.parameter(name, default=size) for name, size in sizes.items()]


def _one_step(name: str, template: type[pm.Template], m: Size, mu: float) -> pm.Node:
    with pm.Node(name=name) as graph:
        size, rate = pm.parameter("m", default=m), pm.parameter("mu", default=mu)
        x, y, w = pm.input("x", shape=size), pm.input("y"), pm.state("w", shape=size)
        template(x, w, y, rate, size)
    return graph


def linear(m: Size = None, *, mu: float = 1) -> pm.Node:
    """A gradient step on the squared error of `w · x`."""
    return _one_step("linear", pm.linear_regressor_train, m, mu)


def logistic(m: Size = None, *, mu: float = 1) -> pm.Node:
    """A gradient step on the cross-entropy of `sigmoid(w · x)`."""
    return _one_step("logistic", pm.logistic_regressor_train, m, mu)


def svm(m: Size = None, *, mu: float = 1) -> pm.Node:
    """A gradient step on the hinge loss `max(0, 1 - y * (w · x))`, for y of -1 or 1."""
    return _one_step("svm", pm.svm_classifier_train, m, mu)


def linear_inference(m: Size = None) -> pm.Node:
    """`y = w · x`."""
    with pm.Node(name="linear_inference") as graph:
        (size,) = _sizes(m=m)
        x, w, y = pm.input("x", shape=size), pm.state("w", shape=size), pm.output("y", shape=1)
        (i,) = indices_of(size)
        y[0] = pm.sum([i], x[i] * w[i])
    return graph


def reco(m: Size = None, n: Size = None, k: Size = None, *, mu: float = 1) -> pm.Node:
    """A step of matrix factorisation: `w1[m, k]` and `w2[n, k]` fit the ratings that `r` marks."""
    with pm.Node(name="reco") as graph:
        users, items, features = _sizes(m=m, n=n, k=k)
        rate = pm.parameter("mu", default=mu)
        x1, x2 = pm.input("x1", shape=features), pm.input("x2", shape=features)
        for side, rows, x in ((1, users, x2), (2, items, x1)):
            rated, y = pm.input(f"r{side}", shape=rows), pm.input(f"y{side}", shape=rows)
            w = pm.state(f"w{side}", shape=(rows, features))
            i, f = indices_of(rows, features)
            error = (pm.sum([f], w[i, f] * x[f]) * rated[i] - y[i]).set_name(f"d{side}")
            w[i, f] = w[i, f] - rate * (error * x[f])
    return graph


def backprop(l1: Size = None, l2: Size = None, l3: Size = None, *, mu: float = 1) -> pm.Node:
    """A gradient step on the cross-entropy of two sigmoid layers, `w1[l1, l2]` and `w2[l2, l3]`."""
    with pm.Node(name="backprop") as graph:
        rate = pm.parameter("mu", default=mu)
        inputs, hidden, outputs = _sizes(l1=l1, l2=l2, l3=l3)
        x, y = pm.input("x", shape=inputs), pm.input("y", shape=outputs)
        w1, w2 = pm.state("w1", shape=(inputs, hidden)), pm.state("w2", shape=(hidden, outputs))
        i, j, k = indices_of(inputs, hidden, outputs)
        a1 = pm.sigmoid(pm.sum([i], x[i] * w1[i, j]), name="a1")
        a2 = pm.sigmoid(pm.sum([j], w2[j, k] * a1[j]), name="a2")
        d3 = (a2[k] - y[k]).set_name("d3")
        d2 = (pm.sum([k], w2[j, k] * d3[k]) * (a1[j] * (1 - a1[j]))).set_name("d2")
        w1[i, j] = w1[i, j] - rate * (x[i] * d2[j])
        w2[j, k] = w2[j, k] - rate * (a1[j] * d3[k])
    return graph


def conv(
    n: Size = None,
    ic: Size = None,
    ih: Size = None,
    iw: Size = None,
    nf: Size = None,
    kh: Size = None,
    kw: Size = None,
    *,
    stride: int = 1,
    pad: int = 0,
) -> pm.Node:
    """A convolution of `data[n, ic, ih, iw]` by `w[nf, ic, kh, kw]`, plus `bias`, into `out`."""
    with pm.Node(name="conv") as graph:
        image, (filters, *kernel) = _sizes(n=n, ic=ic, ih=ih, iw=iw), _sizes(nf=nf, kh=kh, kw=kw)
        data = pm.input("data", shape=image)
        w, bias = pm.state("w", shape=(filters, image[1], *kernel)), pm.state("bias", shape=filters)
        pm.conv_bias(data, w, bias, pm.output("out"), *_sizes(stride=stride, pad=pad))
    return graph


def fft(n: Size = None) -> pm.Node:
    """`X`, the magnitudes of the discrete Fourier transform of `x[N]`, by its whole matrix.

    With `n`, the weights `M_real` and `M_imag` start as that matrix; else they must be given.
    """
    matrix = None if n is None else np.exp(-2j * np.pi * (np.outer(range(n), range(n)) % n) / n)
    with pm.Node(name="fft") as graph:
        (size,) = _sizes(N=n)
        x, magnitudes = pm.input("x", shape=size), pm.output("X", shape=size)
        a, b = indices_of(size, size)
        parts: list[pm.Node] = []
        for name, part in (("M_real", np.real), ("M_imag", np.imag)):
            initial = None if matrix is None else part(matrix)
            weights = pm.state(name, init_value=initial, shape=(size, size))
            parts.append(pm.square(pm.sum([b], weights[a, b] * x[b])))
        magnitudes[a] = pm.sqrt(parts[0] + parts[1])
    return graph


def svm_wifi(
    n_features: Size = None, n_locations: Size = None, *, learning_rate: float = 1, delta: float = 1
) -> pm.Node:
    """A step of a multi-class SVM. `y_train` is one-hot, and `y_train_inv` its complement."""
    with pm.Node(name="svm_wifi") as graph:
        rate = pm.parameter("learning_rate", default=learning_rate)
        margin = pm.parameter("delta", default=delta)
        features, locations = _sizes(n_features=n_features, n_locations=n_locations)
        x = pm.input("x_train", shape=features)
        y, not_y = pm.input("y_train", shape=locations), pm.input("y_train_inv", shape=locations)
        weights = pm.state("weights", shape=(features, locations))
        i, j = indices_of(features, locations)
        scores = pm.sum([i], weights[i, j] * x[i], name="scores")
        correct = pm.sum([j], scores[j] * y[j])
        too_close = (scores[j] - correct + margin > 0) * not_y[j]
        slope = too_close[j] - y[j] * pm.sum([j], too_close[j])
        weights[i, j] = weights[i, j] - rate * (x[i] * slope[j])
    return graph


def svm_wifi_inference(n_features: Size = None, n_locations: Size = None) -> pm.Node:
    """The `scores` of a multi-class SVM."""
    with pm.Node(name="svm_wifi_inference") as graph:
        features, locations = _sizes(n_features=n_features, n_locations=n_locations)
        x, scores = pm.input("x_train", shape=features), pm.output("scores", shape=locations)
        weights = pm.state("weights", shape=(features, locations))
        i, j = indices_of(features, locations)
        scores[j] = pm.sum([i], weights[i, j] * x[i])
    return graph
