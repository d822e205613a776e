import json
import tracemalloc

import numpy as np
import onnx
import pytest
import skl2onnx
from click.testing import CliRunner
from onnxruntime import quantization as ort
from sklearn.neural_network import MLPClassifier
from support import digits
from support.digits import with_weights
from support.levels import after, through_file
from support.oracles import check_back_end_rules, read_nodes, run_onnxruntime
from support.quantized import floats_left

import descant
from descant import DescantError
from descant.passes.quantization.report import signal_to_noise
from descant.tools.main import main

RNG = np.random.default_rng(0)
W, B = RNG.normal(size=(8, 8)), RNG.normal(size=8)
X = {"x": RNG.normal(size=(32, 8)).astype(np.float32)}


def small(body, outputs="float[N,8] y", **weights):
    text = f"(float[N,8] x) => ({outputs}) {{ {body} }}"
    return with_weights(text, 20, **{"w": W, "b": B, **weights})


def run(model, inputs, **options):
    return descant.compile(model, **options)(inputs)


def snr(source, model, inputs, **options):
    expected, actual = run_onnxruntime(source, inputs), run(model, inputs, **options)
    return min(signal_to_noise(expected[name], actual[name]) for name in expected)


@pytest.mark.parametrize("backend", ["interpreter", "tabla"])
@pytest.mark.parametrize("source", [digits.mlp, digits.cnn, lambda: digits.mlp("Sigmoid")])
@pytest.mark.slow
def test_digits_lose_at_most_a_point(source, backend):
    train, test, *_ = digits.data()
    model = descant.quantize(descant.load(source()), [{"x": train}])
    assert not floats_left(model)
    step = descant.compile(model, backend)
    logits = np.concatenate([step({"x": rows})["y"] for rows in test.reshape(-1, 4, 64)])
    before = digits.accuracy(run_onnxruntime(source(), {"x": test})["y"])
    assert before > 93 and digits.accuracy(logits) >= before - 1


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 35),
        ({"precision": "uint8"}, 35),
        ({"precision": "int16"}, 75),
        ({"per_channel": False}, 30),
        ({"schema": "symmetric"}, 30),
        ({"schema": "symmetric_with_uint8"}, 35),
        ({"schema": "symmetric_with_power2_scale"}, 25),
        ({"calibration": "kl"}, 10),
        ({"calibration": "percentile"}, 30),
        ({"calibration": "mse"}, 30),
    ],
)
@pytest.mark.slow
def test_every_option_at_every_level(options, least, tmp_path):
    source, inputs = digits.cnn(), {"x": digits.data()[1][:8]}
    model = descant.quantize(descant.load(source), {"x": digits.data()[0][:300]}, **options)
    model = model.specialize(inputs)
    assert snr(source, model, inputs) > least
    expected = run(model, inputs)["y"]
    integer = after(model, "convert-quant-to-integer")
    assert all("f32" not in str(op.result_types) for op in integer.module.walk())
    assert all(port.dtype.kind in "iu" for port in (*integer.inputs, *integer.outputs))
    for each in model, integer, after(model, "canonicalize"), model.lower("dataflow"):
        again = through_file(each, tmp_path / "m.mlir")
        np.testing.assert_array_equal(run(again, inputs)["y"], expected)
    descant.save(model, tmp_path / "m.onnx")
    exported = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(exported, full_check=True)
    assert {"QuantizeLinear", "DequantizeLinear"} < {node.op_type for node in exported.graph.node}
    theirs, floats = (run_onnxruntime(each, inputs)["y"] for each in (exported, source))
    assert signal_to_noise(floats, theirs) > signal_to_noise(floats, expected) - 3
    assert signal_to_noise(theirs, run(descant.load(exported), inputs)["y"]) > 50


