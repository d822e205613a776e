"""Reading upstream MLIR: files that torch-mlir and IREE wrote, and each op against IREE."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context
from support import iree, upstream
from support.levels import assert_same
from support.oracles import run_onnxruntime
from support.upstream import assert_all_close, loaded, normal, run

import descant

FOLDER = Path(__file__).parent


def from_torch(name):
    with np.load(FOLDER / "torch_mlir" / f"{name}.npz") as saved:
        outputs = dict(saved)
    return (
        descant.load(FOLDER / "torch_mlir" / f"{name}.mlir"),
        {"arg0": outputs.pop("arg0")},
        outputs,
    )


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
@pytest.mark.parametrize("name", ["mlp", "cnn", "decoder", "attention", "movements"])
def test_what_torch_mlir_wrote(name, backend):
    model, inputs, expected = from_torch(name)
    assert {op.dialect_name() for op in model.module.walk()} <= {
        "builtin",
        "func",
        "dataflow",
        "size",
    }
    assert_same(descant.compile(model, backend)(inputs), expected)


def test_dynamic_sizes_stay_open():
    model, inputs, expected = from_torch("attention")
    # No position attends to a later one.
    found = descant.compile(model)({"arg0": inputs["arg0"][:, :3]})
    assert_same(found, {"output0": expected["output0"][:, :3]})


@pytest.mark.slow
def test_it_reaches_both_accelerators():
    model, inputs, expected = from_torch("mlp")
    assert_same(descant.compile(model, "tabla")(inputs), expected)
    data = {"arg0": np.concatenate([normal(30, 4), inputs["arg0"]])}
    for machine, backend in ("tabla", "tabla"), ("fpga", "fpga{lanes=4}"):
        fixed = descant.quantize(model, data, precision="fixed", machine=machine)
        assert_same(descant.compile(fixed, backend)(inputs), expected, machine, 0.03)


@pytest.mark.slow
@pytest.mark.parametrize("make", [upstream.cnn, upstream.transformer])
def test_what_iree_makes_of_onnx(make, tmp_path):
    proto, inputs = make()
    del proto.graph.output[1:]
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(proto))
    module = info.create_module(context=Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    model = loaded(iree.tool("iree-compile", module.get_asm(), "--compile-to=input"), tmp_path)
    expected = run_onnxruntime(proto, inputs).values()
    assert_all_close(run(model, *inputs.values(), backend="cpu"), expected)


_WINDOW = "{strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[1, 2]> : vector<2xi64>}"
_MAPS = ", ".join(f"affine_map<(m, n, k) -> ({x})>" for x in ("k, m", "n, k", "m, n"))
NAMED_OPS = (
    f"""
    dot | 3 3 | -
    matvec | 2x3 3 | 2
    vecmat | 3 3x2 | 2
    matmul | 2x3 3x4 | 2x4
    matmul indexing_maps = [{_MAPS}] | 3x2 4x3 | 2x4
    matmul {{cast = #linalg.type_fn<cast_unsigned>}} | 2x3xi8 3x4xi8 | 2x4xi32
    contract indexing_maps = [{_MAPS}] | 3x2xi8 4x3xi8 | 2x4xi32
    quantized_matmul | 2x3xi8 3x4xi8 i32 i32 | 2x4xi32
    batch_matmul | 2x2x3 2x3x4 | 2x2x4
    batch_matvec | 2x2x3 2x3 | 2x2
    batch_vecmat | 2x3 2x3x4 | 2x4
    batch_reduce_matmul | 2x2x3 2x3x4 | 2x4
    mmt4d | 2x3x4x2 1x3x3x2 | 2x1x4x3
    conv_1d | 5 2 | 4
    conv_2d | 4x5 2x3 | 3x3
    conv_1d_nwc_wcf | 1x5x2 2x2x3 | 1x4x3
    conv_1d_ncw_fcw | 1x2x5 3x2x2 | 1x3x4
    conv_2d_nchw_fchw {_WINDOW} | 1x2x6x5 3x2x2x2 | 1x3x3x3
    conv_2d_nhwc_hwcf {_WINDOW} | 1x6x5x2 2x2x2x3 | 1x3x3x3
    conv_2d_nhwc_fhwc {_WINDOW} | 1x6x5x2 3x2x2x2 | 1x3x3x3
    conv_2d_nhwc_hwcf_q {_WINDOW} | 1x6x5x2xi8 2x2x2x3xi8 i32 i32 | 1x3x3x3xi32
    conv_2d_ngchw_fgchw {_WINDOW} | 1x2x2x6x5 3x2x2x2x2 | 1x2x3x3x3
    conv_2d_ngchw_gfchw {_WINDOW} | 1x2x2x6x5 2x3x2x2x2 | 1x2x3x3x3
    conv_2d_nhwgc_gfhwc {_WINDOW} | 1x6x5x2x2 2x3x2x2x2 | 1x3x3x2x3
    conv_3d_ncdhw_fcdhw | 1x2x3x3x3 2x2x2x2x2 | 1x2x2x2x2
    depthwise_conv_1d_ncw_cw | 1x2x5 2x2 | 1x2x4
    depthwise_conv_2d_nchw_chw {_WINDOW} | 1x2x6x5 2x2x2 | 1x2x3x3
    depthwise_conv_2d_nhwc_hwc {_WINDOW} | 1x6x5x2 2x2x2 | 1x3x3x2
    depthwise_conv_2d_nhwc_hwcm {_WINDOW} | 1x6x5x2 2x2x2x3 | 1x3x3x2x3
    pooling_nchw_sum {_WINDOW} | 1x2x6x5 2x2 | 1x2x3x3
    pooling_nhwc_max {_WINDOW} | 1x6x5x2 2x2 | 1x3x3x2
    pooling_nhwc_min_unsigned {_WINDOW} | 1x6x5x2xi8 2x2xi8 | 1x3x3x2xi8
    pooling_nwc_min | 1x5x2 2 | 1x4x2
    transpose | 2x3x4 | 3x4x2 | permutation = [1, 2, 0]
    broadcast | 3 | 2x3x4 | dimensions = [0, 2]
    reduce {{ arith.maximumf }} | 2x3x4 | 3 | dimensions = [0, 2]
    reduce {{ arith.subf }} | 2x3 | 2 | dimensions = [1]
    reduce | 2x3xi32 | 2xi32 | dimensions = [1] (%x: i32, %t: i32) {{
      %s = arith.muli %x, %t : i32  linalg.yield %s : i32 }}
    map {{ arith.subf }} | 3 3 | 3
    copy | 3xi8 | 3xi32
    fill | i32 | 3xi32
    elementwise <sub> | 3 3 | 3
    elementwise <max_unsigned> | 9xi8 9xi8 | 9xi8
    elementwise <reciprocal> | 3 | 3
""".replace("{\n", "{")
    .strip()
    .splitlines()
)


def _operand(spelt, seed):
    """Its type, and an array of that."""
    *shape, element = [x for x in spelt.split("x") if x != "-"] + ["f32"] * ("i" not in spelt)
    type = element if spelt == element else f"tensor<{'x'.join([*shape, element])}>"
    array = normal(*map(int, shape), seed=seed)
    return type, array if element == "f32" else (array * 40).astype(f"int{element[1:]}")


def _named_op(number, line):
    head, inputs, output, *tail = map(str.strip, line.split("|"))
    types, arrays = zip(
        *(_operand(x, n) for n, x in enumerate([*inputs.split(), output])), strict=True
    )
    *names, init = (f"%a{n}" for n in range(len(types)))
    has_arrow = head.split()[0] not in ("transpose", "broadcast", "reduce", "map")
    arguments = ", ".join(map("{}: {}".format, [*names, init], types))
    text = f"""func.func @f{number}({arguments}) -> {types[-1]} {{
      %y = linalg.{head} ins({", ".join(names)} : {", ".join(types[:-1])})
        outs({init} : {types[-1]}) {" ".join(tail)} {f"-> {types[-1]}" * has_arrow}
      return %y : {types[-1]}
    }}"""
    return text, arrays


@pytest.mark.slow
def test_each_named_op(tmp_path):
    cases = [_named_op(*each) for each in enumerate(NAMED_OPS)]
    in_iree = iree.compiled("\n".join(text for text, _ in cases))
    for n, (text, arrays) in enumerate(cases):
        given = (int(x) if f"%a{k}: i32" in text else x for k, x in enumerate(arrays))
        found = run(loaded(text, tmp_path), *arrays)
        assert_all_close(found, in_iree(f"f{n}", *given), NAMED_OPS[n])


@pytest.mark.slow
def test_the_other_ops(tmp_path):
    text = (FOLDER / "other_ops.mlir").read_text()
    x = np.float32([[-2.5, -0.5, 0.5, 1.5], [2.5, 0.3, -7, 1], [4, 4, -1.2, 0.9]])
    arrays = x, np.int32([-7, 7, -(2**31), 5]), np.int32([2, -2, 3, 5])
    expected = iree.compiled(text)("main", *arrays)
    for style in [], ["--mlir-print-debuginfo"], ["--mlir-print-op-generic"]:
        model = loaded(iree.tool("iree-opt", text, *style), tmp_path)
        assert_all_close(run(model, *arrays), expected, style)
    assert_all_close(run(loaded(text, tmp_path), *arrays, backend="cpu"), expected)


@pytest.mark.parametrize(
    ("spelt", "type", "expected"),
    [
        ("dense<0xFF800000>", "2xf32", [-np.inf] * 2),
        ("dense<[0x7C00, -1.5]>", "2xf16", [np.inf, -1.5]),
        ('dense<"0x0000803F000000C0">', "2xf32", [1, -2]),
        ('dense<"0x0700">', "3xi16", [7] * 3),
        ("dense<[255, -128]>", "2xi8", [-1, -128]),
        ("dense<[[true], [false]]>", "2x1xi1", [[True], [False]]),
        ('dense<"0x0501">', "9xi1", [1, 0, 1, 0, 0, 0, 0, 0, 1]),
        ("dense<>", "0xf32", []),
        ("dense_resource<blob>", "2xui8", [1, 200]),
    ],
)
def test_constants(spelt, type, expected, tmp_path):
    text = f"""func.func @f() -> tensor<{type}> {{
      %c = arith.constant {spelt} : tensor<{type}>
      return %c : tensor<{type}>
    }}
    {{-# dialect_resources: {{ builtin: {{ blob: "0x0100000001C8" }} }} #-}}"""
    assert run(loaded(text, tmp_path))[0].tolist() == expected


def _function(line):
    return f"""func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) -> tensor<4xf32> {{
      {line}
      %unused = arith.negf %x : tensor<4xf32>
      return %x : tensor<4xf32>
    }}"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%y = math.atan2 %x, %x : tensor<4xf32>", "math.atan2: dataflow has no function like"),
        ("%y = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>", "lower it to linalg on tensors"),
        ("%y = arith.constant dense_resource<__elided__> : tensor<4xf32>", "does not hold the"),
        ('%y = arith.constant dense<"0x0102"> : tensor<4xf32>', "2 bytes are not the elements"),
        ("%y = arith.constant dense<300> : tensor<4xi8>", "300 is not a value of int8"),
        ("%y = tensor.empty() : tensor<4xcomplex<f32>>", "cannot hold complex"),
        ("%y = tensor.extract_slice %x[2] [3] [1] : tensor<4xf32> to tensor<3xf32>", "outside"),
        ("%y = linalg.dot ins(%x : tensor<4xf32>) outs(%s : tensor<f32>)", "linalg.dot: it"),
        (
            "%y = linalg.reduce { arith.divf } ins(%x : tensor<4xf32>) outs(%s : tensor<f32>) "
            "dimensions = [0]",
            "its body is no sum, product, maximum or minimum",
        ),
        ("%y = func.call @main(%x, %s) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>", "itself"),
    ],
)
def test_what_cannot_come_is_refused_with_its_line(line, message, tmp_path):
    with pytest.raises(descant.DescantError, match=rf"upstream.mlir: line 2\b.*{message}"):
        loaded(_function(line), tmp_path)


def test_sizes_that_must_agree_become_one(tmp_path):
    text = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x3xf32>) -> tensor<?x3xf32> {
      %y = linalg.add ins(%a, %b : tensor<?x?xf32>, tensor<?x3xf32>) outs(%b : tensor<?x3xf32>)
        -> tensor<?x3xf32>
      return %y : tensor<?x3xf32>
    }"""
    a, b = (model := loaded(text, tmp_path)).inputs
    assert a.shape == b.shape
    with pytest.raises(descant.DescantError, match="is 2 in the input 'a', but 4 in the input 'b'"):
        run(model, normal(2, 3), normal(4, 3))


def test_ops_that_iree_does_not_take(tmp_path):
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %places = tensor.generate {
      ^bb0(%i: index):
        %n = arith.index_cast %i : index to i32
        %place = arith.uitofp %n : i32 to f32
        tensor.yield %place : f32
      } : tensor<3xf32>
      %y = linalg.elementwise kind=#linalg.elementwise_kind<sub>
        ins(%x, %places : tensor<3xf32>, tensor<3xf32>) outs(%x : tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
    assert run(loaded(text, tmp_path), [5, 5, 5])[0].tolist() == [5, 4, 3]
