"""The code that `cpu` generates: its passes, its instructions, its cache and what it shares."""

import re
from functools import partial

import llvmlite.binding as llvm
import numpy as np
import pytest
from support import digits
from support.cpu import built, check, normal
from support.levels import assert_same
from support.oracles import parse_onnx

import descant
from descant.backends.cpu import emit, jit
from descant.builder import concat
from descant.dialects.cpu.targets import TARGETS
from descant.ir.context import new_context
from descant.ir.signature import main_function
from descant.ir.verification import verify_module
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.lower_to_cpu import LowerToCpu

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("quantized", [False, True])
def test_each_pass_keeps_the_results_and_its_text(target, quantized, tmp_path):
    inputs = {"x": digits.data()[1][:3]}
    model = descant.load(digits.cnn()).specialize(inputs)
    model = descant.quantize(model, inputs) if quantized else model
    expected, module = descant.compile(model)(inputs), model.module.clone()
    for each in LowerToCpu(target=target).steps(module):
        each.apply(new_context(), module)
        verify_module(module)
        assert_same(
            descant.compile(descant.Model(module))(inputs),
            expected,
            each.name,
            1e-4 * (not quantized),
        )
    descant.save(descant.Model(module), tmp_path / "m.mlir")
    for backend in ("interpreter", "cpu"):
        assert_same(
            descant.compile(descant.load(tmp_path / "m.mlir"), backend)(inputs),
            expected,
            backend,
            1e-4,
        )


@pytest.mark.skipif(not llvm.get_process_triple().startswith("x86_64"), reason="for x86")
@pytest.mark.parametrize(
    ("name", "register", "dot"),
    [("avx512", "zmm", "vpdpbusd"), ("avxvnni", "ymm", "vpdpbusd"), ("avx2", "ymm", "vpmaddwd")],
)
@pytest.mark.parametrize("quantized", [False, True])
def test_a_product_is_of_wide_instructions_and_spills_nothing(name, register, dot, quantized):
    rng = np.random.default_rng(0)
    model, inputs = built(
        lambda g, x: x @ g.weight("w", normal(rng, 256, 192)), normal(rng, 48, 256)
    )
    model = descant.quantize(model, inputs) if quantized else model
    emitter = emit.Emitter(
        main_function(after_passes(model.module, LowerToCpu(target=name))), TARGETS[name]
    )
    assembly = jit.assembly_of(emitter.text, TARGETS[name])
    wanted = rf"{dot if quantized else 'vfmadd231ps'}\s.*%{register}"
    loops = [block.split("\tj")[0] for block in assembly.split(".LBB")]
    busiest = max(loops, key=lambda block: len(re.findall(wanted, block)))
    assert len(re.findall(wanted, busiest)) >= 12 and "%rsp" not in busiest


def test_the_cache_is_used_and_a_damaged_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("DESCANT_CACHE", str(tmp_path / "cache"))
    model, inputs = built(lambda g, x: x * 2, np.float32([1, 2]))

    def is_cached():
        run = descant.compile(model, "cpu")
        assert run(inputs)["y0"].tolist() == [2, 4]
        return "from the cache" in run.summary

    assert [is_cached(), is_cached()] == [False, True]
    (entry,) = (tmp_path / "cache").iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]):
        entry.write_bytes(damaged)
        assert [is_cached(), is_cached()] == [False, True]
    monkeypatch.setenv("DESCANT_CACHE", str(entry / "no folder"))
    assert not is_cached()


def test_a_target_must_be_one_that_runs_here():
    with pytest.raises(descant.DescantError, match=r"no target 'neon'; choose from .*'portable'"):
        descant.compile(built(lambda g, x: -x, np.float32(1))[0], "cpu", target="neon")


def test_equal_layers_share_code_and_each_fault_names_its_own():
    proto = parse_onnx("""(float[5] x, int64[2] a, int64[2] b) => (float[2] y, float[2] z) {
        [first] y = Gather(x, a)
        [second] z = Gather(x, b)
    }""")
    run = descant.compile(descant.load(proto), "cpu")
    assert [step.function for step in run.latest.kernel.steps] == [0, 0]
    for name, a, b in ("first", 7, 0), ("second", 0, 7):
        with pytest.raises(descant.DescantError, match=f"'{name}'.*the index 7 is outside"):
            run({"x": np.arange(5), "a": [0, a], "b": [0, b]})


def test_the_plan_holds_no_address():
    rng = np.random.default_rng(0)
    model, _ = built(lambda g, x: x @ g.weight("w", normal(rng, 16, 16)), normal(rng, 4, 16))
    first, second = (descant.compile(model, "cpu").latest.kernel.plan for _ in range(2))
    assert (first.tables == second.tables).all() and (first.calls == second.calls).all()
    assert 0 < first.tables.max() < 100


def test_the_parts_of_a_concat_share_code():
    parts = normal(np.random.default_rng(0), 30, 3, 5)
    model, inputs = built(lambda g, *xs: concat([x.exp() for x in xs], 1), *parts)
    lowered = main_function(after_passes(model.module, LowerToCpu()))
    assert len({step.function for step in emit.Emitter(lowered, TARGETS["avx2"]).steps}) <= 2
    check(partial(descant.compile, backend="cpu"), model, inputs)
