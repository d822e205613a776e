"""Each gradient rule against finite differences."""

import numpy as np
import pytest
from support.oracles import parse_onnx

import descant
import descant.dsl as pm
from descant.builder import Graph, concat
from descant.dialects import dataflow, graph
from descant.ir.tensor import LOSSES, constant


def on(function, *shapes, low=-2.0, high=2.0):
    """A model of inputs that are drawn from a range. An array in place of a shape is used as is."""
    rng, g = np.random.default_rng(0), Graph()
    arrays = [x if isinstance(x, np.ndarray) else rng.uniform(low, high, x) for x in shapes]
    g.output("y", function(*(g.input(f"x{n}", x.shape, x.dtype) for n, x in enumerate(arrays))))
    return g.build(), {f"x{n}": x for n, x in enumerate(arrays)}


def applying(op, *arguments):
    return lambda x, *rest: x.apply(op, *rest, *arguments)


WITH_ZEROS = np.array([[1.5, 0, -2, 3], [0, 2, 0, 1], [0.5, -1, 2, 3]])
ROWS, LABELS = np.array([[0, 2], [-1, 0], [0, 3]]), np.array([[2, 0], [1, 1]])
DOMAINS = dict.fromkeys(["sqrt", "log", "log1p", "acosh"], (1.1, 3))
DOMAINS |= dict.fromkeys(["asin", "acos", "atanh", "tan"], (-0.9, 0.9))
CASES = {
    name: on(
        applying(op), (2, 3), **dict(zip(("low", "high"), DOMAINS.get(name, ()), strict=False))
    )
    for name, op in dataflow.FUNCTIONS.items()
    if issubclass(op, graph.UnaryOp) and "f" in op.KINDS
}
CASES |= {
    name: on(applying(dataflow.FUNCTIONS[name]), (2, 1, 3), (4, 1))
    for name in ("add", "sub", "mul", "div", "mod", "rem", "max", "min", "round_product")
}
CASES["forest"] = on(
    lambda x, values: x.apply(
        graph.ForestOp,
        constant(x.builder, [[1, 1], [0, 1], [0, 2]], np.int32),
        x.like([0, np.nan, np.nan]),
        values,
        constant(x.builder, [0], np.int32),
        1,
    ),
    (4, 2),
    (3, 2),
)
CASES |= {
    f"scatter {combiner}": on(lambda x, u, c=combiner: x.scatter(ROWS, u, c), (5, 2), (3, 2, 2))
    for combiner in (None, "sum", "prod", "max", "min")
}
CASES |= {
    f"{name} {axes}": on(lambda x, n=name, a=axes: getattr(x, n)(a), (2, 3, 4))
    for name in ("sum", "prod", "max", "min", "mean", "log_sum_exp")
    for axes in (1, (0, 2), None)
}
CASES |= {
    f"{name} {axis}": on(lambda x, n=name, a=axis: getattr(x, n)(a), (2, 3, 4))
    for name in ("softmax", "log_softmax", "standardize", "cumsum", "flip")
    for axis in range(3)
}
CASES |= {
    f"conv {options}": on(lambda x, w, o=options: x.conv(w, **o), image, filters)
    for image, filters, options in [
        ((2, 3, 5, 6), (4, 3, 2, 3), {}),
        ((2, 4, 7, 6), (6, 2, 3, 2), {"strides": (2, 3), "pads": (1, 0, 2, 3), "groups": 2}),
        ((1, 2, 9), (2, 1, 3), {"strides": 2, "dilations": 3, "pads": 7, "groups": 2}),
        ((2, 1, 4, 3, 4), (2, 1, 2, 2, 1), {"strides": 3, "dilations": 2}),
    ]
}
CASES |= {
    f"matmul {lhs} {rhs}": on(lambda a, b: a @ b, lhs, rhs)
    for lhs, rhs in [
        ((3,), (3,)),
        ((2, 4, 3), (3, 2)),
        ((4, 3), (2, 3, 2)),
        ((2, 1, 2, 3), (3, 3, 1)),
    ]
}
CASES |= {
    f"{loss}, scaled": on(
        lambda x, t, k, n=loss: x.loss(n, t) * k, (2, 3), (2, 3), (), low=0.1, high=0.9
    )
    for loss in LOSSES
}
CASES |= {
    "pow": on(lambda a, b: a**b, (2, 3), (3,), low=0.2),
    "pow of zero and negatives": on(lambda x: x**3 + x**0 + x**2, WITH_ZEROS),
    "select": on(lambda c, a, b: (c > 0).select(a, b), (2, 3), (3,), (2, 1)),
    "cast": on(lambda x: x.cast(np.float32).exp().cast(np.float64) + x.cast(int).cast(float), (3,)),
    "a clipped norm of zero": on(
        lambda x, w: w * x.square().sum().sqrt().maximum(1), np.zeros(2), (2,)
    ),
    "relu": on(lambda x: x.relu(), (4, 3)),
    "used many times": on(lambda x: (x * x + x) @ x.transpose() / x.sum(), (2, 3), low=0.5),
    "prod with zeros": on(lambda x: x.prod(1), WITH_ZEROS),
    "cumprod": on(applying(graph.CumProdOp, 0), (4, 2)),
    "cumprod with zeros": on(applying(graph.CumProdOp, 1), WITH_ZEROS),
    "scatter prod with zeros": on(lambda x, u: x.scatter([1, 0, 1], u, "prod"), (2, 4), WITH_ZEROS),
    "log_sum_exp of equal terms": on(lambda x: x.log_sum_exp(1), np.zeros((2, 3))),
    "softplus at zero": on(lambda x: x.maximum(0) + ((-abs(x)).exp() + 1).log(), WITH_ZEROS),
    "transpose": on(lambda x: x.transpose([2, 0, 1]).reshape([4, 6]), (2, 3, 4)),
    "broadcast": on(lambda x: x.broadcast([2, 3, 4]), (3, 1)),
    "slice": on(lambda x: x[1:, 5:0:-2, ::3], (3, 7, 5)),
    "slice with no stride": on(applying(graph.SliceOp, [1], [0], [4]), (3,)),
    "concat": on(lambda a, b, c: concat([a, b, c, a], 1), (2, 3), (2, 1), (2, 0)),
    "pad": on(lambda x, v: x.pad([1, 0], [0, 2], v, [2, 1]), (2, 3), ()),
    "gather": on(lambda x: x.gather(ROWS, 1), (2, 4, 3)),
    "top_k": on(lambda x: x.top_k(2, 0)[0] + x.top_k(2, largest=False)[0].sum(), (4, 3)),
    "gather one": on(lambda x: x.gather(1, 1), (2, 4)),
    "windows": on(lambda x: x.windows([2, 4], [2, 1], 1, [2, 1]), (1, 2, 8, 3)),
    "max_pool": on(lambda x: x.max_pool([3, 2], [2, 1], [1, 0, 1, 1]), (2, 2, 5, 4)),
    "fourier": on(applying(graph.FourierOp, False), (2, 5, 2)),
    "inverse fourier": on(applying(graph.FourierOp, True), (4, 2)),
    "batch_norm": on(lambda x, *v: x.batch_norm(*v), (3, 2, 2), *[(2,)] * 4, low=0.2),
    "batch_norm in training": on(
        applying(graph.BatchNormOp, 1e-3, 0.9, True), (3, 2, 2), *[(2,)] * 4
    ),
    "sparse_lengths_sum": on(
        lambda table, weights, rows, lengths: table.sparse_lengths_sum(rows, lengths, weights),
        (4, 3),
        (6,),
        np.array([0, 3, 3, 1, 0, 2]),
        np.array([3, 0, 2]),
    ),
    "hinge past the margin": on(lambda x, t: x.loss("hinge", t), (4, 3), (4, 3)),
    "labels": on(lambda x, t: x.loss("cross_entropy", t), (2, 2, 3), LABELS, low=0.1),
    "scores and labels": on(lambda x, t: x.loss("softmax_cross_entropy", t), (2, 2, 3), LABELS),
    "sigmoid_cross_entropy": on(applying(graph.SigmoidCrossEntropyOp), (2, 3), (2, 3)),
}


