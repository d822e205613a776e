"""What `descant view` puts in its page. `tests/browser` tests what the page does with it."""

import json
import re
import runpy
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.digits import data, mlp
from support.oracles import parse_onnx, read_nodes
from support.pages import FLOW, STEP

from descant.passes.pipelines import lower

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/samples"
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
        assert result.stderr.count("warning: ") == len(found["warnings"])
        return found | {"named": {box["name"]: box for box in found["boxes"]}}

    return contents


def test_layers_are_boxes_with_their_types_and_edges(view):
    page = view(*MLP)
    assert [(x["name"], x["operator"], x["results"][0][1]) for x in page["boxes"]] == [
        ("x", "input", "1x64 float32"),
        ("fc1", "Gemm", "1x32 float32"),
        ("act", "Relu", "1x32 float32"),
        ("fc2", "Gemm", "1x10 float32"),
        ("y", "output", "1x10 float32"),
    ]
    assert [x["reads"] for x in page["boxes"][1:]] == [[[n, 0]] for n in range(4)]
    assert "--profile" in page["absences"]["quantized"]
    assert not re.search(r"https?:|\b(src|href)=", Path("page.html").read_text("utf-8"))


def test_node_counts_are_those_of_the_compiled_graph(view, cli):
    page = view("step.onnx")
    cli("compile", "step.onnx", "-o", "step.json")
    computed = [x for x in read_nodes(Path("step.json")) if x["operation"] in ("+", "-", "*")]
    assert sum(sum(box["nodes"].values()) for box in page["boxes"]) == len(computed) == 12
    assert page["named"]["h"]["nodes"] == {"sum tree": 2}


def test_the_nodes_that_compile_drops_or_adds_are_counted(view, cli):
    text = """(float[1,1,3] x) => (float[1,1,3] y, float[3,1,1] z) <float[1,1,3] k = {2, 3, 4}> {
        y = Conv<pads = [1, 1]>(x, k)
        z = Transpose(x)
    }"""
    onnx.save(parse_onnx(text), "conv.onnx")
    layers = [box for box in view("conv.onnx")["boxes"] if box["kind"] == "layer"]
    assert [(sum(x["nodes"].values()), x["written"]) for x in layers] == [(15, 11), (0, 3)]
    cli("compile", "conv.onnx", "-o", "conv.json")
    written = Counter(node["operation"] for node in read_nodes(Path("conv.json")))
    assert (written["*"] + written["+"], written["pass"]) == (11, 3)


def test_each_result_of_a_layer_has_its_type(view):
    text = """(float[6] x) => (float[2] a, float[4] b) <int64[2] sizes = {2, 4}> {
        [cut] a, b = Split(x, sizes)
    }"""
    onnx.save(parse_onnx(text), "split.onnx")
    assert view("split.onnx")["named"]["cut"]["results"] == [["a", "2 float32"], ["b", "4 float32"]]


def test_a_model_too_large_to_expand_makes_a_small_page(view):
    onnx.save(parse_onnx(STEP.replace("[3]", "[1000000000]")), "huge.onnx")
    assert view("huge.onnx")["named"]["products"]["nodes"] == {"mul": 10**9}
    assert Path("page.html").stat().st_size < 100_000


def test_a_profile_gives_histograms_and_the_quantized_level(view, cli):
    cli("profile", "mlp.onnx", "--inputs", "batch.npz", "-o", "p.json")
    boxes = view(*MLP, "--profile", "p.json")["named"]
    assert sum(boxes["x"]["histogram"]["counts"]) == data()[1].size
    assert boxes["act"]["histogram"]["low"] == 0 > boxes["fc1"]["histogram"]["low"]
    assert boxes["act"]["precision"]["label"].startswith("int32 → int8, scale ")
    for level, word in {"graph": "graph", "quantized": "quant", "dataflow": "dataflow"}.items():
        assert f"= {word}." in str(boxes["fc1"]["levels"][level]["ops"])


