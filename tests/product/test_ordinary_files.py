"""Models and data in the forms that people bring."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.oracles import parse_onnx, run_onnxruntime

import descant

DOUBLE = "(float[batch, 2] x) => (y) { y = Add(x, x) }"
TABLES = {
    "plain": "1,2.5\n-3,4\n",
    "header": "a,b\r\n1,2.5\r\n-3,4",
    "titles and gaps": "Results for 2026\n\na;b;\n1;2,5;\n;;\n-3;4;\n",
    "tabs": "\ufeffx\ty\n1\t2.5\n-3\t4\n",
    "blanks": "# a b\n  1   2.5\n -3   4\n",
    "pandas": ',a,b\n0,"1", 2.5\n1,-3,4\n',
}


def results(cli, *inputs, model=DOUBLE):
    onnx.save(parse_onnx(model), "m.onnx")
    done = cli("run", "m.onnx", *(x for each in inputs for x in ("--inputs", each)), "-o", "y.npz")
    return np.load("y.npz")["y"].tolist() if done.exit_code == 0 else done.stderr


@pytest.mark.parametrize("form", TABLES)
def test_a_table(cli, form):
    Path("t.CSV").write_text(TABLES[form], "utf-8")
    assert results(cli, "t.CSV") == results(cli, "x=t.CSV") == [[2, 5], [-6, 8]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n3,n/a\n", "line 2, column 2: 'n/a' is not a number"),
        ("1,2\n\n3\n", "line 3 has only 1 column"),
        ("1,2\n,4\n", "line 2, column 1: it is empty"),
        ("1,234;2\n3;4\n", "'1,234' could be decimals or thousands"),
        ("#DIV/0!,2\n3,4\n", "line 1, column 1: '#DIV/0!' is not a number"),
        ("a,b\n", "no row of numbers"),
        ("1,2,3\n", "must have shape [batch, 2], not [1, 3]"),
    ],
)
def test_a_bad_table(cli, text, cause):
    Path("t.csv").write_text(text)
    assert cause in results(cli, "t.csv")


def test_tensors_without_names(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save("x.npy", [[1, 2]])
    assert results(cli, "~/x.npy") == results(cli, "x=~/x.npy") == [[2, 4]]
    assert descant.load("~/m.onnx").inputs[0].name == "x"
    (folder := Path("test_data_set_0")).mkdir()
    for name, array in ("input_0", [5, 7]), ("input_1", [1, 2]), ("output_0", [0, 0]):
        onnx.save_tensor(numpy_helper.from_array(np.float32([array])), folder / f"{name}.pb")
    assert results(cli, "test_data_set_0/input_1.pb") == [[2, 4]]
    minus = "(float[1, 2] b, float[1, 2] a) => (y) { y = Sub(b, a) }"
    assert results(cli, "test_data_set_0", model=minus) == [[4, 5]]
    assert "'b', 'a'; give it as NAME=x.npy" in results(
        cli, "x.npy", model=minus.replace("Sub", "Add")
    )


def test_training_on_a_table_with_labels_as_floats(cli):
    proto = parse_onnx("(float[n, 2] x) => (float[n, 2] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.zeros((2, 2), "f"), "w"))
    onnx.save(proto, "m.onnx")
    Path("t.csv").write_text("a,Target,b\n1.5,1.0,0\n0,0.0,2.5\n")
    train = "train m.onnx --loss softmax_cross_entropy --steps 20 --inputs t.csv -o t.onnx".split()
    assert cli(*train).exit_code == 0
    assert run_onnxruntime("t.onnx", {"x": np.eye(2, dtype="f")})["y"].argmax(1).tolist() == [1, 0]
    Path("t.csv").write_text("a,target,b\n1.5,0.5,0\n")
    assert "has the label 0.5" in cli(*train).stderr


def test_whole_floats_and_zeros_and_ones():
    run = descant.compile(
        descant.load(parse_onnx("(bool[2] c, int64[2] k) => (y) { n = Neg(k) y = Where(c, k, n) }"))
    )
    assert run({"c": [0, 1], "k": [3.0, 4.0]})["y"].tolist() == [-3, 4]
    for bad in {"c": [0, 2]}, {"k": [3.5, 4]}, {"k": [np.nan, 4]}:
        with pytest.raises(descant.DescantError, match="do not fit"):
            run({"c": [0, 1], "k": [3, 4]} | bad)


def test_bytes_and_an_old_opset():
    proto = parse_onnx(
        "(float[2, 3] x, float[2] b) => (float[2, 3] y) { y = Add<broadcast = 1, axis = 0>(x, b) }",
        6,
    )
    run = descant.compile(descant.load(proto.SerializeToString()))
    assert run({"x": np.zeros((2, 3)), "b": [1, 2]})["y"].tolist() == [[1] * 3, [2] * 3]
    with pytest.raises(descant.DescantError, match="not an ONNX model"):
        descant.load(b"\xff\xff")


def test_external_data_in_a_download_cache_is_read_once_and_for_all(tmp_path):
    proto = parse_onnx("(float[2] x) => (y) { y = Add(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2]), "w"))
    for name in "blobs", "snapshot", "elsewhere":
        (tmp_path / name).mkdir()
    onnx.save(
        proto,
        path := tmp_path / "snapshot/m.onnx",
        save_as_external_data=True,
        location="m.data",
        size_threshold=0,
    )
    for name, blob in ("m.onnx", "aa"), ("m.data", "bb"):
        path.with_name(name).rename(tmp_path / "blobs" / blob)
        path.with_name(name).symlink_to(f"../blobs/{blob}")
    run = descant.compile(descant.load(path))
    (tmp_path / "blobs/bb").write_bytes(bytes(8))
    assert run({"x": [0, 0]})["y"].tolist() == [1, 2]
    (tmp_path / "blobs/bb").rename(tmp_path / "elsewhere/bb")
    (tmp_path / "blobs/bb").symlink_to("../elsewhere/bb")
    with pytest.raises(descant.DescantError, match="outside the model's folder"):
        descant.load(path)


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_sequences_are_lists(backend):
    proto = parse_onnx(
        "(seq(float[n]) s, float[2] x) => (seq(float[n]) y) { y = SequenceInsert(s, x) }"
    )
    run = descant.compile(descant.load(proto), backend)
    for items in [], [[1], [2, 3, 4]]:
        assert [x.tolist() for x in run({"s": items, "x": [5, 6]})["y"]] == [*items, [5, 6]]
    with pytest.raises(descant.DescantError, match="no value is given for the input 's'"):
        run({"x": [5, 6]})


def test_messages_say_what_to_do():
    module = type("Net", (type("Module", (), {"__module__": "torch.nn.modules.module"}),), {})()
    with pytest.raises(descant.DescantError, match=r"torch\.onnx\.export.*\n.*descant\.load"):
        descant.load(module)
    with pytest.raises(descant.DescantError, match=r"mine\.Op.* (docs/\S+)") as caught:
        descant.load(parse_onnx("(float[2] x) => (y) { y = mine.Op(x) }"))
    page = next(word for word in str(caught.value).split() if word.startswith("docs/"))
    assert "onnx_operator" in (Path(__file__).parents[2] / page).read_text("utf-8")


@pytest.mark.parametrize(
    ("step", "is_state"),
    [
        ("s = Mul(x, w)", False),
        ("a = Add(x, t) s = Mul(a, w)", False),
        ("s = Tanh(x)", False),
        ("s = Mul(x, t)", True),
    ],
)
def test_a_residual_network_has_no_state(step, is_state):
    proto = parse_onnx(f"(float[2] x, float[2] t) => (y) {{ {step} y = Sub(x, s) }}")
    proto.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2]), "w"))
    assert (descant.load(proto).outputs[0].updates == "x") == is_state