def assert_checked(report):
    assert report.passed, report
    assert report.tolerance == 1e-6
    assert all(each.checked == each.size for each in report.tensors), report


@pytest.mark.parametrize("name", CASES)
def test_a_rule(name):
    model, inputs = CASES[name]
    assert_checked(descant.gradcheck(model, inputs, elements=None))


@pytest.mark.parametrize("name", [name for name in CASES if name != "top_k"])
def test_a_rule_in_index_notation(name):
    model, inputs = CASES[name]
    # The parts of this one round to its float32 in between.
    tolerance = 1e-5 if name == "cast" else 1e-9
    expected = descant.compile(descant.grad(model))(inputs)
    for slope in (descant.grad(model.lower("dataflow", 0)), descant.grad(model).lower("dataflow")):
        for key, actual in descant.compile(slope)(inputs).items():
            np.testing.assert_allclose(actual, expected[key], tolerance, tolerance)


def test_every_differentiable_op_is_checked():
    checked = {type(op) for model, _ in CASES.values() for op in model.module.walk()}
    no_float_result = (graph.ComparisonOp, graph.LogicalOp, graph.NotOp, graph.ShlOp, graph.ShrOp)
    no_float_result += (graph.PositionOp, graph.ArgSortOp)
    left = {op for op in graph.OPS if not issubclass(op, no_float_result)} - checked
    assert left == {graph.BitcastOp, graph.RandomOp}


