"""Models that other tools have quantized, against onnxruntime and QONNX's formulas."""

import logging

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as ort
from onnxruntime.quantization import matmul_bnb4_quantizer, matmul_nbits_quantizer
from support.levels import after
from support.oracles import run_onnxruntime
from support.quantized import exported, model_of

import descant
from descant.passes.quantization.report import signal_to_noise

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def agrees(proto, inputs, least):
    expected, model = run_onnxruntime(proto, inputs), descant.load(proto)
    runs = [descant.compile(model, backend)(inputs) for backend in ("interpreter", "cpu")]
    for results in *runs, run_onnxruntime(exported(model), inputs, optimize=False):
        for name, array in expected.items():
            assert (
                results[name].dtype == array.dtype and signal_to_noise(array, results[name]) > least
            )
    return model


def quantized(function, source, folder, *arguments, **options):
    onnx.save(source, folder / "f.onnx")
    function(folder / "f.onnx", folder / "q.onnx", *arguments, **options)
    return onnx.load(folder / "q.onnx")


def operators_of(proto):
    return {node.op_type for node in proto.graph.node if node.domain == "com.microsoft"}


@pytest.mark.parametrize("kind", [ort.QuantType.QUInt8, ort.QuantType.QInt8])
def test_static_operators(kind, tmp_path):
    text = """(float[2,4,6,6] x) => (float[2,5] y) {
        a = Conv(x, k) l = LeakyRelu<alpha=0.2>(a) s = Sigmoid(a) m = Mul(l, s) r = Add(m, x)
        p = Greater(x, zero) h = Where(p, r, s) c = Concat<axis=1>(h, l)
        v = AveragePool<kernel_shape=[2,2]>(c) g = GlobalAveragePool(v) f = Flatten(g)
        o = Gemm<transB=1>(f, w, b) y = Softmax(o) }"""
    source, inputs = (
        model_of(text, k=normal(4, 4, 1, 1), w=normal(5, 8), b=normal(5), zero=0.0),
        {"x": normal(2, 4, 6, 6)},
    )
    rest = iter([inputs])
    reader = type("Reader", (), {"get_next": lambda self: next(rest, None)})()
    options = {"activation_type": kind, "per_channel": True, "reduce_range": True}
    extra = {"ForceQuantizeNoInputCheck": True}
    proto = quantized(
        ort.quantize_static,
        source,
        tmp_path,
        reader,
        ort.QuantFormat.QOperator,
        **options,
        extra_options=extra,
    )
    kinds = "Add Mul Sigmoid LeakyRelu Where Concat AveragePool GlobalAveragePool Softmax"
    assert operators_of(proto) == {"QGemm", *(f"QLinear{x}" for x in kinds.split())}
    agrees(proto, inputs, 35)


@pytest.mark.parametrize("mask", ["lengths", "mask", ""])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_a_transformer_before_and_after_dynamic_quantization(mask, is_causal, tmp_path):
    text = f"""(int32[2,5] ids, int32[2,5] kinds, int32[2,5] mask) => (float[2,5,16] y) {{
        e, lengths = com.microsoft.EmbedLayerNormalization(
            ids, kinds, words, places, parts, g, b, mask)
        y = com.microsoft.Attention<num_heads=2, unidirectional={is_causal}>(
            e, w, c{mask and ", "}{mask}) }}"""
    tables = {"words": normal(9, 16), "places": normal(7, 16), "parts": normal(2, 16)}
    source = model_of(
        text, **tables, g=normal(16), b=normal(16), w=normal(16, 48) / 4, c=normal(48)
    )
    inputs = {
        name: RNG.integers(n, size=(2, 5), dtype=np.int32) for name, n in (("ids", 9), ("kinds", 2))
    }
    inputs["mask"] = np.int32(np.arange(5) < [[5], [3]])
    agrees(source, inputs, 100)
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    proto = quantized(
        ort.quantize_dynamic, source, tmp_path, reduce_range=True, extra_options=extra
    )
    assert operators_of(proto) == {"QEmbedLayerNormalization", "QAttention"}
    agrees(proto, inputs, 40)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_lstm(per_channel, tmp_path):
    text = """(float[4,2,8] x) => (float[4,2,2,6] y) {
        y = LSTM<hidden_size=6, direction="bidirectional">(x, w, r, b) }"""
    source = model_of(text, w=normal(2, 24, 8) / 3, r=normal(2, 24, 6) / 3, b=normal(2, 48))
    proto = quantized(
        ort.quantize_dynamic, source, tmp_path, per_channel=per_channel, reduce_range=True
    )
    assert operators_of(proto) == {"DynamicQuantizeLSTM"}
    agrees(proto, {"x": normal(4, 2, 8)}, 38)


