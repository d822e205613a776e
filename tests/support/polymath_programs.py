"""The benchmarks with the formulas that PolyMath has, faults included."""

import numpy as np

import descant.dsl as pm


def span(size):
    return pm.index(0, size - 1)


def regression(name, error):
    with pm.Node(name=name) as graph:
        m, mu = pm.parameter("m"), pm.parameter("mu", default=1.0)
        x, y, w = pm.input("x", shape=(m)), pm.input("y"), pm.state("w", shape=(m))
        i = pm.index(0, (m - 1).set_name("m-1"), name="i")
        g = error(pm.sum([i], x[i] * w[i], name="h"), y) * x[i]
        w[i] = w[i] - mu * g[i]
    return graph


def linear():
    return regression("linear", lambda h, y: h - y)


def logistic():
    return regression("logistic", lambda h, y: pm.sigmoid(h) - y)


def svm():
    return regression("svm", lambda h, y: pm.cast(np.float32, y * h > y) * (0 - y))


def svm_of_the_first_compiler():
    return regression("svm", lambda h, y: (y * h > 1) * (0 - y))


def linear_inference():
    with pm.Node(name="linear") as graph:
        m = pm.parameter("m")
        x, y, w = pm.input("x", shape=m), pm.output("y", shape=(1,)), pm.state("w", shape=m)
        i = span(m)
        y[0] = pm.sum([i], x[i] * w[i])
    return graph


def reco():
    with pm.Node(name="reco") as graph:
        m, n, k, mu = map(pm.parameter, ("m", "n", "k", "mu"))
        xs = [pm.input(name, shape=k) for name in ("x1", "x2")]
        for side, rows, x in (("1", m, xs[1]), ("2", n, xs[0])):
            r, y = pm.input("r" + side, shape=rows), pm.input("y" + side, shape=rows)
            w, i, f = pm.state("w" + side, shape=(rows, k)), span(rows), span(k)
            d = pm.sum([f], w[i, f] * x[f])[i] * r[i] - y[i]
            w[i, f] = w[i, f] - mu * (d[i] * x[f])[i, f]
    return graph


def backprop():
    with pm.Node(name="backprop") as graph:
        mu = pm.parameter("mu", default=1.0)
        l1, l2, l3 = map(pm.parameter, ("l1", "l2", "l3"))
        x, y = pm.input("x", shape=l1), pm.input("y", shape=l3)
        w1, w2 = pm.state("w1", shape=(l1, l2)), pm.state("w2", shape=(l2, l3))
        i, j, k = span(l1), span(l2), span(l3)
        a1 = pm.sigmoid(pm.sum([i], x[i] * w1[i, j].set_name("renamed read")))
        d3 = pm.sigmoid(pm.sum([j], w2[j, k] * a1[j]))[k] - y[k]
        d2 = pm.sum([k], w2[j, k] * d3[k])[j] * (a1[j] * (mu - a1[j]))
        w1[i, j] = w1[i, j] - mu * (x[i] * d2[j])
        w2[j, k] = w2[j, k] - mu * (a1[j] * d3[k])
    return graph


def conv():
    with pm.Node(name="conv") as graph:
        n, ic, ih, iw, nf, kh, kw = map(pm.parameter, ("n", "ic", "ih", "iw", "nf", "kh", "kw"))
        data, w = pm.input("data", shape=(n, ic, ih, iw)), pm.state("w", shape=(nf, ic, kh, kw))
        bias, stride, pad = pm.state("bias", shape=nf), pm.parameter("stride"), pm.parameter("pad")
        pm.conv_bias(data, w, bias, pm.output(name="out"), stride, pad, name="conv_op")
    return graph


def fft():
    with pm.Node(name="fft") as graph:
        size = pm.parameter("N")
        x, out, a, b = pm.input("x", shape=size), pm.output("X", shape=size), span(size), span(size)
        matrices = (pm.state(name, shape=(size, size)) for name in ("M_real", "M_imag"))
        real, imaginary = (pm.sum([b], pm.square(m[a, b] * x[b])) for m in matrices)
        out[a] = pm.sqrt(real[a] + imaginary[a])
    return graph


def svm_wifi(variant="script"):
    with pm.Node(name="svm_wifi") as graph:
        rate, delta = pm.parameter("learning_rate", default=1), pm.parameter("delta", default=1)
        features, locations = pm.parameter("n_features"), pm.parameter("n_locations")
        x, y = pm.input("x_train", shape=features), pm.input("y_train", shape=locations)
        others = pm.input("y_train_inv", shape=locations)
        w, i, j = pm.state("weights", shape=(features, locations)), span(features), span(locations)
        s = pm.sum([i], w[i, j] * x[i])
        c = pm.sum([j], s[j] * y[j])
        g = ((s[j] - c + delta if variant == "script" else s[j] - (c + delta)) > 0)[j] * others[j]
        w[i, j] = w[i, j] - rate * (x[i] * (g[j] - y[j] * pm.sum([j], g[j])))
    return graph


def svm_wifi_inference():
    with pm.Node(name="svm_wifi_inf") as graph:
        features, locations = pm.parameter("n_features"), pm.parameter("n_locations")
        x, scores = pm.input("x_train", shape=features), pm.output("scores", shape=locations)
        w, i, j = pm.state("weights", shape=(features, locations)), span(features), span(locations)
        scores[j] = pm.sum([i], w[i, j] * x[i])
    return graph
