"""Passes by name: our own, those that `make_pass` made, and those of installed packages."""

from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points

from xdsl.passes import ModulePass

from descant.support.errors import DescantError

PassFactory = Callable[[], type[ModulePass]]

_NAMES = (
    "convert-graph-to-dataflow",
    "convert-dataflow-to-tabla",
    "convert-graph-to-cpu",
    "convert-graph-to-quant",
    "convert-quant-to-integer",
    "convert-quant-to-machine",
    "convert-quant-to-qdq",
    "convert-to-fp16",
    "graph-fold-affine",
    "cpu-choose-layout",
    "cpu-fuse",
    "cpu-pack-weights",
    "cpu-plan-buffers",
    "cpu-winograd",
    "dataflow-fold-views",
    "dataflow-hoist",
    "dataflow-reassociate",
    "dataflow-simplify",
    "differentiate",
    "fold-weights",
    "inline-partitions",
    "partition",
    "saturate-host",
    "split-tables",
    "tabla-scalarize",
)


def _lazily(name: str) -> PassFactory:
    """`some-pass` is the class `SomePass` in `some_pass.py`."""
    module, member = name.replace("-", "_"), name.title().replace("-", "")
    return lambda: getattr(import_module(f"descant.passes.{module}"), member)


PASSES = {name: _lazily(name) for name in _NAMES}

_registered: dict[str, PassFactory] = {}


def register(pass_class: type[ModulePass]) -> None:
    if pass_class.name in (*PASSES, "canonicalize", "cse", "dce"):
        raise DescantError(f"Descant has a pass called {pass_class.name} already")
    _registered[pass_class.name] = lambda: pass_class


def users_passes() -> dict[str, PassFactory]:
    installed = {entry.name: entry.load for entry in entry_points(group="descant.passes")}
    return installed | _registered
