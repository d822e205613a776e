"""What `descant view` puts in its page. `tests/browser` tests what the page does with it."""

import json
import re
import runpy
import shlex
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.digits import data, mlp
from support.oracles import parse_onnx, read_nodes

from descant.viewer.layout import BOX_HEIGHT, BOX_WIDTH, lay_out

ROOT = Path(__file__).parents[2]
STEP = """(float[3] x, float y, float[3] w) => (float[3] new_w) {
    products = Mul(w, x)
    h = ReduceSum<keepdims = 0>(products)
    error = Sub(h, y)
    step = Mul(error, x)
    new_w = Sub(w, step)
}"""
MLP = ("mlp.onnx", "--shape", "x=1x64")


@pytest.fixture
def view(cli):
    onnx.save(mlp(), "mlp.onnx")
    onnx.save(parse_onnx(STEP), "step.onnx")
    np.savez("batch.npz", x=data()[1])

    def contents(*words):
        result = cli("view", *words, "-o", "page.html")
        assert result.exit_code == 0, result.output
        text = re.search(r'json">(.*?)</script>', Path("page.html").read_text("utf-8"))[1]
        found = json.loads(text, parse_constant=pytest.fail)
        return found | {"named": {box["name"]: box for box in found["boxes"]}}

    return contents


def test_layers_are_boxes_with_their_types_and_edges(view):
    page = view(*MLP)
    assert [(x["name"], x["operator"], x["type"]) for x in page["boxes"]] == [
        ("x", "input", "1x64 float32"),
        ("fc1", "Gemm", "1x32 float32"),
        ("act", "Relu", "1x32 float32"),
        ("fc2", "Gemm", "1x10 float32"),
        ("y", "output", "1x10 float32"),
    ]
    assert page["edges"] == [[n, n + 1, []] for n in range(4)]
    assert "--profile" in page["absences"]["quantized"]
    assert not re.search(r"https?:|\b(src|href)=", Path("page.html").read_text("utf-8"))


def test_node_counts_are_those_of_the_compiled_graph(view, cli):
    page = view("step.onnx")
    cli("compile", "step.onnx", "-o", "step.json")
    computed = [x for x in read_nodes(Path("step.json")) if x["operation"] in ("+", "-", "*")]
    assert sum(sum(box["nodes"].values()) for box in page["boxes"]) == len(computed) == 12
    assert page["named"]["h"]["nodes"] == {"sum tree": 2}


def test_a_model_too_large_to_expand_makes_a_small_page(view):
    onnx.save(parse_onnx(STEP.replace("[3]", "[1000000000]")), "huge.onnx")
    assert view("huge.onnx")["named"]["products"]["nodes"] == {"mul": 10**9}
    assert Path("page.html").stat().st_size < 100_000


def test_a_profile_gives_histograms_and_the_quantized_level(view, cli):
    cli("profile", "mlp.onnx", "--inputs", "batch.npz", "-o", "p.json")
    boxes = view(*MLP, "--profile", "p.json")["named"]
    assert sum(boxes["x"]["histogram"]["counts"]) == data()[1].size
    assert boxes["act"]["histogram"]["low"] == 0 > boxes["fc1"]["histogram"]["low"]
    assert boxes["act"]["scale"].startswith("int8, scale ")
    for level, word in {"graph": "graph", "quantized": "quant", "dataflow": "dataflow"}.items():
        assert f"= {word}." in "\n".join(boxes["fc1"]["levels"][level])


@pytest.mark.parametrize("name", ["q.mlir", "q.onnx"])
def test_a_quantized_model_shows_its_own_scales(view, cli, name):
    cli("profile", "mlp.onnx", "--inputs", "batch.npz", "-o", "p.json")
    cli("quantize", *MLP, "--profile", "p.json", "-o", name)
    page = view(name, *MLP[1:], "--profile", "p.json")
    assert page["absences"]["quantized"] is None
    assert any((box["scale"] or "").startswith("int8") for box in page["boxes"])


def test_an_absent_level_says_why(view, cli):
    onnx.save(parse_onnx("(float[3] x) => (float[3] y) { [wave] y = Sin(x) }"), "sin.onnx")
    assert "'wave'" in view("sin.onnx")["absences"]["tabla"]
    cli("compile", "step.onnx", "-o", "step.json")
    absences = view("step.json")["absences"]
    assert ("at tabla" in absences["graph"], absences["tabla"]) == (True, None)


