"""Models for the viewer, and ways to find things on its page."""

import numpy as np
import onnx
from support.oracles import parse_onnx

STEP = """(float[3] x, float y, float[3] w) => (float[3] new_w) {
    products = Mul(w, x)
    h = ReduceSum<keepdims = 0>(products)
    error = Sub(h, y)
    step = Mul(error, x)
    new_w = Sub(w, step)
}"""
FLOW = """(float[3] x, bool flag, int64 turns) => (float[3] y) <float[3] k = {2, 3, 4}> {
    [first] a = Relu(x)
    [pick] b = If(flag) <
        then_branch = yes () => (float[3] t) { [scale] t = Mul(a, k) },
        else_branch = no () => (float[3] e) { [negate] e = Neg(x) }
    >
    [repeat] y = Loop(turns, "", b) <
        body = turn (int64 n, bool going, float[3] s) => (bool still, float[3] next) {
            still = Identity(going)
            [grow] next = Add(s, a)
        }
    >
}"""


def save_step(size):
    onnx.save(parse_onnx(STEP.replace("[3]", f"[{size}]")), "step.onnx")


def save_encoder(depth, tokens=4, width=8):
    """Attention with a mask, named as PyTorch's exporter names it. Its data is `tokens.npz`."""
    rng, nodes, weights = np.random.default_rng(0), [], {"far": np.float32(-3e38)}

    def node(name, *inputs):
        operator = name.rpartition("/")[2].partition("_")[0]
        nodes.append(onnx.helper.make_node(operator, inputs, [f"{name}_output_0"], name))
        return f"{name}_output_0"

    def dense(name, x):
        weights[weight := f"{name[1:].replace('/', '.')}.weight"] = rng.normal(0, 0.4, (width,) * 2)
        return node(f"{name}/MatMul", x, weight)

    x, mask = "x", node("/Mul", "padding", "far")
    for layer in (f"/encoder/layer.{n}/attention" for n in range(depth)):
        query, key, value = (dense(f"{layer}/self/{each}", x) for each in ("query", "key", "value"))
        scores = node(f"{layer}/self/MatMul", query, node(f"{layer}/self/Transpose", key))
        shares = node(f"{layer}/self/Softmax", node(f"{layer}/self/Add", scores, mask))
        mixed = dense(f"{layer}/output/dense", node(f"{layer}/self/MatMul_1", shares, value))
        x = node(f"{layer}/output/Tanh", node(f"{layer}/output/Add", mixed, x))
    nodes[-1].output[0], shape = "y", f"float[{tokens},{width}]"
    model = parse_onnx(f"({shape} x, float[{tokens}] padding) => ({shape} y) {{ y = Neg(x) }}")
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(array), name) for name, array in weights.items()
    )
    onnx.save(model, "encoder.onnx")
    np.savez("tokens.npz", x=rng.normal(size=(tokens, width)), padding=np.arange(tokens) // 3)


def box(page, name):
    return page.locator(f'#graph [data-name="{name}"]')


def choose(page, query):
    """With the keyboard alone."""
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.insert_text(query)
    page.keyboard.press("Enter")
