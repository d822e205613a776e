import itertools

import numpy as np
import pytest
from support.levels import assert_same, check_every_level, random_inputs
from support.oracles import parse_onnx, run_onnxruntime

import descant

STEP = """(float[2] x, float[2] w, float[2] b) => (float[2] new_w, float[2] new_b)
    <float mu = {0.5}> { step = Mul(mu, x)  new_w = Sub(w, step)  new_b = Add(b, step) }"""


def roles(model):
    inputs = {port.name: port.role for port in model.inputs}
    return inputs, {port.name: port.updates for port in model.outputs}


@pytest.mark.parametrize(
    ("flip_a", "flip_b", "bias"), list(itertools.product([0, 1], [0, 1], ["", "[4]", "[2, 1]"]))
)
def test_gemm(flip_a, flip_b, bias, tmp_path):
    proto = parse_onnx(
        f"""(float{[3, 2] if flip_a else [2, 3]} a, float{[4, 3] if flip_b else [3, 4]} b,
             float{bias} c) => (float[2, 4] y) {{
            h = Gemm<transA = {flip_a}, transB = {flip_b}, alpha = 0.3, beta = -1.5>(a, b, c)
            r = Relu(h)  y = Identity(r)
        }}""",
        opset=7,
    )
    model = descant.load(proto)
    inputs = random_inputs(model)
    check_every_level(model, inputs, run_onnxruntime(proto, inputs), tmp_path)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "u = Unsqueeze<axes = [0, 3]>(x)  y = Squeeze<axes = [3]>(u)"),
        (7, "y = Slice<starts = [1, -2], ends = [9, -1]>(x)"),
        (7, "y = ReduceSum<axes = [1]>(x)"),
        (11, "y = ReduceProd<axes = [-2], keepdims = 0>(x)"),
        (11, "t = Transpose(x)  y = Gemm(x, t)"),
        (13, "y = ReduceSum<noop_with_empty_axes = 1>(x)"),
        (13, "a = Constant<value_ints = [-1]>()  y = Unsqueeze(x, a)"),
        (13, "s = Constant<value_ints = [0, 1, -1]>()  y = Reshape(x, s)"),
        (13, "a = Constant<value_ints = [-9]>()  b = Constant<value_ints = [-1]>()"
             "y = Slice(x, a, a, b, b)"),
        (13, "y = Flatten<axis = -1>(x)"),
    ],
)  # fmt: skip
def test_forms_across_opsets(opset, body, tmp_path):
    proto = parse_onnx(f"(float[2, 3] x) => (float[] y) {{ {body} }}", opset)
    model = descant.load(proto)
    inputs = random_inputs(model)
    check_every_level(model, inputs, run_onnxruntime(proto, inputs), tmp_path)


def test_state_is_guessed_and_the_guess_can_be_overridden():
    def load(**options):
        return roles(descant.load(parse_onnx(STEP), **options))

    plain = {"x": "input", "w": "input", "b": "input"}
    assert load() == (plain | {"w": "state"}, {"new_w": "w", "new_b": None})
    assert load(guess_state=False) == (plain, {"new_w": None, "new_b": None})
    assert load(param=["w", "mu"]) == (
        plain | {"w": "param", "mu": "param"},
        {"new_w": None, "new_b": None},
    )
    assert load(state=["b=new_b"]) == (
        plain | {"w": "state", "b": "state"},
        {"new_w": "w", "new_b": "b"},
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": ["v"]}, "no input or weight 'v'"),
        ({"state": ["w=nothing"]}, "no output 'nothing'"),
        ({"state": ["w"], "param": ["w"]}, "both a state and a parameter"),
        ({"state": ["mu=new_b"]}, "shapes or types differ"),
    ],
)
def test_impossible_roles_are_refused(options, message):
    with pytest.raises(descant.DescantError, match=message):
        descant.load(parse_onnx(STEP), **options)


@pytest.mark.parametrize("backend", ["interpreter", "tabla"])
def test_a_state_with_an_initial_value_lives_in_the_executable(backend):
    text = "(float[2] x) => (float[2] u) <float[2] w = {10, 20}> { u = Sub(w, x) }"
    model = descant.load(parse_onnx(text), state=["w"])
    run = descant.compile(model, backend)
    run({"x": [1, 2]})["u"][:] = 0
    assert run({"x": [1, 2]})["u"].tolist() == run.state["w"].tolist() == [8, 16]
    assert descant.compile(model, backend).state["w"].tolist() == [10, 20]


