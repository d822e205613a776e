import io
import os
import pty
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.oracles import parse_onnx
from xdsl.ir import Attribute
from xdsl.utils.diagnostic import Diagnostic

import descant
from descant.tools.opt import main

OPT = Path(sys.executable).with_name("descant-opt")
WEIGHTS = np.random.default_rng(0).standard_normal((20, 20), np.float32)
ONE = "(tensor<3xf32>) -> tensor<3xf32>"


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    """Run `descant-opt` in a scratch folder with m.onnx, and with `text` as t.mlir."""
    monkeypatch.chdir(tmp_path)
    # xDSL's driver sets these for the whole process.
    monkeypatch.setattr(Attribute, "__post_init__", Attribute.__post_init__)
    monkeypatch.setattr(Diagnostic, "colored", False)
    proto = parse_onnx("(float[1, 20] x) => (float[] y) { h = MatMul(x, w)  y = Relu(h) }")
    proto.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(proto, "m.onnx")

    def run(command, text=None, piped=""):
        if text is not None:
            Path("t.mlir").write_text(text)
        monkeypatch.setattr("sys.argv", ["descant-opt", *command.split()])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
        try:
            status = main() or 0
        except SystemExit as exit:
            status = exit.code
        return Run(status, *capsys.readouterr())

    return run


def function(*lines):
    """Its body starts on line 2."""
    body = "".join(f"  {line}\n" for line in lines)
    head = "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {"
    return f"{head}\n{body}  func.return %x : tensor<3xf32>\n}}\n"


def results(*lines):
    return function(*lines).replace("return %x", "return %1")


BAD = "%0 = graph.gt %x, %x : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>"
GOOD = f"%1 = graph.neg %x : {ONE}"


def assert_is_the_model(path):
    x = np.ones((1, 20), np.float32)
    y = descant.compile(descant.load(path), "interpreter")({"x": x})["y"]
    np.testing.assert_allclose(y, np.maximum(x @ WEIGHTS, 0), rtol=1e-5, atol=1e-5)


def test_a_verifier_error_shows_its_line(opt):
    run = opt("t.mlir", function(GOOD, BAD + ' loc("model.py":70:1)'))
    first, line, caret = run.err.splitlines()
    assert run.status == 2
    assert first.startswith("error: t.mlir:3:8: model.py:70: the result must be")
    assert line[caret.index("^") :].startswith("graph.gt")


def test_lines_count_from_the_start_of_a_split_file(opt):
    run = opt("--split-input-file", piped=f"{function()}// -----\n{function(BAD)}")
    assert run.err.startswith("error: stdin:6:8: graph.gt")


def test_a_long_line_is_cut_around_the_fault(opt):
    run = opt("t.mlir", function(" " * 10_000 + BAD + " // " + "x" * 10_000))
    _, line, caret = run.err.splitlines()
    assert len(line) <= 400
    assert line[caret.index("^") :].startswith("graph.gt")


def test_an_error_of_a_later_pass_points_at_the_op_that_was_lowered(opt):
    text = results(f"%0 = graph.neg %x : {ONE}", f"%1 = graph.tanh %0 : {ONE}")
    run = opt("t.mlir -p lower-to-tabla", text.replace("%1", "%y"))
    assert "TABLA has no tanh" in run.err
    assert re.findall(r"t.mlir:(\d+:\d+): note", run.err) == ["3:8"]


PLUGIN = """
from descant.passes import graph, make_pass, pattern
from descant.ir.origin import describe
from descant.support.errors import DescantError, warn
from xdsl.passes import ModulePass

def second(module):
    return [op for op in module.walk() if op.name == "graph.neg"][1]

class Object(ModulePass):
    name = "object"
    def apply(self, ctx, module):
        op = second(module)
        raise DescantError(f"{describe(op)}: not this one")

class Grumble(ModulePass):
    name = "grumble"
    def apply(self, ctx, module):
        op = second(module)
        warn(f"{describe(op)}: rather not")
        warn("nor at all")

class Vague(ModulePass):
    name = "vague"
    def apply(self, ctx, module):
        raise DescantError("graph.neg: one of them")

class Spoil(ModulePass):
    name = "spoil"
    def apply(self, ctx, module):
        second(module).operands = []
"""
NEGS = [f"%{n} = graph.neg %x : {ONE}" for n in range(3)]


