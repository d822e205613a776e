"""A function for each ONNX operator, in a file for each family. A new file needs no listing.

An operator that is missing here is imported through its definition as an ONNX function, if any.
"""

from importlib import import_module
from pkgutil import iter_modules

from descant.frontends.onnx.node import Operator

OPERATORS: dict[str, Operator] = {
    name: operator
    for family in iter_modules(__path__)
    for name, operator in import_module(f"{__name__}.{family.name}").operators.items()
}
"""If two families define an operator, the alphabetically later one wins, and extends the other."""