def test_dynamic_product():
    text = "(float[3,8] x) => (y) { y = com.microsoft.DynamicQuantizeMatMul(x, w, s, z, b) }"
    codes = RNG.integers(256, size=(9, 4), dtype=np.uint8)
    agrees(
        model_of(text, w=codes[:8], z=codes[8], s=abs(normal(4)), b=normal(4)),
        {"x": normal(3, 8)},
        100,
    )


def embedding():
    text = "(int64[3] i) => (float[3,20] y) { [e] e = Gather(table, i) [m] y = MatMul(e, w) }"
    return model_of(text, 21, table=normal(10, 80), w=normal(80, 20)), {"i": np.int64([7, 0, 3])}


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 100),
        ({"is_symmetric": True}, 100),
        ({"accuracy_level": 4}, 50),
        ({"bits": 8}, 40),
        ({"bits": 2}, 40),
        ({"op_types_to_quantize": ("MatMul", "Gather")}, 100),
        ({"op_types_to_quantize": ("MatMul", "Gather"), "is_symmetric": True}, 100),
        ({"quant_format": ort.QuantFormat.QDQ}, 38),
        ({"quant_format": ort.QuantFormat.QDQ, "is_symmetric": True}, 38),
    ],
    ids=str,
)
def test_weights_in_blocks(options, least):
    source, inputs = embedding()
    config = matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig(block_size=32, **options)
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        source, bits=config.bits, algo_config=config
    )
    quantizer.process()
    model = agrees(quantizer.model.model, inputs, least)
    assert "cpu.block_product" in str(after(model, "lower-to-cpu"))


@pytest.mark.parametrize("kind", [0, 1])
def test_four_bit_floats(kind):
    source, inputs = embedding()
    (quantizer := matmul_bnb4_quantizer.MatMulBnb4Quantizer(source, kind, 32)).process()
    assert operators_of(quantizer.model.model) == {"MatMulBnb4"}
    agrees(quantizer.model.model, inputs, 100)


def test_blocks_with_float_zero_points():
    text = """(float[2,32] x) => (float[2,3] y) {
        y = com.microsoft.MatMulNBits<K=32, N=3, bits=4, block_size=16>(x, w, s, z, , b) }"""
    codes = RNG.integers(256, size=(3, 2, 8), dtype=np.uint8)
    agrees(
        model_of(text, w=codes, s=normal(6), z=normal(6) + 8, b=normal(3)),
        {"x": normal(2, 32)},
        100,
    )


def test_bytes_as_a_table_of_blocks():
    text = """(int64[2,2] i) => (float[2,2,32] y) {
        y = com.microsoft.GatherBlockQuantized<block_size=16>(w, i, s, z) }"""
    codes = RNG.integers(256, size=(5, 17), dtype=np.uint8)
    source = model_of(text, w=codes[:, :16], z=codes[:, 16:], s=normal(5, 2))
    agrees(source, {"i": np.int64([[4, 0], [1, 1]])}, 100)


QONNX = "qonnx.custom_op.general"


