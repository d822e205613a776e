"""The passes that `descant-opt` and `xdsl-opt` know by name."""

from collections.abc import Callable
from importlib import import_module

from xdsl.passes import ModulePass

_NAMES = ("convert-graph-to-dataflow", "convert-dataflow-to-tabla", "tabla-scalarize")


def _lazily(name: str) -> Callable[[], type[ModulePass]]:
    """`some-pass` is the class `SomePass` in `some_pass.py`."""
    module, member = name.replace("-", "_"), name.title().replace("-", "")
    return lambda: getattr(import_module(f"descant.passes.{module}"), member)


PASSES = {name: _lazily(name) for name in _NAMES}
