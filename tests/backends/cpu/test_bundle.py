"""Bundles against onnxruntime and the interpreter, from Python and from C."""

import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import digits
from support.bundles import bundled, emulated, needs, needs_arm, needs_cc
from support.levels import assert_same
from support.oracles import parse_onnx, run_onnxruntime
from support.random_graphs import RandomGraph
from support.random_open_graphs import RandomOpenGraph

import descant
from descant import bundle
from descant.builder import Graph

pytestmark = [needs_cc, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

ROOT = Path(__file__).parents[3]
GATHER = """(float[n, 3] x, float[n, 3] z, int64[k] i) => (y) {
    s = Add(x, z)  [pick] y = Gather(s, i) }"""
LOOP = """(float[n] x, int64 count) => (y, all) {
    y, all = Loop(count, , x) <body = b (int64 i, bool c, float[n] v) => (d, w, o) {
        d = Identity(c)  t = Tanh(v)  w = Add(t, v)  o = Neg(t) }> }"""


def images(count):
    return {"x": digits.data()[1][:count]}


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph(seed, tmp_path):
    source = RandomGraph(seed)
    run = bundled(descant.load(source.model, guess_state=False), tmp_path)
    assert_same(run(source.inputs), run_onnxruntime(source.model, source.inputs))


@pytest.mark.parametrize("seed", range(15))
def test_a_random_graph_of_open_sizes(seed, tmp_path):
    source = RandomOpenGraph(seed)
    model = descant.load(source.model)
    run, reference = bundled(model, tmp_path, 2), descant.compile(model)
    for shape in (2, 3), (1, 1), (3, 17), (0, 3), (3, 0), (9, 2):
        inputs = source.inputs(*shape)
        assert_same(run(inputs), reference(inputs), str(shape), 1e-3)


@needs_arm
@pytest.mark.parametrize("seed", range(10))
def test_a_random_graph_on_aarch64(seed, tmp_path):
    source = RandomOpenGraph(seed) if seed % 2 else RandomGraph(seed)
    inputs = source.inputs(3, 17) if seed % 2 else source.inputs
    expected = run_onnxruntime(source.model, inputs, optimize=False)
    model = descant.load(source.model, guess_state=False)
    assert_same(emulated(model, inputs, expected, tmp_path), expected, tolerance=1e-3)


@needs_arm
@pytest.mark.parametrize("source", [digits.mlp, digits.cnn])
@pytest.mark.parametrize("precision", ["int8", "uint8"])
@pytest.mark.slow
def test_a_quantized_model_gives_the_same_bits_here_and_on_aarch64(source, precision, tmp_path):
    inputs = images(37)
    model = descant.quantize(descant.load(source()), inputs, precision=precision)
    expected = descant.compile(model)(inputs)
    assert_same(bundled(model, tmp_path)(inputs), expected, tolerance=0)
    assert_same(emulated(model, inputs, expected, tmp_path), expected, tolerance=0)


@needs_arm
@pytest.mark.parametrize("activations", [None, "int8"])
@pytest.mark.parametrize("weights", ["int4", "int8"])
@pytest.mark.slow
def test_packed_weights_on_aarch64(weights, activations, tmp_path):
    model = descant.quantize(descant.load(digits.mlp()), weights=weights, activations=activations)
    expected = descant.compile(model)(images(5))
    assert_same(emulated(model, images(5), expected, tmp_path), expected, tolerance=1e-4)


@pytest.mark.parametrize(
    ("target", "processor"),
    [
        pytest.param("aarch64", "cortex-a53", marks=needs_arm),
        pytest.param("avx2", "Nehalem", marks=needs("qemu-x86_64")),
        pytest.param("avxvnni", "Haswell", marks=needs("qemu-x86_64")),
        pytest.param("avx512", "Haswell", marks=needs("qemu-x86_64")),
    ],
)
def test_a_processor_without_the_instructions_is_an_error(target, processor, tmp_path):
    if target != "aarch64" and platform.machine() != "x86_64":
        pytest.skip("it needs a C compiler for x86")
    with pytest.raises(RuntimeError, match=f"(?s)status 1: .*{target}"):
        emulated(descant.load(digits.mlp()), images(1), {}, tmp_path, target, processor)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        (LOOP, {"x": np.float32([1, -2, 3]), "count": np.array(5)}),
        ("(float[n, m] x) => (y) { y = NonZero(x) }", {"x": np.eye(3, 5, dtype="f")}),
        (
            "(float[2, 8, 1] x) => (y) { y = DFT(x) }",
            {"x": np.arange(16, dtype="f").reshape(2, 8, 1)},
        ),
        ("(float[n] x) => (y) { y = Identity(x) }", {"x": np.float32([1, 2])}),
    ],
)
def test_loops_and_ops_that_the_interpreter_helps_with_in_python(text, inputs, tmp_path):
    proto = parse_onnx(text)
    found = bundled(descant.load(proto), tmp_path)(inputs)
    assert_same(found, run_onnxruntime(proto, inputs), tolerance=1e-4)


def test_a_step_of_training_carries_its_state(tmp_path):
    step = descant.differentiate(
        descant.load(digits.mlp()), "softmax_cross_entropy", descant.SGD(0.1)
    )
    runs = bundled(step, tmp_path), descant.compile(step)
    for run in runs * 3:
        run({"x": digits.data()[0][:9], "target": digits.data()[2][:9]})
    assert_same(runs[0].state, runs[1].state, tolerance=1e-4)


