"""From the node table to the scheduler, with the user's name for each node."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.oracles import parse_onnx

import descant
from descant import DescantError, models
from descant.api.scheduling import dfg_of, schedule
from descant.backends.tabla.driver import lower_to_table
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.program_files import read_program
from descant.backends.tabla.simulate.simulator import Simulator

SAMPLES = Path(__file__).parents[2] / "samples"
STEP = """(float[3] x, float y, float[3] w) => (float[3] new_w, float h) {
    [times] products = Mul(w, x)
    [total] h = ReduceSum<keepdims = 0>(products)
    [gap] error = Sub(h, y)
    [scale] step = Mul(error, x)
    [update] new_w = Sub(w, step)
}"""
VALUES = {"x": [1, 2, 3], "y": 4, "w": [1, 0, 2]}
ODD_NAMES = """(float[2, 2] x, float[1] "1", float[2] unread) => (float[2, 2] y, float[2, 2] z) {
    one = Constant<value = float {1}>()
    sum = Add(x, one)
    y = Mul(sum, "1")
    z = Transpose(x)
}"""


def nodes_by_origin(origin_of, ids):
    return Counter(origin_of(id).node for id in ids)


def test_each_operation_has_the_origin_of_its_value():
    table = lower_to_table(descant.load(parse_onnx(STEP)).module)
    # `h` is a result that `gap` reads too, so its last addition is made twice.
    expected = {"": 2 + 7, "times": 3, "total": 3, "gap": 1, "scale": 3, "update": 3}
    assert nodes_by_origin(table.origin_of, range(len(table))) == expected


def test_an_update_that_is_rewritten_keeps_its_origin():
    text = "(int32[2] w, int32[2] x) => (int32[2] v) { [twice] v = Add(x, x) }"
    table = lower_to_table(descant.load(parse_onnx(text), state=["w=v"]).module)
    assert table.operator_counts() == {"+": 2, "-": 4}
    assert nodes_by_origin(table.origin_of, range(len(table)))["twice"] == 6


def test_more_origins_than_a_byte_can_number():
    lines = "\n".join(f"[n{n}] v{n + 1} = Add(v{n}, v0)" for n in range(300))
    model = descant.load(parse_onnx(f"(float v0) => (float v300) {{ {lines} }}"))
    table = lower_to_table(model.module)
    assert [table.origin_of(id).node for id in range(3, 303)] == [f"n{n}" for n in range(300)]


@pytest.mark.parametrize(
    "source",
    [
        parse_onnx(STEP),
        parse_onnx(ODD_NAMES),
        models.svm_wifi(3, 4),
        models.conv(1, 1, 3, 3, 2, 3, 3, pad=1),
        SAMPLES / "quantized.v1.mlir",
    ],
    ids=["step", "odd names", "svm_wifi", "conv", "quantized"],
)
def test_the_table_gives_the_graph_that_its_json_gives(source, tmp_path):
    model, rng = descant.load(source), np.random.default_rng(0)
    inputs = {x.name: rng.integers(-3, 3, x.shape) for x in model.inputs if x.default is None}
    descant.save(model, tmp_path / "g.json")
    direct, read = dfg_of(model, inputs), dfg_of(descant.load(tmp_path / "g.json"), inputs)
    assert [*direct.nodes.items()] == [*read.nodes.items()]
    assert direct.results == read.results
    assert json.loads(json.dumps(direct.header)) == read.header


def test_a_stored_program_keeps_its_origins(tmp_path):
    done = schedule(descant.load(parse_onnx(STEP)), VALUES, Config())
    done.save(tmp_path / "p", "step")
    dfg = read_program(tmp_path / "p").dfg
    expected = {"": 7, "times": 3, "total": 3, "gap": 1, "scale": 3, "update": 3}
    assert nodes_by_origin(dfg.origin_of, dfg.nodes) == expected
    assert dfg.describe(dfg.results[0]) == "node 'update' (Sub)"


@pytest.mark.parametrize(
    "damage",
    [{"origins": 3}, {"origins": [{}]}, {"origins": [{"first": 2, "node": 1}]}],
)
def test_damaged_origins_are_refused(tmp_path, damage):
    schedule(descant.load(parse_onnx(STEP)), VALUES, Config()).save(tmp_path / "p", "step")
    file = tmp_path / "p/dfg.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    with pytest.raises(DescantError, match=r"dfg\.json: it"):
        read_program(tmp_path / "p")


@pytest.mark.parametrize(
    ("old", "new", "values", "cause"),
    [
        ("Sub(h, y)", "Div(h, y)", {}, "m.onnx: node 'gap' (Div): the graph has 1 node of '/'"),
        ("", "", {"y": 0.5}, "m.onnx: node 'gap' (Sub): y is 0.5"),
    ],
)
def test_the_scheduler_names_the_node(cli, old, new, values, cause):
    onnx.save(parse_onnx(STEP.replace(old, new)), "m.onnx")
    np.savez("x.npz", **VALUES | values)
    result = cli(*"schedule m.onnx --inputs x.npz -o p".split())
    assert result.exit_code == 2 and cause in result.stderr


@pytest.mark.parametrize(
    ("program", "limit", "cause"),
    [
        (models.linear(200), {"namespace_size": 2}, "ND, and there are 56 x 2; .* is for 'x'"),
        (models.linear(111), {"namespace_size": 2}, r"one PE needs \d+ words of ND.* is for 'x'"),
        (models.backprop(8, 8, 3), {"namespace_interim_size": 1}, r"of NI.* is for .*\.py:\d+"),
    ],
)
def test_a_graph_that_does_not_fit_names_what_takes_the_room(program, limit, cause):
    model = descant.load(program)
    inputs = {port.name: np.ones(port.shape) for port in model.inputs}
    with pytest.raises(DescantError, match=cause):
        schedule(model, inputs, Config(**limit))


def test_the_simulator_names_the_node():
    text = "(float a, float b) => (float y) { [ratio] y = Div(a, b) }"
    done = schedule(descant.load(parse_onnx(text)), {"a": 6, "b": 3}, Config(divider=True))
    with pytest.raises(DescantError, match=r"has no div; the instruction is for node 'ratio'"):
        Simulator(replace(done.program, config=Config()))
