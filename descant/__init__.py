"""Descant: an MLIR-style ML compiler. `docs/reference/api.md` describes the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from descant.api.compiling import compile
    from descant.api.differentiating import differentiate, grad, with_weights
    from descant.api.gradient_check import gradcheck
    from descant.api.loading import load
    from descant.api.model import Model
    from descant.api.profiling import profile
    from descant.api.quantizing import quantize, to_fp16
    from descant.api.saving import save
    from descant.api.scheduling import schedule
    from descant.api.simulating import simulate
    from descant.api.training.train import train
    from descant.debugging.session import debug
    from descant.passes.autodiff.optimizers import SGD, Adam
    from descant.support.errors import DescantError, DescantWarning

__all__ = [
    "SGD",
    "Adam",
    "DescantError",
    "DescantWarning",
    "Model",
    "compile",
    "debug",
    "differentiate",
    "grad",
    "gradcheck",
    "load",
    "profile",
    "quantize",
    "save",
    "schedule",
    "simulate",
    "to_fp16",
    "train",
    "with_weights",
]

_HOMES = {
    "Adam": "passes.autodiff.optimizers",
    "DescantError": "support.errors",
    "DescantWarning": "support.errors",
    "Model": "api.model",
    "SGD": "passes.autodiff.optimizers",
    "compile": "api.compiling",
    "debug": "debugging.session",
    "differentiate": "api.differentiating",
    "grad": "api.differentiating",
    "gradcheck": "api.gradient_check",
    "load": "api.loading",
    "profile": "api.profiling",
    "quantize": "api.quantizing",
    "save": "api.saving",
    "schedule": "api.scheduling",
    "simulate": "api.simulating",
    "to_fp16": "api.quantizing",
    "train": "api.training.train",
    "with_weights": "api.differentiating",
}


def __getattr__(name: str) -> Any:
    # Every `xdsl-opt` run imports this package to find its plug-in, so load nothing until asked.
    if name == "bundle":
        return import_module("descant.bundle")
    if name in _HOMES:
        return getattr(import_module(f"descant.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'descant' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