@pytest.mark.parametrize(("name", "places"), [("object", ["3"]), ("spoil", ["3"]), ("vague", [])])
def test_ops_of_one_name_are_told_apart_or_not_pointed_at(name, places, opt):
    Path("p.py").write_text(PLUGIN)
    run = opt(f"t.mlir --load p.py -p {name}", function(*NEGS))
    assert run.status == 2
    assert re.findall(r"t.mlir:(\d+):8: note", run.err) == places


def test_positions_are_neither_printed_nor_saved(opt):
    text = results(f'%0 = graph.neg %x : {ONE} loc("a.py":9:1)', f"%1 = graph.abs %0 : {ONE}")
    command = "t.mlir -p convert-graph-to-dataflow --print-debuginfo"
    opt(f"{command} -o out.mlir", text)
    for printed in (opt(command).out, Path("out.mlir").read_text()):
        assert set(re.findall(r"loc\((.*?)\)", printed)) - {"unknown"} == {'"a.py":9:1'}


@pytest.mark.parametrize(
    "lines",
    [
        [BAD + " // expected-error {{must be tensor<3xi1>}}"],
        ["// expected-error@+2 {{must be}}", GOOD, BAD],
        [BAD, "// expected-error @-1 {{must be}}"],
        ["// expected-error@below {{must be}}", "// expected-error@below {{graph.gt}}", BAD],
        [BAD, "// expected-error@above {{must be}}", "// expected-error@above {{graph.gt}}"],
        ["// expected-error-re@+1 {{must be {{.*<[0-9]xi1{1}}}>, not}}", BAD],
        ["// expected-error@+1 {{not registered}}", "%0 = graph.nothing %x"],
    ],
)
def test_an_expected_error_passes(lines, opt):
    assert opt("t.mlir --verify-diagnostics", function(*lines)) == Run(0, "", "")


@pytest.mark.parametrize(
    ("lines", "unexpected", "missing"),
    [
        (["// expected-error@+1 {{must be}}", GOOD], False, True),
        (["// expected-error@+1 {{must be}}", GOOD, BAD], True, True),
        (["// expected-error@+1 {{another cause}}", BAD], True, True),
        (["// expected-warning@+1 {{must be}}", BAD], True, True),
        (["// expected-error@unknown {{must be}}", BAD], True, True),
        (["// expected-error@+1 {{must {{.*}}}}", BAD], True, True),
        (["// expected-error-re@+1 {{must .*}}", BAD], True, True),
        (["// expected-note@+1 {{more}}", BAD + " // expected-error {{must}}"], False, True),
    ],
)
def test_a_mismatch_fails_and_writes_nothing(lines, unexpected, missing, opt):
    run = opt("t.mlir --verify-diagnostics -o out.mlir", function(*lines))
    assert run.status == 1
    assert ("unexpected error" in run.err, "was not produced" in run.err) == (unexpected, missing)
    assert not Path("out.mlir").exists()


def test_every_chunk_of_a_file_with_expectations_is_checked(opt):
    chunks = function(BAD + " // expected-error {{must be}}"), function(GOOD), function(BAD)
    run = opt("t.mlir -split-input-file -verify-diagnostics", "// -----\n".join(chunks))
    assert run.status == 1
    assert re.findall(r"t.mlir:(\d+):\d+: (\w+)", run.err) == [("12", "unexpected")]
    assert "graph.neg" in run.out


def test_expected_warnings(opt):
    Path("p.py").write_text(PLUGIN)
    lines = [NEGS[0], NEGS[1] + " // expected-warning {{rather not}}", NEGS[2]]
    command = "t.mlir --load p.py -p grumble --verify-diagnostics"
    assert "unexpected warning: nor at all" in opt(command, function(*lines)).err
    run = opt(command, function(*lines, "// expected-warning@unknown {{nor at all}}"))
    assert (run.status, run.err) == (0, "")


@pytest.mark.parametrize(
    "comment", ["error {{open", "error@next {{x}}", "error-re {{a {{(}}}}", "error-re {{a {{b}}"]
)
def test_a_malformed_expectation_is_not_ignored(comment, opt):
    run = opt("t.mlir --verify-diagnostics", function(f"// expected-{comment}", BAD))
    assert (run.status, run.err[:19]) == (2, "error: t.mlir:2:6: ")


