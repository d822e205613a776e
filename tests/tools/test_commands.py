import os
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from click.testing import CliRunner
from support.oracles import parse_onnx, read_nodes

from descant.backends.tabla.graph.json_writer import JsonWriter
from descant.tools.main import main
from descant.tools.opt import DescantOpt

STEP = "(float[3] x, float[3] w) => (float[3] file) { step = Mul(x, x)  file = Sub(w, step) }"
GOOD = {"x": np.array([1, 2, 3], np.float32), "w": np.ones(3, np.float32)}


@pytest.fixture
def cli(cli):
    onnx.save(parse_onnx(STEP), "m.onnx")
    np.savez("in.npz", **GOOD)
    return cli


def assert_refused(result, *words):
    assert result.exit_code == 2
    assert len(result.stderr) < 400
    for word in words:
        assert word in result.stderr


def test_compile_prints_a_summary(cli):
    result = cli("compile", "m.onnx", "-o", "m.json", "--inputs", "in.npz")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "m.json: 14 nodes, depth 2",
        "  leaves  6",
        "  *       3",
        "  -       3",
        "  file updates w",
    ]
    assert read_nodes(Path("m.json"))[-1]["computed"] == -8


@pytest.mark.parametrize(
    "how",
    [
        ["m.mlir"],
        ["m.mlir", "--stage", "dataflow"],
        ["m.mlir", "--stage", "tabla"],
        ["m.json"],
        ["m.json", "--dialect", "legacy"],
    ],
)
@pytest.mark.parametrize("backend", ["interpreter", "tabla"])
def test_run_what_compile_wrote(how, backend, cli):
    assert cli("compile", "m.onnx", "-o", *how).exit_code == 0
    result = cli("run", how[0], "--inputs", "in.npz", "-o", "out.npz", "--backend", backend)
    assert result.stdout == "file: 3 float32 [ 0. -3. -8.]\n"
    with np.load("out.npz") as saved:
        assert saved["file"].tolist() == [0, -3, -8]


def test_every_kind_of_tensor_file(cli):
    np.save("x.npy", GOOD["x"].astype(np.int64))
    onnx.save_tensor(onnx.numpy_helper.from_array(GOOD["w"], "w"), "w.pb")
    safetensors.numpy.save_file(GOOD, "in.safetensors")
    for inputs in (["x=x.npy", "--inputs", "w.pb"], ["in.safetensors"]):
        assert cli("run", "m.onnx", "--inputs", *inputs, "-o", "out.safetensors").exit_code == 0
        assert safetensors.numpy.load_file("out.safetensors")["file"].tolist() == [0, -3, -8]
    assert_refused(cli("run", "m.onnx", "--inputs", "x.npy"), "no value is given for the input 'w'")


@pytest.mark.parametrize("suffix", ["onnx", "json", "mlir", "npz"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (None, "No such file"),
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], ""),
        (lambda data: b"\x89PNG\r\n\x1a\n" + bytes(range(256)), ""),
        (lambda data: b'{"name": "something else"}', ""),
        (lambda data: b"<!DOCTYPE html><html></html>", "HTML"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_bad_files_leave_the_output_alone(suffix, damage, cause, cli):
    good, bad = Path("in.npz" if suffix == "npz" else f"m.{suffix}"), Path(f"bad.{suffix}")
    if not good.exists():
        cli("compile", "m.onnx", "-o", good)
    if damage:
        bad.write_bytes(damage(good.read_bytes()))
    Path("out.json").write_text("old")
    arguments = ["m.onnx", "--inputs", bad] if suffix == "npz" else [bad]
    assert_refused(cli("compile", *arguments, "-o", "out.json"), f"error: {bad}: ", cause)
    assert Path("out.json").read_text() == "old"


@pytest.mark.parametrize("command", [["run", "-o", "out.npz"], ["compile", "-o", "out.json"]])
@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": GOOD["x"]}, "no value is given for the input 'w'"),
        (GOOD | {"W": 1}, "no input 'W'; its inputs are 'x', 'w'"),
        (GOOD | {"x": np.ones((3, 1))}, "'x' must have shape [3], not [3, 1]"),
        (GOOD | {"x": np.array(["a", "b", "c"])}, "'x' must hold float32"),
        (GOOD | {"x": np.ones(3, complex)}, "'x' must hold float32, not complex128"),
        (GOOD | {"x": np.full(3, 1e300)}, "do not fit in float32"),
        (GOOD | {"x": np.array([{}, {}, {}])}, "Object arrays"),
    ],
)
def test_bad_inputs(command, arrays, cause, cli):
    np.savez("bad.npz", **arrays)
    assert_refused(cli(*command, "m.onnx", "--inputs", "bad.npz"), cause)
    assert not Path(command[-1]).exists()