def test_many_callers_share_one_bundle(tmp_path):
    model, x = descant.load(digits.cnn()), digits.data()[0]
    alone, shared = descant.compile(model, "cpu"), bundled(model, tmp_path, threads=3)
    batches = [{"x": x[n : 7 * n + 100]} for n in range(48)]
    with ThreadPoolExecutor(6) as pool:
        for batch, results in zip(batches, pool.map(shared, batches), strict=True):
            np.testing.assert_array_equal(results["y"], alone(batch)["y"])


def test_a_bad_input_is_an_error_and_the_next_call_works(tmp_path):
    run = bundled(descant.load(parse_onnx(GATHER)), tmp_path)
    inputs = {"x": np.ones((2, 3)), "z": np.ones((2, 3)), "i": [1]}
    for change, cause in [
        ({"i": [2]}, "pick.*index"),
        ({"z": np.ones((3, 3))}, "'z'"),
        ({"x": np.ones((2, 4))}, "'x'"),
        ({"x": np.ones(3)}, "'x' must have shape"),
        ({"i": [0.5]}, "'i' must hold int64"),
        ({"w": 1}, "no input 'w'"),
    ]:
        with pytest.raises(descant.DescantError, match=f"m.so: .*{cause}"):
            run(inputs | change)
        assert run(inputs)["y"].tolist() == [[2, 2, 2]]


def test_the_wrong_weights_are_an_error(tmp_path):
    def weights_with(value):
        g = Graph()
        g.output("y", g.input("x", (64,)) * g.weight("w", np.arange(64, dtype="f") + value))
        assert bundled(g.build(), tmp_path)({"x": np.ones(64)})["y"][0] == value
        return (tmp_path / "m.weights").read_bytes()

    other, right = weights_with(1), weights_with(2)
    for wrong in other, right[:-1], right + bytes(64), right[:-9] + b"\1" + right[-8:], b"":
        (tmp_path / "m.weights").write_bytes(wrong)
        with pytest.raises(descant.DescantError, match=r"m\.weights: .*weights"):
            bundle.load(tmp_path / "m.so")


def test_names_stay_text(tmp_path):
    names = ['a*/ #error "\\\n??/', "a-b", "a_b", "ü/*"]
    g = Graph()
    g.output("*/ y", sum(g.input(name, (2,)) for name in names))
    descant.save(g.build(), path := tmp_path / "3 odd-name.so", backend="cpu")
    assert bundle.load(path)(dict.fromkeys(names, (1, 2)))["*/ y"].tolist() == [4, 8]
    flags = "-std=c99 -Wall -Werror -pedantic -fsyntax-only".split()
    subprocess.run(["cc", *flags, path.with_suffix(".h")], check=True)


def test_an_op_without_a_kernel_is_refused_and_nothing_is_written(cli, tmp_path):
    onnx.save(parse_onnx("(float[n] x) => (y) { [once] y = Unique(x) }"), "m.onnx")
    result = cli("compile", "m.onnx", "--backend", "cpu", "-o", "m.so")
    assert result.exit_code == 2 and "once" in result.stderr and "no kernel" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_a_bundle_is_never_loaded_as_a_model(tmp_path):
    bundled(descant.load(digits.mlp()), tmp_path)
    with pytest.raises(descant.DescantError, match="a bundle is machine code"):
        descant.load(tmp_path / "m.so")


def test_loading_imports_only_numpy(tmp_path):
    bundled(descant.load(digits.mlp()), tmp_path)
    script = """if True:
        import sys, numpy
        before = set(sys.modules)
        import descant.bundle
        print(descant.bundle.load("m.so")({"x": numpy.ones((3, 64))})["y"].shape)
        new = {x.split(".")[0] for x in sys.modules.keys() - before}
        print(new - sys.stdlib_module_names - {"numpy"})
    """
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == "(3, 10)\n{'descant'}\n"


def test_the_example_in_c(cli, monkeypatch):
    onnx.save(digits.cnn(), "digits.onnx")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        assert cli("compile", "digits.onnx", "--backend", "cpu", "-o", "digits.o").exit_code == 0
    flags = "-Wall -Werror -I. digits.o -lm -lpthread -o classify".split()
    subprocess.run(["cc", ROOT / "examples/classify.c", *flags], check=True)
    text = "\n".join(" ".join(map(str, row)) for row in images(70)["x"])
    printed = subprocess.check_output(["./classify", "digits.weights"], input=text, text=True)
    expected = run_onnxruntime(digits.cnn(), images(70))["y"].argmax(1)
    assert [*map(int, printed.split())] == expected.tolist()
    assert subprocess.run(["./classify", "digits.onnx"], capture_output=True).returncode == 2


@pytest.mark.parametrize("centred", [0, 1])
def test_non_maximum_suppression(centred, tmp_path):
    proto = parse_onnx(f"""(float[2, n, 4] boxes, float[2, 3, n] scores, int64[1] most,
        float[1] overlap, float[1] least) => (y) {{
        y = NonMaxSuppression<center_point_box = {centred}>(
            boxes, scores, most, overlap, least) }}""")
    run, rng = bundled(descant.load(proto), tmp_path), np.random.default_rng(0)
    for count, most, least in (60, 100, 0.3), (200, 5, 0), (1, 1, 0), (9, 0, 0), (9, 4, 2):
        inputs = {
            "boxes": rng.random((2, count, 4), "f"),
            "scores": rng.permutation(6 * count).reshape(2, 3, count).astype("f") / (6 * count),
            "most": np.array([most]),
            "overlap": np.float32([0.2]),
            "least": np.float32([least]),
        }
        assert_same(run(inputs), run_onnxruntime(proto, inputs))
