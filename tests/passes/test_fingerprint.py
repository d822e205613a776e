"""Profiles, checkpoints and reports know their model, whichever way it was stored."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.oracles import run_onnxruntime

import descant
from descant.passes import apply_passes
from descant.tools.opt import DescantOpt

SAMPLES = Path(__file__).parents[1] / "samples"
SOURCE = SAMPLES / "layers.onnx"
X = {"x": np.linspace(-2, 2, 12, dtype=np.float32).reshape(4, 3)}


def quantized_products(model):
    return [op.is_quantized() for op in model.module.walk() if op.name == "graph.matmul"]


@pytest.mark.parametrize("profile", ["layers.profile.v1.json", "layers.profile.v2.json"])
@pytest.mark.parametrize("model", ["layers.onnx", "layers.v1.mlir", "layers.v2.mlir"])
def test_a_profile_applies_to_what_descant_opt_wrote(model, profile, tmp_path):
    DescantOpt([str(SAMPLES / model), "-o", str(copy := tmp_path / "m.mlir")]).run()
    with warnings.catch_warnings(action="error"):
        pipeline = f'convert-graph-to-quant{{profile="{SAMPLES / profile}"}}'
        small = apply_passes(descant.load(copy), pipeline)
    assert quantized_products(small) == [True] * 3
    expected = run_onnxruntime(SOURCE, X)["y"]
    np.testing.assert_allclose(descant.compile(small)(X)["y"], expected, atol=0.06)


@pytest.mark.parametrize("model", ["layers.v1.mlir", "layers.v2.mlir"])
def test_options_find_nodes_in_stored_ir(model):
    small = descant.quantize(descant.load(SAMPLES / model), X, skip=["fc2"])
    assert quantized_products(small) == [True, False, True]


def another_op(graph):
    graph.node[3].op_type = "Sub"


def other_wiring(graph):
    graph.node[3].input[1] = "a"


def an_unnamed_constant(graph):
    graph.node.insert(0, onnx.helper.make_node("Constant", [], ["half"], value_float=0.5))
    graph.node[4].input[1] = "half"


@pytest.fixture(params=[another_op, other_wiring, an_unnamed_constant])
def other(request, cli):
    """A model with the same weights, ports and kinds of layer."""
    request.param((model := onnx.load(SOURCE)).graph)
    onnx.save(model, "other.onnx")
    return "other.onnx"


def test_a_profile_of_another_model_is_refused(other):
    with pytest.raises(descant.DescantError, match="profile is of another model"):
        descant.quantize(descant.load(other), profile=SAMPLES / "layers.profile.v2.json")


def resumed(cli, model):
    np.savez("data.npz", **X, target=X["x"])
    shutil.copy(SAMPLES / "layers.checkpoint.v2.safetensors", "run")
    options = "--inputs data.npz --loss regression --steps 3 --checkpoint run --resume"
    return cli("train", model, *options.split())


def test_a_checkpoint_of_another_model_draws_a_warning(other, cli):
    own, foreign = resumed(cli, SOURCE), resumed(cli, other)
    assert (own.exit_code, own.stderr) == (0, "")
    assert "another 'model'" in foreign.stderr


@pytest.mark.parametrize("report", ["layers.report.v1.json", "layers.report.v2.json"])
def test_a_stored_report_opens(report, cli):
    result = cli("view", SOURCE, "--report", SAMPLES / report, "-o", "m.html")
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_report_of_other_wiring_draws_a_warning(cli):
    other_wiring((model := onnx.load(SOURCE)).graph)
    onnx.save(model, "other.onnx")
    result = cli(
        "view", "other.onnx", "--report", SAMPLES / "layers.report.v2.json", "-o", "m.html"
    )
    assert "its ops, wiring or constants differ" in result.stderr
