"""Cases that compilers get wrong, and seeded sweeps over each one's whole kind."""

import random

import numpy as np
import pytest
from support.levels import check_import_and_export
from support.oracles import parse_onnx

import descant

TYPE_NAMES = {"float32": "float", "float64": "double"}


def model(body, inputs, opset, outputs="y"):
    declared = (
        f"{TYPE_NAMES.get(x.dtype.name, x.dtype.name)}{list(x.shape) or ''} {name}"
        for name, x in inputs.items()
    )
    proto = parse_onnx(f"({', '.join(declared)}) => (float[] y) {{ {body} }}", opset)
    del proto.graph.output[:]
    for name in outputs.split():
        proto.graph.output.add(name=name)
    return proto


def run(body, opset=19, **inputs):
    return descant.compile(descant.load(model(body, inputs, opset)))(inputs)["y"]


@pytest.fixture
def check(tmp_path):
    def against_onnxruntime(body, opset=19, outputs="y", **inputs):
        proto = model(body, inputs, opset, outputs)
        check_import_and_export(proto, inputs, tmp_path, lowers="TopK" not in body)

    return against_onnxruntime


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def attributes(**values):
    return (
        "<"
        + ", ".join(f"{k} = {v!r}".replace("'", '"') for k, v in values.items() if v is not None)
        + ">"
    )


def test_average_pool_does_not_count_the_padding_of_ceil_mode():
    options = attributes(
        kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1
    )
    x = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    assert run(f"y = AveragePool{options}(x)", x=x)[0, 0, -1].tolist() == [4.5, 7.5, 4]


def test_no_window_starts_in_the_end_padding():
    options = attributes(kernel_shape=[3], strides=[3], pads=[1, 1], ceil_mode=1)
    assert run(f"y = MaxPool{options}(x)", x=np.float32([[[1, 2, 3, 4, 5]]])).tolist() == [[[2, 5]]]


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_the_signs_of_integer_division(dtype):
    a, b = np.array([8, -8, 7, -7], dtype), np.array([-3, 3, -2, 2], dtype)
    assert run("y = Div(a, b)", a=a, b=b).tolist() == [-2, -2, -3, -3]
    assert run("y = Mod(a, b)", a=a, b=b).tolist() == [-1, 1, -1, 1]
    assert run("y = Mod<fmod = 1>(a, b)", a=a, b=b).tolist() == [2, -2, 1, -1]


def test_large_integers_do_not_pass_through_floats():
    a, b = np.array([2**62 + 3, -(2**62) - 3]), np.array([1, 2])
    assert run("y = Div(a, b)", a=a, b=b).tolist() == [2**62 + 3, -(2**61) - 1]


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(("opset", "axis"), [(7, None), (11, 0), (12, -2), (13, None), (13, 1)])
def test_softmax_flattens_before_opset_13(operator, opset, axis, check):
    check(f"y = {operator}{attributes(axis=axis).replace('<>', '')}(x)", opset, x=noise(2, 3, 4))


def test_an_optional_input_omitted_in_the_middle(check):
    check('y = Clip(x, "", top)', x=noise(5), top=np.array(0.1, np.float32))
    check('y = Pad(x, pads, "", axes)', x=noise(2, 3), pads=np.array([1, 2]), axes=np.array([1]))
    check('y = Resize(x, "", "", sizes)', x=noise(1, 1, 2, 3), sizes=np.array([1, 1, 5, 4]))
    check('"", y = GRU<hidden_size = 2>(x, w, r, "", "", h)',
          x=noise(3, 1, 4), w=noise(1, 6, 4), r=noise(1, 6, 2), h=noise(1, 1, 2))  # fmt: skip


