"""Functions and sums on `cpu`: hard values, accuracy and overflow, on each target."""

import ml_dtypes
import numpy as np
import pytest
from support.cpu import built, check

import descant
from descant.dialects import dataflow, graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


SPECIAL = [
    0,
    -0.0,
    1,
    -1,
    0.5,
    2.5,
    -3.5,
    7,
    1e-6,
    6e-8,
    65519,
    65520,
    88,
    -100,
    np.inf,
    -np.inf,
    np.nan,
]
NUMBERS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
NUMBERS += [np.int8, np.uint16, np.int32, np.int64, np.uint64, np.bool_]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_function_on_hard_values(cpu, dtype):
    values = np.array(SPECIAL).astype(dtype)
    if values.dtype.kind in "iu":
        values = np.array([0, 1, -1, 2, -7, 5, 63, 64, 127, -128, -(2**31), -(2**63)]).astype(dtype)

    def all_functions(g, a, b):
        results = [
            a.cast(other)
            for other in NUMBERS
            if a.dtype.kind in "iub" or np.dtype(other).kind not in "iu"
        ]
        for name, op in dataflow.FUNCTIONS.items():
            is_plain = issubclass(op, graph.UnaryOp | graph.BinaryOp) and name != "refuse_nan"
            if is_plain and a.dtype.kind.replace("V", "f") in op.KINDS:
                results.append(a.apply(op, *[b] * (op.ARITY - 1)))
        return results

    tolerance = {np.float16: 1e-3, ml_dtypes.bfloat16: 1e-2}.get(dtype, 1e-6)
    check(cpu, *built(all_functions, values, values[:, None]), tolerance)


def test_every_half_and_the_numbers_between(cpu):
    halves = np.arange(2**16 - 3, dtype=np.uint16).view(np.float16)
    between = (
        (halves[:-1].astype(float) + halves[1:]) / 2 * np.array([[1], [1 + 1e-12], [1 - 1e-7]])
    )
    arrays = halves, between, between.astype(np.float32)
    check(
        cpu,
        *built(lambda g, a, *b: [a.cast(np.float32), *(x.cast(np.float16) for x in b)], *arrays),
        0,
    )


@pytest.mark.parametrize(
    ("name", "steps"), [("exp", 2), ("tanh", 4), ("erf", 6), ("sigmoid", 4), ("sin", 3), ("cos", 3)]
)
def test_a_vectorised_function_is_within_a_few_steps(cpu, name, steps):
    x = np.float32(
        [*np.linspace(-87, 88, 9001), *np.linspace(-5, 5, 9001), *np.geomspace(1e-30, 1, 999)]
    )
    exact, inputs = built(lambda g, x: getattr(x.cast(float), name)(), x)
    actual = cpu(built(lambda g, x: getattr(x, name)(), x)[0])(inputs)["y0"]
    np.testing.assert_array_max_ulp(actual, descant.compile(exact)(inputs)["y0"].astype("f"), steps)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int16])
@pytest.mark.parametrize("shape", [(3, 70), (41, 5), (2, 0)])
def test_reductions(cpu, dtype, shape):
    x = np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)
    if x.size and x.dtype.kind == "f":
        x[1, 2:4] = np.nan
    names = ["sum", "max", "min", *["argmax", "argmin"] * bool(x.size)]

    def reductions(g, x):
        return [getattr(x, name)(axes) for name in names for axes in (0, 1, None)] + [x.cumsum(0)]

    check(cpu, *built(reductions, x))


def test_a_long_sum_keeps_its_digits(cpu):
    check(
        cpu,
        *built(lambda g, x: x.sum(0), np.full((300_000, 4), 0.1, np.float32)[:, 0].copy()),
        1e-6,
    )


@pytest.mark.parametrize("shape", [(100_003,), (50, 41, 49)])
def test_a_long_product_keeps_its_digits(cpu, shape):
    x = np.full((2, 4, *shape), 0.1, np.float32)
    model, inputs = built(lambda g, x, w: x.conv(w), x, x.repeat(2, 0)[..., 1:].copy())
    np.testing.assert_allclose(cpu(model)(inputs)["y0"], inputs["x1"][0].size * 0.01, 2e-5)


def test_a_huge_unsigned_index_does_not_count_from_the_end(cpu):
    model, inputs = built(lambda g, x, i: x.gather(i), np.ones(3), np.uint64([2**64 - 1]))
    with pytest.raises(descant.DescantError, match=f"the index {2**64 - 1} is outside"):
        cpu(model)(inputs)


def test_narrow_integer_products_wrap(cpu):
    model, inputs = built(lambda g, x: x @ x, np.array([[5]], ml_dtypes.uint4))
    assert [int(run(inputs)["y0"][0, 0]) for run in (cpu(model), descant.compile(model))] == [9, 9]


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_the_tail_of_gelu_is_zero(backend):
    x = -np.float32([6.5, 10, 1e4, 1e9, 3.4e38])
    model, inputs = built(lambda g, x: [x * ((x * 0.5**0.5).erf() + 1), (-x).tanh() - 1], x)
    results = descant.compile(model, backend)(inputs)
    assert not results["y0"].any() and not results["y1"][1:].any()
