"""Models that rounding would ruin: each is mended, or the user is told by name."""

import tracemalloc

import numpy as np
import pytest
from support.oracles import run_onnxruntime
from support.quantized import by_default, exported, floats_left, kept, model_of, warnings_of_descant

import descant
from descant import DescantError, DescantWarning
from descant.passes.quantization.report import signal_to_noise

RNG = np.random.default_rng(0)
W, V = RNG.normal(size=(2, 8, 8))
X = {"x": RNG.normal(size=(256, 8)).astype(np.float32)}
SIZES = 10.0 ** np.linspace(-2, 3, 8)


def small(body, **weights):
    return model_of(f"(float[N,8] x) => (y) {{ {body} }}", **{"w": W, "v": V, **weights})


@pytest.mark.parametrize(
    "body",
    [
        "a = MatMul(x, w) b = Mul(a, side) s = Sigmoid(a) y = Concat<axis=1>(b, s)",
        "a = MatMul(x, w) s = Sigmoid(a) y = Mul(s, sizes)",
        "y = MatMul(x, uneven)",
        "a = MatMul(x, uneven) r = Reshape(a, cube) t = Relu(r) y = Flatten(t)",
        "a = MatMul(x, uneven) h = Relu(a) y = MatMul(h, back)",
        "a = MatMul(x, uneven) h = LeakyRelu(a) y = MatMul(h, back)",
    ],
)
def test_every_channel_survives(body):
    source = small(
        body, side=640.0, sizes=SIZES, uneven=W * SIZES, back=V / SIZES[:, None], cube=[-1, 2, 4]
    )
    with warnings_of_descant() as said:
        model = descant.quantize(descant.load(source), X)
    expected, theirs = run_onnxruntime(source, X)["y"], by_default(exported(model), X)[0]["y"]
    for actual in descant.compile(model, "cpu")(X)["y"], theirs:
        assert min(map(signal_to_noise, expected.T, actual.T)) > 25
    assert not said


@pytest.mark.parametrize("backend", ["interpreter", "tabla"])
def test_features_of_very_different_sizes(backend):
    source, inputs = (
        small("y = MatMul(x, back)", back=V / SIZES[:, None]),
        {"x": np.float32(X["x"] * SIZES)},
    )
    model = descant.quantize(descant.load(source), inputs)
    assert kept(source, model, {"x": inputs["x"][:4]}, backend=backend) > 33


def test_a_lost_channel_is_reported_and_warned_of():
    source = small("[head] y = MatMul(x, uneven)", uneven=W * SIZES)
    with pytest.warns(
        DescantWarning, match=r"'y', from 'head', keeps only .* in channel \d of axis 1"
    ):
        (layer,) = descant.quantize(descant.load(source), X, per_channel=False).report.layers
    assert layer.snr > 30 and layer.worst_channel.snr < 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("p = Mul(x, x) m = ReduceMean(p, last) r = Pow(m, power) y = Mul(x, r)", "steep"),
        ("p = Mul(x, x) m = ReduceMean(p, last) r = Reciprocal(m) y = Mul(x, r)", "steep"),
        ("a = Abs(x) y = Pow(a, powers)", "negative power"),
        ("a = MatMul(x, w) y = Div(x, a)", "divisor"),
        ("a = Mul(x, side) y = Sin(a)", "steep"),
        ("a = Max(x, powers) e = Equal(a, x) y = Where(e, side, power)", "equality"),
        ("a = MatMul(x, w) s = Sigmoid(a) i = ArgMax<axis=1>(s) y = Gather(sizes, i)", "position"),
    ],
)
def test_what_leads_to_a_hazard_stays_float(body, reason):
    source = small(
        body, last=[1], power=-0.5, powers=-np.arange(8) / 8, side=640.0, sizes=np.arange(8.0) + 9
    )
    inputs = {"x": np.float32(X["x"] * np.logspace(-1, 1, 256)[:, None])}
    model = descant.quantize(descant.load(source), inputs)
    assert any(reason in each for each in floats_left(model).values())
    assert kept(source, model, inputs) > 20


def test_log_sum_exp_keeps_its_largest_term():
    source = small("y = ReduceLogSumExp(x, last)", last=[1])
    assert kept(source, descant.quantize(descant.load(source), X, precision="int16"), X) > 70


def test_tabla_rounds_what_was_protected_and_says_so():
    source = small("a = MatMul(x, w) [odds] s = Sigmoid(a) y = ArgMax<axis=1>(s)", w=W / 4)
    model, inputs = descant.quantize(descant.load(source), X), {"x": X["x"][:4]}
    with pytest.warns(DescantWarning, match="no floats, so it rounds 'odds'"):
        found = descant.compile(model, "tabla")(inputs)["y"]
    assert found.tolist() == run_onnxruntime(source, inputs)["y"].tolist()


