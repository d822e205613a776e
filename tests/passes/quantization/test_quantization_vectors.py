"""Expected values from Glow's unit tests, and others worked out from its rules."""

from fractions import Fraction

import numpy as np
import pytest

import descant
from descant.builder import Graph
from descant.dialects import quant
from descant.ir.quantized import FUSED_KINDS, Uniform
from descant.passes.quantization import calibration
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.settings import Settings, choose

COLUMNS = [
    ("int8", "asymmetric"),
    ("int8", "symmetric"),
    ("int8", "symmetric_with_uint8"),
    ("int8", "symmetric_with_power2_scale"),
    ("int16", "asymmetric"),
    ("int16", "symmetric"),
]
SCALES = {
    (0, 6): [6 / 255, 6 / 127, 6 / 255, 2**-4, 6 / 65535, 6 / 32767],
    (-3, 3): [6 / 255, 3 / 127, 3 / 127, 2**-5, 6 / 65535, 3 / 32767],
    (-2, 5): [7 / 255, 5 / 127, 5 / 127, 2**-4, 7 / 65535, 5 / 32767],
    (2, 5): [5 / 255, 5 / 127, 5 / 255, 2**-4, 5 / 65535, 5 / 32767],
    (-8, -2): [8 / 255, 8 / 128, 8 / 128, 2**-4, 8 / 65535, 8 / 32768],
    (0, 0): [0.1, 0.1, 0.1, 2**-3, 0.1, 0.1],
}
ZERO_POINTS = {
    (0, 6): [-128, 0, -128, 0, -32768, 0],
    (-2, 5): [-55, 0, 0, 0, -14044, 0],
    (2, 5): [-128, 0, -128, 0, -32768, 0],
    (-8, -2): [127, 0, 0, 0, 32767, 0],
}


def histogram(low, high, counts):
    return Histogram(low, high, np.array(counts, float))


@pytest.mark.parametrize("kept", SCALES)
def test_schemas(kept):
    chosen = [choose(kept, np.dtype(storage), schema) for storage, schema in COLUMNS]
    assert [each.scales[0] for each in chosen] == np.float32(SCALES[kept]).tolist()
    assert [each.zero_points[0] for each in chosen] == ZERO_POINTS.get(kept, [0] * 6)


def test_odd_ranges():
    assert choose((-np.inf, 1), np.dtype("int8"), "symmetric").zero_points == (0,)
    assert choose((-3, 3), np.dtype("uint8"), "asymmetric").zero_points == (128,)
    assert choose((0, 1e-7), np.dtype("int8"), "asymmetric").zero_points == (-128,)


@pytest.mark.parametrize("storage", ["int8", "int16", "int32"])
@pytest.mark.parametrize("schema", ["asymmetric", "symmetric", "symmetric_with_uint8"])
@pytest.mark.parametrize("number", [0, 1.3, -1.3])
def test_a_scalar_comes_back(storage, schema, number):
    x = np.array(number, np.float32)
    uniform = choose((float(x), float(x)), np.dtype(storage), schema)
    assert abs(uniform.dequantize(uniform.quantize(x)) - x) < 1e-10


def test_ties_round_as_in_onnx():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 200])
    assert Uniform.of("int8", 1, 1).quantize(x).tolist() == [1, 3, 3, 1, -1, 127]


def test_histograms():
    first = Histogram.of(np.float32([0, 1, 2, 3, 4]), 4)
    assert first.counts.tolist() == [1, 1, 1, 2]
    assert first.extended(np.float32([8])).counts.tolist() == [2, 3, 0, 1]
    assert histogram(0, 1, [1, 2, 3, 4]).rebinned(-1, 1).counts.tolist() == [0, 0, 3, 7]
    assert histogram(-1, 1, [2, 4, 6, 8]).rebinned(0, 1).counts.tolist() == [3, 3, 4, 4]
    cases = [(-10, 10, [64, 64]), (-10, 10, [0, 64]), (0, 10, [64, 0])]
    assert [histogram(*case).mean() for case in cases] == [0, 5, 2.5]
    assert histogram(0, 1, [2**24]).extended(np.float32([1])).counts.tolist() == [2**24 + 1]


def test_kl():
    for counts in [], [0] * 1000:
        assert calibration.by_divergence(histogram(0, 1, counts), 255, False) == (0, 1)
    far_from_zero = histogram(0, 512, [0] * 300 + ([100, 200, 300] * 71)[:212])
    uniform = Settings(calibration="kl").for_activation(far_from_zero)
    assert uniform.dequantize(np.int8(127)) > 500
    with pytest.raises(descant.DescantError, match="needs 255 bins, and the profile has 10"):
        Settings(calibration="kl").for_activation(histogram(0, 1, [5] * 10))


