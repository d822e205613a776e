"""TABLA's five training benchmarks cost and compute the same, in ONNX and in index notation.

The published ONNX files of three of them hold other formulas than `descant.models`. So each file is
compared with its own formula in index notation, and each model with its own formula in ONNX.
"""

import numpy as np
import pytest
from support import polymath_programs
from support.oracles import parse_onnx
from support.polymath_programs import span

import descant
import descant.dsl as pm
from descant import models
from descant.backends.tabla.driver import lower_to_table


def check(onnx_model, program, names={}):  # noqa: B006
    """`names` has the program's name for an input, where that is not just in lower case."""

    def renamed(name):
        return names.get(name, name.removesuffix(":0").lower())

    rng = np.random.default_rng(0)
    first, second = (lower_to_table(m.module, optimize=2) for m in (onnx_model, program))
    assert first.operator_counts() == second.operator_counts()
    assert len(first) == len(second)
    runs = [descant.compile(model, "tabla", optimize=2) for model in (onnx_model, program)]
    shapes = {port.name: port.shape for port in program.inputs}
    for _ in range(6):
        ports = [port for port in onnx_model.inputs if port.default is None]
        inputs = {port.name: rng.normal(size=port.shape).astype(port.dtype) for port in ports}
        same = {renamed(name): x.reshape(shapes[renamed(name)]) for name, x in inputs.items()}
        expected, found = runs[0](inputs), runs[1](same)
        assert len(expected) == len(found)
        for port in onnx_model.outputs:
            result = found[renamed(port.updates)]
            np.testing.assert_allclose(result, expected[port.name], rtol=1e-3, atol=1e-3)


def backprop_of_the_squared_error(l1, l2, l3):
    with pm.Node(name="backprop") as graph:
        one = pm.parameter("mu", default=1)
        x, y = pm.input("x", shape=l1), pm.input("y", shape=l3)
        b1, b2 = pm.input("b1", shape=l2), pm.input("b2", shape=l3)
        w1, w2 = pm.state("w1", shape=(l1, l2)), pm.state("w2", shape=(l2, l3))
        i, j, k = span(l1), span(l2), span(l3)
        a1 = pm.sigmoid(pm.sum([i], x[i] * w1[i, j]) + b1[j])
        a2 = pm.sigmoid(pm.sum([j], a1[j] * w2[j, k]) + b2[k])
        d3 = (a2 - y[k]) * a2 * (one - a2)
        d2 = pm.sum([k], w2[j, k] * d3) * a1 * (one - a1)
        w1[i, j] = w1[i, j] - one * x[i] * d2
        w2[j, k] = w2[j, k] - one * a1 * d3
    return graph


def recommender_of_one_score(m, n, k):
    with pm.Node(name="reco") as graph:
        for side, rows, other in (("1", m, "2"), ("2", n, "1")):
            x, w = pm.input("x" + other, shape=k), pm.state("w" + side, shape=(rows, k))
            r, y = pm.input("r" + side, shape=rows), pm.input("y" + side, shape=rows)
            i, f = span(rows), span(k)
            score = pm.sum([i], pm.sum([f], w[i, f] * x[f]) * r[i])
            w[i, f] = w[i, f] - (score - y[i]) * x[f]
    return graph


def svm_without_the_label(m):
    with pm.Node(name="svm") as graph:
        one, i = pm.parameter("mu", default=1), span(m)
        x, y, w = pm.input("x", shape=m), pm.input("y"), pm.state("w", shape=m)
        w[i] = w[i] - one * x[i] * (one - y * pm.sum([i], w[i] * x[i]) > 0)
    return graph


FILES = {
    "verigood-tabla/linear54": lambda: models.linear(54),
    "verigood-tabla/logistic54": lambda: models.logistic(54),
    "verigood-tabla/svm54": lambda: svm_without_the_label(54),
    "polymath/svm_54": lambda: pm.NormalizeGraph({"m": 54})(polymath_programs.svm()),
    "verigood-tabla/backprop61-128-4": lambda: backprop_of_the_squared_error(61, 128, 4),
    "verigood-tabla/recommender138_130_10": lambda: recommender_of_one_score(130, 138, 10),
}


@pytest.mark.parametrize("name", FILES)
def test_the_published_files(name, corpus):
    model = descant.load(corpus / f"onnx/{name}.onnx")
    check(model, descant.load(FILES[name]()), {"r1_1:0": "r2", "y1_1:0": "y2"})


VECTOR = """(float[1] y, float[54] x, float[54] W) => (float[54] new) <float mu = {0.5}> {
    p = Mul(W, x)  h = ReduceSum(p)  %s
    g = Mul(e, x)  step = Mul(mu, g)  new = Sub(W, step)
}"""
HINGE = """one = Constant<value_float = 1.0>()  c = Mul(y, h)  close = Less(c, one)
    flag = Cast<to = 1>(close)  minus = Neg(y)  e = Mul(flag, minus)"""
BACKPROP = """(float[1,8] x, float[1,4] y, float[8,16] W1, float[16,4] W2)
        => (float[8,16] new1, float[16,4] new2) <float mu = {0.5}> {
    one = Constant<value_float = 1.0>()
    z1 = MatMul(x, W1)  a1 = Sigmoid(z1)  z2 = MatMul(a1, W2)  a2 = Sigmoid(z2)  d3 = Sub(a2, y)
    back = Gemm<transB = 1>(d3, W2)  rest = Sub(one, a1)  slope = Mul(a1, rest)
    d2 = Mul(back, slope)  xt = Transpose(x)  g1 = MatMul(xt, d2)  g2 = Gemm<transA = 1>(a1, d3)
    s1 = Mul(mu, g1)  new1 = Sub(W1, s1)  s2 = Mul(mu, g2)  new2 = Sub(W2, s2)
}"""
SIDE = """h@ = MatMul(W@, x#)  m@ = Mul(h@, r@)  d@ = Sub(m@, y@)  c@ = Unsqueeze(d@, last)
    row@ = Unsqueeze(x#, first)  g@ = MatMul(c@, row@)  s@ = Mul(mu, g@)  new@ = Sub(W@, s@)"""
RECOMMENDER = f"""(float[3] x1, float[3] x2, float[30] r1, float[30] y1, float[28] r2, float[28] y2,
        float[30,3] W1, float[28,3] W2) => (float[30,3] new1, float[28,3] new2)
        <float mu = {{0.5}}, int64[1] first = {{0}}, int64[1] last = {{1}}> {{
    {SIDE.replace("@", "1").replace("#", "2")}
    {SIDE.replace("@", "2").replace("#", "1")}
}}"""
MODELS = {
    "linear": (VECTOR % "e = Sub(h, y)", [54]),
    "logistic": (VECTOR % "s = Sigmoid(h)  e = Sub(s, y)", [54]),
    "svm": (VECTOR % HINGE, [54]),
    "backprop": (BACKPROP, [8, 16, 4]),
    "reco": (RECOMMENDER, [30, 28, 3]),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_ready_made_models(name):
    text, sizes = MODELS[name]
    check(descant.load(parse_onnx(text)), descant.load(getattr(models, name)(*sizes, mu=0.5)))
