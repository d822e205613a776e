"""Specialisation, functions, external data, the standard back end, export and the builder."""

import numpy as np
import onnx
import pytest
from support.levels import assert_same, check_import_and_export
from support.oracles import parse_onnx, run_onnxruntime

import descant
from descant import onnx_backend
from descant.backends.onnx import files
from descant.builder import Graph, concat
from descant.frontends.onnx.importer import OnnxModel

FLATTEN = """(float[N, 3, M] x) => (float[N, ?] y) <int64 zero = {0}, int64[1] rest = {-1}> {
    s = Shape(x)  n = Gather(s, zero)  a = Constant<value_ints = [0]>()  u = Unsqueeze(n, a)
    t = Concat<axis = 0>(u, rest)  y = Reshape(x, t)
}"""


@pytest.fixture
def imports(monkeypatch):
    calls, specialize = [], OnnxModel.specialize
    monkeypatch.setattr(OnnxModel, "specialize", lambda *a: calls.append(a[1]) or specialize(*a))
    return calls


def test_symbolic_sizes_need_no_further_import(imports):
    run = descant.compile(descant.load(parse_onnx(FLATTEN)).lower("dataflow"))
    imports.clear()
    for batch in (2, 5, 2, 5):
        assert run({"x": np.ones((batch, 3, 4))})["y"].shape == (batch, 12)
    assert imports == []
    with pytest.raises(
        descant.DescantError, match="must have shape \\[N, 3, M\\], not \\[2, 4, 4\\]"
    ):
        run({"x": np.ones((2, 4, 4))})


def test_shape_computations_leave_no_op(tmp_path):
    model = descant.load(parse_onnx(FLATTEN), {"x": (2, 3, 4)})
    assert [op.name for op in model.module.walk()][2:] == ["graph.reshape", "func.return"]
    with pytest.raises(descant.DescantError, match="--shape x=1x3x1"):
        descant.save(descant.load(parse_onnx(FLATTEN)), tmp_path / "m.json")


def test_an_initialiser_that_decides_a_shape_can_be_overridden():
    text = "(float[6] x, int64[2] s) => (float[] y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }"
    run, x = descant.compile(descant.load(parse_onnx(text))), np.arange(6)
    given = [{}, {"s": [6, 1]}, {"s": [1, 6]}, {}]
    assert [run({"x": x} | s)["y"].shape for s in given] == [(2, 3), (6, 1), (1, 6), (2, 3)]


def test_a_size_or_a_branch_that_depends_on_data():
    proto = parse_onnx("""(float[4] x) => (int64[1, ?] found, float[4] y) <float zero = {0}> {
        found = NonZero(x)  total = ReduceSum<keepdims = 0>(x)  is_up = Greater(total, zero)
        y = If(is_up) <then_branch = up () => (float[4] a) { a = Abs(x) },
                       else_branch = down () => (float[4] b) { b = Neg(x) }>
    }""")
    run, x = descant.compile(descant.load(proto)), np.zeros(4, np.float32)
    for values in ([0, 3, -1, 0], [-5, 1, 1, 0], [0, 0, 0, 0], [0, 3, -1, 0]):
        x[:] = values
        assert_same(run({"x": x}), run_onnxruntime(proto, {"x": x}))


