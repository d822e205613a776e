"""The `cpu` back end against the interpreter, on each target."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Timer

import numpy as np
import onnx
import pytest
from support import digits, oracles
from support.cpu import built, check, normal
from support.levels import assert_same, random_inputs
from support.oracles import parse_onnx, run_onnxruntime
from support.random_graphs import RandomGraph

import descant
from descant.builder import Graph, concat
from descant.dialects import graph
from descant.passes import check_pass

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph(cpu, seed):
    source = RandomGraph(seed)
    expected = oracles.run_onnxruntime(source.model, source.inputs)
    assert_same(cpu(descant.load(source.model, guess_state=False))(source.inputs), expected)


def random_layers(rng, g, x):
    """A chain of layers on `[batch, channels, height, width]`, with odd and empty sizes."""

    def operand(*shape):
        array = normal(rng, *shape) / max(np.prod(shape[1:]), 1) ** 0.5
        return (g.weight if rng.random() < 0.7 else g.param)(f"w{rng.random()}", np.float32(array))

    kept = [x]
    for _ in range(rng.integers(2, 6)):
        _, channels, height, width = x.shape
        count, stride = int(rng.choice([1, 3, 8, 17, 35, 70])), int(rng.integers(1, 3))
        match rng.integers(11):
            case 0 | 1 if channels and height and width:
                groups = int(rng.choice([n for n in (1, 1, 2, channels) if channels % n == 0]))
                kernel = rng.integers(1, 4, 2).tolist()
                x = x.conv(
                    operand(count * groups, channels // groups, *kernel), stride, 1, 1, groups
                )
            case 2:
                x = x @ operand(count, width).transpose() + operand(count)
            case 3:
                x = (x @ x.move_axis(2, 3) / 8).softmax()
            case 4:
                x = (x + operand(channels, 1, 1)).relu()
            case 5 if height and width:
                x = x.max_pool(2, stride, 1)
            case 6 if width > 4:
                x = x.standardize(int(rng.integers(2, 4)), 0.1).tanh()
            case 7:
                x = x.transpose([0, *rng.permutation([1, 2, 3]).tolist()])
            case 8:
                x = concat([x, x.sigmoid()[:, ::-1]], int(rng.integers(1, 4)))
            case 9:
                x = x.reshape([x.shape[0], height, width, channels])[..., ::stride]
            case _:
                x = x.erf() - x.sum(int(rng.integers(4)), keepdims=True) / 16
        x = x + kept[-2] if len(kept) > 1 and kept[-2].shape == x.shape else x
        kept.append(x)
    return [x, kept[rng.integers(len(kept))]]


@pytest.mark.parametrize("seed", range(50))
def test_random_layers_of_odd_and_empty_shapes(cpu, seed):
    rng = np.random.default_rng(seed)
    shape = [int(rng.choice(sizes)) for sizes in ([1, 1, 2], [1, 3, 4, 18], [1, 5, 9], [2, 7, 33])]
    shape[seed % 4] *= seed % 7 != 0
    check(cpu, *built(lambda g, x: random_layers(rng, g, x), normal(rng, *shape)), 2e-4)


@pytest.mark.parametrize("width", [12, 15])
def test_a_wide_convolution_by_either_method(cpu, width):
    rng = np.random.default_rng(0)
    filters = normal(rng, 33, 35, 3, 3) / 18
    model, inputs = built(
        lambda g, x: x.conv(g.weight("k", filters), 1, 1), normal(rng, 2, 35, 7, width)
    )
    for optimize in (0, 1):
        check(cpu, model, inputs, 2e-5, optimize=optimize)


@pytest.mark.parametrize("cpu", ["avx512", "avxvnni", "avx2", "portable"], indirect=True)
@pytest.mark.parametrize("precision", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("source", [digits.mlp, lambda: digits.mlp("Tanh"), digits.cnn])
@pytest.mark.slow
def test_a_quantized_model_gives_the_same_bits(cpu, source, precision):
    inputs = {"x": digits.data()[1][:37]}
    check(cpu, descant.quantize(descant.load(source()), inputs, precision=precision), inputs, 0)


@pytest.mark.parametrize("cpu", ["avx512", "avxvnni", "avx2", "portable"], indirect=True)
@pytest.mark.parametrize("depth", [1, 6, 67])
def test_integer_products_at_the_ends_of_their_range(cpu, depth):
    rng = np.random.default_rng(depth)
    x, w = (
        rng.choice([0, 1, 255], (13, depth)).astype("u1"),
        rng.choice([-128, 127], (depth, 37)).astype("i1"),
    )

    def products(g, x, other):
        wide = x.cast(np.int32) - 3
        return [
            wide @ y.cast(np.int32) for y in (g.weight("w", w), other, g.weight("v", w.view("u1")))
        ]

    check(cpu, *built(products, x, w), 0)


def bags(table, dtype=np.int64):
    indices, lengths = np.array([0, 5, -1, 2, 2, 4, 1], dtype), np.int32([3, 0, 1, 2])
    weights = np.linspace(-1, 2, 7, dtype=np.float32)

    def sums(g, indices, lengths, weights):
        rows = g.weight("table", table)
        return [rows.sparse_lengths_sum(indices, lengths, each) for each in (weights, 1)]

    return built(sums, indices, lengths, weights)


@pytest.mark.parametrize("columns", [2, 64, 150])
@pytest.mark.parametrize("tables", [None, "ui8fused", "ui8fusedfp16", "ui4fused", "ui4fusedfp16"])
@pytest.mark.slow
def test_sparse_lengths_sums(cpu, tables, columns):
    model, inputs = bags(normal(np.random.default_rng(0), 6, columns), np.int32)
    model = model if tables is None else descant.quantize(model, inputs, tables=tables)
    check(cpu, model, inputs)
    check(cpu, descant.to_fp16(model), inputs, 1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x0": [0, 0, 6, 0, 0, 0, 0]}, "the index 6 is outside an axis of size 6"),
        ({"x0": [0, -7, 0, 0, 0, 0, 0]}, "the index -7 is outside"),
        ({"x0": [2**62] * 7}, "is outside"),
        ({"x1": [3, -1, 1, 2]}, "the length -1 is negative"),
        ({"x1": [3, 2**31 - 1, 1, 2]}, "add up to more than the 7 indices"),
    ],
)
def test_a_bad_bag_is_an_error(cpu, change, cause):
    model, inputs = bags(np.ones((6, 8), np.float32))
    run = cpu(model)
    with pytest.raises(descant.DescantError, match=cause):
        run(inputs | change)
    assert run(inputs)["y1"][:, 0].tolist() == [3, 0, 1, 2]


@pytest.mark.parametrize("bad", [4, -5, 2**40, -(2**63)])
@pytest.mark.parametrize(
    "function",
    [
        lambda g, x, i: x.gather(i, 0),
        lambda g, x, i: x.gather(i, 1).exp().sum(1),
        lambda g, x, i: x.scatter(i, x.like(np.ones((19, 4))), "sum"),
        lambda g, x, i: x[:0].gather(i),
    ],
)
def test_an_index_out_of_range_is_an_error(cpu, function, bad):
    model, inputs = built(function, np.ones((4, 4), np.float32), np.int64([1] * 17 + [bad, 0]))
    with pytest.raises(descant.DescantError, match=r"test_cpu\.py:\d+: the index -?\d+ is outside"):
        cpu(model, threads=2)(inputs)


def test_nan_is_not_quantized(cpu):
    x = digits.data()[1][:3].copy()
    run = cpu(descant.quantize(descant.load(digits.mlp()), {"x": x}))
    x[2, 63] = np.nan
    with pytest.raises(descant.DescantError, match="NaN has no quantized value"):
        run({"x": x})


def test_inputs_may_lie_anywhere_and_results_are_the_callers():
    x = normal(np.random.default_rng(0), 5, 9)
    model, _ = built(lambda g, x: [y := x @ x.transpose(), y, x, g.weight("w", [1.0])], x)
    run, expected = descant.compile(model, "cpu"), descant.compile(model)({"x0": x})
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(5, 9)
    for given in (unaligned, np.asfortranarray(x), x.repeat(2, 1)[:, ::2], x.astype(">f4"), x, x):
        assert_same(results := run({"x0": given}), expected)
        for number, array in enumerate(results.values()):
            array[...] = number
        assert [array.max() for array in results.values()] == [0, 1, 2, 3]


def test_many_callers_share_one_executable_and_its_threads():
    x = digits.data()[0]
    model = descant.load(digits.cnn(), {"x": (400, 64)})
    alone, shared = descant.compile(model, "cpu"), descant.compile(model, "cpu", threads=3)
    batches = [{"x": x[n : n + 400]} for n in range(64)]
    with ThreadPoolExecutor(6) as pool:
        for batch, results in zip(batches, pool.map(shared, batches), strict=True):
            np.testing.assert_array_equal(results["y"], alone(batch)["y"])


def test_training_steps(cpu):
    step = descant.differentiate(
        descant.load(digits.cnn()), "softmax_cross_entropy", descant.SGD(0.002, 0.9)
    )
    runs = cpu(step), descant.compile(step)
    for run in runs * 3:
        run({"x": digits.data()[0][:9], "target": digits.data()[2][:9]})
    assert_same(runs[0].state, runs[1].state, tolerance=1e-4)


def test_a_fallback_is_named():
    text = "(float[1, 8, 1] x) => (y) { e = Exp(x)  [spectrum] y = DFT(e) }"
    model = descant.load(oracles.parse_onnx(text))
    with pytest.warns(descant.DescantWarning, match=r"interpreter runs node 'spectrum' \(DFT\)"):
        run = descant.compile(model, "cpu")
    assert "'spectrum'" in run.summary
    assert_same(run(inputs := random_inputs(model)), descant.compile(model)(inputs))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i4", "i8", "u8"])
def test_top_k(cpu, dtype):
    """Against Python's stable sort, on rows with ties, and for floats with NaN and both zeros."""
    rng = np.random.default_rng(0)
    cases = [(1, 1, True), (7, 3, False), (40, 40, True), (300, 9, True), (300, 70, False)]
    rows = [rng.integers(-20, 20, (3, size)).astype(dtype) for size, _, _ in cases]
    for x in rows if dtype[0] == "f" else ():
        x[1] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1], x.shape[1])
        x[2].sort()

    def best(g, *xs):
        pairs = (x.apply_all(graph.TopKOp, *case[1:]) for x, case in zip(xs, cases, strict=True))
        return [y for pair in pairs for y in pair]

    model, inputs = built(best, *rows)
    run = cpu(model)
    assert "interpreter" not in run.summary
    for found in (run(inputs), descant.compile(model)(inputs)):
        for n, (x, (size, k, largest)) in enumerate(zip(rows, cases, strict=True)):
            keys = [[(y != y, 0 if y != y else y) for y in row] for row in x.tolist()]
            order = [sorted(range(size), key=row.__getitem__, reverse=largest)[:k] for row in keys]
            assert found[f"y{2 * n + 1}"].tolist() == order
            np.testing.assert_array_equal(
                found[f"y{2 * n}"], np.take_along_axis(x, np.array(order), -1)
            )


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_bench(cli, backend):
    onnx.save(digits.cnn(), "m.onnx")
    result = cli(
        *"bench m.onnx --shape x=4x64 --seconds 0.01 --layers 30".split(),
        "--trace=t.json",
        f"--backend={backend}",
    )
    assert (result.exit_code, result.stderr) == (0, "")
    assert "times as fast" in result.stdout and re.search(r"ms .*%  conv2 ", result.stdout)
    spans = [event for event in json.loads(Path("t.json").read_text()) if event["ph"] == "X"]
    assert {"conv1", "conv2", "fc"} <= {event["name"] for event in spans}


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_a_float_that_does_not_fit_four_bits_wraps(backend):
    model = oracles.parse_onnx("(float[5] x) => (int4[5] y) { y = Cast<to = 22>(x) }", 21)
    result = descant.compile(descant.load(model), backend)({"x": [-9, -8.5, 7.9, 8, 19]})
    assert result["y"].astype(int).tolist() == [7, -8, 7, -8, 3]