BODIES = [
    "y = Gemm(x, w, b)",
    "a = MatMul(x, w) y = Sub(b, a)",
    "a = MatMul(x, w) h = Tanh(a) y = MatMul(h, w)",
    "a = MatMul(x, w) y = Gelu(a)",
    "a = MatMul(x, w) y = LeakyRelu<alpha=0.1>(a)",
    "a = Gemm(x, w, b) h = Constant<value_float=2.0>() y = Clip(a, , h)",
    "y = Exp(x)",
    "a = Mul(x, b) y = Add(a, x)",
    "a = MatMul(x, w) y = Mul(a, x)",
    "t = Transpose(x) a = MatMul(w, t) y = Transpose(a)",
    "a = MatMul(x, w) k = Constant<value_ints=[1]>() m = ReduceMean(a, k) y = Sub(a, m)",
    "a = MatMul(x, w) c = Concat<axis=1>(a, x) v = Concat<axis=0>(w, w) y = MatMul(c, v)",
    "a = MatMul(x, w) y = Max(a, x)",
]


@pytest.mark.parametrize("body", BODIES)
def test_layers_in_the_interpreter_onnxruntime_and_tabla(body, tmp_path):
    source = small(body)
    model = descant.quantize(descant.load(source, {"x": (32, 8)}), X)
    assert not floats_left(model)
    assert snr(source, model, X) > 25
    descant.save(model, tmp_path / "m.onnx")
    assert snr(onnx.load(tmp_path / "m.onnx"), model, X) > 45
    # Inputs far outside the profile saturate, and must do so alike.
    extremes = {"x": np.sign(np.vstack([W.T, -W.T, X["x"][:16]])).astype(np.float32) * 99}
    for inputs in X, extremes:
        expected = run(model, inputs)["y"]
        for divider in False, True:
            actual = run(model, inputs, backend="tabla", divider=divider)["y"]
            assert signal_to_noise(expected, actual) > 45


def on_hardware(nodes, x):
    """The JSON alone, with the multiplier's and the memories' widths checked at each node."""
    header = nodes[0]["descant"]
    scaled = header["operands"][0]["quantized"]
    stored = np.clip(np.rint(x / np.float32(scaled["scales"])) + scaled["zero_points"], -128, 127)
    values = {}
    for node in nodes[2:]:
        operation, operands = node["operation"], [values.get(id) for id in node["parents"]]
        if node["parents"] == [0]:
            is_input = operation.startswith("x(")
            value = int(stored[int(operation.split()[-1][:-1])]) if is_input else node["computed"]
            assert -(2**15) <= value < 2**15
        else:
            lhs, rhs = operands
            assert operation != "*" or -(2**15) <= lhs < 2**15
            table = {"+": lhs + rhs, "-": lhs - rhs, "*": lhs * rhs, ">": lhs > rhs}
            value = int((table | {">=": lhs >= rhs, "<": lhs < rhs, "<=": lhs <= rhs})[operation])
            assert -(2**31) <= value < 2**31
        values[node["id"]] = value
    results = np.array([values[id] for id in nodes[1]["parents"]])
    assert np.abs(results).max() < 2**15
    return results * header["results"][0]["quantized"]["scales"]


def test_from_onnx_to_an_integer_graph_by_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(digits.mlp(), "mlp.onnx")
    train, test, *_ = digits.data()
    for n in range(2):
        np.savez(f"day{n}.npz", x=train[n::2][:50])
    for command in (
        "profile mlp.onnx --inputs day0.npz day1.npz -o p.yaml",
        "quantize mlp.onnx --profile p.yaml --shape x=1x64 -o a.json",
        "quantize mlp.onnx --inputs day0.npz day1.npz --shape x=1x64 -o q.mlir",
        "compile q.mlir -o b.json",
        "compile q.mlir --divider -o c.json",
    ):
        result = CliRunner().invoke(main, command.split())
        assert (result.exit_code, result.stderr) == (0, ""), result.output
        assert "quantize" not in command or "3 of 3 nodes quantized" in result.stdout
    nodes = read_nodes(tmp_path / "b.json")
    check_back_end_rules(nodes, 10)
    assert nodes[0]["descant"]["arithmetic"] == "integer"
    assert "/" in {node["operation"] for node in read_nodes(tmp_path / "c.json")}
    worst = np.float32(onnx.numpy_helper.to_array(digits.mlp().graph.initializer[0]) > 0)
    for x in (*test[:3], *worst[:4], *(1 - worst[:4])):
        expected = on_hardware(nodes, x)
        for name in "b.json", "q.mlir":
            actual = run(descant.load(name), {"x": x[None]}, backend="tabla")["y"][0]
            np.testing.assert_allclose(actual, expected, rtol=1e-6)
    for name in "a.json", "b.json", "c.json":
        assert snr(digits.mlp(), descant.load(name), {"x": test[:1]}, backend="tabla") > 35


