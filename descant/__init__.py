"""Descant: an MLIR-style ML compiler. `docs/api.md` describes the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from descant.api.compiling import compile
    from descant.api.loading import load
    from descant.api.model import Model
    from descant.api.profiling import profile
    from descant.api.quantizing import quantize, to_fp16
    from descant.api.saving import save
    from descant.support.errors import DescantError, DescantWarning

__all__ = [
    "DescantError",
    "DescantWarning",
    "Model",
    "compile",
    "load",
    "profile",
    "quantize",
    "save",
    "to_fp16",
]

_HOMES = {
    "DescantError": "support.errors",
    "DescantWarning": "support.errors",
    "Model": "api.model",
    "compile": "api.compiling",
    "load": "api.loading",
    "profile": "api.profiling",
    "quantize": "api.quantizing",
    "save": "api.saving",
    "to_fp16": "api.quantizing",
}


def __getattr__(name: str) -> Any:
    # Every `xdsl-opt` run imports this package to find its plug-in, so load nothing until asked.
    if name in _HOMES:
        return getattr(import_module(f"descant.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'descant' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