@pytest.mark.parametrize("names", ["distinct", "equal", "absent"])
def test_a_profile_shows_the_graph_that_quantize_writes(view, cli, names):
    model = onnx.load("mlp.onnx")
    for node in model.graph.node if names == "equal" else ():
        node.name = "layer"
    onnx.save(model, "mlp.onnx")
    cli("compile", *MLP, "-o", "m.mlir")
    if names == "absent":
        Path("m.mlir").write_text(
            re.sub(r" loc\(.*\)$", "", Path("m.mlir").read_text(), flags=re.M)
        )
    cli("profile", "m.mlir", "--inputs", "batch.npz", "-o", "p.json")
    cli("quantize", "m.mlir", "--profile", "p.json", "-o", "q.json")
    page = view("m.mlir", "--profile", "p.json")
    computed = [x for x in read_nodes(Path("q.json"))[2:] if x["parents"] != [0]]
    assert sum(box["written"] for box in page["boxes"]) == len(computed)
    assert (page["in_int8"], page["warnings"]) == (True, [])
    layers = [box for box in page["boxes"] if box["kind"] == "layer"]
    assert layers[-1]["histogram"] is not None
    assert "xi32" in str([box["levels"]["dataflow"] for box in layers])


def test_a_product_that_absorbed_a_factor_has_no_histogram(view, cli):
    text = """(float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 0, 0, 1}, float[2] k = {9, 9}> {
        h = MatMul(x, w)
        y = Mul(h, k)
    }"""
    onnx.save(parse_onnx(text), "scaled.onnx")
    np.savez("x.npz", x=np.float32([[1, 2]]))
    cli("profile", "scaled.onnx", "--inputs", "x.npz", "-o", "p.json")
    boxes = view("scaled.onnx", "--profile", "p.json")["boxes"]
    assert [box["histogram"] and box["histogram"]["high"] for box in boxes] == [2, None, 18, None]


def test_a_profile_that_lacks_tensors_draws_a_warning(view, cli):
    np.savez("sample.npz", x=[1, 2, 3], y=4, w=[1, 0, 2])
    cli("profile", "step.onnx", "--inputs", "sample.npz", "-o", "p.json")
    onnx.save(parse_onnx(STEP.replace("error", "gap")), "other.onnx")
    assert view("other.onnx", "--profile", "p.json")["warnings"] == [
        "p.json: the profile may be of another model: it lacks 'gap'"
    ]


@pytest.mark.parametrize("name", ["q.mlir", "q.onnx"])
def test_a_quantized_model_shows_its_own_scales(view, cli, name):
    cli("profile", "mlp.onnx", "--inputs", "batch.npz", "-o", "p.json")
    cli("quantize", *MLP, "--profile", "p.json", "-o", name)
    page = view(name, *MLP[1:], "--profile", "p.json")
    assert page["absences"]["quantized"] is None
    assert "only names were compared" in page["warnings"][0]
    assert any("int8" in str(box["precision"]) for box in page["boxes"])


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
    page = view(*MLP, "--report", "r.json")
    found = {page["boxes"][x["layer"]["box"]]["name"]: x for x in page["findings"]["ranking"]}
    errors = [found[loss["name"]]["error"] for loss in report["ranking"]]
    assert errors == [None, *(loss["error"] for loss in report["ranking"][1:])]


@pytest.mark.parametrize(
    ("old", "new", "options", "status", "cause"),
    [
        ("", "", "--fp16 --rank", 0, ""),
        ("Sub(h", "Add(h", "--fp16 --rank", 2, "another model: its 'error' is Sub, not Add"),
        ("new_w", "z", "", 2, "another model: this one has no 'new_w'"),
        ("[3]", "[5]", "--fp16 --rank", 0, "its 'new_w' has 3 elements, not 5"),
        ("step = Mul(error,", "e = Neg(error) step = Mul(e,", "--fp16 --rank", 0, "it lacks 'e'"),
        ("Sub(h", "Add(h", "", 0, "it names no layer, so only outputs were compared"),
    ],
)
def test_a_report_is_checked_against_the_model(view, cli, old, new, options, status, cause):
    np.savez("sample.npz", x=[1, 2, 3], y=4, w=[1, 0, 2])
    words = "debug step.onnx --inputs sample.npz --backend interpreter --report r.json"
    cli(*words.split(), *options.split())
    onnx.save(parse_onnx(STEP.replace(old, new)), "other.onnx")
    result = cli("view", "other.onnx", "--report", "r.json", "-o", "page.html")
    assert result.exit_code == status
    assert cause in result.stderr if cause else not result.stderr


def test_a_report_may_blame_an_input(view, cli):
    np.savez("sample.npz", x=[1, np.nan, 3], y=4, w=[1, 0, 2])
    cli(*"debug step.onnx --inputs sample.npz --backend interpreter --report r.json".split())
    facts = view("step.onnx", "--report", "r.json")["findings"]["facts"]["0"]
    assert facts == [["First NaN or infinity", "on interpreter"]]