def test_a_scikit_learn_classifier_reaches_tabla():
    train, test, *_ = digits.data()
    classifier = digits.fit(
        MLPClassifier((16,), learning_rate_init=0.02, max_iter=30, random_state=0), train
    )
    source = skl2onnx.to_onnx(classifier, train[:1], options={"zipmap": False})
    model = descant.quantize(descant.load(source), {"X": train})
    results = run(model, {"X": test[:20]}, backend="tabla")
    assert results["label"].tolist() == classifier.predict(test[:20]).tolist()
    np.testing.assert_allclose(
        results["probabilities"], classifier.predict_proba(test[:20]), atol=0.05
    )


def test_the_tabla_back_end_reads_16_bits_of_a_left_factor(tmp_path):
    (tmp_path / "m.mlir").write_text("""
    func.func @main(%x: tensor<i32>) -> tensor<i32> attributes {descant.machine = "stock"} {
      %big = graph.mul %x, %x : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %cube = graph.mul %big, %x : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %flag = graph.gt %cube, %x : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %y = graph.cast %flag : (tensor<i1>) -> tensor<i32>
      func.return %y : tensor<i32>
    }""")
    model = descant.load(tmp_path / "m.mlir")
    assert [run(model, {"x": 200}, backend=b)["output0"] for b in ("interpreter", "tabla")] == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("a = MatMul(x, w) [soft] y = LogSoftmax(a)", {}, "'soft'.*left in floats"),
        ("[fc] y = MatMul(x, w)", {"precision": "int16"}, "'fc'.*quantize it to int8"),
        ("[fc] y = MatMul(x, w)", {"skip": "fc"}, None),
    ],
)
def test_tabla_refuses_by_name(body, options, message):
    model = descant.quantize(descant.load(small(body)), X, **options)
    if message is None:
        assert floats_left(model) == {"fc": "it is on the list to skip"}
    else:
        with pytest.raises(DescantError, match=message):
            run(model, X, backend="tabla")


@pytest.mark.parametrize("suffix", [".json", ".yaml"])
@pytest.mark.parametrize(("taken", "used"), [(1, 32), (32, 1)])
def test_a_profile_serves_any_batch_size(taken, used, suffix, tmp_path):
    train, test, *_ = digits.data()
    batches = ({"x": rows} for rows in train[:64].reshape(-1, taken, 64))
    descant.profile(descant.load(digits.cnn()), batches).save(tmp_path / f"p{suffix}")
    fixed = descant.load(digits.cnn(), {"x": (used, 64)})
    model = descant.quantize(fixed, profile=tmp_path / f"p{suffix}")
    assert not floats_left(model)
    assert snr(digits.cnn(), model, {"x": test[:used]}) > 30


