"""What the function for an ONNX operator is given, and how such functions are listed."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from descant.frontends.onnx.unrolling import Unrolling
from descant.ir.builder import Builder
from descant.ir.op import TensorOp
from descant.ir.tensor import Tensor, constant
from descant.support.arrays import Array, Shape, kind_of, widen
from descant.support.errors import DescantError, listing, require

Ints = Tensor | Sequence[int]
"""A list that is an attribute in older opsets, and an input in newer ones."""

Converter = TypeVar("Converter", bound=Callable[..., Any])


@dataclass(frozen=True)
class Labels:
    """A tensor of strings, which can only be passed on: integers, and the text for each."""

    codes: Tensor
    texts: tuple[str, ...]


Value = Tensor | Labels | list[Any] | Array | None
"""Sequences are lists, an empty optional is None, and a string constant is an array."""


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute. Calling it imports the graph once more, for these inputs."""

    graph: onnx.GraphProto
    outer: Mapping[str, Value]
    """The names around it."""
    expand: Callable[..., list[Value]]

    def __call__(self, *inputs: Value) -> list[Value]:
        return self.expand(*inputs)


@dataclass(frozen=True)
class Node:
    """The node that is being imported."""

    builder: Builder
    opset: int
    outputs: Sequence[str]
    value_of: Callable[[Tensor], Array]
    """The contents of a tensor that decides a shape. The model is specialised on them."""
    unrolling: Unrolling

    def wants(self, output: int) -> bool:
        return any(self.outputs[output:])

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return constant(self.builder, value, dtype)

    def full(self, shape: Shape, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return self.constant(np.asarray(value, dtype).reshape(())).broadcast(shape)

    def arange(self, count: int, axis: int = 0, rank: int = 1) -> Tensor:
        """0 to count - 1, along one axis of a tensor of some rank."""
        return self.constant(
            np.arange(count).reshape([1] * axis + [count] + [1] * (rank - axis - 1))
        )

    def ints(self, given: Ints) -> list[int]:
        if isinstance(given, Tensor):
            require(kind_of(given.dtype) != "f", f"it takes integers here, not {given.dtype}")
            return [int(number) for number in self.value_of(given).reshape(-1)]
        return list(given)

    def number(self, given: Tensor | float) -> Any:
        if not isinstance(given, Tensor):
            return given
        require(given.size == 1, "it takes one number here")
        return widen(self.value_of(given)).item()


@dataclass(frozen=True)
class Operator:
    """A function of the node, then its inputs in order, then its attributes by name."""

    function: Callable[..., Any]
    tensors_only: bool = True

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.function).parameters.items())[1:])

    def __call__(
        self, node: Node, inputs: Sequence[Value], attributes: dict[str, Any]
    ) -> list[Value]:
        named = {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in attributes.items()}
        passes_on = any(each.kind is each.VAR_KEYWORD for each in self._parameters.values())
        if (unknown := named.keys() - self._parameters.keys()) and not passes_on:
            raise DescantError(f"the attribute {listing(sorted(unknown))} is not supported")
        if self.tensors_only and not all(isinstance(x, Tensor | None) for x in inputs):
            raise DescantError("it is supported for tensors of numbers, not strings or sequences")
        results = self.function(node, *inputs, **named)
        return list(results) if isinstance(results, tuple) else [results]


class Operators(dict[str, Operator]):
    """The operators of one family, by their ONNX names. Several results are returned as a tuple."""

    def __init__(self, domain: str = ""):
        super().__init__()
        self.prefix = f"{domain}." if domain else ""

    def define(self, *names: str, tensors_only: bool = True) -> Callable[[Converter], Converter]:
        def register(function: Converter) -> Converter:
            self.update({self.prefix + name: Operator(function, tensors_only) for name in names})
            return function

        return register

    def directly(self, name: str, op: Callable[..., TensorOp]) -> None:
        """An operator that is one `graph` op on the same operands."""
        self[name] = Operator(lambda _, first, *rest: first.apply(op, *rest))
