"""The docs' Python and commands run, and print what their comments say."""

import re
import shlex
from pathlib import Path

import onnx
import pytest
from support import reference, surface
from support.oracles import parse_onnx

from descant.ir.context import DIALECTS
from descant.tools.bench_recsys import command as bench_recsys

ROOT = Path(__file__).parents[2]
ALL_PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PAGES = [
    page for page in sorted(ROOT.glob("docs/*/*.md")) if "```python" in page.read_text("utf-8")
]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_of_a_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for code in python_blocks(page):
        exec(code, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)


def commands(page):
    blocks = re.findall(r"```(?:sh|text)\n(descant.*?)```", page.read_text("utf-8"), re.S)
    return [shlex.split(line)[1:] for line in "".join(blocks).replace("\\\n", "").splitlines()]


@pytest.mark.parametrize(
    ("page", "stand_in"),
    [
        ("cpu.md", "(float[n,3,h,w] image) => (float[n,3,h,w] y) { y = Relu(image) }"),
        ("runtime.md", "(float[3] x) => (float[3] y) { r = Relu(x)  y = Neg(r) }"),
        (
            "training.md",
            "(float[2] x) => (float y) <float[2] w = {1, 2}> { p = MatMul(x, w)  y = Sigmoid(p) }",
        ),
        ("quantization.md", None),
    ],
)
def test_the_last_command_of_a_page(page, stand_in, cli):
    """The worked examples of training, debugging and scheduling are run with those features."""
    words = commands(page := ROOT / "docs/guides" / page)[-1]
    if stand_in:
        onnx.save(parse_onnx(stand_in), words[1])
    else:
        exec(python_blocks(page)[0], {})
    assert cli(*words).exit_code == 0 and Path(words[-1]).stat().st_size


def test_the_options_of_the_recommendation_benchmark():
    ((_, _, *words),) = commands(ROOT / "docs/guides/recsys.md")
    assert bench_recsys.make_context("recsys", words).params["check"]


def test_the_tutorial_shows_the_example_file():
    example = (ROOT / "examples/div_to_mul.py").read_text()
    assert example.endswith(python_blocks(ROOT / "docs/tutorials/passes.md")[0])


def test_every_op_has_a_description():
    ops = [op for factory in DIALECTS.values() for op in factory().operations]
    assert len(ops) > 100 and [op.name for op in ops if not reference.summary(op)] == []


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run `make reference`"


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles]


@pytest.mark.parametrize("module", surface.MODULES)
def test_every_public_name_is_listed(module):
    listed = set(re.findall(r"\w+", (ROOT / "docs/reference/api.md").read_text("utf-8")))
    assert set(__import__(module, fromlist=["*"]).__all__) <= listed


def test_the_walk_through_names_files_that_exist():
    files = re.findall(
        r"`([\w/]+\.py)`", (ROOT / "docs/reference/architecture.md").read_text("utf-8")
    )
    assert files and [name for name in files if not (ROOT / "descant" / name).exists()] == []


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\((.*?)\)", (ROOT / "docs/README.md").read_text("utf-8")))
    assert listed == {f"{page.parent.name}/{page.name}" for page in ROOT.glob("docs/*/*.md")}