@pytest.mark.parametrize("schema", ["asymmetric", "symmetric"])
@pytest.mark.parametrize("method", ["kl", "percentile", "mse"])
def test_calibration_clips_outliers_and_keeps_both_sides(method, schema):
    values = np.random.default_rng(0).normal(size=2_000_000).astype(np.float32)
    values[:2] = -40, 40
    seen = Histogram.of(values)
    uniform = Settings(schema=schema, calibration=method).for_activation(seen)
    low, high = uniform.dequantize(np.int8([-128, 127]))
    assert -25 < low < -3 and 3 < high < 25
    if method != "percentile":
        wide = Settings("int16", schema, method).for_activation(seen)
        assert wide.dequantize(np.int16(32767)) > 39


def rescaled(stored, source, target):
    g = Graph()
    x = g.input("x", stored.shape, stored.dtype).apply(quant.StorageCastOp, source)
    g.output("y", x.apply(quant.RescaleOp, target).apply(quant.StorageCastOp))
    return descant.compile(g.build())({"x": stored})["y"]


@pytest.mark.parametrize("factor", [1.596e-7, 0.000721, 0.0931, 0.712, 1.13, 0.25, 2, 0.5, 3e9])
@pytest.mark.parametrize("storage", ["int8", "uint8", "int16", "int32"])
def test_rescale_rounds_the_exact_product_to_even(factor, storage):
    steps = np.rint(np.arange(-128, 127) / factor)
    stored = np.int32([*steps, *range(-9, 9), -(2**31), 2**31 - 1])
    source, target = Uniform.of("int32", factor), Uniform.of(storage, 1, 3)
    exact = [round(Fraction(source.scales[0]) * int(each)) + 3 for each in stored]
    expected = [min(max(each, target.lowest), target.highest) for each in exact]
    assert rescaled(stored, source, target).tolist() == expected


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("ui8fused", "00 55 95 ff c1 c0 40 3c 00 00 80 bf"),
        ("ui8fusedfp16", "00 55 95 ff 06 22 00 bc"),
        ("ui4fused", "50 f9 cd cc 4c 3e 00 00 80 bf"),
        ("ui4fusedfp16", "50 f9 66 32 00 bc"),
    ],
)
def test_fused_rows(kind, row):
    assert FUSED_KINDS[kind].encode(np.float32([[-1, 0, 0.75, 2]])).tobytes().hex(" ") == row


def sums(table, indices, lengths, weights=1):
    g = Graph()
    lists = g.input("i", [len(indices)], np.int64), g.input("n", [len(lengths)], np.int32)
    table = g.weight("table", np.float32(table))
    g.output("y", table.sparse_lengths_sum(*lists, table.like(weights)))
    return g.build(), {"i": np.int64(indices), "n": np.int32(lengths)}


@pytest.mark.parametrize("kind", [None, *FUSED_KINDS])
def test_sparse_lengths_sum(kind):
    table = [[1, 1.2], [2.3, 3.4], [4.5, 5.7]]
    model, inputs = sums(table, [2, 0, 1, 2, 0, 0, 0, 0, 99], [2, 0, 2, 1, 3])
    model = descant.quantize(model, inputs, tables=kind) if kind else model
    assert ("fused_rows" in str(model)) == bool(kind)
    expected = [[5.5, 6.9], [0, 0], [6.8, 9.1], [1, 1.2], [3, 3.6]]
    for each in model, model.lower("dataflow"), descant.to_fp16(model, fp16_tables=True):
        np.testing.assert_allclose(descant.compile(each)(inputs)["y"], expected, atol=0.01)


def test_weighted_sum_and_bad_lengths():
    weights = [3, 1, 0, 0, 0, 0, 2, -0.5]
    model, inputs = sums([2, -0.5, 13], [1, 0, 2, 0, 1, 2, 2, 0], [3, 0, 3, 2], weights)
    run = descant.compile(model)
    assert run(inputs)["y"].tolist() == [0.5, 0, 0, 25]
    for lengths in [3, 0, 3, 3], [3, -1, 3, 2]:
        with pytest.raises(descant.DescantError, match="outside"):
            run(inputs | {"n": lengths})


@pytest.mark.parametrize("shift", [0, 3, -3, 7, -7])
def test_four_bit_round_trip(shift):
    table = np.add.outer(range(2), range(6)) + shift
    model, inputs = sums(table, [0, 1], [1, 1])
    small = descant.quantize(model, inputs, tables="ui4fusedfp16")
    np.testing.assert_allclose(descant.compile(small)(inputs)["y"], table, atol=0.02)


def test_fp16_sums_lose_what_float32_sums_keep():
    model, inputs = sums([[1, 1]], [0] * 3000, [3000])
    small = descant.quantize(model, inputs, tables="ui8fusedfp16")
    for narrow, total in (True, 2048), (False, 3000):
        assert descant.compile(descant.to_fp16(small, fp16_sums=narrow))(inputs)["y"][0, 0] == total
