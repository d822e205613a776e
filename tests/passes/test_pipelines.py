"""The IR is the whole truth: a pipeline may be cut between any two passes, and go on from text."""

import numpy as np
import pytest
from support import digits
from support.random_graphs import RandomGraph

import descant
from descant.ir.context import new_context
from descant.ir.text import Style, read_ir, write_ir
from descant.passes import apply_passes
from descant.passes.checking import pass_instances
from descant.passes.pipelines import after_passes
from descant.passes.rewriting.pipeline import flattened
from descant.runtime import Device, partition

PIPELINES = [
    "lower-to-dataflow",
    "lower-to-tabla",
    "lower-to-tabla{optimize=2 divider=true}",
    "lower-to-cpu{target=avx512}",
]


def text_of(module, path):
    """The key of a large weight is a digest of its contents, so the text covers those too."""
    write_ir(module, path, Style())
    return path.read_text("utf-8")


def check_every_cut(model, pipeline, folder):
    path, module = folder / "cut.mlir", model.module.clone()
    expected = text_of(apply_passes(model, pipeline).module, path)
    steps, cuts = [], []
    for step in flattened(pass_instances(pipeline), module):
        text_of(module, path)
        cuts.append(read_ir(path))
        steps.append(step)
        step.apply(new_context(), module)
    assert len(steps) > 1
    assert text_of(after_passes(cuts[0], *pass_instances(pipeline)), path) == expected
    for position, parsed in enumerate(cuts):
        found = text_of(after_passes(parsed, *steps[position:]), path)
        assert found == expected, f"cut before {steps[position].name}"


def random_layers(seed):
    """Layers that TABLA can run in integers."""
    rng, x, body, weights = np.random.default_rng(seed), "x", [], {}
    for n in range(2):
        weights |= {f"w{n}": rng.normal(size=(9, 9)) / 3, f"b{n}": rng.normal(size=9)}
        activation = rng.choice(["Relu(p@)", "Tanh(p@)", f"Add(p@, {x})"]).replace("@", str(n))
        body.append(f"[fc{n}] p{n} = Gemm({x}, w{n}, b{n})  h{n} = {activation}")
        x = f"h{n}"
    text = f"(float[2,9] x) => (float[2,9] {x}) {{ {' '.join(body)} }}"
    return descant.load(digits.with_weights(text, **weights)), {"x": rng.normal(size=(2, 9))}


@pytest.mark.parametrize("pipeline", PIPELINES)
class TestCuts:
    @pytest.mark.parametrize("seed", range(6))
    def test_a_random_graph(self, pipeline, seed, tmp_path):
        check_every_cut(descant.load(RandomGraph(seed).model), pipeline, tmp_path)

    @pytest.mark.parametrize("seed", range(2))
    @pytest.mark.slow
    def test_quantized_layers(self, pipeline, seed, tmp_path):
        check_every_cut(descant.quantize(*random_layers(seed)), pipeline, tmp_path)

    def test_a_training_step(self, pipeline, tmp_path):
        step = descant.differentiate(random_layers(2)[0], record=True)
        check_every_cut(step, pipeline, tmp_path)

    def test_a_partitioned_cnn(self, pipeline, tmp_path):
        model = descant.load(digits.cnn()).specialize({"x": digits.data()[1][:1]})
        check_every_cut(partition(model, [Device()] * 2, min_devices=2), pipeline, tmp_path)


@pytest.mark.parametrize("stage", ["dataflow", "tabla"])
def test_a_named_pipeline_is_what_the_api_runs(stage):
    small = descant.quantize(*random_layers(0))
    assert str(apply_passes(small, f"lower-to-{stage}")) == str(small.lower(stage))


def test_dropping_monitors_keeps_the_other_results():
    model, inputs = random_layers(0)
    step, inputs = descant.differentiate(model, record=True), inputs | {"target": inputs["x"]}
    expected, found = (
        descant.compile(x)(inputs) for x in (step, apply_passes(step, "drop-monitors"))
    )
    assert [*found] == [port.name for port in step.outputs if not port.monitor] != [*expected]
    for name, array in found.items():
        np.testing.assert_array_equal(array, expected[name])
