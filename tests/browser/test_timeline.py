"""The timeline of a program, for either accelerator."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
from playwright.sync_api import expect
from support.digits import data, mlp
from support.pages import box, choose, save_step


def schedule(cli, size):
    save_step(size)
    np.savez("sample.npz", x=np.arange(size) % 3, y=4, w=np.ones(size))
    cli("schedule", "step.onnx", "--inputs", "sample.npz", "-o", "program")


def words(page, track):
    return page.locator(f'.track[data-name="{track}"] .words')


def test_each_of_64_pes_can_be_read_at_a_cycle(view, cli):
    schedule(cli, 200)
    cli("simulate", "program", "--report", "run.json", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())
    names = {x["tid"]: x["args"]["name"] for x in events if x["name"] == "thread_name"}
    spans = [x for x in events if x["ph"] == "X"]
    page = view("step.onnx", "--schedule", "program")
    rows = page.locator('.track[data-name^="PE "]')
    assert rows.count() == 64 and rows.first.bounding_box()["height"] >= 16
    transfer = next(x for x in spans if x["cat"] == "bus")
    product = next(x for x in spans if x["name"] == "*")
    for cycle in round(transfer["ts"]), round(product["ts"]):
        page.fill("#cycle", str(cycle))
        busy = {names[x["tid"]]: x for x in spans if 0 <= cycle - round(x["ts"]) < round(x["dur"])}
        for pe, text in enumerate(rows.locator(".words").all_inner_texts()):
            assert text.split()[0] == busy.get(f"PE {pe}", {"name": "idle"})["name"]
    factor = r"N[DW]\[\d+\] = [wx]\(\d+,\)"
    expect(words(page, names[product["tid"]])).to_have_text(
        re.compile(rf"\* {factor} and {factor}.*, for products")
    )
    page.fill("#cycle", str(cycle := round(transfer["ts"]) - 1))
    choose(page, "h")
    for key in "Tab", "t", "ArrowRight":
        page.keyboard.press(key)
    expect(page.locator("#cycle")).to_have_value(str(cycle + 1))
    expect(words(page, names[transfer["tid"]])).to_contain_text(
        "transfer PE {} → PE {}, for ".format(*transfer["name"].split(" to "))
    )
    page.keyboard.press("End")
    expect(rows.last).to_be_in_viewport()
    page.check("#only-busy")
    assert "idle" not in page.locator("#tracks").inner_text()


def test_the_timeline_and_the_layers_choose_each_other(view, cli):
    schedule(cli, 3)
    page = view("step.onnx", "--schedule", "program")
    box(page, "error").click()
    cycle, track, _ = page.locator(".steps tr").first.locator("td").all_inner_texts()
    page.locator(".steps .link").first.click()
    expect(words(page, track)).to_contain_text("for error")
    canvas = page.locator(f'.track[data-name="{track}"] canvas')
    share = (int(cycle) + 0.5) / (int(page.get_attribute("#cycle", "max")) + 1)
    place = {"x": share * canvas.bounding_box()["width"] + 2, "y": 8}
    opacity = """(canvas, { x, y }) => {
        const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        pen.drawImage(canvas, 0, 0);
        return pen.getImageData(x, y, 1, 1).data[3];
    }"""
    page.fill("#cycle", "0")
    assert canvas.evaluate(opacity, place) == 255
    box(page, "step").click()
    assert 0 < canvas.evaluate(opacity, place) < 100
    canvas.click(position=place)
    expect(page.locator(".box.chosen .name")).to_have_text("error")
    expect(page.locator("#cycle")).to_have_value(cycle)


def test_the_generated_accelerator(view, cli):
    onnx.save(mlp(), "mlp.onnx")
    np.savez("batch.npz", x=data()[1][:32])
    cli(*"compile mlp.onnx --backend fpga --lanes 8 --inputs batch.npz -o design".split())
    cycles = json.loads(Path("design/design.json").read_text())["cycles_per_sample"]
    page = view("mlp.onnx", "--shape", "x=1x64", "--schedule", "design")
    expect(page.locator("#schedule")).to_contain_text("lanes=8")
    expect(page.locator("#cycles")).to_have_text(f"of {cycles:,}")
    page.fill("#cycle", "100")
    expect(words(page, "lanes")).to_have_text(re.compile(r"sum \(i\d < 64\) of .*weights\[.*for "))
    words(page, "lanes").get_by_role("button").click()
    expect(page.locator(".steps")).to_contain_text("over the lanes")
