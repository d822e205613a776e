"""The Python in the docs runs, and prints what its comments say."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if "```python" in page.read_text("utf-8")]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_of_a_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for code in python_blocks(page):
        exec(code, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)


def test_the_tutorial_shows_the_example_file():
    example = (ROOT / "examples/div_to_mul.py").read_text()
    assert example.endswith(python_blocks(ROOT / "docs/passes.md")[0])


@pytest.mark.parametrize(
    "module",
    [
        "descant",
        *(
            f"descant.{m}"
            for m in ("builder", "dsl", "models", "onnx_backend", "passes", "runtime")
        ),
    ],
)
def test_every_public_name_is_listed(module):
    listed = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    assert set(__import__(module, fromlist=["*"]).__all__) <= listed