def schedule_step(cli, *options):
    np.savez("sample.npz", x=[1, 2, 3], y=4, w=[1, 0, 2])
    cli("compile", "step.onnx", "-o", "step.json", *options)
    assert cli("schedule", "step.json", "--inputs", "sample.npz", "-o", "program").exit_code == 0


def actions_by_box(page):
    found = {}
    for track in page["timeline"]["tracks"]:
        for action, box in zip(track["actions"], track["boxes"], strict=True):
            if box >= 0 and (name := page["timeline"]["actions"][action]) not in (
                "pass",
                "transfer",
            ):
                found.setdefault(page["boxes"][box]["name"], set()).add(name)
    return found


@pytest.mark.parametrize("options", ["", "-O0", "--dialect legacy"])
def test_each_instruction_goes_to_its_layer(view, cli, options):
    schedule_step(cli, *options.split())
    found = actions_by_box(view("step.onnx", "--schedule", "program"))
    # The scheduler makes one sum of `h` and `error`.
    expected = {"products": {"*"}, "error": {"+", "-"}, "step": {"*"}, "new_w": {"-"}}
    assert found == expected
    assert actions_by_box(view("step.json", "--schedule", "program"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[3]", "[2]"),
        ("[3]", "[4]"),
        ("Sub(h, y)", "Sub(y, h)"),
        ("Mul(error, x)", "Mul(error, w)"),
        ("float[3] new_w", "float[3] new_w, float h"),
        ("float[3] new_w", "float[3] step"),
    ],
)
def test_a_schedule_of_another_model_is_refused(view, cli, old, new):
    schedule_step(cli)
    onnx.save(parse_onnx(STEP.replace(old, new)), "other.onnx")
    result = cli("view", "other.onnx", "--schedule", "program", "-o", "page.html")
    assert (result.exit_code, Path("page.html").exists()) == (2, False)
    assert "program: the schedule is of another model" in result.output


def test_a_schedule_with_other_weights_draws_a_warning(view, cli):
    text = "(float[3] x) => (float[3] y) <float[3] k = {2, 3, 4}> { y = Mul(x, k) }"
    onnx.save(parse_onnx(text), "a.onnx")
    onnx.save(parse_onnx(text.replace("4", "5")), "b.onnx")
    np.savez("x.npz", x=[1, 2, 3])
    cli("schedule", "a.onnx", "--inputs", "x.npz", "-o", "program")
    assert view("a.onnx", "--schedule", "program")["warnings"] == []
    assert "other weights in 'k'" in view("b.onnx", "--schedule", "program")["warnings"][0]


@pytest.mark.slow
def test_a_profile_joins_a_float_model_to_its_integer_schedule(view, cli):
    np.savez("image.npz", x=data()[1][:1])
    cli("profile", "mlp.onnx", "--inputs", "batch.npz", "-o", "p.json")
    cli("quantize", *MLP, "--profile", "p.json", "-o", "q.json")
    cli("schedule", "q.json", "--inputs", "image.npz", "-o", "program")
    page = view(*MLP, "--profile", "p.json", "--schedule", "program")
    assert page["warnings"] == []
    assert all("*" in actions_by_box(page)[name] for name in ("fc1", "fc2"))


def test_a_schedule_of_the_float_model_is_told_from_the_int8_levels(view, cli):
    schedule_step(cli)
    cli("profile", "step.onnx", "--inputs", "sample.npz", "-o", "p.json")
    page = view("step.onnx", "--profile", "p.json", "--schedule", "program")
    assert "not of its int8 form" in page["warnings"][0]


@pytest.fixture
def lowerings(monkeypatch):
    """Each time that a model is lowered only to compare it with a schedule."""
    levels = []

    def counted(module, stage, divider):
        levels.append(divider)
        return lower(module, stage, divider=divider)

    monkeypatch.setattr("descant.viewer.matching.lower", counted)
    return levels


@pytest.mark.parametrize(("options", "expected"), [("", []), ("--divider", [True])])
def test_a_program_says_how_it_was_lowered(view, cli, lowerings, options, expected):
    model = SAMPLES / "quantized.v1.mlir"
    np.savez("x.npz", x=[1, 2, 3])
    cli("schedule", model, "--inputs", "x.npz", "-o", "program", *options.split())
    actions = set().union(*actions_by_box(view(model, "--schedule", "program")).values())
    assert ("/" in actions, lowerings) == (bool(options), expected)
    result = cli("view", "step.onnx", "--schedule", "program", "-o", "page.html")
    assert (result.exit_code, lowerings) == (2, expected)


