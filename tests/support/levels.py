"""Running one model in every way that Descant can."""

import numpy as np
import onnx
from support import oracles
from xdsl.transforms.canonicalize import CanonicalizePass

import descant
from descant.ir.context import new_context
from descant.ir.verification import verify_module
from descant.passes.optimization.tabla_scalarize import TablaScalarize
from descant.passes.registry import PASSES


def random_inputs(model, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    return {
        port.name: np.asarray(rng.standard_normal(port.shape) * scale, port.dtype)
        for port in model.inputs
        if port.default is None
    }


def assert_same(actual, expected, what="", tolerance=1e-5):
    assert list(actual) == list(expected), what
    for name, array in expected.items():
        array = np.asarray(array)
        assert (actual[name].shape, actual[name].dtype) == (array.shape, array.dtype), (what, name)
        np.testing.assert_allclose(actual[name], array, tolerance, tolerance, err_msg=what)


def after(model, *passes):
    module = model.module.clone()
    for each in passes:
        known = PASSES | {"canonicalize": lambda: CanonicalizePass}
        (known[each]()() if isinstance(each, str) else each).apply(new_context(), module)
        verify_module(module)
    return descant.Model(module)


def through_file(model, path, **options):
    descant.save(model, path, **options)
    return descant.load(path)


def check_every_level(model, inputs, expected, folder, tolerance=1e-5, small=True):
    """Each dialect, its text, and both JSON dialects give the expected results."""
    stages = ["tabla"] if " tabla." in str(model) else ["dataflow", "tabla"]
    variants = {stage: model.lower(stage) for stage in stages} | {"model": model}
    variants |= {
        f"{stage} text": through_file(variant, folder / f"{stage}.mlir")
        for stage, variant in variants.items()
    }
    for dialect in ("current", "legacy") if small else ("current",):
        path = folder / f"{dialect}.json"
        variants[f"{dialect} JSON"] = through_file(model, path, dialect=dialect)
        nodes = oracles.read_nodes(path)
        oracles.check_back_end_rules(nodes, sum(port.size for port in model.outputs))
        if small:
            flat = np.concatenate([np.ravel(array) for array in expected.values()])
            plain = oracles.sink_values(nodes, inputs)
            np.testing.assert_allclose(plain, flat, tolerance, tolerance, err_msg=dialect)
    if small:
        variants["scalarized"] = after(variants["tabla"], TablaScalarize())
    for what, variant in variants.items():
        assert_same(descant.compile(variant)(inputs), expected, what, tolerance)
    for what in ("model", "current JSON", "scalarized") if small else ("model",):
        actual = descant.compile(variants[what], backend="tabla")(inputs)
        assert_same(actual, expected, f"node table of {what}", tolerance)


def as_arrays(results):
    """onnxruntime gives a ZipMap as dicts, and strings as objects."""
    return {
        name: np.float32([list(row.values()) for row in x]) if isinstance(x, list) else x
        for name, x in results.items()
    }


def check_import_and_export(source, inputs, folder, tolerance=1e-4, lowers=True):
    """The model, its dataflow and its export all match onnxruntime. Returns the model."""
    expected = as_arrays(oracles.run_onnxruntime(source, inputs))
    model = descant.load(source)
    descant.save(model, folder / "exported.onnx", inputs=inputs)
    onnx.checker.check_model(folder / "exported.onnx", full_check=True)
    rest = {
        name: x for name, x in inputs.items() if name not in model.specialize(inputs).fixed_inputs
    }
    variants = {"export": oracles.run_onnxruntime(folder / "exported.onnx", rest)}
    variants["graph"] = descant.compile(model)(inputs)
    if lowers:
        variants["dataflow"] = descant.compile(model.lower("dataflow"))(inputs)
    for what, actual in variants.items():
        assert list(actual) == list(expected)
        for name, array in expected.items():
            if array.dtype == object:
                assert actual[name].tolist() == array.tolist(), what
            else:
                assert_same({name: actual[name]}, {name: array}, what, tolerance)
    return model
