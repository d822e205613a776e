"""One schedule for many samples: against the interpreter, numpy and a recorded run."""

import json
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import learning

import descant
import descant.dsl as pm
from descant import DescantError, DescantWarning, models

SMALL = {"num_pes": 16, "pes_per_pu": 4}


def random_program(seed, size=3):
    """Two states that read each other, and an output. The weights are clipped, and stay small."""
    rng = random.Random(seed)
    with pm.Node(name="g") as graph:
        x, y, i = pm.input("x", shape=size), pm.input("y"), pm.index(0, size - 1)
        v, w = pm.state("v", shape=size), pm.state("w", shape=size)

        def formula(depth):
            if not depth:
                return rng.choice([x, v, w])[i]
            a, b = formula(depth - 1), formula(rng.randrange(depth))
            return rng.choice(
                [
                    lambda: a + b,
                    lambda: a - b * y,
                    lambda: pm.clip(-90, 90, a) * pm.clip(-9, 9, b),
                    lambda: pm.where(a > b, a, b - 3),
                    lambda: pm.clip(-200, 200, a) // rng.choice([2, 3, 8]),
                    lambda: a + pm.sum([i], b),
                ]
            )()

        new_v, new_w, out = (pm.clip(-50, 50, formula(2)) for _ in range(3))
        pm.output("out", shape=size)[i] = out + y
        v[i], w[i] = new_v, new_w
    return descant.load(graph)


def interpreted(model, samples, state, epochs):
    run, outputs = descant.compile(model), []
    for number in [*range(len(samples["x"]))] * epochs:
        state = run(state | {name: x[number] for name, x in samples.items()})
        outputs.append(state.pop("out"))
    return {**state, "out": np.array(outputs)}


@pytest.mark.parametrize("seed", range(12))
def test_a_random_stateful_program_gives_the_interpreters_bits(seed):
    model, rng = random_program(seed), np.random.default_rng(seed)
    samples = {"x": rng.integers(-20, 20, (9, 3)), "y": rng.integers(-3, 4, 9)}
    settings = {name: rng.integers(-9, 9, 3) for name in "vw"}
    program = descant.schedule(model, config=SMALL if seed % 2 else None)
    done = descant.simulate(program, samples | settings, epochs=2)
    np.testing.assert_equal(dict(done.results), interpreted(model, samples, settings, 2))
    assert (done.samples, done.overflows) == (18, ())


def linear_data(count=6, size=4):
    rng = np.random.default_rng(0)
    return {"x": rng.integers(-1, 2, (count, size)), "y": rng.integers(-3, 4, count)}


def linear_in_numpy(data, w, epochs):
    for x, y in [*zip(data["x"], data["y"], strict=True)] * epochs:
        w = w - (w @ x - y) * x
    return w


def test_the_command_carries_the_state_and_reports_the_cycles(cli):
    Path("m.py").write_text("from descant.models import *\ngraph = linear(4)")
    data = linear_data()
    np.savez("data.npz", **data, w=[1, 0, 2, 0])
    assert cli(*"schedule m.py -o p".split()).exit_code == 0
    result = cli(*"simulate p --inputs data.npz --epochs 2 -o out.npz --report r.json".split())
    assert result.exit_code == 0 and "12 samples" in result.stdout
    with np.load("out.npz") as found:
        assert found["w"].tolist() == linear_in_numpy(data, np.array([1, 0, 2, 0]), 2).tolist()
    report = json.loads(Path("r.json").read_text())
    samples = report["cycles"] - report["load_cycles"] - report["write_back_cycles"]
    assert report["write_back_cycles"] > 0 and report["overflows"] == []
    assert samples / 12 == pytest.approx(report["cycles_per_sample"], abs=3)


def test_a_streams_cycles_follow_the_arbiters_phase():
    program = descant.schedule(descant.load(models.linear(40)))
    phase, total = program.run.phase, 0
    for _ in range(5):
        total += program.simulator.run((phase + total) % 8).cycles + 3
    done = descant.simulate(program, {"x": np.zeros((5, 40)), "y": np.zeros(5), "w": np.zeros(40)})
    assert done.cycles == done.load_cycles + total - 3 + done.write_back_cycles


def test_the_hardware_files_hold_the_data_set(cli):
    Path("m.py").write_text("from descant.models import *\ngraph = linear(4)")
    np.savez("data.npz", **linear_data(), w=np.zeros(4))
    assert cli(*"schedule m.py --inputs data.npz -o p".split()).exit_code == 0
    assert "Samples: 6" in Path("p/summary.txt").read_text()
    written_back = {int(x) for x in Path("p/m_output_weights.txt").read_text().split()}
    assert {*linear_in_numpy(linear_data(), np.zeros(4, int), 1).tolist()} <= written_back


def test_a_quantized_network_streams_for_inference():
    rng = np.random.default_rng(0)
    weights = {"w": rng.normal(size=(5, 4)), "v": rng.normal(size=(4, 2))}
    proto = learning.forward(5, 2, "z = MatMul(x, w)  h = Relu(z)  y = MatMul(h, v)", **weights)
    x = rng.normal(size=(20, 5)).astype(np.float32)
    model = descant.quantize(descant.load(proto), [{"x": each[None]} for each in x])
    found = descant.simulate(descant.schedule(model), {"x": x}).results["y"]
    run = descant.compile(model, "tabla")
    np.testing.assert_array_equal(found, np.vstack([run({"x": each[None]})["y"] for each in x]))