@pytest.mark.parametrize(
    ("mode", "function"),
    [
        ("ROUND", np.round),
        ("FLOOR", np.floor),
        ("DOWN", np.trunc),
        ("HALF_UP", lambda x: np.trunc(x + np.sign(x) / 2)),
    ],
)
@pytest.mark.parametrize(
    ("signed", "narrow", "zero", "ends"),
    [(1, 1, 0, (-7, 7)), (0, 0, 3, (0, 15)), (0, 1, 2, (0, 14))],
)
def test_qonnx_quant(mode, function, signed, narrow, zero, ends):
    attributes = f'signed={signed}, narrow={narrow}, rounding_mode="{mode}"'
    text = f"(float[2,41] x) => (y) {{ y = {QONNX}.Quant<{attributes}>(x, s, z, n) }}"
    x, scale = np.tile(np.linspace(-5, 5, 41), (2, 1)), np.array([[0.5], [0.25]])
    found = descant.compile(descant.load(model_of(text, s=scale, z=float(zero), n=4.0)))({"x": x})
    np.testing.assert_array_equal(
        found["y"], (function(np.clip(x / scale + zero, *ends)) - zero) * scale
    )


def test_qonnx_trunc():
    text = f"(float[3] x) => (y) {{ y = {QONNX}.Trunc(x, s, z, wide, narrow) }}"
    source = model_of(text, s=0.5, z=0.0, wide=6.0, narrow=4.0)
    assert descant.compile(descant.load(source))({"x": [3.5, 4, -0.5]})["y"].tolist() == [
        0.5,
        1,
        -0.5,
    ]


def brevitas(name, source, scale, bits):
    """The same rounding in QONNX, and as clipped casts."""
    if bits == 1:
        return [f"{name} = {QONNX}.BipolarQuant({source}, {scale})"] * 2
    return (
        f"{name} = {QONNX}.Quant<signed=1, narrow=1>({source}, {scale}, nought, four)",
        f"{name}1 = QuantizeLinear({source}, {scale}, z) {name}2 = Clip({name}1, low, high) "
        f"{name} = DequantizeLinear({name}2, {scale}, z)",
    )


@pytest.mark.parametrize(("form", "bits"), [(0, 4), (1, 4), (0, 1)])
@pytest.mark.parametrize("layer", ["Add(m, bias)", "BatchNormalization(m, gain, bias, nil, one)"])
def test_few_bits_reach_tabla(layer, form, bits):
    places = ("a", "x", "s"), ("b", "w", "t"), ("c", "r", "s"), ("d", "v", "t")
    a, b, c, d = (brevitas(*each, bits)[form] for each in places)
    body = f"{a} {b} m = Gemm<transB=1>(a, b) r = {layer} {c} {d} y = MatMul(c, d)"
    rng = np.random.default_rng(0)
    x, w, v, bias, gain = (rng.standard_normal(n, "f") for n in ((4, 6), (5, 6), (5, 3), 5, 5))
    weights = {"w": w, "v": v, "bias": bias / 9, "gain": gain, "nil": bias * 0, "one": bias**0}
    weights |= {"s": 0.25, "t": 0.125, "nought": 0.0, "four": 4.0}
    weights |= {"z": np.int8(0), "low": np.int8(-7), "high": np.int8(7)}
    model = descant.load(model_of(f"(float[4,6] x) => (y) {{ {body} }}", **weights))

    def rounded(array, step):
        return (np.clip(np.round(array / step), -7, 7) if bits > 1 else np.sign(array)) * step

    hidden = rounded(x, 0.25) @ rounded(w, 0.125).T * (gain if "gain" in layer else 1) + bias / 9
    for backend in "interpreter", "cpu", "tabla":
        found = descant.compile(model, backend)({"x": x})["y"]
        np.testing.assert_allclose(found, rounded(hidden, 0.25) @ rounded(v, 0.125), atol=1e-3)