def test_a_models_own_functions(tmp_path):
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "my": 1]>
        m (float[3] x) => (float[3] y) { a = my.Twice<slope = 0.5>(x)  y = my.Leak(a) }
        <domain: "my", opset_import: ["": 18]>
        Leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
        <domain: "my", opset_import: ["": 18, "my": 1]>
        Twice <slope> (x) => (y) { a = my.Leak<slope: float = @slope>(x)  y = Add(a, a) }
    """)
    check_import_and_export(proto, {"x": np.float32([-4, 0, 3])}, tmp_path)
    proto.functions[0].node[0].CopyFrom(onnx.helper.make_node("Leak", ["x"], ["y"], domain="my"))
    with pytest.raises(descant.DescantError, match="levels deep"):
        descant.load(proto)


def test_names_that_are_not_text_are_refused():
    data = parse_onnx("(float x) => (float y) { [qqq] y = Neg(x) }").SerializeToString()
    with pytest.raises(descant.DescantError, match="not text"):
        descant.load(onnx.load_from_string(data.replace(b"qqq", b"\xff\xfe\xfd")))


@pytest.fixture
def external(tmp_path):
    proto = parse_onnx("(float[1, 40] x) => (float[1, 40] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(40, dtype="f4") * 2, "w"))
    (tmp_path / "in").mkdir()
    onnx.save(proto, tmp_path / "in/m.onnx", save_as_external_data=True, location="w.bin")
    return tmp_path / "in/m.onnx"


def test_external_data_is_mapped_and_written(external, tmp_path, monkeypatch):
    monkeypatch.setattr("descant.support.memory.MOST_READ_BYTES", 100)
    model, inputs = descant.load(external), {"x": np.ones((1, 40), np.float32)}
    array = next(op for op in model.module.walk() if op.name == "graph.constant").value.array
    while not isinstance(array, np.memmap):
        array = array.base
    monkeypatch.setattr(files, "_LARGEST_MESSAGE", 100)
    descant.save(model, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 1000
    assert_same(descant.compile(model)(inputs), run_onnxruntime(tmp_path / "out.onnx", inputs))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../w.bin", "outside the model's folder"),
        ("location", "ABSOLUTE", "outside the model's folder"),
        ("location", "link.bin", "outside the model's folder"),
        ("location", "gone.bin", "missing"),
        ("offset", "8", "does not hold its 6,400 bytes"),
    ],
)
def test_external_data_stays_in_the_models_folder(key, value, message, external, tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(6400))
    (external.parent / "link.bin").symlink_to(tmp_path / "w.bin")
    proto = onnx.load(external, load_external_data=False)
    (entry,) = (each for each in proto.graph.initializer[0].external_data if each.key == key)
    entry.value = value.replace("ABSOLUTE", str(tmp_path / "w.bin"))
    external.write_bytes(proto.SerializeToString())
    with pytest.raises(descant.DescantError, match=f"initialiser 'w': .*{message}"):
        descant.load(external)


def test_the_standard_back_end():
    proto = parse_onnx(
        "(float[2] w, float[2] x) => (float[2] y) <float[2] w = {5, 5}> { y = Sub(w, x) }"
    )
    prepared, x = onnx_backend.prepare(proto), np.float32([1, 2])
    assert prepared.run([x])[0].tolist() == prepared.run({"x": x}).y.tolist() == [4, 3]
    assert onnx_backend.run_model(proto, [x, x])[0].tolist() == [0, 0]
    assert onnx_backend.run_node(onnx.helper.make_node("Neg", ["a"], ["b"]), [x])[0].tolist() == [
        -1,
        -2,
    ]
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
    assert not onnx_backend.is_compatible(parse_onnx("(float x) => (float y) { y = Frob(x) }"))


def test_the_builder_matches_numpy_and_exports(tmp_path):
    rng, g = np.random.default_rng(0), Graph()
    w, image = rng.standard_normal((2, 1, 1, 1), np.float32), rng.random((1, 1, 4, 4), np.float32)
    pooled = g.input("image", image.shape).conv(g.weight("w", w)).relu().max_pool(2, strides=2)
    row = concat([pooled.reshape([-1])[::2], g.constant([1.0])], 0) * g.param("gain", 2.0)
    g.output("y", row.softmax())
    calls = g.state("calls", 0)
    g.update(calls, calls + 1)

    top = np.maximum(image * w[:, 0], 0).reshape(2, 2, 2, 2, 2).max((2, 4))
    powers = np.exp(np.concatenate([top.ravel()[::2], [1]]) * 2)
    run = descant.compile(g.build())
    np.testing.assert_allclose(run({"image": image})["y"], powers / powers.sum(), 1e-5)
    assert run({"image": image})["calls"] == 2
    descant.save(g.build(), tmp_path / "m.onnx")
    exported = run_onnxruntime(tmp_path / "m.onnx", {"image": image})
    np.testing.assert_allclose(exported["y"], powers / powers.sum(), 1e-5)
    assert exported["calls_new"] == 1
    with pytest.raises(descant.DescantError, match=r"test_onnx_models.py:\d+: TABLA has no exp"):
        descant.save(g.build(), tmp_path / "m.json")


def test_mistakes_in_the_builder():
    g, other = Graph(), Graph()
    x = g.input("x", (2, 3))
    for mistake, message in [
        (lambda: x @ x, "cannot multiply \\[2, 3\\] by \\[2, 3\\]"),
        (lambda: x[5], "not a valid index for an axis of size 2"),
        (lambda: g.input("x", ()), "already"),
        (lambda: g.update(x, x), "state"),
        (g.build, "no output"),
        (lambda: (g.output("y", x + other.input("z", ())), g.build()), "another graph"),
    ]:
        with pytest.raises(descant.DescantError, match=message):
            mistake()


def test_an_initialiser_can_be_given_in_its_declared_symbolic_shape():
    proto = parse_onnx(
        "(float[N,2] x, float[N,2] h) => (float[N,2] y) <float[1,2] h = {1, 2}> { y = Add(x, h) }"
    )
    run, x = descant.compile(descant.load(proto)), np.ones((3, 2))
    assert run({"x": x})["y"].tolist() == [[2, 3]] * 3
    assert run({"x": x, "h": 5 * x})["y"].tolist() == [[6, 6]] * 3


def test_a_guessed_state_that_persists_is_announced():
    proto = parse_onnx(
        "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 1}> { y = Sub(w, x) }"
    )
    with pytest.warns(descant.DescantWarning, match="'y' is taken as the new value of 'w'"):
        descant.load(proto)


def test_a_loop_of_no_iterations_collects_nothing():
    proto = parse_onnx("""(float[2] x) => (float[2] y, float[?,2] every) <int64 n = {0}> {
        y, every = Loop(n, , x) <body = body (int64 i, bool c, float[2] a)
            => (bool d, float[2] b, float[2] e) { d = Identity(c) b = Neg(a) e = Abs(a) }>
    }""")
    assert descant.compile(descant.load(proto))({"x": [1, 2]})["every"].shape == (0, 2)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda g, x: x + None,
        lambda g, x: (x == 1) * x,
        lambda g, x: x.gather([0.7]),
        lambda g, x: x[::0],
        lambda g, x: g.input("z", ("N", 3)),
        lambda g, x: g.weight("w", [[1], [1, 2]]),
        lambda g, x: g.output("y", 3.0),
    ],
)
def test_the_builder_refuses_what_would_be_wrong(mistake):
    g = Graph()
    with pytest.raises(descant.DescantError):
        mistake(g, g.input("x", [3]))


def test_exported_nodes_have_distinct_names(tmp_path):
    proto = parse_onnx("""(float[2] x) => (float[2] y) {
        [n] a = Softsign(x) [n_1] b = Neg(a) [n_2] c = Exp(b) [n_3] y = Neg(c) }""")
    descant.save(descant.load(proto), tmp_path / "m.onnx")
    names = [node.name for node in onnx.load(tmp_path / "m.onnx").graph.node]
    assert len(set(names)) == len(names)