def geometry(seed):
    rng = random.Random(seed)
    rank = rng.randint(1, 3)
    kernel = [rng.randint(1, 3) for _ in range(rank)]
    options = {"kernel_shape": kernel, "strides": [rng.randint(1, 3) for _ in kernel]}
    if rng.random() < 0.25:
        options["strides"] = [min(pair) for pair in zip(options["strides"], kernel, strict=True)]
        options["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        options["pads"] = [rng.randrange(size) for size in kernel * 2]
        options["dilations"] = [rng.randint(1, 2) for _ in kernel]
    return rng, options, noise(2, 4, *(rng.randint(5, 8) for _ in kernel), seed=seed)


@pytest.mark.parametrize("seed", range(30))
def test_pooling(seed, check):
    rng, options, x = geometry(seed)
    options["ceil_mode"] = 0 if "auto_pad" in options else rng.randint(0, 1)
    check(f"y, i = MaxPool{attributes(**options, storage_order=seed % 2)}(x)", outputs="y i", x=x)
    counted = options | {"count_include_pad": 1, "dilations": None} if seed % 2 else options
    check(f"y = AveragePool{attributes(**counted)}(x)", x=x)
    check(f"y = LpPool{attributes(**options, p=3)}(x)", x=x)


@pytest.mark.parametrize("seed", range(30))
def test_convolution(seed, check):
    rng, options, x = geometry(seed)
    group, kernel = rng.choice([1, 2, 4]), options["kernel_shape"]
    text = attributes(**options, group=group)
    check(f"y = Conv{text}(x, w, b)", x=x, w=noise(8, 4 // group, *kernel), b=noise(8))
    extra = [rng.randrange(stride) for stride in options["strides"]] if "pads" in options else None
    text = attributes(**options, group=group, output_padding=extra)
    check(f"y = ConvTranspose{text}(x, w)", x=x, w=noise(4, 3, *kernel))


@pytest.mark.parametrize("seed", range(40))
def test_resize(seed, check):
    rng = random.Random(seed)
    modes = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    text = attributes(
        mode=rng.choice(["nearest", "linear", "cubic"]),
        coordinate_transformation_mode=rng.choice(modes),
        nearest_mode=rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    )
    x = noise(1, 2, 4, 8)
    if seed % 2:
        check(
            f'y = Resize{text}(x, "", s)',
            x=x,
            s=np.float32([1, 1, *rng.choices([0.6, 2, 1.7], k=2)]),
        )
    else:
        check(
            f'y = Resize{text}(x, "", "", s)', x=x, s=np.array([1, 2, *rng.choices([2, 3, 9], k=2)])
        )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_forms(mode, check):
    x, scales = noise(1, 2, 4, 6), [1.0, 1.0, 2.0, 1.5]
    check(f"y = Upsample{attributes(mode=mode, scales=scales)}(x)", 7, x=x)
    check(f"y = Upsample{attributes(mode=mode)}(x, s)", 9, x=x, s=np.float32(scales))
    check(f"y = Resize{attributes(mode=mode)}(x, s)", 10, x=x, s=np.float32([1, 1, 0.6, 2]))
    check("y = Clip<min = -0.5>(x)", 7, x=x)
    check("y = Pad<pads = [0, 0, 1, 2, 0, 0, -1, 1], value = 3.0>(x)", 7, x=x)
    check("y, z = Split<axis = 3, split = [1, 5]>(x)", 7, "y z", x=x)
    check("y, z = TopK<k = 2, axis = 2>(x)", 9, "y z", x=x)
    check("a = Selu(x)  b = Elu(a)  c = Softplus(b)  d = Shrink(c)  y = LRN<size = 3>(d)", 9, x=x)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "options"),
    [("RNN", 1, {}), ("GRU", 3, {"linear_before_reset": 1}), ("GRU", 3, {"clip": 0.5}),
     ("LSTM", 4, {}), ("LSTM", 4, {"input_forget": 1, "clip": 0.7})],
)  # fmt: skip
def test_recurrent_layers_with_sequences_of_different_lengths(
    operator, gates, options, direction, check
):
    count = 1 + (direction == "bidirectional")
    text = attributes(hidden_size=3, direction=direction, **options)
    check(
        f"y, h = {operator}{text}(x, w, r, b, n, first)", 14, "y h",
        x=noise(4, 2, 5), w=noise(count, 3 * gates, 5, seed=1),
        r=noise(count, 3 * gates, 3, seed=2), b=noise(count, 6 * gates),
        n=np.int32([4, 2]), first=noise(count, 2, 3),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [("ij,jk,kl->li", [(2, 3), (3, 4), (4, 2)]), ("...ij,...j", [(5, 1, 2, 3), (4, 3)]),
     ("iij,j->i", [(3, 3, 2), (2,)]), ("ba,c", [(2, 3), (4,)]),
     ("ab,ab,b->", [(2, 3), (2, 3), (3,)])],
)  # fmt: skip
def test_einsum(equation, shapes):
    inputs = {f"x{n}": noise(*shape, seed=n) for n, shape in enumerate(shapes)}
    actual = run(f'y = Einsum<equation = "{equation}">({", ".join(inputs)})', **inputs)
    np.testing.assert_allclose(actual, np.einsum(equation, *inputs.values()), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("body", "indices"),
    [("y = Gather(x, i)", [2]), ("y = GatherElements<axis = 1>(x, i)", [[-4]]),
     ("y = GatherND(x, i)", [[0, 3]]),
     ("u = Constant<value_floats = [1.0]>()  y = ScatterND(x, i, u)", [[0, 3]])],
)  # fmt: skip
@pytest.mark.parametrize("stage", ["graph", "dataflow"])
def test_an_index_out_of_range_is_an_error(body, indices, stage):
    inputs = {"x": noise(2, 3), "i": np.array(indices)}
    execute = descant.compile(descant.load(model(body, inputs, 19)).lower(stage))
    with pytest.raises(descant.DescantError, match=r"node 'y' .* is outside an axis"):
        execute(inputs)


def test_a_small_network_with_pooling_reaches_tabla():
    body = """c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = LeakyRelu(c)
              p = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(r)
              a = AveragePool<kernel_shape = [2, 2]>(p)  y = GlobalAveragePool(a)"""
    inputs = {"x": noise(1, 2, 4, 4), "w": noise(3, 2, 3, 3)}
    actual = descant.compile(descant.load(model(body, inputs, 19)), "tabla")(inputs)["y"]
    np.testing.assert_allclose(actual, run(body, **inputs), 1e-5)


def test_erf_in_float32():
    x = np.linspace(-6, 6, 2001, dtype=np.float32)
    np.testing.assert_allclose(run("y = Erf(x)", x=x), run("y = Erf(x)", x=x.astype(float)), 5e-7)


@pytest.mark.parametrize(
    "body",
    ['y = Sum("", x)', 'y = Concat<axis = 0>(x, "", x)', "y = Reshape(x, x)", "y = Trilu(x)"],
)
def test_malformed_nodes_are_refused_by_name(body):
    with pytest.raises(descant.DescantError, match="node 'y'"):
        run(body, x=np.float32([np.nan]))