def test_a_program_from_json_of_another_level_goes_with_that_json(view, cli, lowerings):
    text = """(float[1,1,3] x) => (float[1,1,3] y) <float[1,1,3] k = {2, 3, 4}> {
        [conv] y = Conv<pads = [1, 1]>(x, k)
    }"""
    onnx.save(parse_onnx(text), "conv.onnx")
    np.savez("x.npz", x=[[[1, 2, 3]]])
    cli("compile", "conv.onnx", "-O0", "-o", "conv.json")
    cli("schedule", "conv.json", "--inputs", "x.npz", "-o", "program")
    refused = cli("view", "conv.onnx", "--schedule", "program", "-o", "page.html")
    assert "view the file that was scheduled" in refused.stderr
    assert actions_by_box(view("conv.json", "--schedule", "program"))
    assert lowerings == []


def test_a_program_in_other_integers_goes_by_its_origins(view, cli, lowerings):
    model = SAMPLES / "quantized.v1.mlir"
    np.savez("x.npz", x=[1, 2, 3])
    cli("schedule", model, "--inputs", "x.npz", "-o", "program")
    page = view(SAMPLES / "dataflow.v1.mlir", "--schedule", "program")
    assert "only names were compared" in page["warnings"][-1]
    assert "*" in actions_by_box(page)["product"]
    assert lowerings == []


def test_a_generated_accelerator_is_checked_and_has_its_cycles(view, cli):
    np.savez("few.npz", x=data()[1][:8])
    cli(*"compile mlp.onnx --backend fpga --lanes 2 --inputs few.npz -o design".split())
    page = view(*MLP, "--schedule", "design")
    lanes = page["timeline"]["tracks"][1]
    cycles = json.loads(Path("design/design.json").read_text())["cycles_per_sample"]
    assert lanes["starts"][-1] + lanes["lengths"][-1] == cycles
    assert all("sum" in actions_by_box(page)[name] for name in ("fc1", "fc2"))
    refused = cli("view", "step.onnx", "--schedule", "design", "-o", "page.html")
    assert "design: the schedule is of another model" in refused.stderr


@pytest.mark.parametrize("report", ["layers.report.v1.json", "layers.report.v2.json"])
def test_a_stored_report_and_profile(view, report):
    files = "--report", SAMPLES / report, "--profile", SAMPLES / report.replace("report", "profile")
    page = view(SAMPLES / "layers.onnx", *files)
    assert page["boxes"][page["findings"]["ranking"][0]["layer"]["box"]]["name"] == "mix"
    assert page["named"]["mix"]["histogram"]


def test_a_damaged_report_of_the_quantizer_is_refused(view, cli):
    cli("quantize", *MLP, "--weights", "int8", "-o", "q.mlir")
    assert view("q.mlir")["named"]["fc1"]["precision"]["label"].endswith(" dB")
    Path("q.mlir").write_text(Path("q.mlir").read_text().replace("layers", "rows"))
    result = cli("view", "q.mlir", "-o", "page.html")
    assert "q.mlir: its descant.quantization_report is damaged" in result.stderr


@pytest.mark.parametrize("program", ["program.v1", "program.v2"])
def test_a_stored_program(view, program):
    page = view(SAMPLES / "dataflow.v1.mlir", "--schedule", SAMPLES / program)
    assert set().union(*actions_by_box(page).values()) == {"*", "+"}
    assert page["warnings"] == []


def test_a_program_with_an_undefined_node_is_refused(view, cli):
    schedule_step(cli)
    whole = json.loads(Path("program/dfg.json").read_text())
    whole["nodes"][-1]["args"][0] = 999
    Path("program/dfg.json").write_text(json.dumps(whole))
    result = cli("view", "step.onnx", "--schedule", "program", "-o", "page.html")
    assert result.exit_code == 2 and "dfg.json uses 999" in result.stderr


def test_the_programs_of_the_accelerators_own_compiler(view, corpus):
    graph, program = corpus / "dfg-verigood/svm_54.json", corpus / "tabla-programs/svm_54"
    assert actions_by_box(view(graph, "--schedule", program))


