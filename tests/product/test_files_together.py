"""Files that belong together are checked against each other, and advice suits its command."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.oracles import parse_onnx, run_onnxruntime

import descant
from descant.backends.onnx import files
from descant.support.tensor_files import read_tensors, write_tensors


@pytest.fixture
def saved(cli):
    proto = parse_onnx("(float[1, 9] x) => (float[1, 9] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.ones((9, 9), "f"), "w"))
    onnx.save(proto, "m.onnx")
    np.savez("d.npz", x=np.ones((2, 9)), target=np.ones((2, 9)))
    return proto


def zero_the_end(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-8] + bytes(8))


def test_damaged_weights(saved):
    descant.save(descant.load("m.onnx"), "m.mlir")
    run = descant.compile(descant.load("m.mlir"))
    zero_the_end("m.safetensors")
    assert run({"x": np.ones((1, 9))})["y"].tolist() == [[9] * 9]
    with pytest.raises(descant.DescantError, match=r"in m\.safetensors is damaged"):
        descant.load("m.mlir")


def test_a_damaged_checkpoint(saved, cli):
    train = "train m.onnx --inputs d.npz --loss regression --checkpoint c --resume".split()
    assert cli(*train).exit_code == 0
    zero_the_end("c")
    assert "c: the checkpoint's arrays are damaged" in cli(*train).stderr


def test_the_memory_of_another_program(saved, cli):
    for folder, number in ("a", 1), ("b", 2):
        descant.schedule(descant.load("m.onnx"), {"x": np.full((1, 9), number)}).save(folder)
    Path("b/memory.json").replace("a/memory.json")
    assert "memory.json: it is damaged, or of another program" in cli("simulate", "a").stderr


def test_training_keeps_the_weights_of_an_old_file_out_of_its_inputs(saved, cli):
    saved.ir_version, saved.opset_import[0].version = 3, 8
    saved.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, (9, 9)))
    onnx.save(saved, "m.onnx")
    cli(*"train m.onnx --inputs d.npz --loss regression -o t.onnx".split())
    assert [port.name for port in descant.load("t.onnx").inputs] == ["x"]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.int4, bool])
def test_narrow_weights_go_to_external_data(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LARGEST_MESSAGE", 0)
    array = (np.arange(2001) % 7).astype(dtype)
    files.write_proto(
        parse_onnx("() => (y) { y = Identity(w) }"), {"w": array}, path := tmp_path / "m.onnx"
    )
    assert path.stat().st_size < 500
    assert (numpy_helper.to_array(onnx.load(path).graph.initializer[0]) == array).all()


def test_results_that_safetensors_can_and_cannot_hold(tmp_path):
    path = tmp_path / "r.safetensors"
    for dtype in ml_dtypes.float8_e8m0fnu, ml_dtypes.float8_e4m3fnuz:
        write_tensors(path, {"y": np.array([0.5, 4], dtype)})
        assert read_tensors([str(path)])["y"].tolist() == [0.5, 4]
    with pytest.raises(descant.DescantError, match="'y' holds text"):
        write_tensors(path, {"y": np.array(["a"])})


def test_an_old_clip_stops_at_the_largest_float():
    proto = parse_onnx("(float[2] x) => (y) { y = Clip<min = 0.0>(x) }", 9)
    inputs, model = {"x": np.float32([-1, np.inf])}, descant.load(proto)
    assert (descant.compile(model)(inputs)["y"] == run_onnxruntime(proto, inputs)["y"]).all()
    for options in {}, {"precision": "fixed"}:
        small = descant.quantize(model, finite := {"x": np.float32([-1, 2])}, **options)
        np.testing.assert_allclose(descant.compile(small, "tabla")(finite)["y"], [0, 2], atol=0.02)


def test_advice_names_only_the_options_of_the_command(cli):
    onnx.save(parse_onnx("(float[n] x) => (y) { y = Neg(x) }"), "m.onnx")
    advice = cli("partition", "m.onnx", "--backend", "tabla,cpu").stderr
    assert "--shape" in advice and "example inputs" not in advice
    assert "example inputs" in cli("compile", "m.onnx", "-o", "m.json").stderr
    big = "m.onnx --shape x=60000000 -o".split()
    assert "--max-nodes" in cli("compile", *big, "m.json").stderr
    advice = cli("schedule", *big, "p").stderr
    assert "error" in advice and "--max-nodes" not in advice
