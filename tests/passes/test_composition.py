"""Any pass may follow any other. It works, or says why not, and names survive it."""

from itertools import product

import numpy as np
import pytest
from support import digits
from xdsl.dialects.builtin import StringAttr

import descant
from descant.dialects.cpu import KernelOp
from descant.ir.constants import ConstantBase
from descant.ir.origin import Origin
from descant.ir.signature import body_ops, main_function
from descant.passes import apply_passes
from descant.passes.registry import PASSES

RANDOM = np.random.default_rng(0)
INPUTS = {"x": RANDOM.normal(size=(8, 6)).astype("f")}
SOURCE = digits.with_weights(
    """(float[8,6] x) => (float[8,6] y) {
        [fc1] p = Gemm(x, w1, b)  [act] h = Relu(p)  [fc2] q = Gemm(h, w2, b)  [skip] y = Add(q, x)
    }""",
    w1=RANDOM.normal(size=(6, 6)),
    w2=RANDOM.normal(size=(6, 6)),
    b=RANDOM.normal(size=6),
)
OPTIONS = {
    "partition": "{memory=4096,4096 min-devices=2}",
    "saturate-host": "{memory=4096,4096,4096,4096}",
    "quantize-weights": "{weights=int8}",
    "convert-graph-to-quant": '{profile="p.json"}',
}
CHANGE_PRECISION = {"convert-graph-to-quant", "convert-to-fp16", "quantize-weights"}


def spelt(name):
    return name + OPTIONS.get(name, "")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    descant.profile(loaded := descant.load(SOURCE), INPUTS).save("p.json")
    return loaded


def attempt(model, name):
    try:
        return apply_passes(model, spelt(name))
    except descant.DescantError:
        return None


@pytest.mark.parametrize("first", PASSES)
@pytest.mark.slow
def test_each_pair_works_or_is_refused(first, model):
    if (between := attempt(model, first)) is None:
        between = apply_passes(model.lower("dataflow"), "convert-dataflow-to-tabla")
    for second in PASSES:
        if (result := attempt(between, second)) is not None:
            is_step = "differentiate" in (first, second)
            expected = descant.compile(descant.grad(model) if is_step else model)(INPUTS)
            found = descant.compile(result)(INPUTS)
            rounds = CHANGE_PRECISION & {first, second}
            for name in expected if first != second else ():
                error = np.abs(found[name] - expected[name]).mean() / np.abs(expected[name]).mean()
                assert error < (0.1 if rounds else 1e-5), f"{second}: {name}"


WHOLE_MODEL = ["partition", "differentiate", "convert-to-fp16", "convert-graph-to-quant"]
LOWERINGS = ["lower-to-dataflow", "lower-to-cpu"]


@pytest.mark.parametrize(
    "names",
    [
        *(("partition", each) for each in [*WHOLE_MODEL[1:], *LOWERINGS, "lower-to-tabla"]),
        *product(WHOLE_MODEL[1:], ["partition", *LOWERINGS]),
        ("convert-to-fp16", "differentiate"),
        ("differentiate", "convert-to-fp16"),
        ("lower-to-dataflow", "differentiate"),
        ("lower-to-dataflow", "partition"),
    ],
    ids=",".join,
)
def test_a_sensible_order_is_not_refused(names, model):
    result = apply_passes(model, *map(spelt, names))
    assert all(np.isfinite(x).all() for x in descant.compile(result)(INPUTS).values())


@pytest.mark.parametrize(
    "pipeline",
    [
        "lower-to-tabla",
        "lower-to-cpu",
        "convert-to-fp16",
        "differentiate",
        'convert-graph-to-quant{profile="p.json"},lower-to-tabla',
        'convert-graph-to-quant{profile="p.json"},lower-to-cpu',
        f"{spelt('partition')},inline-partitions",
    ],
)
def test_names_and_unknown_attributes_survive(pipeline, model):
    model = model.with_module(model.module.clone())
    function = main_function(model.module)
    for op in (model.module, function, *body_ops(function)):
        op.attributes["my.note"] = StringAttr(Origin.of(op).node)
    function = main_function((result := apply_passes(model, pipeline)).module)
    assert "my.note" in result.module.attributes and "my.note" in function.attributes
    ops = [op for op in function.body.walk() if not isinstance(op, ConstantBase | KernelOp)]
    named = [op for op in ops if Origin.of(op).node]
    assert {Origin.of(op).node for op in named} >= {"fc1", "fc2"}
    assert all(op.attributes["my.note"].data == Origin.of(op).node for op in named)