def test_a_profile_from_glow(tmp_path):
    entry = "- NodeOutputName: '{}:0'\n  Min: -{}.0\n  Max: {}.0\n  Histogram: [ 4, 0, 7 ]\n"
    head = "---\nGlowToolsVersion: ''\n...\n---\nGraphPreLowerHash: 0x1A2B\n...\n---\n"
    path, source = tmp_path / "p.yaml", small('["1/fc"] a = Gemm(x, w, b) [out] y = MatMul(a, w)')
    model = descant.load(source, {"x": (32, 8)})
    path.write_text(head + entry.format("x", 4, 4) + entry.format("A1_fc", 12, 12) + "...\n")
    assert not floats_left(quantized := descant.quantize(model, profile=path))
    assert snr(source, quantized, X) > 30
    path.write_text(head + entry.format("x", 4, 4) + "...\n")
    with pytest.warns(descant.DescantWarning, match="lacks a range for 'out'"):
        descant.quantize(model, profile=path)
    for text, message in [
        (head + entry.format("z", 4, 4), "another model"),
        (head + entry.format("x", 4, -5), "not a finite range"),
        (head[:30], "not a whole profile"),
        (head + entry.format("x", 4, "y"), "'x:0' holds something other than numbers"),
        (head + "- Min: 1", "'NodeOutputName' is missing"),
        (head + "\t- [", "damaged at line 8"),
        ("!!python/object/apply:print []", "not a whole profile"),
    ]:
        path.write_text(text)
        with pytest.raises(DescantError, match=message):
            descant.quantize(model, profile=path)


def test_a_newer_profile_is_refused(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps({"descant_profile": 3}))
    with pytest.raises(DescantError, match=r"p\.json: this is version 3"):
        descant.quantize(descant.load(small("y = Relu(x)")), profile=tmp_path / "p.json")


def test_matmul_and_add_are_as_good_as_gemm():
    bodies = "y = Gemm(x, w, b)", "a = MatMul(x, w) y = Add(a, b)"
    gemm, split = (run(descant.quantize(descant.load(small(body)), X), X) for body in bodies)
    np.testing.assert_array_equal(gemm["y"], split["y"])


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("z = Gemm(x, w, b) y = Gemm<transB=1>(z, w, b)", {}),
        ("z = Gemm(x, w, b) y = Mul(z, b)", {}),
        ("z = MatMul(x, zeros) y = Gemm(z, w, b)", {"zeros": W * 0}),
        ("a = Abs(x) z = Sub(low, a) y = MatMul(z, w)", {"low": -1.0}),
        ("z = Gemm(x, tiny, b) y = MatMul(z, w)", {"tiny": W * 1e-12}),
        ("a = Abs(x) s = Add(a, one) z = Log(s) y = Sqrt(a)", {"one": 1.0}),
    ],
)
@pytest.mark.parametrize("schema", ["asymmetric", "symmetric"])
def test_shared_zero_and_negative_tensors(body, weights, schema):
    source = small(body, "float[N,8] z, float[N,8] y", **weights)
    model = descant.quantize(descant.load(source), X, schema=schema)
    assert not floats_left(model)
    assert snr(source, model, X) > 28


@pytest.mark.parametrize("hidden", [-np.inf, -1e9])
def test_a_mask_stays_float(hidden):
    mask = np.where(np.arange(8) < 5, 0, hidden)
    source = small("a = MatMul(x, w) [mask] m = Add(a, hide) y = Softmax(m)", hide=mask)
    model = descant.quantize(descant.load(source), X)
    assert "leaves no step" in floats_left(model)["mask"]
    assert snr(source, model, X) > 25


@pytest.mark.parametrize(("tables", "least"), [("uniform", 35), ("ui8fused", 45), ("ui4fused", 20)])
def test_embedding_tables(tables, least, tmp_path):
    source = with_weights("(int64[4] i) => (float[4,8] y) { y = Gather(w, i) }", w=W)
    inputs = {"i": np.int64([3, 0, -1, 3])}
    model = descant.quantize(descant.load(source), inputs, tables=tables)
    assert least < snr(source, model, inputs) < 60
    descant.save(model, tmp_path / "m.onnx")
    assert snr(onnx.load(tmp_path / "m.onnx"), model, inputs) > 100