def test_a_report_gives_each_layer_its_error(view, cli):
    cli("debug", "mlp.onnx", "--inputs", "batch.npz", "--fp16", "--rank", "--report", "r.json")
    report = json.loads(Path("r.json").read_text())
    report["ranking"][0]["error"] = "inf"
    Path("r.json").write_text(json.dumps(report))
    boxes = view(*MLP, "--report", "r.json")["named"]
    errors = [boxes[loss["name"]]["findings"]["error"] for loss in report["ranking"]]
    assert errors == [None, *(loss["error"] for loss in report["ranking"][1:])]


def test_a_schedule_gives_the_cycles_of_the_simulator(view, cli):
    np.savez("sample.npz", x=[1, 2, 3], y=4, w=[1, 0, 2])
    cli("schedule", "step.onnx", "--inputs", "sample.npz", "-o", "program")
    cli("simulate", "program", "--report", "run.json")
    run = json.loads(Path("run.json").read_text())
    timeline = view("step.onnx", "--schedule", "program")["timeline"]
    issued = {
        x["name"]: [a + b - 1 for a, b in zip(x["starts"], x["lengths"], strict=True)]
        for x in timeline["tracks"]
        if x["name"].startswith("PE ")
    }
    assert issued == {f"PE {pe}": cycles for pe, cycles in enumerate(run["issue"]) if cycles}
    assert timeline["cycles"] == run["cycles"]


def test_a_name_cannot_end_the_script(view):
    model = parse_onnx(STEP)
    model.graph.node[0].name = name = "</script><b>$script<!--é"
    onnx.save(model, "odd.onnx")
    assert view("odd.onnx")["named"][name]["nodes"] == {"mul": 3}
    assert "<b>" not in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("mlp.onnx", "--shape x="),
        ("step.onnx --profile p.json", "p.json: the profile is of another model"),
        ("step.onnx --report r.json", "r.json: the report is of another model"),
        ("step.onnx --report p.json", "p.json: this is not a whole report"),
        ("step.onnx --report newer.json", "upgrade Descant"),
        ("step.onnx --report missing.json", "missing.json: cannot read it"),
        ("step.onnx --schedule p.json", "a TABLA program is a folder"),
        ("step.onnx -o step.onnx", "must end in .html"),
    ],
)
def test_bad_input_leaves_the_old_page(view, cli, words, cause):
    cli("profile", "mlp.onnx", "--inputs", "batch.npz", "-o", "p.json")
    if "r.json" in words.split():
        cli("debug", "mlp.onnx", "--inputs", "batch.npz", "--fp16", "--rank", "--report", "r.json")
    Path("newer.json").write_text('{"version": 99}')
    Path("page.html").write_text("old")
    result = cli("view", "-o", "page.html", *words.split())
    assert (result.exit_code, Path("page.html").read_text()) == (2, "old")
    assert cause in result.output


@pytest.mark.parametrize("seed", range(10))
def test_boxes_do_not_overlap_and_edges_point_down(seed):
    pairs = np.sort(np.random.default_rng(seed).integers(0, 40, (5 * seed, 2))).tolist()
    edges = {(a, b) for a, b in pairs if a != b}
    layout = lay_out(40, edges)
    assert layout.bends.keys() == edges
    for (x, y), (other_x, other_y) in combinations(layout.centres, 2):
        assert abs(x - other_x) > BOX_WIDTH or abs(y - other_y) > BOX_HEIGHT
    for (source, target), bends in layout.bends.items():
        heights = [y for _, y in (layout.centres[source], *bends, layout.centres[target])]
        assert heights == sorted(set(heights))


def test_the_manuals_commands(cli):
    shutil.copytree(ROOT / "examples", "examples")
    for command in re.findall(r"^\$ (.*)", (ROOT / "docs/viewer.md").read_text("utf-8"), re.M):
        program, *words = shlex.split(command)
        if program == "python":
            runpy.run_path(*words)
        else:
            result = cli(*words)
            assert result.exit_code == 0, result.output
    assert result.output == "wrote cnn.html\n"
