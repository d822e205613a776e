"""Naming the weights that folding makes, without a scan of the function for each."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, count
from typing import TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.ir.constants import ConstantBase
from descant.ir.signature import Signature, enclosing_function
from descant.support.arrays import Array

REUSED = 16
"""The first variants of a name, this many, are reused once free. Later ones only count up."""

ConstantT = TypeVar("ConstantT", bound=ConstantBase)


class _Scope:
    def __init__(self, function: FuncOp):
        self.arguments = {port.name for port in Signature.of(function).arguments}
        self.weights = defaultdict[str, list[Operation]](list)
        self.later_numbers = defaultdict[str, Iterator[int]](lambda: count(REUSED))
        for op in function.body.ops:
            if isinstance(op, ConstantBase) and op.weight is not None:
                self.weights[op.weight.data].append(op)

    def is_free(self, name: str) -> bool:
        self.weights[name] = [op for op in self.weights[name] if op.parent is not None]
        return not self.weights[name] and name not in self.arguments


class FoldedWeights:
    """Makes weights with distinct names, for one run of a pass.

    A chain of folds erases most of the weights that it makes, and their names are then free again.
    """

    def __init__(self, variant: Callable[[str, int], str]):
        """`variant(name, n)` is the n-th name to try when `name` itself is taken."""
        self._variant = variant
        self._scopes: dict[FuncOp, _Scope] = {}

    def make(self, kind: type[ConstantT], array: Array, base: str, near: Operation) -> ConstantT:
        """A new constant op, for the function that `near` is in."""
        if (function := enclosing_function(near)) not in self._scopes:
            self._scopes[function] = _Scope(function)
        scope = self._scopes[function]
        numbers = chain(range(REUSED), scope.later_numbers[base])
        name = next(filter(scope.is_free, (self._variant(base, n) if n else base for n in numbers)))
        scope.weights[name].append(made := kind(array, name))
        return made
