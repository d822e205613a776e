"""The viewer's page, in Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect
from support.digits import cnn, data
from support.oracles import parse_onnx
from support.pages import box, choose, save_step

CNN = ("cnn.onnx", "--shape", "x=1x64")
LEAKY_RUNTIME = Path(__file__).parents[2] / "examples/leaky_runtime.py"


@pytest.fixture(autouse=True)
def models(cli):
    onnx.save(cnn(), "cnn.onnx")
    np.savez("batch.npz", x=data()[1][:32])


def test_a_layer_at_every_level(view, cli):
    cli("profile", "cnn.onnx", "--inputs", "batch.npz", "-o", "p.json")
    page = view(*CNN, "--profile", "p.json")
    expect(box(page, "c")).to_contain_text(re.compile("1x8x8x8 float32.*int8, scale"))
    choose(page, "conv2")
    for level, text in {
        "graph": "graph.conv",
        "quantized": "quant.uniform",
        "dataflow": "dataflow.reduce",
        "tabla": "TABLA, of the int8 model",
    }.items():
        expect(page.locator(f"#level-{level}")).to_contain_text(text)
    expect(page.locator("#histogram rect")).to_have_count(64)
    page.locator("#details .link", has_text="residual").click()
    expect(page.locator(".box.chosen .name")).to_have_text("residual")


def test_an_absent_level_says_why(view):
    page = view(*CNN)
    page.emulate_media(color_scheme="dark")
    choose(page, "fc")
    expect(page.locator("#level-quantized")).to_contain_text("give --profile")


def test_node_counts_say_what_compile_leaves(view):
    page = view(*CNN)
    box(page, "conv2").click()
    # Of the 24 x 24 taps of each of the 64 filters, 22 x 22 are not on padding.
    written = 2 * 64 * 22 * 22
    expect(page.locator("#level-tabla")).to_contain_text(f"{2 * 64 * 24 * 24:,} operation nodes")
    expect(page.locator("#level-tabla")).to_contain_text(f"descant compile writes {written:,}")


def test_a_warning_stays_in_sight(view, cli):
    cli("profile", "cnn.onnx", "--inputs", "batch.npz", "-o", "<i>.json")
    cli("quantize", *CNN, "--profile", "<i>.json", "-o", "q.mlir")
    page = view("q.mlir", "--profile", "<i>.json")
    choose(page, "fc")
    expect(page.get_by_role("alert")).to_contain_text("<i>.json: the profile may be of another")


def test_search(view):
    page = view(*CNN)
    page.keyboard.type("/CONV 8x8")
    expect(page.locator(".box.match .name")).to_have_text(["conv1", "conv2"])
    for key, name in (("Enter", "conv1"), ("Enter", "conv2"), ("Shift+Enter", "conv1")):
        page.keyboard.press(key)
        expect(page.locator("#details h2")).to_contain_text(name)
    page.keyboard.press("Escape")
    expect(page.locator(".match, .chosen")).to_have_count(0)


def test_pan_zoom_and_fit(view):
    page = view(*CNN)
    frame = box(page, "conv2").locator(".frame")
    before = frame.bounding_box()
    x, y = before["x"] + 20, before["y"] + 20
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 100, y - 50, steps=3)
    page.mouse.up()
    moved = frame.bounding_box()
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((100, -50), abs=2)
    expect(page.locator(".chosen")).to_have_count(0)
    scene = page.locator("#scene")
    placed = scene.get_attribute("transform")
    page.mouse.wheel(0, -120)
    expect(scene).not_to_have_attribute("transform", placed)
    assert frame.bounding_box()["width"] > 1.3 * before["width"]
    page.click("#fit")
    assert frame.bounding_box() == pytest.approx(before, abs=2)


def test_a_report_marks_the_culprits(view, cli):
    shutil.copy(LEAKY_RUNTIME, "leaky.py")
    cli("debug", "cnn.onnx", "--inputs", "batch.npz", "--backend", "leaky.py", "--report", "r.json")
    page = view(*CNN, "--report", "r.json")
    expect(page.locator(".culprit .name")).to_have_text(["c", "f"])
    expect(page.locator("#errors")).to_contain_text("differs from interpreter")
    page.locator("#errors button").first.click()
    expect(page.locator("#details h2")).to_have_text("cRelu")
    expect(page.locator("#errors")).to_contain_text("Largest difference")


def test_a_graph_of_nothing(view):
    Path("empty.mlir").write_text("func.func @main() { func.return }")
    page = view("empty.mlir")
    page.click("#fit")
    expect(page.locator("#details h2")).to_contain_text("0 layers")


def test_names_stay_text_and_inside_their_boxes(view):
    model = parse_onnx("(float[3] x) => (float[3] y) { a = Relu(x) y = Neg(a) }")
    model.graph.node[0].name = "</script><b>"
    model.graph.node[1].name = "<img src=x>" + "W" * 200
    onnx.save(model, "odd.onnx")
    page = view("odd.onnx")
    page.fill("#search", "</script>")
    page.press("#search", "Enter")
    expect(page.locator("#details h2")).to_contain_text("</script><b>")
    expect(page.locator(".box.chosen .name")).to_have_text("</script><b>")
    expect(page.locator("img, h2 b, #graph b, body > b")).to_have_count(0)
    long = page.locator(".box", has_text="WWW")
    assert (
        long.locator(".name").bounding_box()["width"]
        < long.locator(".frame").bounding_box()["width"]
    )


def test_ten_million_nodes_open_at_once(view):
    save_step(2_500_000)
    page = view("step.onnx")
    expect(page.locator("#tabla")).to_contain_text("10,000,000 operation nodes")
    assert page.locator("*").count() < 300
