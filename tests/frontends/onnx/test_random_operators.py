"""The operators that draw random numbers, against the distributions that ONNX names."""

import numpy as np
import onnx
import pytest
from scipy import stats
from support.oracles import parse_onnx, run_onnxruntime

import descant

COUNT = 20_000


def drawing(body, result="float"):
    return parse_onnx(f"(float[n] x) => ({result}[n] y) {{ {body} }}")


@pytest.mark.parametrize(
    ("body", "distribution"),
    [
        ("y = RandomUniformLike<low = -1.0, high = 3.0>(x)", stats.uniform(-1, 4)),
        ("y = RandomNormalLike<mean = 2.0, scale = 0.5>(x)", stats.norm(2, 0.5)),
        ("a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b)", stats.norm(0, 2**0.5)),
    ],
)
def test_each_call_draws_anew_and_each_run_repeats(body, distribution, tmp_path):
    model, inputs = descant.load(drawing(body)), {"x": np.zeros(COUNT, np.float32)}
    runs = [descant.compile(model, backend) for backend in ("interpreter", "cpu")]
    first, second = ([run(inputs)["y"] for run in runs] for _ in range(2))
    for pair in first, second:
        np.testing.assert_allclose(*pair, atol=1e-4)
        assert stats.kstest(pair[0], distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(first[0], second[0])[0, 1]) < 0.03
    assert (runs[0](inputs | {"random_state": 0})["y"] == first[0]).all()

    descant.save(model, tmp_path / "m.onnx")
    (exported,) = run_onnxruntime(tmp_path / "m.onnx", inputs).values()
    assert abs(exported.std() - distribution.std()) < 0.05


def test_bernoulli_and_multinomial_follow_their_chances():
    chances = np.full(COUNT, 0.3, np.float32)
    outcomes = descant.compile(descant.load(drawing("y = Bernoulli(x)")))({"x": chances})["y"]
    assert stats.binomtest(int(outcomes.sum()), COUNT, 0.3).pvalue > 1e-3
    proto = parse_onnx(
        f"(float[1, 3] x) => (int32[1, {COUNT}] y) {{ y = Multinomial<sample_size = {COUNT}>(x) }}"
    )
    classes = descant.compile(descant.load(proto), "cpu")({"x": np.log([[1, 2, 5]])})["y"]
    assert stats.chisquare(np.bincount(classes[0]), np.array([1, 2, 5]) * COUNT / 8).pvalue > 1e-3


def test_each_turn_of_a_loop_draws_other_numbers():
    proto = parse_onnx("""() => (float[5, 2] y) {
        five = Constant<value = int64 {5}>()
        y = Loop<body = turn (int64 n, bool going) => (bool on, float[2] r) {
            on = Identity(going)
            r = RandomUniform<shape = [2]>()
        }>(five, "")
    }""")
    model = descant.load(proto)
    looped = descant.compile(model, "cpu")()["y"]
    assert len(np.unique(looped)) == 10
    np.testing.assert_array_equal(descant.compile(model.specialize({}))()["y"], looped)


def test_dropout_drops_only_when_asked():
    proto = drawing("ratio = Constant<value = float {0.25}>()  y = Dropout(x, ratio)")
    inputs = {"x": np.full(COUNT, 3, np.float32)}
    assert (descant.compile(descant.load(proto))(inputs)["y"] == 3).all()
    dropped = descant.compile(descant.load(proto, dropout=True))(inputs)["y"]
    assert {*dropped} == {0, 4} and stats.binomtest(
        int((dropped == 0).sum()), COUNT, 0.25
    ).pvalue > 1e-3
    with pytest.raises(descant.DescantError, match="it has no Dropout node"):
        descant.load(drawing("y = Relu(x)"), dropout=True)


def test_training_with_dropout_repeats_and_resumes(cli):
    proto = parse_onnx("""(float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {0, 0}> {
        kept = Dropout(x)
        y = MatMul(kept, w)
    }""")
    onnx.save(proto, "m.onnx")
    x = np.random.default_rng(0).standard_normal((64, 2))
    np.savez("data.npz", x=x, target=x @ [[1], [2]])

    def trained(*options):
        words = "train m.onnx --inputs data.npz --loss regression -o new.mlir".split()
        assert cli(*words, *options).exit_code == 0
        model = descant.load("new.mlir")
        assert "random" not in str(model)
        return descant.compile(model)({"x": np.eye(2)})["y"].tolist()

    whole = trained("--dropout", "--steps", 6)
    trained("--dropout", "--steps", 2, "--checkpoint", "run.safetensors")
    assert (
        trained("--dropout", "--steps", 6, "--checkpoint", "run.safetensors", "--resume") == whole
    )
    assert trained("--steps", 6) != whole != trained("--dropout", "--steps", 6, "--seed", 1)
