"""Passes by name: our own, those that `make_pass` made, and those of installed packages."""

from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points

from xdsl.passes import ModulePass

from descant.support.errors import DescantError
from descant.support.plugins import load_installed

PassFactory = Callable[[], type[ModulePass]]

_FOLDERS = {
    "conversion": (
        "convert-graph-to-dataflow",
        "convert-dataflow-to-tabla",
        "convert-graph-to-cpu",
        "convert-dataflow-to-simd",
        "convert-dataflow-to-linalg",
        "prepare-for-linalg",
    ),
    "quantization": (
        "convert-graph-to-quant",
        "convert-quant-to-integer",
        "convert-quant-to-machine",
        "convert-quant-to-qdq",
        "convert-to-fp16",
        "prepare-quant-for-onnx",
        "quantize-weights",
    ),
    "fixed_point": ("convert-to-fixed-point", "prepare-fixed-point", "record-ranges"),
    "optimization": (
        "cse",
        "graph-fold-affine",
        "dataflow-fold-views",
        "dataflow-hoist",
        "dataflow-reassociate",
        "dataflow-simplify",
        "fold-weights",
        "tabla-scalarize",
    ),
    "cpu": (
        "cpu-choose-layout",
        "cpu-form-kernels",
        "cpu-fuse",
        "cpu-grow-in-place",
        "cpu-multiply-blocks",
        "cpu-pack-weights",
        "cpu-plan-buffers",
        "cpu-block-attention",
        "cpu-polyphase",
        "cpu-share-keys",
        "cpu-winograd",
    ),
    "simd": (
        "simd-choose-lanes",
        "simd-choose-memories",
        "simd-copy-results",
        "simd-fuse",
        "simd-insert-moves",
        "simd-place-buffers",
        "simd-schedule",
    ),
    "specialization": ("sink-constants", "specialize-shapes", "unroll-loops"),
    "autodiff": ("differentiate", "drop-monitors"),
    "pipelines": (
        "lower-to-cpu",
        "lower-to-dataflow",
        "lower-to-linalg",
        "lower-to-simd",
        "lower-to-tabla",
    ),
    "partitioning": ("inline-partitions", "partition", "saturate-host", "split-tables"),
}


MODULES = {
    name: f"descant.passes.{folder}.{name.replace('-', '_')}"
    for folder, names in _FOLDERS.items()
    for name in names
}
"""`some-pass` is the class `SomePass` in `some_pass.py`."""


def _lazily(name: str) -> PassFactory:
    return lambda: getattr(import_module(MODULES[name]), name.title().replace("-", ""))


PASSES = {name: _lazily(name) for name in MODULES}

_registered: dict[str, PassFactory] = {}


def register_pass(pass_class: type[ModulePass]) -> None:
    """Let pipelines name an xDSL pass. One that `make_pass` made is registered already."""
    if pass_class.name in (*PASSES, "canonicalize", "dce"):
        raise DescantError(f"Descant has a pass called {pass_class.name} already")
    _registered[pass_class.name] = lambda: pass_class


def users_passes() -> dict[str, PassFactory]:
    load_installed()
    installed = {entry.name: entry.load for entry in entry_points(group="descant.passes")}
    return installed | _registered
