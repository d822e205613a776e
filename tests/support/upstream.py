"""Small models of each kind that goes out to upstream MLIR, and ways to run its text."""

import numpy as np
from support import learning
from support.oracles import parse_onnx
from support.quantized import model_of

import descant


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def loaded(text, folder):
    (path := folder / "upstream.mlir").write_text(text)
    return descant.load(path)


def in_order(model, inputs):
    """The arguments of `main`."""
    return [np.asarray(inputs.get(x.name, x.default), x.dtype) for x in model.inputs]


def run(model, *arrays, backend="interpreter"):
    names = (port.name for port in model.inputs)
    return [*descant.compile(model, backend)(dict(zip(names, arrays, strict=True))).values()]


def assert_all_close(actual, expected, what="", tolerance=1e-4):
    for n, (a, b) in enumerate(zip(actual, expected, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), (what, n)
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=f"{what}, result {n}")
        else:
            np.testing.assert_array_equal(a, b, err_msg=f"{what}, result {n}")


def cnn():
    text = """(float[n,2,9,9] x) => (float[n,3] y, int64[n,2] best) {
        a = Conv<pads=[1,1,1,1]>(x, k, bias)  b = Relu(a)
        c = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
        d = Conv<group=4, strides=[2,2], pads=[1,0,1,0]>(c, depthwise)
        e = Conv<group=2>(d, grouped)  f = GlobalAveragePool(e)  g = Flatten(f)
        y = Gemm(g, w)  top, best = TopK(y, two) }"""
    shapes = {"k": (4, 2, 3, 3), "bias": (4,), "depthwise": (4, 1, 3, 3), "grouped": (6, 2, 1, 1)}
    weights = {name: normal(*shape) / 2 for name, shape in (shapes | {"w": (6, 3)}).items()}
    return model_of(text, two=[2], **weights), {"x": normal(3, 2, 9, 9)}


def transformer():
    text = """(int64[n,m] ids, float[n,m] mask) => (float[n,m,8] y) {
        x = Gather(table, ids)  h = LayerNormalization(x, gain)
        q = MatMul(h, wq)  k = MatMul(h, wk)  qh = Reshape(q, heads)  kh = Reshape(k, heads)
        qt = Transpose<perm=[0,2,1,3]>(qh)  kt = Transpose<perm=[0,2,3,1]>(kh)
        s = MatMul(qt, kt)  wide = Unsqueeze(mask, axes)  masked = Add(s, wide)
        p = Softmax(masked)  o = MatMul(p, qt)  ot = Transpose<perm=[0,2,1,3]>(o)
        joined = Reshape(ot, flat)  g = Gelu(joined)  y = Add(x, g) }"""
    weights = {"table": normal(20, 8), "gain": normal(8), "wq": normal(8, 8) / 3}
    lists = {"heads": [0, 0, 2, 4], "flat": [0, 0, 8], "axes": [1, 2]}
    inputs = {"ids": np.arange(-3, 7).reshape(2, 5), "mask": normal(2, 5)}
    return model_of(text, wk=normal(8, 8, seed=1) / 3, **weights, **lists), inputs


def quantized(**options):
    data = {"x": normal(4, 64)}
    return descant.quantize(descant.load(learning.small_cnn()), data, **options), data


def in_blocks():
    model = descant.load(learning.network(64, 8))
    return descant.quantize(model, weights="int4", block_size=32), {"x": normal(2, 64)}


def in_fixed_point():
    data = {"x": normal(20, 6)}
    model = descant.load(learning.network(6, 4, 3))
    return descant.quantize(model, data, precision="fixed", machine="fpga"), {"x": data["x"][:1]}


def training_step():
    model = descant.load(learning.small_cnn(), {"x": (2, 64)})
    return descant.differentiate(model), {"x": normal(2, 64), "target": normal(2, 10)}


def scatters():
    proto = parse_onnx("""(float[4,3] x, int64[5,1] rows, float[5,3] new)
        => (float[4,3] last, float[4,3] total, int64[4] first, float[4,3] running) {
        last = ScatterND(x, rows, new)  total = ScatterND<reduction="add">(x, rows, new)
        first = ArgMin<axis=1, keepdims=0>(x)
        zero = Constant<value = int64 {0}>()  running = CumSum(x, zero) }""")
    rows = np.array([[3], [0], [3], [-2], [0]])
    return descant.load(proto), {"x": normal(4, 3).round(), "rows": rows, "new": normal(5, 3)}


def _from_onnx(make):
    return lambda: (descant.load((made := make())[0]), made[1])


MODELS = {
    "cnn": _from_onnx(cnn),
    "transformer": _from_onnx(transformer),
    "int8": quantized,
    "int4 weights": in_blocks,
    "fixed point": in_fixed_point,
    "training step": training_step,
    "scatters": scatters,
}
