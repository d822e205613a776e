"""The README and the first tutorial run as printed, and show what they really print."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import descant

ROOT = Path(__file__).parents[2]


FIRST_STEPS = "docs/tutorials/first-steps.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def run_commands(page, folder):
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("descant"):
            program, *arguments = line.split()
            program = Path(sys.executable).with_name(program)
            subprocess.run([program, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, ROOT / "examples/train_linear.py", folder / "build"]
    return folder, subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_the_demo_learns(demo):
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", demo[1])]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 1000


def test_the_commands_of_the_tutorial(demo):
    run_commands(FIRST_STEPS, demo[0])
    assert (demo[0] / "build/result.npz").exists()


@pytest.mark.slow
def test_the_readme(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, ROOT / "examples/train_on_tabla.py"], check=True)
    run_commands("README.md", tmp_path)
    for code in blocks("README.md", "python"):
        exec(code, {})
        assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)


def test_the_listings(demo):
    model = descant.load(demo[0] / "build/linear.onnx")
    printed = "".join(str(model.lower(stage)) for stage in ("graph", "dataflow", "tabla"))
    printed = re.sub(r'descant\.(node|operator|tensor) = "[^"]*"(, )?', "", printed)
    printed += (demo[0] / "build/linear.json").read_text()
    for line in "".join(blocks(FIRST_STEPS, "mlir") + blocks(FIRST_STEPS, "json")).splitlines():
        assert line in printed
