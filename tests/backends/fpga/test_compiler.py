"""From models to instructions: the interpreter before and after each pass, and the simulator."""

import random
import warnings

import numpy as np
import pytest
from sklearn import datasets
from support import digits, learning, oracles
from support.random_programs import random_stateful_program, samples_for

import descant
from descant import DescantError, DescantWarning, models
from descant.api.simulating import stream_through
from descant.backends.fpga.backend import FpgaBackend
from descant.ir.context import new_context
from descant.passes.rewriting.pipeline import flattened


def fixed(model, data, epochs=1):
    return descant.quantize(model, data, precision="fixed", machine="fpga", epochs=epochs)


def host_for(model, **sizes):
    backend = FpgaBackend(**sizes)
    return backend.streamer(backend.lower(model.module))


def interpreted(model, data):
    """Each output stacked by sample, and each final state."""
    run, ports = descant.compile(model), {port.name: port for port in model.inputs}
    inputs = {n: x for n, x in data.items() if ports[n].role == "input"}
    state, outputs = {n: x for n, x in data.items() if n not in inputs}, []
    for k in range(len(next(iter(inputs.values())))):
        outputs.append(run(state | {n: x[k].reshape(ports[n].shape) for n, x in inputs.items()}))
        state |= {x.updates: outputs[-1][x.name] for x in model.outputs if x.updates}
    return {
        x.updates or x.name: state[x.updates] if x.updates else [y[x.name] for y in outputs]
        for x in model.outputs
    }


def check(model, data, **sizes):
    done = stream_through(host := host_for(model, **sizes), data, 1)
    expected = interpreted(model, data)
    assert done.results.keys() == expected.keys() and not done.overflows
    for name, array in done.results.items():
        np.testing.assert_array_equal(array.ravel(), np.ravel(expected[name]), name)
    return host.design, done


@pytest.mark.parametrize("seed", range(30))
def test_a_random_program_gives_the_interpreters_bits(seed):
    model = random_stateful_program(seed)
    data, lanes = samples_for(model, seed), random.Random(seed).choice([2, 4, 8, 64])
    check(fixed(model, data), data, lanes=lanes, input_words=min(lanes, 1 << seed % 3))


def training_step(proto, rate=0.02):
    model = descant.load(proto, {"x": (1, 64)})
    return descant.differentiate(model, "softmax_cross_entropy", descant.SGD(rate)).flat()


DIGITS = {"x": digits.data()[0][:6], "target": digits.data()[2][:6]}


def test_each_pass_keeps_the_results_and_prints_what_it_parses(tmp_path):
    model = fixed(training_step(learning.small_cnn()), DIGITS)
    data, module = {name: x[:1] for name, x in DIGITS.items()}, model.module.clone()
    expected, names = interpreted(model, data), []
    for step in flattened([FpgaBackend(lanes=4).pipeline()], module):
        step.apply(new_context(), module)
        module.verify()
        np.testing.assert_equal(interpreted(model.with_module(module), data), expected, step.name)
        names.append(step.name)
    descant.save(model.with_module(module), tmp_path / "m.mlir")
    again = descant.load(tmp_path / "m.mlir")
    np.testing.assert_equal(interpreted(again, data), expected)
    assert len([name for name in names if "simd" in name]) == 8
    check(again, data, lanes=8)


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_cnn_takes_the_steps_of_floats(pool):
    step = training_step(proto := learning.small_cnn(pool))
    _, done = check(fixed(step, DIGITS), DIGITS, lanes=8)
    start = {x.name: x.default for x in step.inputs}
    step = descant.passes.apply_passes(step, "drop-monitors")
    for name, expected in interpreted(step, DIGITS).items():
        error = np.linalg.norm(done.results[name] - expected)
        assert error < 0.1 * np.linalg.norm(expected - start[name]), (name, proto.graph.name)


@pytest.mark.parametrize(
    "body",
    [
        "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        "y = GlobalAveragePool(x)",
        "y = Conv<group=2, strides=[2,1], dilations=[1,2]>(x, grouped)",
        "y = Conv<group=4, pads=[1,1,1,1]>(x, depthwise)",
        "y = ConvTranspose<strides=[2,2]>(x, grouped)",
        'y = Pad<mode="reflect">(x, pads)',
    ],
)
def test_an_image_operator_is_near_onnxruntime(body):
    rng = np.random.default_rng(0)
    weights = {"grouped": rng.normal(size=(4, 2, 3, 3)), "depthwise": rng.normal(size=(4, 1, 3, 3))}
    text = f"(float[1, 4, 7, 6] x) => (float[] y) {{ {body} }}"
    proto = digits.with_weights(text, **weights, pads=[0, 0, 2, 1] * 2)
    x = rng.normal(size=(3, 4, 7, 6)).astype("f")
    _, done = check(fixed(descant.load(proto), {"x": x}), {"x": x}, lanes=4)
    expected = np.vstack([oracles.run_onnxruntime(proto, {"x": each[None]})["y"] for each in x])
    np.testing.assert_allclose(done.results["y"], expected, atol=0.01)


