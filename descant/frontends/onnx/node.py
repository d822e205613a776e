"""What the function for an ONNX operator is given, and how such functions are listed."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from numpy.typing import ArrayLike, DTypeLike

from descant.dialects.core.builder import Builder
from descant.dialects.core.op import TensorOp
from descant.dialects.graph.tensor import Tensor, constant
from descant.support.arrays import Array
from descant.support.errors import DescantError, listing

Ints = Tensor | Sequence[int]
"""A list that is an attribute in older opsets, and an input in newer ones."""

Converter = TypeVar("Converter", bound=Callable[..., Any])


@dataclass(frozen=True)
class Node:
    """The node that is being imported."""

    builder: Builder
    opset: int
    output_count: int
    value_of: Callable[[Tensor], Array]
    """The contents of a tensor that decides a shape."""

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return constant(self.builder, value, dtype)

    def ints(self, given: Ints) -> list[int]:
        numbers = self.value_of(given).reshape(-1) if isinstance(given, Tensor) else given
        return [int(number) for number in numbers]


@dataclass(frozen=True)
class Operator:
    """A function of the node, then its inputs in order, then its attributes by name."""

    function: Callable[..., Any]

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.function).parameters.items())[1:])

    def __call__(
        self, node: Node, inputs: Sequence[Tensor | None], attributes: dict[str, Any]
    ) -> Sequence[Tensor]:
        named = {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in attributes.items()}
        if unknown := named.keys() - self._parameters.keys():
            raise DescantError(f"the attribute {listing(sorted(unknown))} is not supported")
        results = self.function(node, *inputs, **named)
        return [results] if isinstance(results, Tensor) else results


class Operators(dict[str, Operator]):
    """The operators of one family, by their ONNX names."""

    def define(self, *names: str) -> Callable[[Converter], Converter]:
        def register(function: Converter) -> Converter:
            self.update(dict.fromkeys(names, Operator(function)))
            return function

        return register

    def directly(self, name: str, op: Callable[..., TensorOp]) -> None:
        """An operator that is one `graph` op on the same operands."""
        self[name] = Operator(lambda _, first, *rest: first.apply(op, *rest))