@pytest.mark.slow
def test_an_early_extreme_is_kept_in_constant_memory():
    model, peaks = descant.load(small("y = Relu(x)")), []

    def batches():
        for n in range(1000):
            if n in (100, 999):
                peaks.append(tracemalloc.get_traced_memory()[0])
            yield {"x": np.tile(X["x"], (32, 1)) * (1 if n else 50)}

    tracemalloc.start()
    seen = descant.profile(model, batches()).tensors["x"]
    tracemalloc.stop()
    assert (seen.low, seen.high) == ((X["x"] * 50).min(), (X["x"] * 50).max())
    # The batches in between are 29 MB. The cache of inferred types may fill by half a megabyte.
    assert seen.counts.sum() == 32 * 256_000 and peaks[1] - peaks[0] < 1_500_000


def test_bad_data_and_other_profiles():
    model = descant.load(small("y = MatMul(x, w)"))
    with pytest.raises(DescantError, match="batch 2: 'x' holds NaN"):
        descant.quantize(model, [X, {"x": X["x"] * np.nan}])
    for nothing in [], None, iter(()), {"x": X["x"][:0]}:
        with pytest.raises(DescantError, match="no data"):
            descant.quantize(model, nothing)
    for slip in {"batches": 3}, {"profile": {}}:
        with pytest.raises(DescantError, match=r"not (int|dict)"):
            descant.quantize(model, **slip)
    for other in (
        small("y = MatMul(x, v)", v=W),
        small("y = MatMul(x, w)", w=-W),
        small("a = MatMul(x, w) y = Tanh(a)"),
    ):
        with pytest.raises(DescantError, match="another model"):
            descant.quantize(model, X, profile=descant.profile(descant.load(other), X))
    with pytest.raises(DescantError, match="needs a signed precision"):
        descant.quantize(model, X, precision="uint8", schema="symmetric")


@pytest.mark.parametrize("form", [ort.QuantFormat.QDQ, ort.QuantFormat.QOperator])
@pytest.mark.parametrize("per_channel", [False, True])
def test_models_that_onnxruntime_quantized(form, per_channel, tmp_path):
    text = """(float[1,2,4,4] x) => (float[1,3,4,8] y) {
        a = Conv<pads=[1,1,1,1]>(x, k, c) r = Relu(a) y = MatMul(r, w) }"""
    onnx.save(
        with_weights(text, k=W.flat[:54].reshape(3, 2, 3, 3), c=B[:3], w=W[:4]), tmp_path / "f"
    )
    batches = [{"x": x} for x in X["x"].reshape(-1, 1, 2, 4, 4)]
    rest = iter(batches)
    reader = type("Reader", (), {"get_next": lambda self: next(rest, None)})()
    # Without VNNI, onnxruntime's own sums saturate on weights of all 8 bits.
    types = {
        "activation_type": ort.QuantType.QUInt8,
        "per_channel": per_channel,
        "reduce_range": True,
    }
    ort.quantize_static(tmp_path / "f", tmp_path / "q.onnx", reader, form, **types)
    source, model = onnx.load(tmp_path / "q.onnx"), descant.load(tmp_path / "q.onnx")
    assert "quant.qcast" in str(model)
    fused = after(model, "convert-graph-to-quant", "convert-quant-to-integer")
    assert all("f32" not in str(op.result_types) for op in fused.module.walk())
    for each, backend in (model, "interpreter"), (fused, "interpreter"), (model, "tabla"):
        assert snr(source, each, batches[0], backend=backend) > 45


def test_folding_keeps_results():
    inputs = {"x": digits.data()[1][:4]}
    model = after(descant.load(digits.cnn()).specialize(inputs), "graph-fold-affine")
    assert "graph.mul" not in str(model)
    assert snr(digits.cnn(), model, inputs) > 110


@pytest.mark.parametrize(("format", "low", "high"), [("fp16", 55, 80), ("bfloat16", 35, 55)])
def test_half_precision(format, low, high, tmp_path):
    inputs = {"x": digits.data()[1][:4]}
    half = descant.to_fp16(descant.load(digits.cnn()), format=format).specialize(inputs)
    assert str(half).count("graph.cast") < 8 and half.outputs[0].dtype == np.float32
    assert low < snr(digits.cnn(), through_file(half, tmp_path / "m.mlir"), inputs) < high
    assert low < snr(digits.cnn(), through_file(half, tmp_path / "m.onnx"), inputs) < high


