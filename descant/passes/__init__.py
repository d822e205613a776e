"""The pass-authoring API, which `docs/tutorials/passes.md` teaches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from descant.dialects import dataflow, graph, quant, tabla
    from descant.ir.builder import Builder, Replacement
    from descant.ir.constants import is_filled_with
    from descant.ir.subscripts import Read
    from descant.ir.tensor import Tensor
    from descant.passes.checking import apply_passes, check_pass
    from descant.passes.rewriting.patterns import Refusal, make_pass, pattern

__all__ = [
    "Builder",
    "Read",
    "Refusal",
    "Replacement",
    "Tensor",
    "apply_passes",
    "check_pass",
    "dataflow",
    "graph",
    "is_filled_with",
    "make_pass",
    "pattern",
    "quant",
    "tabla",
]

_HOMES = {
    "descant.ir.builder": ("Builder", "Replacement"),
    "descant.ir.constants": ("is_filled_with",),
    "descant.ir.subscripts": ("Read",),
    "descant.ir.tensor": ("Tensor",),
    "descant.passes.checking": ("apply_passes", "check_pass"),
    "descant.passes.rewriting.patterns": ("Refusal", "make_pass", "pattern"),
}


def __getattr__(name: str) -> Any:
    # Every `xdsl-opt` run imports the registry from this package, so load nothing until asked.
    if name in ("dataflow", "graph", "quant", "tabla"):
        return import_module(f"descant.dialects.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'descant.passes' has no attribute {name!r}")