@pytest.mark.parametrize("batch", ["N", "256"])
def test_initialisers_that_are_also_inputs(batch):
    source = model_of(f"(float[{batch},8] x, float[8,8] w) => (y) {{ y = MatMul(x, w) }}", w=W)
    model = descant.load(source)
    for each in (
        descant.quantize(model, X),
        descant.quantize(model, profile=descant.profile(model, X)),
    ):
        assert [port.name for port in each.inputs] == ["x"] and kept(source, each, X) > 35
        assert {x.data_type for x in exported(each).graph.initializer if len(x.dims) == 2} == {2}
    given = X | {"w": np.float32(V)}
    assert kept(source, descant.quantize(model, given), given) > 35


def test_kl_after_a_relu():
    source = small("a = MatMul(x, w) h = Relu(a) y = MatMul(h, v)")
    inputs = {"x": np.random.default_rng(1).standard_normal((20000, 8), np.float32)}
    assert (
        kept(source, descant.quantize(descant.load(source), inputs, calibration="kl"), inputs) > 31
    )


@pytest.mark.parametrize("is_seen", [False, True])
def test_a_masked_nan(is_seen):
    source = small("bad = IsNaN(x) c = Where(bad, zero, x) y = MatMul(c, w)", zero=0.0)
    holes = {"x": np.where(X["x"] > 2, np.nan, X["x"])}
    model = descant.quantize(descant.load(source), holes if is_seen else X)
    assert "y" not in floats_left(model) and kept(source, model, holes) > 35


@pytest.mark.parametrize("options", [{}, {"weights": "int8"}])
def test_a_model_of_halves(options):
    text = "(float16[N,8] x) => (float16[N,8] y) { a = MatMul(x, w) h = Relu(a) y = MatMul(h, w) }"
    source, inputs = model_of(text, w=np.float16(W)), {"x": np.float16(X["x"])}
    model = descant.quantize(descant.load(source), inputs, **options)
    assert not floats_left(model) and model.outputs[0].dtype == np.float16
    assert kept(source, model, inputs, backend="cpu") > 30
    assert by_default(exported(model), inputs)[0]["y"].dtype == np.float16


@pytest.mark.parametrize("format", ["fp16", "bfloat16"])
@pytest.mark.parametrize(
    "body",
    [
        "p = Cast<to=1>(at) a = MatMul(p, rates) y = Sin(a)",
        "p = Cast<to=1>(at) r = Sqrt(rates) a = Mul(p, r) c = Concat<axis=1>(a, a) y = Cos(c)",
        "s = ReduceSum(x) y = Div(x, s)",
        "s = CumSum(x, zero) t = ReduceSum(x) y = Sub(t, s)",
    ],
)
def test_halves_keep_positions_and_long_sums(body, format):
    text = f"(int64[3,1] at, float[9000] x) => (y) {{ {body} }}"
    source = model_of(text, rates=[[1, 0.01]], zero=0)
    inputs = {"at": np.int64([[4097], [4098], [4099]]), "x": np.full(9000, 11, np.float32)}
    assert kept(source, descant.to_fp16(descant.load(source), format=format), inputs) > 40


def test_a_budget_keeps_the_fewest_layers():
    body = "[one] a = MatMul(x, w) [noisy] b = MatMul(a, v) [three] y = MatMul(b, undo)"
    outliers = V + np.eye(8)[:, :1] * np.eye(8)[0] * 300
    source = small(body, v=outliers, undo=np.linalg.inv(outliers))
    model = descant.load(source)
    assert kept(source, descant.quantize(model, X, per_channel=False), X) < 20
    within = descant.quantize(model, X, per_channel=False, min_snr=30)
    assert kept(source, within, X) >= 30
    assert floats_left(within) == dict.fromkeys(["noisy", "three"], "the least SNR needs it")
    assert not floats_left(descant.quantize(model, X, min_snr=5))
    with pytest.raises(DescantError, match="needs sample data"):
        descant.quantize(model, profile=descant.profile(model, X), min_snr=30)


@pytest.mark.parametrize(
    ("shape", "batch"),
    [
        ("24,8", X),
        ("24,8", {"x": X["x"][:5]}),
        ("8", X),
        ("N,8", X | {"target": np.zeros(256, int)}),
        ("8,8", {"x": X["x"][:16].tolist()}),
    ],
)
def test_data_as_users_have_it(shape, batch):
    model = descant.load(model_of(f"(float[{shape}] x) => (y) {{ y = MatMul(x, w) }}", w=W))
    seen = descant.profile(model, batch).tensors["x"]
    assert (seen.low, seen.high) == (np.min(batch["x"]), np.max(batch["x"]))
    assert descant.quantize(model, batch).report.layers[0].snr > 35


def test_a_large_file_is_taken_in_pieces():
    source = small("a = MatMul(x, wide) y = ReduceMax(a, last)", wide=np.tile(W, 1024), last=[1])
    tracemalloc.start()
    descant.profile(descant.load(source), {"x": np.tile(X["x"], (32, 1))})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8192 * 8192 * 4 / 2


def test_a_report_from_a_profile_alone():
    model = descant.load(small("a = MatMul(x, w) y = Softmax(a)"))
    report = descant.quantize(model, profile=descant.profile(model, X)).report
    assert str(report).splitlines()[-2:] == [
        "Without sample data, no SNR is measured.",
        "1 of 2 nodes quantized",
    ]
