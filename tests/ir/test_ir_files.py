import pickle
import re

import numpy as np
import pytest
import safetensors.numpy
from onnx import numpy_helper
from support.levels import assert_same, random_inputs, through_file
from support.oracles import parse_onnx
from xdsl.parser import Parser

import descant
from descant.ir.array_attr import ArrayData
from descant.ir.context import new_context
from descant.ir.types import DTYPES
from descant.support.safetensors_file import encode_safetensors


def layer(size, seed=0):
    proto = parse_onnx(f"(float[1, {size}] x) => (float[] y) {{ h = MatMul(x, w)  y = Relu(h) }}")
    weights = np.random.default_rng(seed).standard_normal((size, size), np.float32)
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return descant.load(proto)


@pytest.mark.parametrize("stage", ["graph", "dataflow", "tabla"])
def test_the_text_does_not_grow_with_the_tensors(stage, tmp_path):
    lines = []
    for size in (10, 700):
        model = layer(size)
        loaded = through_file(model, tmp_path / "m.mlir", stage=stage)
        text = (tmp_path / "m.mlir").read_text()
        assert len(text) < 2000
        lines.append(text.count("\n"))
        if size == 10:
            inputs = random_inputs(model)
            assert_same(descant.compile(loaded)(inputs), descant.compile(model)(inputs))
    assert lines[0] == lines[1]


def test_saving_what_was_loaded_gives_the_same_text(tmp_path):
    loaded = through_file(layer(20), tmp_path / "m.mlir", stage="tabla")
    before = (tmp_path / "m.mlir").read_text()
    descant.save(loaded, tmp_path / "m.mlir")
    assert (tmp_path / "m.mlir").read_text() == before


def test_both_files_can_be_renamed(tmp_path):
    model = layer(20)
    descant.save(model, tmp_path / "a.mlir")
    for suffix in ("mlir", "safetensors"):
        (tmp_path / f"a.{suffix}").rename(tmp_path / f"b.{suffix}")
    inputs = random_inputs(model)
    renamed = descant.load(tmp_path / "b.mlir")
    assert_same(descant.compile(renamed)(inputs), descant.compile(model)(inputs))


def test_missing_or_foreign_weights_are_refused(tmp_path):
    descant.save(layer(20), tmp_path / "a.mlir")
    descant.save(layer(20, seed=1), tmp_path / "b.mlir")
    (tmp_path / "b.safetensors").replace(tmp_path / "a.safetensors")
    with pytest.raises(descant.DescantError, match=r"a\.mlir: .*saved with another model"):
        descant.load(tmp_path / "a.mlir")
    with pytest.raises(descant.DescantError, match=r"b\.safetensors is missing"):
        descant.load(tmp_path / "b.mlir")


def test_a_users_own_safetensors_file_is_not_overwritten(tmp_path):
    own = encode_safetensors({"x": np.ones(2)}, None)
    (tmp_path / "m.safetensors").write_bytes(own)
    with pytest.raises(descant.DescantError, match="not a weights file of ours"):
        descant.save(layer(20), tmp_path / "m.mlir")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [own]


@pytest.mark.parametrize("name", DTYPES)
def test_inline_arrays_round_trip_bit_for_bit(name):
    dtype = DTYPES[name]
    array = np.frombuffer(np.random.default_rng(0).bytes(48 * dtype.itemsize), dtype)
    with np.errstate(invalid="ignore"):
        wide = array.astype(np.float64) if "float" in name else array.astype(np.int64)
        array = wide[wide == wide].astype(dtype)
    if name in ("float32", "float64"):
        array = np.append(array, np.array([0, -0.0, np.inf, -np.inf, 1e10, 7.038531e-26], dtype))
    parsed = Parser(new_context(), str(ArrayData.of(array))).parse_attribute()
    assert parsed.array.dtype == dtype
    assert parsed.array.tobytes() == array.tobytes()


