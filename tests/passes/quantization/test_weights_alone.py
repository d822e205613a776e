"""Weights in blocks of 4 or 8 bits."""

import numpy as np
import onnx
import pytest
from support.levels import after, through_file
from support.oracles import run_onnxruntime
from support.quantized import by_default, exported, floats_left, kept, model_of

import descant
from descant import DescantError
from descant.backends.cpu.jit import host_targets
from descant.passes.quantization.report import signal_to_noise
from descant.passes.quantization.weight_blocks import in_blocks_of

RNG = np.random.default_rng(0)


def dense(depth, width):
    text = f"(float[N,{depth}] x) => (y) {{ a = MatMul(x, w) y = Relu(a) }}"
    return model_of(text, w=RNG.normal(size=(depth, width)))


def rows(count, depth):
    return {"x": RNG.standard_normal((count, depth), np.float32)}


def held_bytes(module):
    arrays = {id(op.value): op.value.array for op in module.walk() if op.name.endswith(".constant")}
    return sum(each.nbytes for each in arrays.values())


@pytest.mark.parametrize("target", host_targets())
@pytest.mark.parametrize("activations", [None, "int8"])
@pytest.mark.parametrize(
    ("weights", "depth", "width", "size", "least"),
    [
        ("int4", 96, 130, 32, 19),
        ("int4", 45, 7, 16, 19),
        ("int8", 200, 64, 128, 38),
        ("int8", 5, 70, 32, 40),
    ],
)
def test_the_cpu_agrees_with_the_interpreter(
    weights, depth, width, size, least, activations, target
):
    source = dense(depth, width)
    model = descant.quantize(
        descant.load(source), weights=weights, block_size=size, activations=activations
    )
    run = descant.compile(model, "cpu", target=target, threads=2)
    for inputs in (rows(count, depth) for count in (1, 0, 11)):
        np.testing.assert_allclose(
            run(inputs)["y"], descant.compile(model)(inputs)["y"], 1e-4, 1e-4
        )
    assert least < kept(source, model, inputs) < least + 16


@pytest.mark.parametrize("activations", [None, "int8"])
def test_every_level_and_file(activations, tmp_path):
    model = descant.quantize(descant.load(dense(256, 128)), weights="int4", activations=activations)
    expected = descant.compile(model)(inputs := rows(3, 256))["y"]
    lowered = [after(model, x) for x in ("canonicalize", "cpu-multiply-blocks", "lower-to-cpu")]
    for each in model, model.lower("dataflow"), *lowered:
        again = through_file(each, tmp_path / "m.mlir")
        for backend in ("interpreter", "cpu") if each in (model, lowered[-1]) else ["interpreter"]:
            assert signal_to_noise(expected, descant.compile(again, backend)(inputs)["y"]) > 100
        assert (tmp_path / "m.safetensors").stat().st_size < 256 * 128 * 0.8
    proto = exported(model)
    results, operators = by_default(proto, inputs)
    assert operators["MatMulNBits"] == 1 and signal_to_noise(expected, results["y"]) > 40
    assert proto.ByteSize() < 256 * 128 * 0.75
    again = descant.load(proto)
    assert signal_to_noise(expected, descant.compile(again, "cpu")(inputs)["y"]) > 100
    assert "cpu.block_product" in str(after(again, "lower-to-cpu"))


def test_a_table_that_is_also_a_product_is_stored_once_in_8_bits(tmp_path):
    text = "(int64[N] i) => (y) { e = Gather(w, i) t = Transpose(w) y = MatMul(e, t) }"
    source, inputs = model_of(text, w=RNG.normal(size=(512, 64))), {"i": np.int64([3, -1, 3])}
    model = descant.quantize(descant.load(source), weights="int4")
    assert not floats_left(model) and kept(source, model, inputs, backend="cpu") > 38
    descant.save(model, tmp_path / "m.mlir")
    assert (tmp_path / "m.safetensors").stat().st_size < 512 * 64 * 1.15
    assert held_bytes(after(model, "lower-to-cpu").module) < 2 * 512 * 64 * 1.15
    assert (
        signal_to_noise(
            descant.compile(model)(inputs)["y"], by_default(exported(model), inputs)[0]["y"]
        )
        > 40
    )
    with pytest.raises(DescantError, match="index 512 is outside"):
        descant.compile(model, "cpu")({"i": [512]})