def test_a_schedule_gives_the_cycles_of_the_simulator(view, cli):
    np.savez("sample.npz", x=[1, 2, 3], y=4, w=[1, 0, 2])
    cli("schedule", "step.onnx", "--inputs", "sample.npz", "-o", "program")
    cli("simulate", "program", "--report", "run.json")
    run = json.loads(Path("run.json").read_text())
    timeline = view("step.onnx", "--schedule", "program")["timeline"]
    issued = {
        x["name"]: [a + b - 1 for a, b in zip(x["starts"], x["lengths"], strict=True)]
        for x in timeline["tracks"]
        if x["name"].startswith("PE ") and x["starts"]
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
        ("step.json --profile p.json", "p.json: a profile is of graph IR"),
        ("step.onnx -o page.onnx", "must end in .html"),
    ],
)
def test_bad_input_leaves_the_old_page(view, cli, words, cause):
    cli("profile", "mlp.onnx", "--inputs", "batch.npz", "-o", "p.json")
    if "r.json" in words.split():
        cli("debug", "mlp.onnx", "--inputs", "batch.npz", "--fp16", "--rank", "--report", "r.json")
    cli("compile", "step.onnx", "-o", "step.json")
    Path("newer.json").write_text('{"version": 99}')
    Path("page.html").write_text("old")
    result = cli("view", "-o", "page.html", *words.split())
    assert (result.exit_code, Path("page.html").read_text()) == (2, "old")
    assert cause in result.output


def test_a_block_is_cut_where_a_path_leaves_it_and_comes_back(view):
    steps = " ".join(f"v{n + 1} = Tanh(v{n})" for n in range(5))
    model = parse_onnx(f"(float v0) => (float v5) {{ {steps} }}")
    for node, name in zip(model.graph.node, "a.p a.q b a.r a.s".split(), strict=True):
        node.name = name
    onnx.save(model, "m.onnx")
    outline = [(x["name"], len(x["children"])) for x in view("m.onnx")["outline"]]
    assert outline == [("v0", 0), ("a", 2), ("b", 0), ("a", 2), ("v5", 0)]


def test_a_long_model_without_names_is_folded_in_runs(view):
    steps = " ".join(f"v{n + 1} = Tanh(v{n})" for n in range(60))
    onnx.save(parse_onnx(f"(float v0) => (float v60) {{ {steps} }}"), "m.onnx")
    runs = view("m.onnx")["outline"][1:-1]
    assert [x["box"] for run in runs for x in run["children"]] == [*range(1, 61)]
    assert runs[0]["name"] == "v1 … v5"


def test_a_body_reads_through_its_branch_and_its_loop(view):
    onnx.save(parse_onnx(FLOW), "flow.onnx")
    page = view("flow.onnx")
    reads = {x["name"]: {page["boxes"][n]["name"] for n, _ in x["reads"]} for x in page["boxes"]}
    assert (reads["scale"], reads["negate"]) == ({"first"}, {"x"})
    assert reads["pick"] == {"flag", "scale", "negate"}
    assert reads["grow"] == {"first", "repeat: state 0"}
    assert page["named"]["scale"]["weights"] == [["k", "3 float32"]]


def test_a_profile_and_a_report_of_one_branch_fit_the_whole_model(view, cli):
    onnx.save(parse_onnx(FLOW), "flow.onnx")
    np.savez("in.npz", x=[1.0, 2, -3], flag=True, turns=3)
    cli("profile", "flow.onnx", "--inputs", "in.npz", "-o", "p.json")
    cli(*"debug flow.onnx --inputs in.npz --backend interpreter --fp16 --rank --report r".split())
    page = view("flow.onnx", "--profile", "p.json", "--report", "r")
    assert page["warnings"] == []
    assert page["named"]["scale"]["histogram"]["high"] == 6
    assert "never takes its branch" in str(page["named"]["negate"]["precision"])


def test_the_manuals_commands(cli):
    shutil.copytree(ROOT / "examples", "examples")
    for command in re.findall(
        r"^\$ (.*)", (ROOT / "docs/guides/viewer.md").read_text("utf-8"), re.M
    ):
        program, *words = shlex.split(command)
        if program == "python":
            runpy.run_path(*words)
        else:
            result = cli(*words)
            assert result.exit_code == 0, result.output
    assert result.output == "wrote cnn.int8.html\n"
