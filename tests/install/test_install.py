"""Each way to install gives a Descant that works outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.oracles import parse_onnx

ROOT = Path(__file__).parents[2]


def call(*words):
    environment = {name: x for name, x in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel():
    call(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    return next(Path("dist").glob("*.whl"))


def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_main_jobs(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python, descant, opt = (tmp_path / "env/bin" / x for x in ("python", "descant", "descant-opt"))
    call(sys.executable, "-m", "venv", "--without-pip", "env")
    install = (sys.executable, "-m", "pip", "--python", python, "install", "--no-compile")
    call(*install, source())
    assert "view" in call(descant, "--help")
    assert version("descant") in call(descant, "--version")
    assert list(tmp_path.glob("env/lib/*/site-packages/descant/py.typed"))

    onnx.save(parse_onnx("(float[3] x) => (float[3] y) { s = Mul(x, x)  y = Add(s, x) }"), "m.onnx")
    np.savez("x.npz", x=np.float32([1, 2, 3]))
    assert "tabla.mul" in call(
        opt, "m.onnx", "-p", "convert-graph-to-dataflow,convert-dataflow-to-tabla"
    )
    call(descant, *"compile m.onnx -o m.json".split())
    call(descant, *"schedule m.json --inputs x.npz -o program".split())
    for number, command in enumerate(
        ("run m.json --inputs x.npz", "run m.onnx --inputs x.npz --backend cpu", "simulate program")
    ):
        call(descant, *command.split(), "-o", f"{number}.npz")
        with np.load(f"{number}.npz") as results:
            assert results["y"].tolist() == [2, 6, 12]

    call(descant, *"view m.onnx --schedule program -o m.html".split())
    assert "<script" in Path("m.html").read_text("utf-8")


def test_the_npu_example(tmp_path, monkeypatch):
    """Installs the package, and runs its lit tests and the commands of its tutorial."""
    monkeypatch.chdir(tmp_path)
    example = shutil.copytree(ROOT / "examples/npu", tmp_path / "examples/npu")
    call(sys.executable, "-m", "venv", "--without-pip", "env")
    call(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", wheel(), example)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"), prepend=os.pathsep)

    tutorial = (ROOT / "docs/tutorials/npu.md").read_text("utf-8")
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", tutorial, re.M):
        printed = call(*command.split())
        for line in shown.splitlines():
            assert line.removesuffix("...") in printed, command

    # The custom operator is spelt out in numpy, from its definition.
    weights = {
        x.name: onnx.numpy_helper.to_array(x)
        for x in onnx.load("classifier.onnx").graph.initializer
    }
    with np.load("x.npz") as inputs, np.load("y.npz") as results:
        hidden = inputs["x"] @ weights["w1"] + weights["b1"]
        gate, up = hidden @ weights["gate"], hidden @ weights["up"]
        powers = np.exp(gate / (1 + np.exp(-1.5 * gate)) * up @ weights["w2"] + weights["b2"])
        np.testing.assert_allclose(results["y"], powers / powers.sum(1, keepdims=True), atol=0.03)
    first, *rest = json.loads(Path("program/part4.json").read_text())["steps"]
    assert (first["layer"], np.shape(first["weights"]), len(rest)) == ("glu", (24, 48), 1)
