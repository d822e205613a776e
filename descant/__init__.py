"""Descant: an MLIR-style ML compiler. `docs/api.md` describes the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from descant.api import DescantError, DescantWarning, Model, compile, load, save

__all__ = ["DescantError", "DescantWarning", "Model", "compile", "load", "save"]


def __getattr__(name: str) -> Any:
    # Every `xdsl-opt` run imports this package to find its plug-in, so load nothing until asked.
    if name in __all__:
        return getattr(import_module("descant.api"), name)
    raise AttributeError(f"module 'descant' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