@pytest.mark.parametrize("factor", [1.0001, 0, -1, np.nan])
@pytest.mark.parametrize("size", [1, 1e-9])
def test_a_wrong_rule_is_caught(monkeypatch, factor, size):
    def wrong(dy, y, x):
        return dy * x.cos() * x.like([1, factor, 1])

    monkeypatch.setattr(graph.SinOp, "SLOPES", (wrong,))
    report = descant.gradcheck(*on(lambda x: x.sin().softmax() * size, (3,)))
    assert not report.passed
    assert (report.worst.name, report.worst.index) == ("x0", (1,))
    assert "DIFFER" in str(report) and "x0[1]" in str(report)


def test_a_kink_is_left_out_and_counted():
    report = descant.gradcheck(*on(lambda x: x.relu(), WITH_ZEROS))
    assert report.passed
    assert (report.worst.kinks, report.worst.checked) == (3, 9)


def test_a_check_of_nothing_but_zeros_says_so():
    with pytest.warns(descant.DescantWarning, match="every measured gradient is zero"):
        descant.gradcheck(*on(lambda x: x.floor(), (3,)))


def test_repeated_indices_add_up():
    model, inputs = on(lambda x: x.gather([0, 0]) * x.like([[1], [2]]), (3, 1))
    assert descant.compile(descant.grad(model))(inputs)["grad_x0"].tolist() == [[3], [0], [0]]


def test_a_gradient_has_a_gradient():
    model, inputs = on(lambda x: x.tanh(), (3,))
    y = np.tanh(inputs["x0"])
    second = descant.compile(descant.grad(descant.grad(model)))(inputs)["grad_x0"]
    np.testing.assert_allclose(second, -2 * y * (1 - y * y))


def test_a_symbolic_size_stays_open():
    model = descant.load(parse_onnx("(float[N] x) => (float[N] y) { y = Mul(x, x) }"))
    slope = descant.compile(descant.grad(model, wrt=["x"]))
    assert slope({"x": [1, 2]})["grad_x"].tolist() == [2, 4]
    assert slope({"x": [3]})["grad_x"].tolist() == [6]


def test_a_program_in_index_notation():
    with pm.Node(name="shifted") as program:
        x, w, y = pm.input("x", shape=6), pm.state("w", shape=3), pm.output("y", shape=4)
        i, k = pm.index(0, 3), pm.index(0, 2)
        y[i] = pm.sigmoid(pm.sum([k], x[i + k] * w[k]))
    assert_checked(descant.gradcheck(descant.load(program)))


def test_an_op_with_no_gradient_is_named():
    text = """(float[2] x) => (float[2] y) {
        bits = BitCast<to=6>(x)
        [back] y = BitCast<to=1>(bits)
    }"""
    with pytest.raises(descant.DescantError, match=r"'back' \(BitCast\): graph.bitcast has no"):
        descant.grad(descant.load(parse_onnx(text, 26)))


def test_a_quantized_model_is_refused():
    model, inputs = on(lambda x: x @ x, np.eye(2, dtype=np.float32))
    with pytest.raises(descant.DescantError, match="quantized op has no gradient"):
        descant.grad(descant.quantize(model, inputs))


def test_what_the_output_ignores_is_warned_of():
    model, inputs = on(lambda a, b: a * (b > 0).cast(float), (2,), (2,))
    with pytest.warns(descant.DescantWarning, match="no gradient flows from 'y' to 'x1'"):
        assert not descant.compile(descant.grad(model))(inputs)["grad_x1"].any()


def test_the_backward_pass_keeps_the_names_of_the_nodes():
    model = descant.load(parse_onnx("(float[2] x) => (float[2] y) { [wave] y = Sin(x) }"))
    with pytest.raises(descant.DescantError, match=r"'wave' \(Sin\): TABLA has no cos"):
        descant.grad(model).lower("tabla")


def test_a_slope_that_rounding_hides_is_no_agreement():
    with pytest.raises(descant.DescantError, match="no gradient can be measured"):
        descant.gradcheck(*on(lambda x: x.tanh() + 1e11, (3,)))


@pytest.mark.parametrize(
    "norm",
    [
        "y = ReduceL2<axes = [1]>(x)",
        "s = Mul(x, x) t = ReduceSum(s, last) y = Sqrt(t)",
        "s = Pow(x, two) t = ReduceSum(s, last) y = Pow(t, half)",
    ],
)
def test_a_norm_has_no_slope_at_zero(norm):
    constants = "<int64[1] last = {1}, float two = {2}, float half = {0.5}>"
    model = descant.load(parse_onnx(f"(float[2, 2] x) => (y) {constants} {{ {norm} }}", 13))
    slopes = descant.compile(descant.grad(model, ["x"]))({"x": [[0, 0], [3, 4]]})["grad_x"]
    np.testing.assert_allclose(slopes, [[0, 0], [0.6, 0.8]], 1e-6)
