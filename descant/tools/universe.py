"""What stock `xdsl-opt` learns when Descant is installed."""

from collections.abc import Callable
from importlib import import_module

from xdsl.universe import Universe
from xdsl.utils.target import Target

from descant.ir.context import DIALECTS
from descant.passes.registry import PASSES


def _lazily(module: str, name: str) -> Callable[[], type[Target]]:
    return lambda: getattr(import_module(f"descant.backends.{module}"), name)


TARGETS = {
    "tabla-json": _lazily("tabla.driver", "TablaJsonTarget"),
    "llvm": _lazily("cpu.listings", "LlvmTarget"),
    "asm": _lazily("cpu.listings", "AssemblyTarget"),
}


# xDSL lets no package replace a pass or a target of its own.
_NEW_TARGETS = {name: factory for name, factory in TARGETS.items() if name != "llvm"}
_NEW_PASSES = {name: factory for name, factory in PASSES.items() if name != "cse"}

UNIVERSE = Universe(all_dialects=dict(DIALECTS), all_passes=_NEW_PASSES, all_targets=_NEW_TARGETS)
