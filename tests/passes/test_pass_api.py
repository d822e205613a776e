import subprocess
import sys
from pathlib import Path

import pytest
from support.oracles import parse_onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser

import descant
from descant.ir.context import new_context
from descant.passes import Builder, Tensor, apply_passes, check_pass, graph, make_pass, pattern

LIT = Path(__file__).parents[1] / "filecheck/passes"


@pytest.fixture
def model():
    text = "(float[4] x, float[4] w) => (float[4] y) { [top] m = Max(x, w)  y = Add(m, m) }"
    return descant.load(parse_onnx(text))


@pytest.mark.parametrize(
    "name", ["dataflow-hoist", "dataflow-simplify", "dataflow-reassociate", "fold-weights"]
)
def test_our_passes_keep_the_results_of_their_lit_cases(name):
    module = Parser(
        new_context(), (LIT / f"{name.replace('-', '_')}.mlir").read_text()
    ).parse_module()
    models = [descant.Model(ModuleOp([function.clone()])) for function in module.ops]
    assert any(str(check_pass(name, model)) != str(model) for model in models)


def test_ops_need_not_be_emitted_and_options_have_defaults(model):
    @pattern
    def double(op: graph.AddOp, builder: Builder, *, negate: bool = False):
        two = Tensor(builder, op.lhs).like(-2 if negate else 2).value
        product = graph.MulOp(op.lhs, two)
        return graph.NegOp(product.result) if negate else product

    double_pass = make_pass("double", double)
    assert "graph.neg" not in str(check_pass(double_pass, model))
    assert "graph.neg" in str(check_pass("double{negate=true}", model))
    assert "graph.add" in str(model)


def test_a_wrong_pass_is_caught(model):
    @pattern
    def wrong(op: graph.MaxOp, builder: Builder):
        return graph.MinOp(op.lhs, op.rhs)

    with pytest.raises(descant.DescantError, match=r"wrong changed y\[0\] from"):
        check_pass(make_pass("wrong", wrong), model)


def test_a_pass_that_does_nothing_is_not_taken_for_checked(model):
    with pytest.warns(descant.DescantWarning, match="did not change"):
        check_pass("cse", model)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda op: graph.MaxOp(op.rhs, op.lhs), "the pattern bad rewrites without end"),
        (lambda op: graph.ReduceSumOp(op.lhs, [0]), r"'top' \(Max\): .* into a tensor<f32>"),
        (lambda op: graph.MatMulOp(op.lhs, op.rhs), "built a bad op: cannot multiply"),
    ],
)
def test_mistakes_in_a_pattern_are_named(rule, message, model):
    @pattern
    def bad(op: graph.MaxOp, builder: Builder):
        return rule(op)

    with pytest.raises(descant.DescantError, match=message):
        apply_passes(model, make_pass("bad", bad))


def test_a_pattern_must_say_what_it_matches():
    with pytest.raises(descant.DescantError, match="annotated with its class"):
        pattern(lambda op, builder: None)


def test_a_pass_is_found_through_an_entry_point(model, tmp_path, monkeypatch):
    (tmp_path / "plugin-1.0.dist-info").mkdir()
    (tmp_path / "plugin-1.0.dist-info/METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (tmp_path / "plugin-1.0.dist-info/entry_points.txt").write_text(
        "[descant.passes]\nto-min = plugin:ToMin\n"
    )
    (tmp_path / "plugin.py").write_text("""from descant.passes import *
@pattern
def to_min(op: graph.MaxOp, builder):
    return graph.MinOp(op.lhs, op.rhs)
ToMin = make_pass("to-min", to_min)
""")
    descant.save(model, tmp_path / "m.mlir")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [Path(sys.executable).with_name("descant-opt"), tmp_path / "m.mlir", "-p", "to-min"]
    assert "graph.min" in subprocess.check_output(command, text=True)
