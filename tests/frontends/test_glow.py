"""Models in the form that Glow's writer gives them, against onnxruntime and numpy."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.levels import assert_same
from support.oracles import parse_onnx, run_onnxruntime

import descant
from descant.frontends import glow

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def node(kind, inputs, output, shape, element="float", **members):
    notes = {"i0_elemKind": "float", "o0_elemKind": element, "o0_shape": shape}
    return helper.make_node(f"Glow_{kind}", inputs.split(), output.split(), **notes, **members)


def loaded(nodes, inputs, weights, notes=None):
    save = helper.make_node("Identity", nodes[-1].output[:1], ["y"], i0_elemKind="float")
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    graph = helper.make_graph([*nodes, save], "glow", declared, [onnx.ValueInfoProto(name="y")])
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    for each in graph.initializer:
        each.doc_string = (notes or {}).get(each.name, "$elemKind:float$layout:*")
    glow.write_archive(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)]), {}, "m.zip"
    )
    return descant.load("m.zip")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_convolutional_network():
    window = {"Kernels": [2, 2], "Strides": [2, 2], "Pads": [0] * 4}
    nodes = [
        node("Transpose", "x", "a", [2, 8, 6, 4], Shuffle=[0, 2, 3, 1], Layout="NHWC"),
        node(
            "Convolution",
            "a w b",
            "c",
            [2, 8, 4, 6],
            Kernels=[3, 3],
            Strides=[1, 1],
            Pads=[1, 0, 1, 0],
            Group=2,
            Dilation=[1, 1],
            Layout="NHWC",
            FusedActivation="RELU",
        ),
        node(
            "BatchNormalization",
            "c b b b v",
            "d",
            [2, 8, 4, 6],
            ChannelIdx=3,
            Epsilon=1e-5,
            Momentum=0.9,
        ),
        node("MaxPool", "d", "e e:1", [2, 4, 2, 6], **window, Layout=0),
        node("AvgPool", "e", "f", [2, 2, 1, 6], **window, Layout=0, CountIncludePads=1),
        node("FullyConnected", "f m n", "g", [2, 3]),
        node("Splat", "", "s", [2, 1], "index64", Value=0.0),
        node("SoftMax", "g s", "h", [2, 3]),
    ]
    weights = {
        "w": normal(6, 3, 3, 2),
        "b": normal(6),
        "v": normal(6) ** 2 + 1,
        "m": normal(12, 3) / 9,
        "n": normal(3),
    }
    same = parse_onnx("""(float[2, 4, 8, 6] x) => (y) {
        k = Transpose<perm = [0, 3, 1, 2]>(w)  c = Conv<group = 2, pads = [1, 0, 1, 0]>(x, k, b)
        r = Relu(c)  d = BatchNormalization(r, b, b, b, v)
        e = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(d)
        f = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(e)
        t = Transpose<perm = [0, 2, 3, 1]>(f)  l = Flatten(t)
        g = Gemm(l, m, n)  y = Softmax(g) }""")
    same.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    inputs = {"x": normal(2, 4, 8, 6)}
    assert_same(
        descant.compile(loaded(nodes, inputs, weights))(inputs), run_onnxruntime(same, inputs)
    )


def test_a_quantized_layer_over_fused_rows():
    codes, tails = RNG.integers(256, size=(5, 4)).astype("u1"), normal(5, 2) / 200
    weights = {
        "t": np.hstack([codes, tails.view("u1")]),
        "w": np.int8(normal(4, 3) * 30),
        "b": np.int32([50, -70, 9]),
    }
    notes = {
        "t": "$elemKind:ui8fused$qScale:1$qOffset:0",
        "w": "$elemKind:i8$qScale:0.03$qOffset:2",
        "b": "$elemKind:i32$qScale:0.01$qOffset:0",
    }
    nodes = [
        node("FusedRowwiseQuantizedSparseLengthsSum", "t i l", "a", [2, 4], LengthsMode="Variable"),
        node("Quantize", "a", "q", [2, 4], "i8", o0_qScale=0.05, o0_qOffset=-3),
        node("FullyConnected", "q w b", "f", [2, 3], "i8", o0_qScale=0.1, o0_qOffset=5),
    ]
    inputs = {"i": np.int64([4, 0, 2]), "l": np.int32([1, 2])}
    rows = (codes * tails[:, :1] + tails[:, 1:])[inputs["i"]]
    x = np.round(np.add.reduceat(rows, [0, 1]) / 0.05) * 0.05
    expected = np.round((x @ ((weights["w"] - 2.0) * 0.03) + weights["b"] * 0.01) / 0.1) + 5
    assert_same(
        descant.compile(loaded(nodes, inputs, weights, notes))(inputs), {"y": np.int8(expected)}
    )


X = normal(2, 3)


@pytest.mark.parametrize(
    ("kind", "inputs", "members", "expected"),
    [
        ("Slice", "x", {"Start": [1, 1]}, X[1:, 1:]),
        ("Tile", "x", {"Count": 2, "Axis": 1}, np.tile(X, 2)),
        (
            "Concat",
            "x x",
            {"Dim": 0, "Inputs": ["x", "x"], "Inputs_i0_shape": [2, 3]},
            np.vstack([X, X]),
        ),
        (
            "InsertTensor",
            "big x",
            {"Start": [0, 1], "Count": 2, "Axis": 0},
            np.pad(np.vstack([X, X]), [(0, 0), (1, 0)], constant_values=1),
        ),
        (
            "Broadcast",
            "x",
            {"Axis": 1, "TargetDim": [2, 2, 3, 4]},
            np.tile(X[..., None], (2, 1, 1, 4)),
        ),
        ("BatchedReduceAdd", "x", {"Axis": 0}, X.sum(0)),
        (
            "CumSum",
            "x",
            {"Dim": 1, "Exclusive": 1, "Reverse": 1},
            X.sum(1, keepdims=True) - X.cumsum(1),
        ),
        ("BatchedPairwiseDotProduct", "x x x", {}, np.tile((X * X).sum(1, keepdims=True), 3)),
        ("Max", "x x", {}, X),
    ],
)
def test_an_operator(kind, inputs, members, expected):
    model = loaded(
        [node(kind, inputs, "a", expected.shape, **members)],
        {"x": X},
        {"big": np.ones((4, 4), "f")},
    )
    assert_same(descant.compile(model)({"x": X}), {"y": expected})


def test_what_is_unknown_or_inconsistent_is_named():
    with pytest.raises(descant.DescantError, match=r"glow\.MFCC \(node 'a'\)"):
        loaded([node("MFCC", "x", "a", [2, 3])], {"x": X}, {})
    with pytest.raises(descant.DescantError, match=r"\[2, 3\], but declares \[3, 2\]"):
        loaded([node("Relu", "x", "a", [3, 2])], {"x": X}, {})