def test_expectations_are_not_skipped_for_another_format(opt):
    text = function(GOOD + " // expected-error {{must be}}")
    assert opt("t.mlir --verify-diagnostics -o out.onnx", text).status == 2


def test_without_expectations_an_error_is_only_printed(opt):
    name = ' {note = "// expected-error {{in a string}}"} :'
    run = opt("t.mlir --verify-diagnostics", function(GOOD.replace(" :", name), BAD))
    assert run == Run(0, "graph.gt: the result must be tensor<3xi1>, not tensor<3xf32>\n", "")
    assert opt("t.mlir --verify-diagnostics", "(").status == 2
    assert opt("t.mlir --parsing-diagnostics", function(BAD)).status == 2
    run = opt("t.mlir --parsing-diagnostics", "(")
    assert (run.status, run.out[:11]) == (0, "t.mlir:1:1\n")


def test_weights_go_through_real_pipes(opt):
    steps = "m.onnx", "-p convert-graph-to-dataflow --print-op-generic", "-o out.mlir"
    subprocess.run(" | ".join(f"{OPT} {step}" for step in steps), shell=True, check=True)
    assert_is_the_model("out.mlir")


def test_stored_weights_are_piped_to_another_folder(opt):
    Path("far").mkdir()
    opt("m.onnx -o far/m.mlir")
    piped = opt("far/m.mlir").out
    assert re.search(r'stored<"m.safetensors", "\w+"> : tensor<20x20xf32>', piped)
    assert opt("-o out.mlir", piped=piped).status == 0
    assert_is_the_model("out.mlir")


def test_redirected_output_is_a_whole_model(opt):
    Path("out.mlir").write_text(text := opt("m.onnx").out)
    assert_is_the_model("out.mlir")
    assert opt("out.mlir").out == text
    assert len(text) < 2 * WEIGHTS.nbytes + 1500


def test_each_chunk_has_its_own_weights(opt):
    first = opt("m.onnx").out
    second = first.replace(WEIGHTS.tobytes().hex().upper(), WEIGHTS.T.tobytes().hex().upper())
    both = f"{first}// -----\n{second}"
    assert first != second
    assert opt("--split-input-file", piped=both).out == both