def test_half_precision_options():
    model = descant.load(small("[big] a = Mul(x, k) [back] y = Div(a, k)", k=1000.0))
    inputs = {"x": np.full((1, 8), 100, np.float32)}

    def result(**options):
        return run(descant.to_fp16(model, **options), inputs)["y"][0, 0]

    assert result() == result(only=["big"]) == np.inf
    assert result(clip=True) == result(clip=True, clip_inputs=False) == 65.5
    assert result(skip=["big"], clip=True) == 65.5
    assert result(skip=["big"], clip=True, clip_inputs=False) == 65504
    assert result(skip=["Mul", "Div"]) == 100
    biased = descant.load(small("y = Gemm(x, w, b)", w=W * 0))
    exact = run(descant.to_fp16(biased, skip_bias=True), inputs)["y"][0]
    assert exact.tolist() == np.float32(B).tolist()


SIZES = 10.0 ** np.arange(-3, 5)


@pytest.mark.parametrize(
    ("body", "weights", "inputs", "reason"),
    [
        (
            "a = Sub(x, b) s = Div(a, sizes) y = MatMul(s, w)",
            {"sizes": SIZES, "b": B * SIZES},
            X["x"] * SIZES,
            "normalises features",
        ),
        (
            "s = Mul(x, x) m = ReduceMean(s, last) r = Sqrt(m) y = Div(x, r)",
            {"last": [1]},
            X["x"] * np.logspace(-2, 0, 32)[:, None],
            "divisor",
        ),
        (
            "a = Add(x, one) i = Cast<to=7>(a) y = Gather(table, i)",
            {"one": 1.0, "table": RNG.normal(size=1000)},
            RNG.integers(900, size=(32, 8)),
            "cast to integers",
        ),
        ("a = MatMul(x, w) y = Min(a, top)", {"top": 1e9}, X["x"], "leaves no step"),
    ],
)
def test_what_rounding_would_ruin_stays_float(body, weights, inputs, reason):
    source, inputs = small(body, **weights), {"x": inputs.astype(np.float32)}
    model = descant.quantize(descant.load(source), inputs)
    assert any(reason in each for each in floats_left(model).values())
    assert snr(source, model, inputs) > 30


@pytest.mark.parametrize(
    "node", ["y = ConvTranspose<strides=[2,2]>(x, k)", "a = Conv(x, k) y = GlobalAveragePool(a)"]
)
def test_windows_through_qdq_to_tabla(node, tmp_path):
    text = f"(float[1,2,4,4] x) => (float[1,2,H,W] y) {{ {node} }}"
    source, inputs = (
        with_weights(text, k=W[:2].reshape(2, 2, 2, 2)),
        {"x": X["x"][:4].reshape(1, 2, 4, 4)},
    )
    model = descant.quantize(descant.load(source), inputs)
    exported = through_file(model, tmp_path / "m.onnx")
    assert snr(onnx.load(tmp_path / "m.onnx"), model, inputs) > 45
    assert snr(source, exported if "Pool" in node else model, inputs, backend="tabla") > 25


@pytest.mark.parametrize(
    ("body", "weights", "x"),
    [
        ("m = ReduceMean(x, last) y = Sub(x, m)", {"last": [1]}, 30000),
        ("s = Sqrt(big) y = Div(x, s)", {"big": np.full(8, 1e6)}, 1),
        ("c = Max(x, tiny) y = Div(x, c)", {"tiny": 1e-9}, 0),
    ],
)
def test_half_precision_keeps_what_fits(body, weights, x):
    source, inputs = small(body, **weights), {"x": np.full((1, 8), x, np.float32)}
    assert snr(source, descant.to_fp16(descant.load(source)), inputs) > 60
