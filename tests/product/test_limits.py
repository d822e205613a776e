"""Files past the limits are refused for that cause, by a process that has 2 GB."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.oracles import parse_onnx, run_onnxruntime

import descant
from descant.frontends.dsl.srdfg_schema import NodeMessage

SAMPLES = Path(__file__).parents[1] / "samples"
MANY = 1_000_001
CAPPED = """import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
from descant.tools.main import main
main()"""


def wide_onnx():
    node = onnx.helper.make_node("Neg", ["x"], ["y"])
    graph = onnx.GraphProto(node=[node]).SerializeToString() * MANY
    # Field 7, the graph, with its length in four bytes.
    length = bytes(len(graph) >> shift & 0x7F | (shift < 21) << 7 for shift in (0, 7, 14, 21))
    return b"\x3a" + length + graph


def write_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("main/model", wide_onnx())


def write_nested_srdfg(path):
    inner = NodeMessage.FromString(b"\x0a\x00" * MANY)
    path.write_bytes(
        NodeMessage(module="polymath.srdfg.base.Node", nodes=[inner]).SerializeToString()
    )


WRITERS = {
    "m.onnx": lambda path: path.write_bytes(wide_onnx()),
    "m.zip": write_archive,
    "m.mlir": lambda path: path.write_text("%0 = graph.neg %x\n" * MANY),
    "m.srdfg": lambda path: path.write_bytes(b"\x0a\x00" * 50 * MANY),
    "nested.srdfg": write_nested_srdfg,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_too_many_nodes(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    command = [sys.executable, "-c", CAPPED, "run", path]
    result = subprocess.run(command, capture_output=True, text=True)
    path.unlink()
    assert result.returncode == 2
    assert result.stderr.startswith(f"error: {path}: it has over 1,000,000 ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_graph_is_counted_before_it_is_parsed(encoding, tmp_path):
    text = (SAMPLES / "layer.v1.json").read_text()
    count, path = text.count('"id"'), tmp_path / "m.json"
    path.write_bytes(f"\ufeff{text}".encode(encoding))
    assert descant.load(path, max_nodes=count).outputs
    for content in (text, "damaged" + text, text.replace('":', '" :')):
        path.write_bytes(f"\ufeff{content}".encode(encoding))
        with pytest.raises(descant.DescantError, match=f"m.json: it has over {count - 1} nodes"):
            descant.load(path, max_nodes=count - 1)


def test_strings_and_comments_are_not_ops(tmp_path, monkeypatch):
    text = (SAMPLES / "dataflow.v1.mlir").read_text().replace("shift", r"\" %a = ")
    (path := tmp_path / "m.mlir").write_text("// %b = \n" + text)
    monkeypatch.setattr("descant.ir.text.MAX_OPS", 6)
    assert descant.load(path).outputs
    monkeypatch.setattr("descant.ir.text.MAX_OPS", 5)
    with pytest.raises(descant.DescantError, match="over 5 ops"):
        descant.load(path)


@pytest.mark.parametrize(
    ("name", "writer"),
    [("m.mlir", "ir.text"), ("m.srdfg", "frontends.dsl.srdfg_writer")],
)
def test_what_could_not_be_read_is_not_written(name, writer, tmp_path, monkeypatch):
    model = descant.load(SAMPLES / "dataflow.v1.mlir")
    monkeypatch.setattr(f"descant.{writer}.MAX_OPS", 2)
    with pytest.raises(descant.DescantError, match="over 2 "):
        descant.save(model, tmp_path / name)
    assert not list(tmp_path.iterdir())


def loop(result, source, turns, body, going="Identity(c@)"):
    """A loop whose body makes `b@` of `a@`, where @ stands for the name of the result."""
    text = f"""n@ = Constant<value = int64 {{{turns}}}>()
        on@ = Constant<value = bool {{1}}>()
        @ = Loop({"n@" if turns else ""}, on@, {source}) <body =
            body (int64 i@, bool c@, float[2] a@) => (bool d@, float[2] b@) {{
                {body}
                d@ = {going}
            }}>"""
    return text.replace("@", result)


def model_of(nodes):
    return parse_onnx(f"(float[2] x) => (float[2] y) {{ {nodes} }}")


TWO_OPS = "t@ = Neg(a@) \n b@ = Abs(t@)"
LONG_RNN = """size = Constant<value = int64[3] {500000, 1, 2}>()
    shape = Constant<value = int64[3] {1, 2, 2}>()
    steps = Expand(x, size)
    w = Expand(x, shape)
    , y = RNN<hidden_size = 2>(steps, w, w)"""


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (loop("y", "x", 10**12, TWO_OPS), "over 1,000,000 ops"),
        (loop("y", "x", 500_000, TWO_OPS, "Constant<value = bool {1}>()"), "about 2,"),
        (loop("y", "x", 500_000, TWO_OPS, "Cast<to = 9>(on@)"), "about 1,5"),
        (
            loop("y", "x", 200, loop("by", "ay", 200, loop("bby", "aby", 200, TWO_OPS))),
            "about 24,",
        ),
        (loop("y", "x", 0, TWO_OPS), "never ends"),
        (LONG_RNN, "the limit is 1,000,000"),
    ],
    ids=["count", "pace", "outer", "nested", "endless", "recurrent"],
)
def test_a_long_loop_is_refused_long_before_the_limit(nodes, cause, monkeypatch):
    made = []
    monkeypatch.setattr("descant.frontends.onnx.unrolling._SAMPLE_OPS", 200)
    monkeypatch.setattr("descant.frontends.onnx.importer.check_node", lambda *_: made.append(1))
    with pytest.raises(descant.DescantError, match=cause):
        descant.load(model_of(nodes)).flat()
    assert len(made) < 1000


def test_a_loop_that_could_be_long_but_is_not(monkeypatch):
    monkeypatch.setattr("descant.frontends.onnx.unrolling._SAMPLE_OPS", 20)
    monkeypatch.setattr("descant.frontends.onnx.unrolling.MAX_OPS", 1000)
    heavy_start = f"""zero = Constant<value = int64 {{0}}>()
        first = Equal(iy, zero)
        by = If(first) <then_branch = a () => (float[2] p) {{ {loop("p", "ay", 20, TWO_OPS)} }},
            else_branch = b () => (float[2] q) {{ q = Neg(ay) }}>"""
    early_end = "three = Constant<value = int64 {3}>() \n b@ = Add(a@, x)"
    inner = loop("by", "ay", 20, TWO_OPS)
    first_is_long = "fewer = Constant<value = int64 {1}>() \n late = Cast<to = 9>(iy) \n"
    first_is_long += inner.replace("by = Loop(nby", "k = Where(late, fewer, nby) \n by = Loop(k")
    inputs = {"x": np.array([1, -2], np.float32)}
    for nodes in (
        loop("y", "x", 50, heavy_start),
        loop("y", "x", 50, first_is_long),
        loop("y", "x", 50, inner, "Constant<value = bool {0}>()"),
        loop("y", "x", 2**62, early_end, "Less(i@, three)"),
    ):
        expected = run_onnxruntime(model := model_of(nodes), inputs)["y"]
        np.testing.assert_array_equal(descant.compile(descant.load(model))(inputs)["y"], expected)


def test_a_loop_whose_condition_always_holds(monkeypatch):
    monkeypatch.setattr("descant.frontends.onnx.operators.control_flow._MOST_OPEN_TURNS", 30)
    with pytest.raises(descant.DescantError, match="over 30 turns"):
        descant.load(model_of(loop("y", "x", 0, TWO_OPS, "Equal(i@, i@)"))).flat()
    assert descant.load(model_of(loop("y", "x", 40, TWO_OPS, "Equal(i@, i@)"))).flat().outputs