@pytest.mark.parametrize(
    "make", [digits.cnn, digits.mlp, lambda: digits.mlp("Tanh"), lambda: digits.mlp("Sigmoid")]
)
def test_inference_is_near_onnxruntime(make):
    images = digits.data()[1][:12]
    _, done = check(fixed(descant.load(make()), {"x": images}), {"x": images})
    expected = oracles.run_onnxruntime(make(), {"x": images})["y"]
    assert np.linalg.norm(done.results["y"] - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax(x)",
        "y = LogSoftmax(x)",
        "y = LeakyRelu(x)",
        "y = HardSwish(x)",
        "y = Elu(x)",
        "y = Softplus(x)",
        "e = Erf(x)  y = Mul(x, e)",
        "a = Abs(x)  y = Mul(a, x)",
        "y = Concat<axis=1>(x, x)",
        "t = Transpose(x)  y = MatMul(t, x)",
        "m = ReduceMin(x)  y = Sub(x, m)",
        "y = ReduceMean(x)",
        "k = ArgMax<axis=1>(x)  y = Cast<to=1>(k)",
        "k = ArgMin<axis=1>(x)  y = GatherElements<axis=1>(x, k)",
    ],
)
def test_an_operator_is_near_onnxruntime(body):
    proto = oracles.parse_onnx(f"(float[1, 11] x) => (float[] y) {{ {body} }}")
    x = np.random.default_rng(0).normal(size=(9, 11)).astype("f")
    _, done = check(fixed(descant.load(proto, guess_state=False), {"x": x}), {"x": x}, lanes=4)
    expected = np.ravel([oracles.run_onnxruntime(proto, {"x": each[None]})["y"] for each in x])
    assert np.linalg.norm(done.results["y"].ravel() - expected) < 0.02 * np.linalg.norm(expected)


def test_the_program_does_not_grow_with_the_tensors():
    def design(*sizes):
        data = {"x": np.random.default_rng(0).random((3, sizes[0]), "f")}
        return host_for(fixed(descant.load(learning.network(*sizes)), data), lanes=64).design

    small, large = design(8, 64, 4), design(784, 128, 10)
    assert len(small.instructions) == len(large.instructions)
    assert large.cycles_per_sample < 2000 and large.busy > 0.8


def test_an_overflow_is_reported_with_its_node_and_sample():
    data = {"x": np.full((4, 2), 0.5), "y": np.ones(4), "w": np.zeros(2)}
    step = fixed(descant.load(models.linear(2, mu=0.1)), data)
    with pytest.warns(DescantWarning, match=r"sample \d+: .*tabla_benchmarks.py.*does not fit in"):
        far = data | {"y": np.full(4, 3)}
        assert stream_through(host_for(step), far, 50).overflows


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ({"lanes": 12}, "lanes must be a power of two"),
        ({"lanes": 4, "input_words": 8}, "input_words is at most 4"),
        ({"weight_rows": 16}, "it needs weight_rows=148, and a machine of 16 lanes has 16"),
        ({"instructions": 2}, "it needs instructions=5"),
    ],
)
def test_a_machine_that_does_not_suit_is_refused(sizes, cause):
    model = fixed(descant.load(learning.network(64, 32, 10)), {"x": DIGITS["x"]})
    with pytest.raises(DescantError, match=cause):
        host_for(model, **sizes)


def test_floats_and_tablas_formats_are_refused():
    model = descant.load(learning.network(64, 10), {"x": (1, 64)})
    with pytest.raises(DescantError, match=r"'fc0'.*it computes in floats; give data"):
        host_for(model)
    with pytest.raises(DescantError, match="its formats are for TABLA"):
        host_for(descant.quantize(model, {"x": DIGITS["x"]}, precision="fixed"))


def test_the_back_end_runs_and_is_debugged_like_any_other():
    model = fixed(descant.load(digits.mlp()), {"x": DIGITS["x"]})
    sample = {"x": DIGITS["x"][:1]}
    with warnings.catch_warnings(action="error"):
        found = descant.compile(model, "fpga{lanes=8}")(sample)
    np.testing.assert_equal(found, descant.compile(model)(sample))
    assert descant.debug(model, sample, "fpga").passed


@pytest.mark.slow
@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_training_is_as_accurate_as_in_floats(load):
    floats, integers = learning.accuracies(load, epochs=2)
    assert floats > 0.9 and abs(floats - integers) <= 0.01


def test_momentum_keeps_the_layout_of_its_weights():
    def cycles(optimizer):
        model = descant.load(learning.network(64, 32, 10), {"x": (1, 64)})
        step = descant.differentiate(model, "softmax_cross_entropy", optimizer).flat()
        return check(fixed(step, DIGITS), DIGITS)[0].cycles_per_sample

    assert cycles(descant.SGD(0.01, momentum=0.9)) < 3 * cycles(descant.SGD(0.01))
