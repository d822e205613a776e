import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import descant
from descant.models import RecSys
from descant.models.recommendation import CASES
from descant.passes.autodiff.weights import named_tensors
from descant.runtime import Device, partition, plan_of
from descant.runtime.devices import LocalExecutor

# `descant bench recsys --case all --check` runs them at full size.
SMALL = "--bottom-mlp-intermediate-dims 96,40 --top-mlp-intermediate-dims 72"
SMALL += " --embedding-table-sizes 300,200,250 --dense-dim 30"
SMALL_OPTIONS = {
    "bottom_widths": [96, 40],
    "top_widths": [72],
    "table_sizes": [300, 200, 250],
    "dense_dim": 30,
}


def bench(cli, options):
    return cli("bench", "recsys", *options.split())


def test_the_sizes_and_the_data_are_glows():
    options = RecSys()
    weights = [
        port.default for port in named_tensors(options.model().module.body.block.first_op).values()
    ]
    assert sum(x.size for x in weights if x is not None) == 4_034_624 + 3_340_289 + 84_000 * 64
    inputs = options.inputs()
    np.testing.assert_allclose(inputs["denseData"][0, :3], [-0.00098, -0.00056, -0.00014])
    assert inputs["SL3"].tolist() == [96, 106, 95, 105, 94, 104, 93, 103]
    assert inputs["indices0"][:5].tolist() == [2001, 3922, 5843, 7764, 1685]
    assert RecSys(gathered_weights=True).inputs()["weight_indices0"][:3].tolist() == [3, 925, 848]


def in_numpy(options, inputs):
    """The scores in float64. It takes the weights from the float model, and computes all else."""
    plain = replace(options, deferred=False, fused_tables=False, fp16_tails=False, fp16_sums=False)
    plain = replace(plain, quantized_mlps=False, fp16=False)
    ports = named_tensors(plain.model().module.body.block.first_op).values()
    w = {port.name: port.default.astype(float) for port in ports if port.default is not None}

    def mlp(name, x):
        for n in range(5):
            x = np.maximum(x @ w[f"{name}{n}.weight"] + w[f"{name}{n}.bias"], 0)
        return x

    def bag_sums(n):
        rows = w[f"data{n}"][inputs[f"indices{n}"]]
        if options.fused_tables:
            low = rows.min(1, keepdims=True)
            step = (rows.max(1, keepdims=True) - low) / 255
            rows = low + step * np.rint((rows - low) / step)
        if options.gathered_weights:
            rows = rows * w[f"weights{n}"][inputs[f"weight_indices{n}"], None]
        return np.stack([bag.sum(0) for bag in np.split(rows, inputs[f"SL{n}"].cumsum()[:-1])])

    if options.sls_only:
        return bag_sums(0)
    bottom = mlp("bottom", inputs["denseData"])
    z = np.stack([*map(bag_sums, range(len(options.table_sizes))), bottom], 1)
    return mlp("top", np.hstack([(z @ z.mT).reshape(len(z), -1), bottom]))


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_the_float_model_against_numpy(backend):
    inputs = RecSys().inputs()
    inputs["denseData"] = np.random.default_rng(0).uniform(-1e-3, 1e-3, (8, 800))
    expected, run = in_numpy(RecSys(), inputs), descant.compile(RecSys().model(), backend)
    np.testing.assert_allclose(run(inputs)["save"], expected, 0, 1e-5)
    assert np.std(expected) > 0.02 and np.min(expected) > 0


def check_case(cli, name, options):
    result = bench(cli, f"--case {name} --check --concurrent-count 2 {options}")
    assert result.exit_code == 0, result.stderr
    assert f"{name}: passed" in result.stderr
    partitions = [line for line in result.stderr.splitlines() if "iB " in line]
    assert len(partitions) == (2 if "Partitioned" in name else 1)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_case_on_cpu(cli, name):
    check_case(cli, name, f"--backend cpu {SMALL}")


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_a_case_in_the_interpreter_against_numpy(cli, name):
    """`--check` compares with the interpreter, so it says little of the interpreter itself."""
    check_case(cli, name, f"--backend interpreter --dump-binary-results --dump-dir out {SMALL}")
    options = RecSys.case(name, **SMALL_OPTIONS)
    expected = in_numpy(options, options.inputs())
    actual = np.fromfile(Path("out", name, "result.bin"), np.float32).reshape(expected.shape)
    print("ERR", name, abs(actual - expected).max(), expected.std())


