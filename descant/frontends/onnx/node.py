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

from descant.dialects.size import BindOp
from descant.dialects.size.searches import SearchOp
from descant.frontends.onnx.known_values import KnownValues
from descant.frontends.onnx.randomness import Randomness
from descant.frontends.onnx.unrolling import Unrolling
from descant.ir.builder import Builder
from descant.ir.op import TensorOp
from descant.ir.size_folding import known_sizes
from descant.ir.sizes import NeedsFixedSizes, is_open, symbol
from descant.ir.tensor import Tensor, build_all, constant, iota, make, sizes_tensor
from descant.support.arrays import INT64, Array, DType, Shape, kind_of, widen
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
        return self.expand(*inputs, is_region=False)

    def as_region(self, *inputs: Tensor) -> list[Tensor]:
        """Import it as the body of a branch or a loop, in which its nodes keep their own names."""
        results = self.expand(*inputs, is_region=True)
        if not all(isinstance(x, Tensor) for x in results):
            raise NeedsFixedSizes("its body gives a sequence, an optional or strings")
        return [x for x in results if isinstance(x, Tensor)]


@dataclass(slots=True)
class Node:
    """The node that is being imported."""

    builder: Builder
    opset: int
    outputs: Sequence[str]
    values: KnownValues
    unrolling: Unrolling
    random: Randomness
    place: str
    """A key that is unique to this node, even in the bodies of functions."""

    def wants(self, output: int) -> bool:
        return any(self.outputs[output:])

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return constant(self.builder, value, dtype)

    def full(self, shape: Shape, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return self.constant(np.asarray(value, dtype).reshape(())).broadcast(shape)

    def arange(self, count: int, axis: int = 0, rank: int = 1) -> Tensor:
        """0 to count - 1, along one axis of a tensor of some rank."""
        shape = [1] * axis + [count] + [1] * (rank - axis - 1)
        if is_open(count):
            return iota(self.builder, count).reshape(shape)
        return self.constant(np.arange(count).reshape(shape))

    def sizes_tensor(self, sizes: Sequence[int]) -> Tensor:
        return sizes_tensor(self.builder, sizes, (len(sizes),))

    def value_of(self, tensor: Tensor) -> Array:
        """The contents of a tensor that the import cannot go on without."""
        return self.values.compute(tensor.value)

    def knows(self, *tensors: Ints | None) -> bool:
        """Whether `ints` and `number` can tell the contents, perhaps as open sizes."""
        values = (x.value for x in tensors if isinstance(x, Tensor))
        return all(known_sizes(x) is not None or self.values.can_compute(x) for x in values)

    def _contents(self, tensor: Tensor) -> Array:
        sizes = None if self.values.can_compute(tensor.value) else known_sizes(tensor.value)
        return widen(self.value_of(tensor)) if sizes is None else sizes

    def sizes(self, given: Ints) -> list[int]:
        """As `ints`, for numbers that cannot be negative. Those from data become new symbols."""
        if not isinstance(given, Tensor) or self.knows(given):
            return self.ints(given)
        flat, names = (
            given.cast(INT64).reshape([given.size]),
            [self.new_symbol() for _ in range(given.size)],
        )
        for n, name in enumerate(names):
            self.builder.insert(BindOp(flat[n].value, name))
        return [*map(symbol, names)]

    def new_symbol(self) -> str:
        return self.values.new_symbol(next(filter(None, self.outputs), "size"))

    def search(self, op: type[SearchOp], *operands: Tensor) -> list[Tensor]:
        """Positions in data, which are found now if the data is known."""
        if all(self.values.can_compute(x.value) for x in operands):
            op.result_shapes([x.shape for x in operands], 0)
            found = op.search(*(widen(self.value_of(x)) for x in operands))
            return [self.constant(x, INT64) for x in found]
        return build_all(self.builder, make(op, list(operands), self.new_symbol()))

    def draw(self, distribution: str, seed: float | None, shape: Shape, dtype: DType) -> Tensor:
        """Random numbers. Nodes with the same seed draw the same ones."""
        stream = self.place if seed is None else repr(float(seed))
        self.unrolling.let_vary(drawn := self.random.draw(distribution, stream, shape, dtype))
        return drawn

    def ints(self, given: Ints) -> list[int]:
        if isinstance(given, Tensor):
            require(kind_of(given.dtype) != "f", f"it takes integers here, not {given.dtype}")
            return [x if is_open(x) else int(x) for x in self._contents(given).flat]
        return list(given)

    def number(self, given: Tensor | float) -> Any:
        if not isinstance(given, Tensor):
            return given
        require(given.size == 1, "it takes one number here")
        return self._contents(given).item()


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

    def __init__(self, *domains: str):
        super().__init__()
        self.prefixes = [f"{domain}." for domain in domains] or [""]

    def define(self, *names: str, tensors_only: bool = True) -> Callable[[Converter], Converter]:
        def register(function: Converter) -> Converter:
            operator = Operator(function, tensors_only)
            self.update({prefix + name: operator for prefix in self.prefixes for name in names})
            return function

        return register

    def directly(self, name: str, op: Callable[..., TensorOp]) -> None:
        """An operator that is one `graph` op on the same operands."""
        self[name] = Operator(lambda _, first, *rest: first.apply(op, *rest))
