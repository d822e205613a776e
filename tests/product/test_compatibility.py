"""What earlier releases offered and stored still works. The samples are never written again."""

import ast
from pathlib import Path

import numpy as np
import pytest
from support import surface

import descant

SAMPLES = Path(__file__).parents[1] / "samples"


def layer(x):
    """What each sample computes."""
    return x @ (np.arange(2 * len(x)).reshape(-1, 2) % 7 - 3) + [5, -4]


def test_no_public_name_is_lost():
    assert surface.pinned() - surface.names() == set()


def test_every_public_name_is_pinned():
    assert surface.names() - surface.pinned() == set(), "if they are meant, run `make reference`"


@pytest.mark.parametrize(
    "name",
    "wide.v1.mlir dataflow.v1.mlir tabla.v1.mlir layer.v1.json layer.v1.srdfg "
    "quantized.v1.mlir quantized.v1.json".split(),
)
def test_a_stored_model(name):
    model = descant.load(SAMPLES / name)
    x = np.arange(1, 1 + model.inputs[0].shape[0], dtype=np.float32)
    tolerance = 0.1 if name.startswith("quantized") else 0
    np.testing.assert_allclose(descant.compile(model)({"x": x})["y"], layer(x), atol=tolerance)


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_a_stored_model_with_open_sizes_and_a_loop(backend):
    run = descant.compile(descant.load(SAMPLES / "open.v2.mlir"), backend)
    assert run({"x": [1, -2, 3, 4]})["y"].tolist() == [1, 4, 8]


@pytest.mark.parametrize("name", ["program.v1", "program.v2"])
def test_a_stored_program(cli, name):
    assert cli("simulate", SAMPLES / name, "-o", "y.npz").exit_code == 0
    with np.load("y.npz") as results:
        np.testing.assert_array_equal(results["y"], layer(np.array([1, 2, 3])))


def test_the_npu_example_uses_only_public_names():
    files = [*(SAMPLES.parents[1] / "examples/npu").glob("**/*.py")]
    imported = {
        f"{node.module}.{each.name}" if isinstance(node, ast.ImportFrom) else each.name
        for file in files
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for each in node.names
    }
    ours = {name for name in imported if name.split(".")[0] == "descant"}
    assert "descant.extend.Backend" in ours and ours <= surface.pinned()