@pytest.mark.parametrize(
    ("shape", "body", "weights"),
    [
        ((2, 64, 5, 5), "y = Conv(x, w)", (32, 64, 3, 3)),
        ((64, 3), "y = MatMul(w, x)", (128, 64)),
        ((4, 3, 65), "y = MatMul(x, w)", (4, 65, 40)),
        ((3, 64), "y = Gemm<transB=1>(x, w)", (128, 64)),
    ],
)
def test_no_pass_expands_them(shape, body, weights):
    source = model_of(f"(float{[*shape]} x) => (y) {{ {body} }}", w=RNG.normal(size=weights))
    model, inputs = (
        descant.quantize(descant.load(source), weights="int4"),
        {"x": RNG.standard_normal(shape, np.float32)},
    )
    assert kept(source, model, inputs, backend="cpu") > 19
    assert held_bytes(after(model, "lower-to-cpu").module) < np.prod(weights)
    assert (
        signal_to_noise(
            run_onnxruntime(source, inputs)["y"], by_default(exported(model), inputs)[0]["y"]
        )
        > 19
    )


def test_weights_in_a_loop():
    source = model_of(
        "(float[5,1,32] x) => (y) { y = RNN<hidden_size=32>(x, w, w) }",
        w=RNG.normal(size=(1, 32, 32)) / 9,
    )
    model = descant.quantize(descant.load(source), weights="int8")
    assert str(model).count("quant.unpack") == 2
    assert (
        kept(source, model, {"x": RNG.standard_normal((5, 1, 32), np.float32)}, backend="cpu") > 40
    )


@pytest.mark.parametrize("size", [1e-30, 1e-6, 1, 1e30])
def test_scales_beat_those_from_the_extremes(size):
    blocks = np.float32(RNG.normal(size=(400, 32)) * size)
    blocks[0] = 0
    step = np.ptp(blocks[1:], axis=1, keepdims=True) / 15
    zero = np.rint(-blocks[1:].min(1, keepdims=True) / step)
    plain = (np.clip(np.rint(blocks[1:] / step) + zero, 0, 15) - zero) * step
    assert in_blocks_of(blocks, 4, 32, None).snr > signal_to_noise(blocks[1:], plain) + 0.3


def test_by_command_and_by_pass(cli):
    onnx.save(source := dense(64, 64), "m.onnx")
    done = cli("quantize", "m.onnx", "--weights", "int4", "--block-size", "16", "-o", "q.mlir")
    assert (
        "each SNR is that of the weights" in done.output and "1 of 1 node quantized" in done.output
    )
    by_pass = descant.passes.apply_passes(descant.load(source), "quantize-weights{block_size=16}")
    inputs = rows(2, 64)
    np.testing.assert_array_equal(
        *(descant.compile(x)(inputs)["y"] for x in (descant.load("q.mlir"), by_pass))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "int3"}, "weights is one of"),
        ({"weights": "int4", "block_size": 0}, "multiple of 8"),
        ({"weights": "int4", "calibration": "kl"}, "no profile or option of calibration"),
        ({"activations": "int8"}, "for quantizing the weights alone"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(DescantError, match=message):
        descant.quantize(descant.load(dense(8, 8)), **options)


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_casts_to_blocks_written_by_hand(backend, tmp_path):
    (tmp_path / "m.mlir").write_text("""
    !blocks = tensor<2x5x!quant.uniform<i4:f32:{1:3}, {{0.5:-8, 2.0}}>>
    func.func @main(%x: tensor<2x5xf32>) -> tensor<2x5xf32> {
      %q = quant.qcast %x : tensor<2x5xf32> to !blocks
      %y = quant.dcast %q : !blocks to tensor<2x5xf32>
      func.return %y : tensor<2x5xf32>
    }""")
    model, inputs = (
        descant.load(tmp_path / "m.mlir"),
        {"x": np.float32([[-1, 1.3, 9, 3.1, -99]] * 2)},
    )
    expected = [[0, 1.5, 7.5, 4, -16]] * 2
    assert descant.compile(model, backend)(inputs)["output0"].tolist() == expected
    assert by_default(exported(model), inputs)[0]["output0"].tolist() == expected
