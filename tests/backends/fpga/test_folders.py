"""The commands that write, simulate and explore an accelerator, and its damaged folders."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from support import digits, learning

import descant
from descant import DescantError

DATA = {"x": digits.data()[0][:30], "target": digits.data()[2][:30]}
TRAINING = "m.onnx --inputs data.npz --learning-rate 0.02 --lanes 4 --backend fpga"


@pytest.fixture
def files(cli):
    onnx.save(learning.network(64, 8, 10), "m.onnx")
    np.savez("data.npz", **DATA)
    np.savez("x.npz", x=DATA["x"])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("design") / "a"
    model = descant.load(learning.network(64, 8, 10))
    descant.save(model, folder, backend="fpga{lanes=4}", inputs={"x": DATA["x"]})
    return folder


@pytest.mark.slow
def test_train_gives_the_weights_of_the_simulated_folder(cli, files, written):
    loss = "softmax_cross_entropy --epochs 2"
    result = cli(*f"train {TRAINING} --loss {loss} -o t.onnx".split())
    losses = [*map(float, re.findall(r"the loss per sample is (\S+)", result.stdout))]
    assert len(losses) == 3 and losses == sorted(losses, reverse=True)
    assert cli(*f"compile {TRAINING} --train {loss} -o a".split()).exit_code == 0
    result = cli(*"simulate a --inputs data.npz --epochs 2 -o w.npz --report r.json".split())
    report = json.loads(Path("r.json").read_text())
    assert result.exit_code == 0 and report["samples"] == 60
    assert report["cycles"] == 60 * report["cycles_per_sample"] + 17
    with np.load("w.npz") as found:
        for each in onnx.load("t.onnx").graph.initializer:
            np.testing.assert_array_equal(onnx.numpy_helper.to_array(each), found[each.name])
    for module in Path("a/rtl").iterdir():
        assert module.read_text() == (written / "rtl" / module.name).read_text()


def test_a_folder_gives_the_models_outputs(written):
    found = descant.simulate(written, {"x": DATA["x"]}).results["y"]
    expected = descant.compile(descant.load(learning.network(64, 8, 10)))({"x": DATA["x"]})["y"]
    np.testing.assert_allclose(found, expected, atol=0.005)
    assert '| `"x"` | input | [1, 64] | input | 0 |' in (written / "README.md").read_text()


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("design.json", '"descant_design": 1', '"descant_design": 2', "upgrade Descant"),
        ("design.json", '"lanes": 4', '"lanes": 5', "power of two"),
        ("design.json", '"base": 0', '"base": 99999999', "leaves the memory"),
        ("design.json", '"shift": ', '"shaft": ', "it is damaged"),
        (
            "design.json",
            '"low": 0',
            '"low": 1',
            "program.hex: it is not the program of design.json",
        ),
        ("weights.hex", "\n", "\n00000000\n", "weights.hex: it has .* words"),
        ("scratch.hex", "0", "x", "scratch.hex: each line must be a word"),
    ],
)
def test_a_damaged_folder_is_refused(written, tmp_path, name, old, new, cause):
    file = shutil.copytree(written, tmp_path / "a") / name
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(DescantError, match=cause):
        descant.simulate(tmp_path / "a", {"x": DATA["x"]})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("compile m.onnx --backend fpga --shape x=1x64 -o a", "give data"),
        ("compile m.onnx --backend fpga --lanes 3 --inputs x.npz -o a", "power of two"),
        ("compile m.onnx --backend tabla --lanes 4 -o a", "has no lanes"),
        ("compile m.onnx --lanes 4 -o a", "are for --backend fpga"),
        ("explore m.onnx --backend cpu", "only the back ends fpga and tabla"),
        ("explore m.onnx --inputs x.npz --sweep 3,5", "power of two"),
    ],
)
def test_bad_usage_writes_nothing(cli, files, words, cause):
    result = cli(*words.split())
    assert result.exit_code == 2 and cause in result.stderr and not Path("a").exists()


def test_explore_weighs_cycles_against_an_estimated_area(cli, files, written):
    result = cli(*"explore m.onnx --inputs x.npz --sweep 4,6,16 -o c.svg".split())
    rows = re.findall(r"^(\d+) +([\d,]+) +([\d,]+) .*#$", result.stdout, re.M)
    (_, slow, small), (_, fast, large) = np.char.replace(rows, ",", "").astype(int)
    assert slow == json.loads((written / "design.json").read_text())["cycles_per_sample"]
    assert fast < slow and small < large
    assert "6 lanes: " in result.stdout and "* Estimated" in result.stdout
    texts = {each.text for each in ElementTree.parse("c.svg").iter()}
    assert {"4 lanes", "16 lanes", "LUTs, estimated"} <= texts


def test_explore_sweeps_tablas_engines(cli):
    Path("m.py").write_text("from descant.models import *\ngraph = linear(100)")
    result = cli(*"explore m.py --backend tabla --sweep 4,64".split())
    few, many = map(int, re.findall(r"^\d+ +(\d+)", result.stdout, re.M))
    assert few > many == descant.schedule(descant.load("m.py")).cycles


def test_the_viewer_shows_the_instructions(cli, files):
    convert = "quantize m.onnx --inputs x.npz --precision fixed --machine fpga -o fixed.mlir"
    assert cli(*convert.split()).exit_code == 0
    lowered = descant.passes.apply_passes(descant.load("fixed.mlir"), "lower-to-simd")
    descant.save(lowered, "simd.mlir")
    for name in ("fixed", "simd"):
        assert cli("view", f"{name}.mlir", "-o", "v.html").exit_code == 0
        assert "simd.reduce" in Path("v.html").read_text("utf-8")


@pytest.mark.slow
def test_the_tutorial(cli):
    images, unseen, labels, truth = digits.data()
    onnx.save(learning.network(64, 32, 10), "mlp.onnx")
    np.savez("train.npz", x=images[:400], target=labels[:400])
    np.savez("test.npz", x=unseen)
    page = (Path(__file__).parents[3] / "docs/tutorials/accelerator.md").read_text("utf-8")
    for line in (
        "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("\\\n", "").splitlines()
    ):
        assert cli(*line.split()[1:]).exit_code == 0, line
    with np.load("scores.npz") as scores:
        assert np.mean(scores["y"].argmax(1) == truth) > 0.8
    for module in Path("accelerator/rtl").iterdir():
        assert module.read_text() == Path("classifier/rtl", module.name).read_text()


def test_a_program_takes_its_sizes_and_first_weights_from_the_data(cli):
    Path("m.py").write_text("from descant.models import *\ngraph = linear(mu=0.1)")
    x = np.random.default_rng(0).normal(size=(80, 3))
    np.savez("data.npz", x=x, y=x @ [2, -3, 0.5], w=np.ones(3))
    assert (
        cli(*"compile m.py --backend fpga --lanes 4 --inputs data.npz -o a".split()).exit_code == 0
    )
    found = descant.simulate("a", {"x": x, "y": x @ [2, -3, 0.5]}).results["w"]
    np.testing.assert_allclose(found, [2, -3, 0.5], atol=0.02)