def test_a_terminal_gets_no_weights(opt):
    ours, theirs = pty.openpty()
    subprocess.run([OPT, "m.onnx"], stdout=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode().replace("\r", "")
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert "elided : tensor<20x20xf32>" in shown
    assert "resource" not in shown
    assert shown == opt("m.onnx --elide-weights").out


def test_text_that_lacks_its_weights_still_passes_through(opt):
    elided = opt("m.onnx --elide-weights").out
    assert opt("", piped=elided) == Run(0, elided, "")
    assert "elided" in opt("-o out.mlir", piped=elided).err


def test_the_limit_on_text_holds_at_both_ends_of_a_pipe(opt, monkeypatch):
    whole = opt("m.onnx").out
    monkeypatch.setattr("descant.ir.text.MAX_PARSED_BYTES", 2000)
    assert "over 2,000 characters" in opt("", piped=whole).err
    run = opt("m.onnx")
    assert "left out" in run.err
    assert run.out == opt("m.onnx --elide-weights").out


def test_a_failed_stage_fails_the_next(opt):
    assert opt("-o out.mlir") == Run(2, "", "error: the input is empty\n")


def test_each_step_of_a_pipeline_is_printed_and_counted(opt):
    run = opt("m.onnx -p lower-to-dataflow --mlir-print-ir-after-all --pass-statistics")
    dumped = re.findall(r"IR Dump After \w+ \((.*)\)", run.err)
    assert dumped[:2] == ["convert-graph-to-dataflow", "canonicalize"]
    assert re.findall(r"statistics for (.*): \d+\.\d+ s", run.err) == dumped
    assert re.search(r"graph.matmul +1 +0\n(.*\n)*total +5 +\d", run.err)
    assert "resource" not in run.err
    assert run.out == opt("m.onnx -p lower-to-dataflow").out


def test_ir_that_a_pass_spoils_is_printed_and_blamed(opt):
    Path("p.py").write_text(PLUGIN)
    run = opt("t.mlir --load p.py -p spoil,cse --print-ir-after-all", function(*NEGS))
    assert re.findall("IR Dump After (.*) //", run.err) == ["Spoil Failed (spoil) //-----"]
    assert "spoil left bad IR" in run.err


FLAGS = {
    # The flag: the rest of the command, t.mlir, and what only the flag brings about.
    "--passes cse": ("t.mlir", results(*NEGS), r"\{\n.*neg.*\n.*return"),
    "--target tabla-json": ("m.onnx", None, "dfg_node_name"),
    "--output-file out.mlir": ("m.onnx", None, r"\A\Z"),
    "--load p.py": ("t.mlir -p complain", function(*NEGS), "rather not"),
    "--version": ("m.onnx", None, r"descant-opt \S+, on xDSL \d"),
    "--frontend mlir": ("t.txt", None, "func.func"),
    "--shape x=7": ("open.onnx", None, "tensor<7xf32>"),
    "--size n=7": ("sized.py", None, "tensor<7xf64>"),
    "--split-input-file": ("t.mlir", f"{function()}// -----\n{function()}", "\n// -----\nbuiltin"),
    "--allow-unregistered-dialect": ("t.mlir", function('"my.op"() : () -> ()'), r'\n    "my.op"'),
    "--no-implicit-module": ("t.mlir", function(), "builtin.module operation expected"),
    "--disable-verify": ("t.mlir -p dce", function(BAD), "builtin.module"),
    "--print-op-generic": ("m.onnx", None, '"graph.relu"'),
    "--print-no-properties": ("m.onnx --print-op-generic", None, r'constant"\(\) \{'),
    "--print-debuginfo": ("t.mlir", function(GOOD + ' loc("a.py":1:2)'), r'loc\("a.py":1:2\)'),
    "--elide-weights": ("m.onnx", None, r"\}\n\n\Z"),
    "--syntax-highlight": ("m.onnx", None, "\x1b"),
    "--print-ir-after-all": ("m.onnx -p cse", None, r"IR Dump After \w+ \(cse\)"),
    "--pass-statistics": ("m.onnx -p cse", None, r"graph.relu +1 +1"),
    "--print-between-passes": ("m.onnx -p cse,dce", None, r"\AIR after cse:\nbuiltin.module"),
    "--time-passes": ("m.onnx -p cse", None, r"Pass cse took \S+ seconds"),
    "--verify-diagnostics": ("t.mlir", function(BAD), r"\Agraph.gt: the result"),
    "--parsing-diagnostics": ("t.mlir", "(", r"\At.mlir:1:1"),
}
SIZED = """
import descant.dsl as pm
with pm.Node(name="sized") as graph:
    n = pm.parameter("n", default=3)
    x, i = pm.input("x", shape=n), pm.index(0, n - 1)
    pm.output("y", shape=n)[i] = x[i] * x[i]
"""


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flag_has_its_effect(flag, opt):
    # Passes stay registered, so this one needs a name that no other test has loaded.
    Path("p.py").write_text(PLUGIN.replace('"grumble"', '"complain"'))
    Path("t.txt").write_text(function())
    Path("sized.py").write_text(SIZED)
    onnx.save(parse_onnx("(float[n] x) => (float[] y) { y = Neg(x) }"), "open.onnx")
    rest, text, effect = FLAGS[flag]
    without, given = opt(rest, text), opt(f"{rest} {flag}")
    assert re.search(effect, given.out + given.err)
    assert not re.search(effect, without.out + without.err)


def test_every_flag_in_the_help_is_tested_and_documented(opt):
    listed = set(re.findall(r"^  (?:-\w(?: \w+)?, )?(--[\w-]+)", opt("--help").out, re.M))
    assert listed == {"--help", *(flag.split()[0] for flag in FLAGS)}
    manual = (Path(__file__).parents[2] / "docs/guides/opt.md").read_text("utf-8")
    assert listed <= set(re.findall(r"--[\w-]+", manual))


@pytest.mark.parametrize(
    "flag", ["--print-no-properties", "-t mlir{print_properties_as_attributes=true}"]
)
def test_the_style_holds_for_a_file_too(flag, opt):
    opt(f"m.onnx --print-op-generic {flag} -o out.mlir")
    assert "<{" not in Path("out.mlir").read_text()
    assert_is_the_model("out.mlir")
