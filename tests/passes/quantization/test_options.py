"""The options that Glow has, and what an export promises."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from support import digits
from support.levels import after
from support.oracles import run_onnxruntime
from support.quantized import FLOAT_PRODUCTS, by_default, exported, floats_left, kept, model_of

import descant
from descant import DescantError
from descant.extend import Backend
from descant.passes.quantization.report import signal_to_noise

RNG = np.random.default_rng(0)
W, B = RNG.normal(size=(8, 8)), RNG.normal(size=8)
X = {"x": RNG.normal(size=(64, 8)).astype(np.float32)}
IMAGES = {"x": RNG.normal(size=(4, 8, 6, 6)).astype(np.float32)}


def small(body, **weights):
    return model_of(f"(float[N,8] x) => (y) {{ {body} }}", **{"w": W, "b": B, **weights})


def stored(model):
    constants = (op for op in model.module.walk() if getattr(op, "weight", None))
    return {op.weight.data: op.value.array for op in constants}


@pytest.mark.parametrize("backend", ["cpu", "tabla"])
@pytest.mark.parametrize("precision", ["int8", "int16", "int32"])
def test_bias_precision(precision, backend):
    source = small("y = Gemm(x, w, b)")
    model = descant.quantize(descant.load(source), X, bias_precision=precision)
    assert stored(model)["b.q"].dtype == precision
    assert kept(source, model, {"x": X["x"][:2]}, backend=backend) > 35


def test_asymmetric_weights_suit_weights_of_one_sign():
    source = small("y = MatMul(x, w)", w=np.abs(W))
    inputs = {"x": np.float32(np.sign(X["x"]) > 0)}
    pair = (
        descant.quantize(descant.load(source), inputs, symmetric_weights=x) for x in (True, False)
    )
    symmetric, asymmetric = (kept(source, each, inputs, backend="cpu") for each in pair)
    assert asymmetric > symmetric + 3


def test_calibrated_constants_clip_an_outlier():
    source, options = (
        small("y = MatMul(x, w)", w=np.where(W.max() == W, 1e3, W)),
        {"per_channel": False},
    )
    options |= {"calibration": "percentile", "percentile": 95}
    pair = (
        descant.quantize(descant.load(source), X, calibrate_constants=x, **options)
        for x in (False, True)
    )
    whole, clipped = (len(np.unique(stored(each)["w.q"])) for each in pair)
    assert whole < 4 and clipped > 30


def test_reduce_range_stays_signed_in_a_file():
    model = descant.quantize(descant.load(small("y = MatMul(x, w)")), X, reduce_range=True)
    assert np.abs(stored(model)["w.q"]).max() == 63
    assert [x.data_type for x in exported(model).graph.initializer] == [onnx.TensorProto.INT8]


def test_require_all():
    model = descant.load(small("a = MatMul(x, w) [soft] y = Softmax(a)"))
    with pytest.raises(
        DescantError, match=r"1 node would stay float:\n  'soft': .*no integer form"
    ):
        descant.quantize(model, X, require_all=True)
    assert [*floats_left(descant.quantize(model, X, require_all=True, skip="soft"))] == ["soft"]


def test_asking_the_back_end():
    @dataclass(frozen=True)
    class NoTables(Backend):
        name = "no_tables"

        def supports(self, op):
            return op.name != "quant.lookup"

    source = small("a = MatMul(x, w) [curve] h = Tanh(a) y = MatMul(h, w)")
    model = descant.quantize(descant.load(source), X, backend=NoTables)
    assert floats_left(model) == {
        "curve": "no_tables cannot take it in integers: it does not support quant.lookup"
    }
    assert kept(source, model, X) > 30
    for name in "cpu", "tabla":
        assert not floats_left(
            descant.quantize(descant.load(source, {"x": (2, 8)}), X, backend=name)
        )


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("a = Conv(x, k, b) r = Relu(a) p = MaxPool<kernel_shape=[2,2]>(r) y = Conv(p, k)", 2),
        (
            "a = Conv(x, k, b) c = Clip(a, zero, six) d = Conv<group=8>(c, thin, b) y = Conv(d, k)",
            3,
        ),
        (
            "a = Conv(x, k) r = Relu(a) c = Conv(r, k, b) s = Add(c, r) t = Relu(s) y = Conv(t, k)",
            3,
        ),
        (
            "a = Conv(x, k, b) r = Relu(a) p = GlobalAveragePool(r) f = Flatten(p) y = Gemm(f, w)",
            1,
        ),
        ("a = Conv(x, k, b) s = Sigmoid(a) m = Mul(a, s) y = Conv(m, k)", 2),
        ("s = Div(x, six) y = Conv(s, k, b)", 0),
    ],
)
@pytest.mark.parametrize("opset", [None, 21])
def test_onnxruntime_fuses_every_convolution(body, count, opset):
    weights = {
        "k": W[..., None, None],
        "thin": RNG.normal(size=(8, 1, 3, 3)),
        "zero": 0.0,
        "six": 6.0,
    }
    source = model_of(f"(float[N,8,6,6] x) => (y) {{ {body} }}", w=W, b=B, **weights)
    model = descant.quantize(descant.load(source), IMAGES)
    proto = exported(model, opset=opset)
    results, operators = by_default(proto, IMAGES)
    assert operators["QLinearConv"] == count and not operators.keys() & FLOAT_PRODUCTS
    assert signal_to_noise(descant.compile(model)(IMAGES)["y"], results["y"]) > 45
    # Signed bytes would saturate on a processor without VNNI, except in a depthwise convolution.
    signed = [x.name for x in proto.graph.initializer if x.data_type == onnx.TensorProto.INT8]
    assert all(name.startswith("thin") for name in signed)


@pytest.mark.parametrize("shape", ["2,32,8", "N,T,8"])
@pytest.mark.parametrize(
    "body", ["a = MatMul(x, w) y = Add(a, b)", "t = Transpose<perm=[0,2,1]>(x) y = MatMul(w, t)"]
)
def test_onnxruntime_fuses_batched_products(body, shape):
    source, inputs = (
        model_of(f"(float[{shape}] x) => (y) {{ {body} }}", w=W, b=B),
        {"x": X["x"].reshape(2, 32, 8)},
    )
    results, operators = by_default(
        exported(descant.quantize(descant.load(source), inputs)), inputs
    )
    assert not operators.keys() & FLOAT_PRODUCTS
    assert signal_to_noise(run_onnxruntime(source, inputs)["y"], results["y"]) > 35


def test_preparing_for_onnx_keeps_results():
    inputs = {"x": digits.data()[1][:8]}
    model = descant.quantize(descant.load(digits.cnn()), {"x": digits.data()[0][:64]})
    results = (
        descant.compile(x)(inputs)["y"] for x in (model, after(model, "prepare-quant-for-onnx"))
    )
    np.testing.assert_array_equal(*results)


def test_opsets(tmp_path):
    model = descant.load(small("a = MatMul(x, w) y = ReduceMax(a, last)", last=[1]))
    deep = descant.quantize(model, X, precision="int16")
    for each, asked, written in (
        (model, None, 13),
        (model, 17, 17),
        (model, 18, 18),
        (deep, None, 21),
    ):
        proto = exported(each, opset=asked)
        assert proto.opset_import[0].version == written
        assert signal_to_noise(descant.compile(each)(X)["y"], by_default(proto, X)[0]["y"]) > 70
    for opset, message in (17, r"node 'a'.*16 bits needs opset 21, not 17"), (9, "from 13 to"):
        with pytest.raises(DescantError, match=message):
            descant.save(deep, tmp_path / "m.onnx", opset=opset)
    assert not [*tmp_path.iterdir()]


def test_metadata_lasts_through_files(tmp_path):
    source = small("y = MatMul(x, w)")
    source.doc_string, source.model_version = "Tells pets apart", 7
    onnx.helper.set_model_props(source, {"classes": 'cat,"dög"\n', "": "x"})
    descant.save(descant.quantize(descant.load(source), X), tmp_path / "m.mlir")
    proto = exported(descant.load(tmp_path / "m.mlir"))
    assert (proto.doc_string, proto.model_version) == ("Tells pets apart", 7)
    *own, added = proto.metadata_props
    assert (own, added.key) == ([*source.metadata_props], "descant.quantization_report")