@pytest.mark.parametrize("seed", range(24))
def test_a_transposed_convolution_multiplies_no_inserted_zero(seed):
    rng = np.random.default_rng(seed)
    rank, groups = rng.integers(1, 3, 2)
    strides, kernel = rng.integers(2, 5, rank), rng.integers(1, 9, rank)
    pads, extra = rng.integers(0, np.tile(kernel, 2)), rng.integers(0, strides)
    shape = [2, 4, *rng.integers(5, 9, rank).tolist()]
    declared = ", ".join(map(str, shape if seed % 2 else [2, 4, *"hw"[:rank]]))
    proto = parse_onnx(f"""(float[{declared}] x) => (float[] y) {{
        y = ConvTranspose<strides = {strides.tolist()}, pads = {pads.tolist()},
            output_padding = {extra.tolist()}, group = {groups}>(x, w)
    }}""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(normal(rng, 4, 3, *kernel), "w"))
    inputs, model = {"x": normal(rng, *shape)}, descant.load(proto).general()
    phased = check_pass("cpu-polyphase", model, inputs=inputs, trials=1)
    assert not re.search(r"between = array<i64: [0, ]*[1-9]", str(phased))
    assert_same(descant.compile(model, "cpu")(inputs), run_onnxruntime(proto, inputs), "", 1e-4)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_loop_that_never_ends(threads):
    text = """(float[4] x, bool go) => (y) {
        y = Loop(, go, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
            d = Identity(c)  w = Tanh(v) }> }"""
    run = descant.compile(descant.load(parse_onnx(text)), "cpu", threads)
    with pytest.raises(KeyboardInterrupt):
        Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        run({"x": np.ones(4), "go": True})
    assert run({"x": np.ones(4), "go": False})["y"].tolist() == [1] * 4


@pytest.mark.parametrize("seed", range(8))
def test_windows_over_channels(cpu, seed):
    rng = np.random.default_rng(seed)
    channels, size, stride = (int(rng.choice(x)) for x in ([16, 37, 96], [2, 3, 5, 7], [1, 2]))
    g, shape = Graph(), (1 + seed % 2, 3, 6, int(rng.integers(6, 30)))
    x = g.input("x", shape).conv(g.weight("first", normal(rng, channels, 3, 1, 1))).relu()
    x = x.conv(g.weight("w", normal(rng, channels, 1, size, size)), stride, size // 2, 1, channels)
    x = (x + g.weight("b", normal(rng, channels, 1, 1))).max_pool(3, 1, 1)
    g.output("y", x.conv(g.weight("last", normal(rng, 5, channels, 1, 1) / 64)))
    model, inputs = g.build(), {"x": normal(rng, *shape)}
    check(cpu, model, inputs, 1e-4, threads=2)
    check(cpu, descant.quantize(model, inputs), inputs, 0)


def test_padding_of_open_size_is_filled_anew_in_each_call(cpu):
    proto = parse_onnx(
        """(float[n, h, w] x) => (y) <int64[6] pads = {0, 1, 2, 0, 3, 0}, float fill = {7}> {
            p = Pad(x, pads, fill)  y = Neg(p) }"""
    )
    run, rng = cpu(descant.load(proto)), np.random.default_rng(0)
    for shape in (2, 9, 40), (1, 1, 1), (3, 0, 2), (2, 5, 0), (0, 3, 3), (2, 4, 19):
        x = normal(rng, *shape)
        expected = -np.pad(x, [(0, 0), (1, 3), (2, 0)], constant_values=7)
        np.testing.assert_array_equal(run({"x": x})["y"], expected)


@pytest.mark.parametrize("shape", [(1, 64, 15, 18), (3, 70, 9, 8)])
def test_a_convolution_that_is_transformed_along_both_axes(cpu, shape):
    rng = np.random.default_rng(0)
    filters = normal(rng, 67, shape[1], 3, 3) / 24
    model, inputs = built(lambda g, x: x.conv(g.weight("w", filters), pads=1), normal(rng, *shape))
    check(cpu, model, inputs, tolerance=3e-5)