def test_what_tabla_lacks_is_named(cli):
    text = "(float x) => (float y) { [grow] a = Exp(x)  [squash] y = Tanh(a) }"
    onnx.save(parse_onnx(text), "t.onnx")
    result = cli("compile", "t.onnx", "-o", "t.json")
    assert_refused(result, "t.onnx", "'grow' (Exp): TABLA has no exp", "'squash' (Tanh)")
    cli("compile", "t.onnx", "-o", "t.mlir", "--stage", "dataflow")
    assert_refused(cli("compile", "t.mlir", "-o", "t.json"), "'squash' (Tanh)")


def test_the_node_limit(cli):
    assert_refused(cli("compile", "m.onnx", "-o", "m.json", "--max-nodes", 13), "14 nodes")
    assert cli("compile", "m.onnx", "-o", "m.json", "--max-nodes", 14).exit_code == 0


@pytest.mark.parametrize("body", ["y = MatMul(x, x)", "r = ReduceMax(k)  y = Expand(r, s)"])
def test_a_huge_graph_is_refused_before_it_is_allocated(body, cli):
    text = "(float[5000, 5000] x, float k) => (float[] y) <int64[2] s = {99999, 99999}> "
    onnx.save(parse_onnx(f"{text} {{ {body} }}"), "big.onnx")
    tracemalloc.start()
    result = cli("compile", "big.onnx", "-o", "big.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_refused(result, "50,000,000", "--max-nodes")
    assert peak < 20e6


def test_a_failure_in_mid_write_leaves_the_old_file(cli, monkeypatch):
    def full_disk(*_):
        raise OSError(28, os.strerror(28))

    Path("m.json").write_text("old")
    monkeypatch.setattr(JsonWriter, "lines", full_disk)
    assert_refused(cli("compile", "m.onnx", "-o", "m.json"), "m.json: cannot write it: No space")
    assert Path("m.json").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["in.npz", "m.json", "m.onnx"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "m.txt"], "must end in"),
        (["-o", "nowhere/m.json"], "cannot write it"),
        (["-o", "m.json", "--stage", "graph"], "only as .mlir"),
        (["-o", "m.mlir", "--inputs", "in.npz"], "only for a .json"),
        (["-o", "m.json", "--shape", "x=big"], "x=8x784"),
    ],
)
def test_bad_usage(arguments, cause, cli):
    assert_refused(cli("compile", "m.onnx", *arguments), cause)


@pytest.mark.parametrize(
    "command",
    [
        "bench m.onnx --trace m.onnx",
        "compile m.onnx -o ./m.onnx",
        "quantize m.onnx --inputs in.npz -o link.onnx",
        "run m.onnx -o in.npz --inputs in.npz",
        "run m.onnx --inputs x=in.npz -o in.npz",
        "debug m.onnx --inputs other.npz in.npz --report in.npz",
        "bench m.mlir --trace m.mlir",
        "simulate program --report program/dfg.json",
        "simulate program --report new.json --trace new.json",
        "schedule program/dfg.json -o program",
    ],
)
def test_an_output_does_not_replace_an_input(command, cli):
    Path("link.onnx").symlink_to("m.onnx")
    cli("compile", "m.onnx", "-o", "m.mlir")
    cli("schedule", "m.onnx", "--inputs", "in.npz", "-o", "program")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert_refused(cli(*command.split()), "choose another name")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_ir_is_rewritten_in_place(cli):
    cli("compile", "m.onnx", "-o", "m.mlir")
    assert cli("compile", "m.mlir", "--stage", "tabla", "-o", "m.mlir").exit_code == 0
    assert "tabla.mul" in Path("m.mlir").read_text()


@pytest.mark.parametrize("output", ["m.onnx", "m.srdfg"])
def test_descant_opt_writes_what_the_suffix_says(output, cli):
    onnx.save(parse_onnx(STEP.replace("3", "n")), "m.onnx")
    DescantOpt(["m.onnx", "--shape", "x=3", "-p", "cse", "-o", output]).run()
    assert "[ 0. -3. -8.]" in cli("run", output, "--inputs", "in.npz").stdout


def test_a_percentile_needs_its_calibration(cli):
    command = "quantize m.onnx --inputs in.npz --percentile 60 -o q.mlir"
    assert_refused(cli(*command.split()), "needs the calibration 'percentile'")


@pytest.mark.parametrize("name", [*main.list_commands(None), "bench recsys"])
def test_each_help_has_an_example(name, cli):
    assert f"descant {name} " in cli(*name.split(), "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(("words", "offered"), [("sch", "schedule"), ("run --inp", "--inputs")])
def test_shell_completion(words, offered):
    place = str(len(words.split()))
    asked = {
        "_DESCANT_COMPLETE": "bash_complete",
        "COMP_WORDS": f"descant {words}",
        "COMP_CWORD": place,
    }
    assert CliRunner().invoke(main, env=asked, prog_name="descant").stdout == f"plain,{offered}\n"