def test_an_initialiser_that_is_an_input_can_be_overridden():
    proto = parse_onnx("(float x, float k) => (float y) <float k = {2}> { y = Mul(x, k) }")
    run = descant.compile(descant.load(proto))
    assert [run(given)["y"] for given in ({"x": 3}, {"x": 3, "k": 5}, {"x": 3})] == [6, 15, 6]


def test_symbolic_sizes_are_bound_by_name():
    proto = parse_onnx("(float[N, 3] a, float[N, 1] b) => (float[N, 3] y) { y = Add(a, b) }")
    assert descant.load(proto, shapes={"a": (8, 3)}).inputs[1].shape == (8, 1)
    with pytest.raises(descant.DescantError, match="must have shape \\[N, 3\\], not \\[8, 4\\]"):
        descant.load(proto, shapes={"a": (8, 4)})


def test_nodes_may_come_in_any_order_and_the_message_is_not_changed():
    proto = parse_onnx("(float x) => (float y) { y = Neg(a)  a = Add(x, x) }")
    before = proto.SerializeToString()
    assert_same(descant.compile(descant.load(proto))({"x": 2}), {"y": np.float32(-4)})
    assert proto.SerializeToString() == before


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Frob(x)  [n] y = my.Twiddle(a)", r"Frob \(node 'a'\), my.Twiddle \(node 'n'\)"),
        ("[fc] y = MatMul(x, x)", r"node 'fc' \(MatMul\): cannot multiply \[2, 3\] by"),
        ("t = Transpose(x)  y = Add(x, t)", "\\[2, 3\\] and \\[3, 2\\] do not broadcast"),
        ("y = Add(x)", r"node 'y' \(Add\).*input size 1"),
        ("y = Relu<slope = 1>(x)", "slope"),
        ("y = Add(x, z)", "reads 'z', which nothing computes"),
        ("y = Add(x, a)  a = Neg(y)", "cycle"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined twice"),
        ("z = Neg(x)", "nothing computes the output 'y'"),
    ],
)
def test_bad_graphs_are_refused_by_name(body, message):
    with pytest.raises(descant.DescantError, match=message):
        descant.load(parse_onnx(f"(float[2, 3] x) => (float[] y) {{ {body} }}"))


@pytest.mark.parametrize("opset", [0, 999])
def test_opsets_out_of_range_are_refused(opset):
    with pytest.raises(descant.DescantError, match=f"opset {opset}"):
        descant.load(parse_onnx("(float x) => (float y) { y = Neg(x) }", opset))


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("(float16[100] x) => (float16[1] y) { y = ReduceMean(x) }", np.full(100, 1000, "f2")),
        ("(int32[3] x) => (int32[1] y) { y = ReduceMean(x) }", np.full(3, 2**30, "i4")),
        ("(float16[1, 2] x) => (float16[1, 1] y) { y = Gemm<alpha = 0.001, transB = 1>(x, x) }",
         np.array([[300, 400]], "f2")),
    ],
)  # fmt: skip
def test_an_intermediate_value_does_not_overflow(text, x):
    proto = parse_onnx(text)
    assert_same(descant.compile(descant.load(proto))({"x": x}), run_onnxruntime(proto, {"x": x}))


def test_an_update_is_found_for_an_input_with_a_default_and_in_lowered_ir(tmp_path):
    text = "(float[2] x, float[2] w) => (float[2] u) <float[2] w = {1, 2}> { u = Sub(w, x) }"
    assert descant.load(parse_onnx(text)).outputs[0].updates == "w"
    for stage in ("dataflow", "tabla"):
        plain = descant.load(parse_onnx(STEP), guess_state=False)
        descant.save(plain, tmp_path / "m.mlir", stage=stage)
        assert descant.load(tmp_path / "m.mlir", state=["w"]).outputs[0].updates == "w"


def test_mistakes_in_calls_are_descant_errors():
    proto = parse_onnx(STEP)
    for mistake in (
        lambda: descant.compile("m.onnx"),
        lambda: descant.save(proto, "m.json"),
        lambda: descant.load(proto, shapes={"x": 2}),
        lambda: descant.load(3),
        lambda: descant.compile(descant.load(proto))([1, 2]),
    ):
        with pytest.raises(descant.DescantError):
            mistake()