def test_a_graph_without_values_has_its_cycles(cli):
    Path("m.py").write_text("from descant.models import *\ngraph = linear(4)")
    np.savez("one.npz", x=[1, 2, 3, 4], y=1, w=np.zeros(4))
    bare, filled = (cli(*f"schedule m.py -o p {x}".split()) for x in ("", "--inputs one.npz"))
    assert bare.exit_code == 0 and bare.stdout == filled.stdout
    assert cli(*"schedule m.py -o p".split()).exit_code == cli("simulate", "p").exit_code == 0
    assert "results need --inputs" in cli(*"simulate p -o out.npz".split()).stderr


def test_a_float_graph_has_only_its_cycles():
    with pytest.warns(DescantWarning, match="serves only for its cycles.*0.125"):
        program = descant.schedule(descant.load(models.linear(4, mu=0.125)))
    with pytest.raises(DescantError, match="no value is given for 'mu'"):
        descant.simulate(program, linear_data() | {"w": np.zeros(4)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": np.zeros(5)}, "as many samples of each input: 'x' has 6, 'y' has 5"),
        ({"x": np.zeros((6, 3))}, "'x' must have samples of shape \\[4\\]"),
        ({"w": np.zeros((6, 4))}, "'w' is given once"),
        ({"y": [0, 0, 0, 0.5, 0, 0]}, "sample 3 of 'y' holds 0.5"),
        ({"y": [0, 0, 40000, 0, 0, 0]}, "sample 2 of 'y' holds 40000"),
        ({"y": [0, np.nan, 0, 0, 0, 0]}, r"'y' is not finite at \[1\]"),
        ({"z": 1}, "no input 'z'"),
        ({"y": None}, "no value is given for 'y'"),
        ({"w": None}, "no value is given for 'w'"),
    ],
)
def test_bad_data_is_refused(change, cause):
    data = {n: x for n, x in (linear_data() | {"w": np.zeros(4)} | change).items() if x is not None}
    with pytest.raises(DescantError, match=cause):
        descant.simulate(descant.schedule(descant.load(models.linear(4)), config=SMALL), data)


def test_a_program_that_does_not_name_its_words_says_so(corpus, cli):
    np.savez("data.npz", **linear_data(size=5))
    result = cli("simulate", corpus / "tabla-programs/linear_5", "--inputs", "data.npz")
    assert result.exit_code == 2 and "schedule it again" in result.stderr


def scalar(formula):
    with pm.Node(name="g") as graph:
        pm.output("y", shape=1)[0] = formula(pm.input("x"), pm.input("z"))
    return descant.load(graph)


def test_the_narrow_factor_goes_on_the_left():
    model, data = scalar(lambda x, z: (x * x) * z > 0), {"x": [200, 200, 3], "z": [1, -1, 5]}
    done = descant.simulate(descant.schedule(model), data)
    assert done.results["y"].ravel().tolist() == [1, 0, 1] and not done.overflows


def test_division_keeps_its_sign():
    x, z = np.array([[-9, -8, 8, 9, 0, -32768], [3, -2, -2, 3, -5, 4]])
    program = descant.schedule(scalar(lambda x, z: x / z), config={"divider": True})
    done = descant.simulate(program, {"x": x, "z": z})
    assert done.results["y"].ravel().tolist() == (x // z).tolist() and not done.overflows
    by_three = descant.schedule(scalar(lambda x, z: x / 3 + z), config={"divider": True})
    assert descant.simulate(by_three, {"x": -9, "z": 0}).results["y"].item() == -3


@pytest.mark.parametrize(
    ("formula", "x", "cause"),
    [
        (lambda x, z: x * x + z, 200, "40001 is stored as -25535, in 16 bits"),
        (lambda x, z: (x * x) * (x * x + z) > 0, 200, "reads 16 bits of its left operand"),
        (lambda x, z: x * (x * x) + z > 0, 1500, "a result has 32 bits"),
        (lambda x, z: x / (z + 2), 10, "the divider gives whole numbers"),
    ],
)
def test_an_overflow_is_reported_with_its_node_and_sample(formula, x, cause):
    model = scalar(formula)
    program = descant.schedule(model, config={"divider": True})
    with pytest.warns(DescantWarning, match=f"sample 2: .*test_streams.py.*{cause}"):
        done = descant.simulate(program, {"x": [3, 6, x, 9], "z": [1, 1, 1, 1]})
    assert {each.sample for each in done.overflows} == {2}
    with pytest.warns(DescantWarning, match=cause):
        run = descant.compile(model, "tabla{arithmetic=machine divider=true}")
        assert run({"x": x, "z": 1})["y"] == done.results["y"][2]


def test_a_sum_that_wraps_and_comes_back_is_no_overflow():
    model = scalar(lambda x, z: x * (x * x) - z * (z * z) > 0)
    with warnings.catch_warnings(action="error"):
        done = descant.simulate(descant.schedule(model), {"x": [1501], "z": [1500]})
    assert done.results["y"].item() == 1


def test_the_command_fails_on_an_overflow(cli):
    Path("m.py").write_text("from descant.models import *\ngraph = linear(2)")
    np.savez("data.npz", x=[[1, 1], [300, 300]], y=[1, 1], w=[0, 0])
    assert cli(*"schedule m.py -o p".split()).exit_code == 0
    result = cli(*"simulate p --inputs data.npz --report r.json".split())
    assert result.exit_code == 1 and "sample 1" in result.stderr
    assert {x["sample"] for x in json.loads(Path("r.json").read_text())["overflows"]} == {1}


def test_a_model_that_cannot_fit_is_refused_before_it_is_lowered(monkeypatch):
    monkeypatch.delattr("descant.api.scheduling.lower_to_table")
    weights = {"w": np.ones((784, 300)), "v": np.ones((300, 10))}
    proto = learning.forward(784, 10, "h = MatMul(x, w)  y = MatMul(h, v)", **weights)
    with pytest.raises(DescantError, match=r"238,200 words of NW.*56 x 4,096.*'w'"):
        descant.schedule(descant.load(proto))