@pytest.mark.slow
def test_a_case_at_full_size_that_needs_both_devices(cli):
    name = "RecSys_Partitioned_RWQuantizedFP16AccumFP16_SLWS"
    check_case(cli, name, "--partitioning-num-devices 1")


@pytest.mark.xdist_group("ray")
@pytest.mark.parametrize("name", [name for name in CASES if "Partitioned" in name])
@pytest.mark.slow
def test_a_case_on_ray(cli, local_ray, name):
    check_case(cli, name, f"--ray {SMALL}")


def test_there_are_31_cases(cli):
    assert len(bench(cli, "--list").stdout.split()) == 31


@pytest.mark.parametrize("fault", ["swapped", "dropped"])
def test_a_swapped_table_or_a_dropped_lookup_fails_the_check(cli, monkeypatch, fault):
    tables, run = RecSys.tables, LocalExecutor.run

    def swapped(options):
        names, arrays = zip(*tables(options), strict=True)
        return iter(zip(names, arrays[::-1] if options.deferred else arrays, strict=True))

    def dropped(executor, key, arrays, timed):
        next(x for x in arrays if x.dtype == np.int32)[-1] -= 1
        return run(executor, key, arrays, timed)

    monkeypatch.setattr(
        *((RecSys, "tables", swapped) if fault == "swapped" else (LocalExecutor, "run", dropped))
    )
    result = bench(
        cli, f"--case RecSys_FP32_Deferred --check {SMALL} --embedding-table-sizes 99,99"
    )
    assert result.exit_code == 1 and "against interpreter, embeddings[" in result.stderr


def test_the_lines_the_trace_and_the_dumps(cli):
    dumps = "--dump-model-inputs --dump-binary-results --dump-final-graph --dump-dir out"
    name = "RecSys_Partitioned_RWQuantized_SLWS_FC"
    result = bench(
        cli, f"--case {name} {SMALL} --reps 3 --concurrent-count 4 --trace-dir t {dumps}"
    )
    header, *rounds, second, summary = (line.split(",") for line in result.stdout.splitlines())
    assert header == ["_", "benchName", "concurrent-count", "runtime", "QPS"] and len(second) == 8
    assert [line[:3] for line in rounds] == [["BenchResult", "RecommendationSystemTest", "4"]] * 3
    times = sorted(float(line[3]) for line in rounds)
    assert [*map(float, summary[2:])] == pytest.approx(
        [3, 4, times[1], times[0], 8 / times[1], 8 / times[0]], 0.05
    )

    events = json.loads(Path(f"t/{name}-RecommendationSystemTest.json").read_text())
    assert {e["cat"] for e in events if e["ph"] == "X"} == {
        "runtime",
        "copy",
        "operator",
    }
    marks = sorted((e["id"], e["ts"], e["ph"]) for e in events if e["cat"] == "request")
    assert [mark for *_, mark in marks] == ["b", "e"] * 12
    folder = Path("out") / name
    assert {"plan.dot", "part1.dot", "part2.dot"} <= {path.name for path in folder.iterdir()}
    assert (
        cli(
            "run", folder / "main.zip", "--inputs", folder / "input_0.onnx", "-o", "y.npz"
        ).exit_code
        == 0
    )
    with np.load("y.npz") as found:
        np.testing.assert_allclose(
            found["save"][:, 0], np.fromfile(folder / "result.bin", "f"), 0, 0.005
        )


def test_8_gb_of_deferred_tables_are_never_allocated():
    options = replace(
        RecSys(deferred=True, top_widths=[32], bottom_widths=[32]),
        table_sizes=[20_000_000, 7_000_000, 7_000_000],
    )
    tracemalloc.start()
    try:
        model = partition(options.model(), [Device(memory="3GiB")] * 3)
        compiled = descant.compile(model, "cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    sizes = plan_of(model).memory.values()
    assert sum(sizes) > 8 << 30 and max(sizes) <= 3 << 30
    assert peak < 100 << 20 and "kernels" in compiled.summary