def test_a_module_may_mix_levels(tmp_path):
    (tmp_path / "m.mlir").write_text("""
        func.func @f(%x: tensor<3xf32>) -> tensor<f32> {
          %a = graph.relu %x : (tensor<3xf32>) -> tensor<3xf32>
          %b = tabla.square (i < 3) %a[2 - i] : (tensor<3xf32>) -> tensor<3xf32>
          %c = dataflow.reduce sum (i < 3) mul(%b[i], %x[i]) : (tensor<3xf32>, tensor<3xf32>)
                 -> tensor<f32>
          %d = graph.neg %c : (tensor<f32>) -> tensor<f32>
          func.return %d : tensor<f32>
        }""")
    for backend in ("interpreter", "tabla"):
        run = descant.compile(descant.load(tmp_path / "m.mlir"), backend)
        assert run({"x": [-1, 2, 3]})["output0"] == -(9 * -1 + 4 * 2 + 0 * 3)


def test_subscripts_from_data_are_checked(tmp_path):
    (tmp_path / "m.mlir").write_text("""
        func.func @f(%t: tensor<3x2xf32>, %rows: tensor<2xi64>) -> tensor<4xf32> {
          %y = dataflow.map (i < 4) %t[%rows[i floordiv 2], i mod 2]
                 : (tensor<3x2xf32>, tensor<2xi64>) -> tensor<4xf32>
          func.return %y : tensor<4xf32>
        }""")
    run = descant.compile(descant.load(tmp_path / "m.mlir"))
    table = np.arange(6).reshape(3, 2)
    assert run({"t": table, "rows": [2, 0]})["output0"].tolist() == [4, 5, 0, 1]
    with pytest.raises(descant.DescantError, match=r"%y .*index 3 is outside"):
        run({"t": table, "rows": [3, 0]})


def test_results_do_not_replace_weights(cli, tmp_path):
    descant.save(layer(20), "m.mlir")
    np.savez("x.npz", x=np.ones((1, 20)))
    assert cli("run", "m.mlir", "--inputs", "x.npz", "-o", "m.safetensors").exit_code == 2
    assert cli("run", "m.mlir", "--inputs", "x.npz").exit_code == 0


def test_an_unpickled_weight_is_saved_as_its_own_type(tmp_path):
    weights = pickle.loads(pickle.dumps(np.arange(100, dtype=np.float32)))
    model = layer(10)
    (constant,) = (op for op in model.module.walk() if op.name == "graph.constant")
    constant.value = ArrayData.of(weights.reshape(10, 10))
    descant.save(model, tmp_path / "m.mlir")
    ((key, stored),) = safetensors.numpy.load_file(tmp_path / "m.safetensors").items()
    assert stored.dtype == np.float32

    # As it was once saved, and then with other bits under the same key.
    def rewrite(bits):
        data = encode_safetensors({key: bits}, {"descant.weights": "1"})
        (tmp_path / "new").write_bytes(data)
        (tmp_path / "new").replace(tmp_path / "m.safetensors")
        return descant.load(tmp_path / "m.mlir")

    run = descant.compile(rewrite(stored.view(np.uint32)), "interpreter")
    assert run({"x": np.eye(1, 10)})["y"].tolist() == [list(range(10))]
    with pytest.raises(descant.DescantError, match="holds uint32"):
        rewrite(stored.astype(np.uint32))


def test_unknown_locations_are_not_saved(tmp_path):
    (tmp_path / "m.mlir").write_text("""
        func.func @f(%x: tensor<f32>) -> tensor<f32> {
          %a = graph.neg %x : (tensor<f32>) -> tensor<f32> loc("a.py":3:1)
          %b = graph.abs %a : (tensor<f32>) -> tensor<f32> loc(unknown)
          func.return %b : tensor<f32>
        }""")
    descant.save(descant.load(tmp_path / "m.mlir"), tmp_path / "m.mlir")
    assert re.findall(r"loc\(.*", (tmp_path / "m.mlir").read_text()) == ['loc("a.py":3:1)']
