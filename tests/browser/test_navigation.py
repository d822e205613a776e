"""Finding one's way about a large model, with the mouse and with the keyboard alone."""

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect
from support.oracles import parse_onnx
from support.pages import box, choose, save_encoder

ATTENTION = "/encoder/layer.3/attention"


@pytest.fixture
def page(view):
    save_encoder(6)
    return view("encoder.onnx")


def frames(page):
    return page.locator(".box .frame, .closed .frame").evaluate_all(
        "(all) => all.map((x) => x.getBoundingClientRect().toJSON())"
    )


def test_the_keyboard_reaches_and_moves_the_panel_and_the_graph(page):
    page.set_viewport_size({"width": 1280, "height": 400})
    choose(page, f"{ATTENTION}/self/Softmax")
    page.keyboard.press("Tab")
    expect(panel := page.locator("#details")).to_be_focused()
    page.keyboard.press("PageDown")
    expect(panel).not_to_have_js_property("scrollTop", 0)
    page.get_by_role("button", name=f"{ATTENTION}/self/Add").press("Enter")
    expect(panel.locator("h2")).to_contain_text("self/Add")
    expect(panel).to_be_focused()

    frame = box(page, f"{ATTENTION}/self/Add").locator(".frame")
    before = frame.bounding_box()
    for key in "g", "ArrowRight", "ArrowDown":
        page.keyboard.press(key)
    moved = frame.bounding_box()
    assert moved["x"] < before["x"] and moved["y"] < before["y"]
    page.keyboard.press("+")
    assert frame.bounding_box()["width"] > before["width"]
    page.keyboard.press("j")
    expect(panel.locator("h2")).to_contain_text("self/Softmax")
    page.keyboard.press("f")
    expect(page.locator(".closed.chosen .name")).to_have_text("self")


def test_a_search_puts_the_closest_first(page):
    for query, first in {
        "encoder.layer.3.attention.self.key.weight": f"{ATTENTION}/self/key/MatMul",
        f"{ATTENTION}/self/MatMul_1": f"{ATTENTION}/self/MatMul_1",
        f"{ATTENTION}/self/MatMul": f"{ATTENTION}/self/MatMul",
        f"{ATTENTION}/self/Add_output_0": f"{ATTENTION}/self/Add",
        "graph.softmax": "/encoder/layer.0/attention/self/Softmax",
        "MatMul": "/encoder/layer.0/attention/self/query/MatMul",
        "y": "y",
    }.items():
        choose(page, query)
        expect(page.locator(".box.chosen")).to_have_attribute("data-name", first)
        expect(page.locator(".box.chosen")).to_be_in_viewport()
    page.fill("#search", "layer.3 softmax")
    page.locator("#details .link").click()
    expect(page.locator("#details h2")).to_contain_text(f"{ATTENTION}/self/Softmax")


def test_fit_gives_an_outline_that_can_be_read(page):
    for layer in range(6):
        box(page, f"/encoder/layer.{layer}/attention").locator(".toggle").dispatch_event("click")
    expect(box(page, f"{ATTENTION}/self")).to_contain_text("8 layers")
    page.click("#fit")
    expect(page.locator(".closed .name")).to_have_text([f"layer.{n}/attention" for n in range(6)])
    room = page.locator("#graph").bounding_box()
    for frame in frames(page):
        assert frame["width"] > 100 and room["y"] < frame["top"] < frame["bottom"] < 800
    box(page, ATTENTION).locator(".toggle").click()
    expect(box(page, f"{ATTENTION}/output")).to_be_in_viewport()


def test_back_returns_to_the_last_layer(page):
    for name in "/Mul", f"{ATTENTION}/self/Add":
        choose(page, name)
    page.locator(".facts .link", has_text="Softmax").click()
    page.go_back()
    expect(page.locator("#details h2")).to_contain_text("self/Add")
    page.go_forward()
    expect(page.locator(".box.chosen .name")).to_have_text("Softmax")


def test_boxes_do_not_overlap_and_edges_join_them(view):
    """Blocks whose names are mixed at random would read each other in circles."""
    rng, count = np.random.default_rng(0), 40
    reads = [rng.integers(max(n - 8, 0), n + 1, 2) for n in range(count)]
    sums = " ".join(f"v{n + 1} = Add(v{a}, v{b})" for n, (a, b) in enumerate(reads))
    outputs = ", ".join(f"float v{n}" for n in sorted({*range(count + 1)} - {*np.ravel(reads)}))
    model = parse_onnx(f"(float v0) => ({outputs}) {{ {sums} }}")
    for n, node in enumerate(model.graph.node):
        node.name = f"/{n // 14}/{rng.integers(2)}/{n}"
    onnx.save(model, "web.onnx")
    page = view("web.onnx")
    page.locator(".closed .toggle").evaluate_all(
        "(all) => all.forEach((x) => x.dispatchEvent(new Event('click', { bubbles: true })))"
    )
    found = frames(page)
    for n, a in enumerate(found):
        for b in found[:n]:
            assert abs(a["x"] - b["x"]) > a["width"] or abs(a["y"] - b["y"]) > a["height"]
    assert page.locator(".edge").count() > count
    assert page.locator(".edge").evaluate_all("""(all) => {
        const ends = (path) => [0, path.getTotalLength()].map(
            (length) => path.getPointAtLength(length).matrixTransform(path.getScreenCTM()));
        const frames = [...document.querySelectorAll(".frame")].map(
            (frame) => frame.getBoundingClientRect());
        const meets = ({ x, y }) => frames.some(
            (f) => f.left < x && x < f.right && Math.abs(f.top - y) < 2);
        return all.every((path) => {
            const [start, end] = ends(path);
            return start.y <= end.y && (!path.matches(".last") || meets(end));
        });
    }""")
