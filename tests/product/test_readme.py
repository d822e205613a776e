"""The README's commands run as printed, and show what they really print."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import descant

ROOT = Path(__file__).parents[2]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, ROOT / "examples/train_linear.py", folder / "build"]
    return folder, subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_the_demo_learns(demo):
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", demo[1])]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 1000


def test_the_commands(demo):
    commands = [line for line in "".join(blocks("sh")).splitlines() if line.startswith("descant")]
    for command in commands:
        program, *arguments = command.split()
        program = Path(sys.executable).with_name(program)
        subprocess.run([program, *arguments], cwd=demo[0], check=True, capture_output=True)
    assert (demo[0] / "build/result.npz").exists()


def test_the_python(demo, monkeypatch, capsys):
    monkeypatch.chdir(demo[0])
    for code in blocks("python"):
        exec(code, {})
        assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)


def test_the_listings(demo):
    model = descant.load(demo[0] / "build/linear.onnx")
    printed = "".join(str(model.lower(stage)) for stage in ("graph", "dataflow", "tabla"))
    printed = re.sub(r'descant\.(node|operator|tensor) = "[^"]*"(, )?', "", printed)
    printed += (demo[0] / "build/linear.json").read_text()
    for line in "".join(blocks("mlir") + blocks("json")).splitlines():
        assert line in printed
