"""What the page says is whole, and is what the commands say."""

import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect
from support.oracles import parse_onnx
from support.pages import FLOW, box, choose, save_encoder

import descant
from descant.ir.origin import Origin

ROOT = Path(__file__).parents[2]
MASK_ADD = "/encoder/layer.0/attention/self/Add"


def show_all(part):
    while (more := part.get_by_role("button", name=re.compile("^Show "))).count():
        more.first.press("Enter")


def test_every_op_of_the_manuals_last_layer_can_be_read(view, cli):
    commands = re.findall(r"^\$ (.*)", (ROOT / "docs/guides/viewer.md").read_text("utf-8"), re.M)
    example, profile, debug, viewing = (shlex.split(x)[1:] for x in commands[:4])
    runpy.run_path(ROOT / example[0])
    cli(*profile)
    cli(*debug)
    page = view(*viewing[1:-2])
    box(page, "classify").click()
    level = page.locator("#level-tabla")
    expect(level.locator(".code b").first).not_to_have_text("tabla.constant")
    level.locator("summary").click()
    show_all(level)
    model = descant.load("cnn.onnx", shapes={"x": (1, 1, 8, 8)})
    lowered = descant.quantize(model, profile="cnn.profile.json").lower("tabla").module
    own = [x.name for x in lowered.walk() if x.operands and Origin.of(x).node == "classify"]
    shown = [x for x in level.locator(".code b").all_inner_texts() if x != "tabla.constant"]
    assert sorted(shown) == sorted(own) and len(own) > 60

    line = page.locator("#level-quantized .code div", has_text="graph.matmul")
    before = line.inner_text().count(",")
    line.get_by_role("button", name="9 more").first.click()
    assert line.inner_text().count(",") == before + 8


@pytest.mark.parametrize("file", ["q.mlir", "q.onnx"])
def test_a_quantized_model_shows_what_quantize_printed(view, cli, file):
    save_encoder(1)
    printed = cli("quantize", "encoder.onnx", "--inputs", "tokens.npz", "-o", file).stdout
    cli(*"debug encoder.onnx --inputs tokens.npz --backend interpreter --report r.json".split())
    page = view(file, "--report", "r.json")
    expect(page.locator("#quantization")).to_contain_text(printed.splitlines()[-1])
    expect(page.locator(".operator", has_text="Linear")).to_have_count(0)
    rows = [re.split(r"  +", line) for line in printed.splitlines()[1:-1]]
    assert len(rows) == 12
    for name, _, ratio, *_, outcome in rows:
        choose(page, name)
        expect(page.locator("#details h2")).to_contain_text(name)
        facts = page.locator("#details > .facts")
        expect(facts).to_contain_text(f"Signal-to-noise ratio{ratio}")
        expect(box(page, name)).to_contain_text(ratio)
        assert ("float: " in facts.inner_text()) == (outcome != "quantized")
        assert outcome == "quantized" or outcome in facts.inner_text()


def test_a_float_layer_that_reads_integers_is_float(view, cli):
    save_encoder(1)
    cli("profile", "encoder.onnx", "--inputs", "tokens.npz", "-o", "p.json")
    page = view("encoder.onnx", "--profile", "p.json")
    choose(page, MASK_ADD)
    expect(page.locator("#level-quantized")).to_contain_text("quant.dcast")
    expect(page.locator("#details > .facts")).to_contain_text("Precisionfloat: ")
    expect(page.locator("#details")).not_to_contain_text("Quantized as")
    expect(box(page, MASK_ADD).locator(".float")).to_have_text("float")


def test_a_drift_marks_its_whole_group(view, cli):
    # In float16, each sum loses all that it adds.
    sums = " ".join(f"v{n + 1} = Add(v{n}, k)" for n in range(11))
    text = (
        f"(float[1] x) => (float[1] y) <float k = {{4e-4}}> {{ v0 = Abs(x) {sums} y = Neg(v11) }}"
    )
    onnx.save(parse_onnx(text), "sums.onnx")
    np.savez("x.npz", x=[1.0])
    words = "debug sums.onnx --inputs x.npz --backend interpreter --fp16 --atol 0.0042 --rtol 0"
    cli(*words.split(), "--report", "r.json")
    page, group = view("sums.onnx", "--report", "r.json"), [f"v{n + 2}" for n in range(10)]
    expect(page.locator(".suspect .name")).to_have_text(group)
    expect(page.locator(".culprit, .error")).to_have_count(0)
    for _ in ("in the summary", "at a member"):
        expect(page.locator("#errors")).to_contain_text("no one layer is wrong, in a group of 10")
        expect(page.locator("#errors .link")).to_have_text(group)
        box(page, "v3").click()


def test_a_ranking_has_every_name_in_full(view, cli):
    save_encoder(2)
    words = "debug encoder.onnx --inputs tokens.npz --backend interpreter --quantize --rank"
    cli(*words.split(), "--report", "r.json")
    ranking = view("encoder.onnx", "--report", "r.json").locator("#errors")
    show_all(ranking)
    names = [each["name"] for each in json.loads(Path("r.json").read_text())["ranking"]]
    links = ranking.locator(".ranking .link")
    assert links.all_inner_texts() == names and len(names) > 20
    assert links.evaluate_all(
        "(all) => all.every((x) => x.scrollWidth <= x.closest('td').clientWidth)"
    )


def test_a_long_list_has_a_way_to_its_end(view):
    names = [f"x{n}" for n in range(60)]
    inputs = ", ".join(f"float {name}" for name in names)
    onnx.save(parse_onnx(f"({inputs}) => (float y) {{ y = Sum({', '.join(names)}) }}"), "sum.onnx")
    page = view("sum.onnx")
    page.get_by_role("button", name="Show the other 45").click()
    expect(page.locator("#inputs .link")).to_have_text(names)


def test_each_reader_of_a_split_names_its_result(view):
    text = """(float[6] x) => (float[2] y, float[4] z) <int64[2] sizes = {2, 4}> {
        [cut] head, tail = Split(x, sizes)
        [left] y = Neg(head)
        [right] z = Abs(tail)
    }"""
    onnx.save(parse_onnx(text), "split.onnx")
    page = view("split.onnx")
    for reader, result in ("left", "head"), ("right", "tail"):
        expect(page.locator(f'.result[data-reader="{reader}"] title')).to_have_text(result)
        box(page, reader).click()
        expect(page.locator("#details")).to_contain_text(f"Readscut (result {result})")
    box(page, "cut").click()
    expect(page.locator("#details")).to_contain_text("left (result head)right (result tail)")


def test_branches_and_loops_hold_their_layers(view):
    onnx.save(parse_onnx(FLOW), "flow.onnx")
    page = view("flow.onnx")
    for region, layer in ("then", "scale"), ("else", "negate"), ("body", "grow"):
        outer, inner = (box(page, x).locator(".frame").bounding_box() for x in (region, layer))
        for start, length in ("x", "width"), ("y", "height"):
            assert 0 < inner[start] - outer[start] < outer[length] - inner[length]
    choose(page, "scale")
    expect(page.locator("#details")).to_contain_text("In pick \u203a then")
    expect(page.locator("#details")).to_contain_text("Readsfirst")
    expect(page.locator("#level-dataflow")).to_contain_text("dataflow.map")
    choose(page, "grow")
    page.locator(".facts .link", has_text="repeat: state").click()
    expect(page.locator("#details")).to_contain_text("ReadspickOn later turnsgrow")
