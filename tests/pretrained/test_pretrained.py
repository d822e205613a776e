"""These download models, so `make test-models` runs them and `make test` does not."""

import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support import real_models
from support.levels import check_import_and_export
from support.oracles import run_onnxruntime

import descant
from descant.passes.quantization.report import signal_to_noise


@pytest.mark.parametrize(("batch", "length"), [(1, 128), (3, 17)])
def test_minilm(batch, length, tmp_path):
    check_import_and_export(real_models.minilm(), real_models.tokens(batch, length), tmp_path)


def test_resnet18(tmp_path):
    check_import_and_export(real_models.resnet18(tmp_path), real_models.images(2), tmp_path)


@pytest.mark.parametrize(("name", "least"), [("minilm", 10), ("resnet18", 20)])
def test_quantized_and_exported(name, least, tmp_path):
    path = real_models.minilm() if name == "minilm" else real_models.resnet18(tmp_path)
    inputs = real_models.tokens() if name == "minilm" else real_models.images()
    small = descant.quantize(descant.load(path), inputs).specialize(inputs)
    descant.save(small, tmp_path / "small.onnx")
    (expected,) = run_onnxruntime(onnx.load(path), inputs).values()
    exported = run_onnxruntime(onnx.load(tmp_path / "small.onnx"), inputs)
    for results in descant.compile(small)(inputs), exported:
        assert signal_to_noise(expected, *results.values()) > least


@pytest.mark.parametrize("comparator", ["bisect", "intermediate"])
@pytest.mark.parametrize("name", ["minilm", "resnet18"])
def test_the_debugger_raises_no_alarm_on_cpu(name, comparator, tmp_path):
    path = real_models.minilm() if name == "minilm" else real_models.resnet18(tmp_path)
    inputs = real_models.tokens(2, 33) if name == "minilm" else real_models.images()
    report = descant.debug(descant.load(path), inputs, "cpu", comparator=comparator)
    assert report.passed, report


def test_the_page_on_serving(tmp_path, monkeypatch, capsys):
    for needed in "torch", "transformers", "onnxscript":
        pytest.importorskip(needed)
    root = Path(__file__).parents[2]
    page, names = (root / "docs/tutorials/serving.md").read_text("utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for script, *arguments in map(str.split, re.findall(r"^python (.*)", page, re.M)):
        subprocess.run([sys.executable, root / script, *arguments], check=True)
    for code in re.findall(r"```py\n(.*?)```", page, re.S):
        exec(code, names)
    nearest, reply = capsys.readouterr().out.split("\n", 1)
    assert nearest.startswith("The train") and "Paris" in reply
