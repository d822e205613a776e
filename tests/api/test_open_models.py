"""Models with open sizes, branches and loops, as a user meets them."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.levels import assert_same, through_file
from support.oracles import ONNXRUNTIME_ERRORS, parse_onnx, run_onnxruntime

import descant
from descant.api.profiling import folded
from descant.backends.cpu.backend import CpuBackend
from descant.ir.signature import main_function
from descant.passes import apply_passes, check_pass
from descant.passes.quantization.profile_keys import TensorKeys

BACKENDS = pytest.mark.parametrize("backend", ["interpreter", "cpu"])
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def with_weights(text, **shapes):
    proto = parse_onnx(text)
    for name, shape in shapes.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape) / 2, name))
    return proto


BRANCH = with_weights(
    """(float[n, 8] x) => (float[n, 8] y) {
        zero = Constant<value = float {0}>()
        total = ReduceSum<keepdims = 0>(x)
        is_positive = Greater(total, zero)
        y = If<
            then_branch = t () => (float[n, 8] p) { [up] p = MatMul(x, a) },
            else_branch = e () => (float[n, 8] q) { [down] q = MatMul(x, b) }
        >(is_positive)
    }""",
    a=(8, 8),
    b=(8, 8),
)


def recurrent(kind="LSTM", steps="steps", options=""):
    width = 3 * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    return with_weights(
        f"""(float[{steps}, 2, 4] x) => (float[{steps}, 2, 2, 3] y) {{
            y = {kind}<hidden_size = 3, direction = "bidirectional" {options}>(x, w, r, b)
        }}""",
        w=(2, width, 4),
        r=(2, width, 3),
        b=(2, 2 * width),
    )


@BACKENDS
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_a_recurrent_layer_is_one_loop_for_any_length(kind, backend, tmp_path):
    model = through_file(descant.load(proto := recurrent(kind)), tmp_path / "m.mlir")
    descant.save(model, tmp_path / "m.onnx")
    run = descant.compile(model, backend)
    assert str(model).count("flow.scan") == 2 and "the interpreter runs" not in run.summary
    for steps in 1, 7, 300:
        expected = run_onnxruntime(proto, inputs := {"x": normal(steps, 2, 4)})
        assert_same(run(inputs), expected)
        assert_same(run_onnxruntime(tmp_path / "m.onnx", inputs), expected)


def test_a_loop_reaches_tabla_unrolled(tmp_path):
    proto = recurrent("RNN", 3, ', activations = ["Relu", "Relu"]')
    model, inputs = through_file(descant.load(proto), tmp_path / "m.mlir"), {"x": normal(3, 2, 4)}
    assert "flow." not in str(check_pass("unroll-loops", model))
    assert_same(descant.compile(model, "tabla")(inputs), run_onnxruntime(proto, inputs))


def test_a_long_loop_is_refused_before_it_is_unrolled():
    with pytest.raises(descant.DescantError, match=r"\(LSTM\): unrolled, .* about [\d,]+ ops"):
        apply_passes(descant.load(recurrent(steps=10**6)), "unroll-loops")


def test_the_passes_on_regions_and_sizes_keep_results():
    model = descant.load(BRANCH)
    assert "flow.if" in str(check_pass("sink-constants", model))
    fixed, inputs = apply_passes(model, 'specialize-shapes{sizes="n=5"}'), {"x": normal(5, 8)}
    assert fixed.inputs[0].shape == (5, 8)
    assert_same(descant.compile(fixed)(inputs), run_onnxruntime(BRANCH, inputs))


@pytest.mark.parametrize("sign", [1, -1])
def test_gradients_go_through_the_branch_that_is_taken(sign):
    inputs = {"x": sign * abs(normal(3, 8)), "target": normal(3, 8)}
    step = descant.compile(descant.differentiate(descant.load(BRANCH), record=True), "cpu")
    results, (taken, other) = step(inputs), ["grad_a", "grad_b"][::sign]
    error = run_onnxruntime(BRANCH, {"x": inputs["x"]})["y"] - inputs["target"]
    np.testing.assert_allclose(results[taken], inputs["x"].T @ error, 1e-4, 1e-5)
    assert not results[other].any()


@BACKENDS
def test_gradients_go_through_a_loop_of_open_length(backend):
    model = descant.load(proto := recurrent())
    gradient = descant.compile(descant.grad(model), backend)
    for steps in 1, 4:
        x, direction = normal(steps, 2, 4), normal(steps, 2, 4) / 100
        up, down = (run_onnxruntime(proto, {"x": x + s * direction})["y"].sum() for s in (1, -1))
        slope = (gradient({"x": x})["grad_x"] * direction).sum()
        np.testing.assert_allclose(slope, (up - down) / 2, 1e-2, 1e-5)


def test_each_branch_is_calibrated_and_one_never_taken_stays_float(tmp_path):
    up, down = {"x": abs(normal(50, 8))}, {"x": -100 * abs(normal(50, 8))}
    both = descant.quantize(descant.load(BRANCH), [up, down])
    descant.save(both, tmp_path / "m.onnx")
    assert [x.reason for x in both.report.layers if x.name in ("up", "down")] == [None, None]
    for inputs in up, down:
        exact = run_onnxruntime(BRANCH, inputs)["y"]
        for found in (
            descant.compile(both, "cpu")(inputs),
            run_onnxruntime(tmp_path / "m.onnx", inputs, optimize=False),
        ):
            assert 0 < abs(found["y"] - exact).max() < 0.03 * abs(exact).max()
    with warnings.catch_warnings(action="ignore"):
        one = descant.quantize(descant.load(BRANCH), up)
    assert "never" in {x.name: x.reason for x in one.report.layers}["down"]
    assert_same(descant.compile(one)(down), run_onnxruntime(BRANCH, down), tolerance=1e-3)


@pytest.mark.parametrize("suffix", [".onnx", ".mlir"])
@pytest.mark.parametrize(
    "command", [["quantize"], ["train", "--loss", "regression"]], ids=lambda x: x[0]
)
def test_the_commands_keep_the_open_axes(command, suffix, cli):
    onnx.save(BRANCH, "m.onnx")
    np.savez("data.npz", x=normal(64, 8), **{"target": normal(64, 8)} if command[1:] else {})
    with warnings.catch_warnings(action="ignore"):
        assert cli(*command, "m.onnx", "--inputs", "data.npz", "-o", f"new{suffix}").exit_code == 0
    model = descant.load(f"new{suffix}")
    assert str(model.inputs[0].shape[0]) == "n"
    assert descant.compile(model)({"x": normal(3, 8)})["y"].shape == (3, 8)


@BACKENDS
def test_sizes_that_must_agree_are_checked_in_the_users_names(backend):
    proto = parse_onnx("(float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Add(a, b) }")
    run = descant.compile(descant.load(proto).general(), backend)
    with pytest.raises(
        descant.DescantError, match="n is 3 in the input 'a', but 4 in the input 'b'"
    ):
        run({"a": normal(3, 2), "b": normal(4, 2)})
    proto = parse_onnx("(float[n] a, float[m] b) => (float[n] y) { [sum] y = Add(a, b) }")
    with pytest.raises(descant.DescantError, match=r"'sum'.*must agree, where m is 4 and n is 3"):
        descant.compile(descant.load(proto), backend)({"a": normal(3), "b": normal(4)})


@BACKENDS
@pytest.mark.parametrize(
    "body",
    [
        "f = Relu(x)  n = NonZero(f)  y = Cast<to = 1>(n)",
        "z = Constant<value = float {0}>()  k = Greater(x, z)  y = Compress(x, k)",
        "r = Round(x)  y = Unique(r)",
        "r = Round(x)  y = Unique<sorted = 0>(r)",
        "a = ReduceMin<keepdims = 0>(x)  b = ReduceMax<keepdims = 0>(x)"
        "  d = Constant<value = float {0.25}>()  y = Range(a, b, d)",
        "a = Abs(x)  b = ReduceMax(a)  n = Cast<to = 7>(b)  y = Tile(x, n)",
        "a = Abs(x)  b = ReduceMax(a)  n = Cast<to = 7>(b)  y = ConstantOfShape(n)",
    ],
)
def test_a_size_from_data_needs_no_new_compilation(body, backend):
    proto = parse_onnx(f"(float[12] x) => (float[] y) {{ {body} }}")
    run = descant.compile(descant.load(proto), backend)
    compiled = run.latest
    for x in normal(12), 3 * normal(12), np.zeros(12, np.float32):
        assert_same(run({"x": x}), run_onnxruntime(proto, {"x": x}))
    assert run.latest is compiled


def test_a_construct_that_needs_new_compilations_says_why_once():
    proto = parse_onnx("(float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }")
    run, x = descant.compile(descant.load(proto)), normal(2, 3)
    with pytest.warns(descant.DescantWarning, match="again for each value of 'axes'") as caught:
        for axis in 0, 1:
            np.testing.assert_allclose(run({"x": x, "axes": [axis]})["y"].ravel(), x.sum(axis))
    assert len(caught) == 1


def test_threads_that_meet_an_uncompiled_model_wait_for_one_compilation():
    built = []

    class Counting(CpuBackend):
        def compile(self, lowered):
            built.append(lowered)
            return super().compile(lowered)

    proto = parse_onnx("(float[] x) => (float[] y) { y = Relu(x) }")
    run, x = descant.compile(descant.load(proto), Counting()), normal(2, 3)
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
        results = [*pool.map(run, [{"x": x}] * 4)]
    assert len(built) == 1 and all((each["y"] == x.clip(0)).all() for each in results)


CACHE = parse_onnx("""
    (float[b, n, 4] x, float[b, past, 4] old_k, float[b, past, 4] old_v)
    => (float[b, n, 4] y, float[b, total, 4] new_k, float[b, total, 4] new_v) {
        v = Tanh(x)
        new_k = Concat<axis = 1>(old_k, x)
        new_v = Concat<axis = 1>(old_v, v)
        keys = Transpose<perm = [0, 2, 1]>(new_k)
        scores = MatMul(x, keys)
        shares = Softmax(scores)
        y = MatMul(shares, new_v)
    }""")


@BACKENDS
def test_named_caches_grow_from_nothing(backend, tmp_path):
    model = through_file(descant.load(CACHE, state="old_*=new_*"), tmp_path / "m.mlir")
    run = descant.compile(model, backend)
    for batch in 2, 1:
        run.state.clear()
        caches = dict.fromkeys(["old_k", "old_v"], normal(batch, 0, 4))
        for length in 5, 1, 1, 0, 100, 1:
            expected = run_onnxruntime(CACHE, {"x": (x := normal(batch, length, 4)), **caches})
            assert_same(run({"x": x}), expected, tolerance=1e-4)
            caches = {"old_k": expected["new_k"], "old_v": expected["new_v"]}


def test_a_cache_grows_in_place_and_an_older_one_stays_as_it_was():
    run = descant.compile(descant.load(CACHE, state="old_*=new_*"), "cpu")
    first, saved = run({"x": (x := normal(2, 3, 4))})["new_k"], dict(run.state)
    second = run({"x": (a := normal(2, 1, 4))})["new_k"]
    assert np.shares_memory(first, second) and not second.flags.writeable
    run.state = saved
    third = run({"x": (b := normal(2, 1, 4))})["new_k"]
    np.testing.assert_array_equal(second, np.concatenate([x, a], 1))
    np.testing.assert_array_equal(third, np.concatenate([x, b], 1))


def test_an_argument_that_is_written_to_is_not_changed_for_the_caller():
    model = apply_passes(descant.load(CACHE, state="old_*=new_*"), "cpu-grow-in-place")
    buffers = {name: normal(1, 9, 4) for name in ("old_k", "old_v")}
    inputs = {"x": normal(1, 2, 4), **buffers, "past_length": np.empty((3, 0), bool)}
    before = buffers["old_k"].copy()
    results = descant.compile(model, "cpu")(inputs)
    expected = run_onnxruntime(
        CACHE, {"x": inputs["x"]} | {n: x[:, :3] for n, x in buffers.items()}
    )
    np.testing.assert_allclose(results["y"], expected["y"], 1e-4, 1e-5)
    np.testing.assert_array_equal(results["new_k"][:, :5], expected["new_k"])
    np.testing.assert_array_equal(buffers["old_k"], before)


@pytest.mark.parametrize("source", [BRANCH, recurrent()], ids=["branch", "loop"])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_scheduled_ir_is_read_back_and_run(source, is_quantized, tmp_path):
    model = descant.load(source)
    x = normal(5, *model.inputs[0].shape[1:])
    model = descant.quantize(model, [{"x": x}, {"x": -x}]) if is_quantized else model
    expected = descant.compile(model)({"x": x})
    scheduled = through_file(check_pass("lower-to-cpu", model, tolerance=0.05), tmp_path / "m.mlir")
    assert "cpu.kernel" in str(scheduled) and "cpu.fused" not in str(scheduled)
    for backend in "interpreter", "cpu":
        run = descant.compile(scheduled, backend)
        assert "the interpreter runs" not in run.summary
        assert_same(run({"x": x}), expected, backend, 0.05 if is_quantized else 1e-5)


def branching(then, otherwise, condition="c = Identity(given)", rows="n"):
    return with_weights(
        f"""(float[{rows}, 3] x, bool given) => (float[?, ?] y) {{
            {condition}
            z = If<
                then_branch = t () => (float[?, ?] p) {{ {then} }},
                else_branch = e () => (float[?, ?] q) {{ {otherwise} }}
            >(c)
            y = Tanh(z)
        }}""",
        w=(3, 3),
    )


def assert_one_form_serves(proto, feeds, tmp_path):
    """From a file there is no ONNX to import again, so nothing can hide behind that."""
    model = through_file(descant.load(proto), tmp_path / "m.mlir")
    descant.save(model, tmp_path / "m.onnx")
    runs = [descant.compile(model, backend) for backend in ("interpreter", "cpu")]
    for inputs in feeds:
        expected = run_onnxruntime(proto, inputs)
        for found in *(run(inputs) for run in runs), run_onnxruntime(tmp_path / "m.onnx", inputs):
            assert_same(found, expected, tolerance=1e-4)
    return model


@pytest.mark.parametrize(
    ("then", "otherwise", "rows"),
    [
        ("p = MatMul(x, w)", "q = Identity(x)", "n"),
        ("p = Identity(x)", "q = Flatten(x)", "n"),
        ("p = Transpose(x)", "q = Concat<axis = 0>(x, x)", "n"),
        ("p = Identity(x)", "q = Concat<axis = 0>(x, w)", 2),
    ],
)
def test_a_branch_may_pass_on_its_operand_or_have_another_shape(then, otherwise, rows, tmp_path):
    counts = (2, 5, 1) if rows == "n" else (rows,)
    feeds = [{"x": normal(n, 3), "given": np.array(c)} for n in counts for c in (False, True)]
    assert_one_form_serves(branching(then, otherwise, rows=rows), feeds, tmp_path)


def test_fixing_the_sizes_of_ir_drops_a_branch_that_they_rule_out(tmp_path):
    fits = "n = Shape<end = 1>(x)  m = Shape<end = 1>(w)  c = Equal(n, m)"
    proto = branching("p = Add(x, w)", "q = Concat<axis = 0>(x, w)", fits)
    model = through_file(descant.load(proto), tmp_path / "m.mlir")
    for n in 3, 2:
        fixed = model.specialize(inputs := {"x": normal(n, 3), "given": np.array(True)})
        assert_same(descant.compile(fixed)(inputs), run_onnxruntime(proto, inputs))


def test_a_branch_on_data_can_be_fixed_for_each_value():
    model = descant.load(BRANCH, shapes={"x": (2, 8)})
    for x in abs(normal(2, 8)), -abs(normal(2, 8)):
        expected = run_onnxruntime(BRANCH, {"x": x})
        assert_same(descant.compile(model.specialize({"x": x}))({"x": x}), expected)
        for form, backend in (model, "tabla"), (model.lower("tabla"), "interpreter"):
            with pytest.warns(descant.DescantWarning, match="again for each value of 'x'"):
                assert_same(descant.compile(form, backend)({"x": x}), expected)


@pytest.mark.parametrize("suffix", [".onnx", ".mlir"])
def test_saving_for_example_inputs_keeps_a_branch(suffix, tmp_path):
    descant.save(descant.load(BRANCH), path := tmp_path / f"m{suffix}", inputs={"x": normal(2, 8)})
    model = descant.load(path)
    assert model.inputs[0].shape == (2, 8)
    for x in abs(normal(2, 8)), -abs(normal(2, 8)):
        assert_same(descant.compile(model)({"x": x}), run_onnxruntime(BRANCH, {"x": x}))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_gradient_of_a_branch_in_ir_is_checked(sign, tmp_path):
    model = through_file(descant.load(BRANCH), tmp_path / "m.mlir")
    report = descant.gradcheck(model, {"x": sign * abs(normal(2, 8))}, elements=4)
    assert report.passed
    assert {each.name for each in report.tensors if each.measured} == {"x", "ba"[sign > 0]}


def looping(body, collected=""):
    return parse_onnx(f"""(float[n, m] x, int64 turns) => (float[?, ?] y {collected}) {{
        y {collected and ", all"} = Loop<body = b (int64 i, bool c, float[?, ?] old)
            => (bool d, float[?, ?] new {collected and ", float[?, ?] row"}) {{
            d = Identity(c)  {body}
        }}>(turns, , x)
    }}""")


def test_an_exported_loop_may_take_no_turn(tmp_path):
    proto = looping("new = Add(old, x)  row = Neg(old)", ", float[?, ?, ?] all")
    descant.save(descant.load(proto), tmp_path / "m.onnx")
    for turns in 0, 3:
        found = run_onnxruntime(
            tmp_path / "m.onnx", {"x": (x := normal(2, 3)), "turns": np.array(turns)}
        )
        rows = -np.arange(1, turns + 1, dtype=np.float32)[:, None, None] * x
        assert_same(found, {"y": (turns + 1) * x, "all": rows})


def test_an_export_checks_the_sizes_that_it_relies_on(tmp_path):
    descant.save(descant.load(looping("new = Transpose(old)")), path := tmp_path / "m.onnx")
    x, turns = normal(3, 3), np.array(1)
    assert_same(run_onnxruntime(path, {"x": x, "turns": turns}), {"y": x.T})
    with pytest.raises(ONNXRUNTIME_ERRORS, match="the sizes m and n must agree"):
        run_onnxruntime(path, {"x": x[:2], "turns": turns})


def test_a_loop_whose_state_grows_is_not_saved_as_one_that_always_fails(tmp_path):
    model = descant.load(proto := looping("new = Concat<axis = 0>(old, x)"))
    with pytest.raises(descant.DescantError, match="give its sizes"):
        descant.save(model, tmp_path / "m.mlir")
    inputs = {"x": normal(2, 3), "turns": np.array(2)}
    with pytest.warns(descant.DescantWarning, match="a state changes its shape"):
        assert_same(descant.compile(model)(inputs), run_onnxruntime(proto, inputs))


def resizing(options, scales=None, sizes="t = Constant<value_ints = [1, 2, 1, 6]>()"):
    if scales is None:
        return f"{sizes}  y = Resize<{options}>(x, , , t)"
    return f"s = Constant<value_floats = [1.0, 1.0, {scales}]>()  y = Resize<{options}>(x, , s)"


POOL = "kernel_shape = [2, 3], strides = [2, 2], pads = [0, 1, 0, 1], ceil_mode = 1"
PLACED = "coordinate_transformation_mode ="


@pytest.mark.parametrize(
    "body",
    [
        resizing('mode = "linear"', "2.0, 1.5"),
        resizing(f'mode = "cubic", exclude_outside = 1, {PLACED} "asymmetric"', "1.7, 0.6"),
        resizing(f'mode = "linear", {PLACED} "align_corners"'),
        resizing(f'nearest_mode = "ceil", {PLACED} "pytorch_half_pixel"'),
        f"y = AveragePool<{POOL}>(x)",
        f"y = AveragePool<{POOL}, count_include_pad = 1>(x)",
        f"v, i = MaxPool<{POOL}, storage_order = 1>(x)  y = Cast<to = 1>(i)",
        'g = Transpose<perm = [0, 3, 2, 1]>(x)  y = GridSample<padding_mode = "reflection">(x, g)',
        "n = Shape<start = 2, end = 3>(x)  k = Constant<value_ints = [3]>()  a = Sub(n, k)"
        f"  b = Constant<value_ints = [{2**63 - 1}]>()  y = Slice(x, a, b, k)",
    ],
)
def test_an_operator_on_images_of_open_size_has_one_form(body, tmp_path):
    proto = parse_onnx(f"(float[1, 2, h, w] x) => (float[?, ?, ?, ?] y) {{ {body} }}", opset=20)
    feeds = [{"x": normal(1, 2, *sizes)} for sizes in ((7, 9), (2, 4), (4, 2))]
    assert_one_form_serves(proto, feeds, tmp_path)


def test_an_empty_batch_is_resized_to_given_sizes():
    body = resizing('mode = "linear"', sizes="t = Constant<value_ints = [0, 2, 1, 6]>()")
    proto = parse_onnx(f"(float[0, 2, 3, 3] x) => (float[?, ?, ?, ?] y) {{ {body} }}")
    assert descant.compile(descant.load(proto))({"x": normal(0, 2, 3, 3)})["y"].shape == (
        0,
        2,
        1,
        6,
    )


def test_a_quantized_resizing_of_open_axes_reaches_tabla():
    body = resizing('mode = "linear"', "2.0, 2.0")
    proto = parse_onnx(f"(float[1, 1, h, w] x) => (float[?, ?, ?, ?] y) {{ {body} }}")
    model = descant.quantize(descant.load(proto), inputs := {"x": normal(1, 1, 2, 3)})
    found = descant.compile(model, "tabla")(inputs)
    assert_same(found, run_onnxruntime(proto, inputs), tolerance=0.05)


def test_a_size_without_a_name_is_not_confused_with_a_named_one():
    proto = parse_onnx("(float[?] x, float[x_0] z) => (float[?] y) { y = Concat<axis = 0>(x, z) }")
    run = descant.compile(descant.load(proto).general())
    assert run({"x": [1], "z": [2, 3]})["y"].tolist() == [1, 2, 3]


def test_a_cache_of_a_fixed_length_has_a_plain_output():
    inputs = {"x": normal(1, 2, 4), "old_k": normal(1, 3, 4), "old_v": normal(1, 3, 4)}
    fixed = descant.load(CACHE, state="old_*=new_*").specialize(inputs)
    assert [port.updates for port in fixed.outputs] == [None] * 3
    assert_same(descant.compile(fixed)(inputs), run_onnxruntime(CACHE, inputs))


def test_a_constant_of_open_size_needs_no_range():
    proto = with_weights(
        """(float[n, 4] x) => (float[n, 4] y) {
            start = Constant<value_ints = [0]>()  end = Shape<end = 1>(x)
            rows = Slice(table, start, end)  y = Mul(x, rows)
        }""",
        table=(9, 4),
    )
    with warnings.catch_warnings(action="error"):
        model = descant.quantize(descant.load(proto), inputs := {"x": normal(3, 4)})
        assert_same(descant.compile(model)(inputs), run_onnxruntime(proto, inputs), tolerance=0.05)


def test_a_profile_of_version_1_gives_each_turn_its_own_range():
    model = descant.load(recurrent("RNN", 6))
    inputs = {"x": normal(6, 2, 4) * np.float32([0.01, 0.1, 2, 2, 0.1, 0.01])[:, None, None]}
    unrolled = model.specialize(inputs)
    profile = descant.profile(unrolled, inputs)
    keys = TensorKeys(main_function(folded(unrolled.module))).values()
    tensors = {key.numbered: profile.tensors[key.current] for key in keys}
    old = replace(profile, tensors=tensors, fingerprint=None, version=1)
    found, expected = (
        descant.compile(descant.quantize(each, profile=old))(inputs) for each in (model, unrolled)
    )
    np.testing.assert_array_equal(found["y"], expected["y"])
