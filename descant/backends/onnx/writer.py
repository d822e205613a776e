"""An ONNX graph under construction."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from descant.ir.sizes import OpenSize, any_open, is_open
from descant.support.arrays import Array, DType
from descant.support.errors import DescantError

OLDEST_OPSET = 13
"""The first with a scale for each channel, and with today's meaning of Softmax."""

_NEWER_TYPES = {"float4_e2m1fn": 23, "float8_e8m0fnu": 24, "int2": 25, "uint2": 25}
_NEWER_TYPES |= {f"float8_{kind}": 19 for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}
_NEWER_TYPES |= {"int4": 21, "uint4": 21, "float6_e2m3fn": 28, "float6_e3m2fn": 28}


class NeedsNewerOpset(DescantError):
    def __init__(self, message: str, opset: int = 0):
        super().__init__(message)
        self.opset = opset


class Writer:
    def __init__(self, reserved: set[str], opset: int):
        self.nodes: list[onnx.NodeProto] = []
        self.arrays: dict[str, Array] = {}
        self.opset = opset
        self.base = ""
        """The user's name for the node that is being written."""
        self._taken = set(reserved)
        self._node_names: set[str] = set()
        self._suffixes = Counter[str]()
        self.symbols: dict[str, tuple[str, int]] = {}
        """For each symbol, a tensor and the axis of it that has this size."""
        self.sizes: dict[int, str] = {}
        """The vectors of one element that hold open sizes, as far as they are written."""

    def fresh(self, base: str) -> str:
        name = base
        while not name or name in self._taken:
            self._suffixes[base] += 1
            name = f"{base}_{self._suffixes[base]}"
        self._taken.add(name)
        return name

    def node_name(self, wanted: str) -> str:
        """A unique node name. Nodes and tensors have separate namespaces."""
        name = wanted
        while name in self._node_names:
            name = self.fresh(wanted)
        self._node_names.add(name)
        return name

    def needs(self, opset: int, what: str) -> None:
        if opset > self.opset:
            raise NeedsNewerOpset(f"{what} needs opset {opset}, not {self.opset}", opset)

    def element_type(self, dtype: DType) -> int:
        self.needs(_NEWER_TYPES.get(dtype.name, 0), dtype.name)
        return onnx.helper.np_dtype_to_tensor_dtype(dtype)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = self.fresh(f"{self.base}/{operator}")
        self.nodes.append(
            onnx.helper.make_node(operator, inputs, [output], self.node_name(output), **attributes)
        )
        self.needs(_first_opset(operator), operator)
        return output

    def literal(self, value: Any, dtype: DTypeLike | None = np.int64) -> str:
        if isinstance(value, list | tuple) and any_open(value):
            return self.node("Concat", *map(self._size, value), axis=0)
        array = np.asarray(value, dtype)
        if array.dtype.kind != "O":
            self.element_type(array.dtype)
        if array.size > 1024:
            self.arrays[name := self.fresh(f"{self.base}/constant")] = array
            return name
        return self.node("Constant", value=onnx.numpy_helper.from_array(array))

    def scalar(self, size: int) -> str:
        return self.reshape(self._size(size), [])

    def _size(self, size: int) -> str:
        if not is_open(size):
            return self.literal([size])
        if size not in self.sizes:
            self.sizes[size] = self._computed(size)
        return self.sizes[size]

    def _computed(self, size: OpenSize) -> str:
        if size.name is not None:
            tensor, axis = self.symbols[size.name]
            return self.node("Gather", self.node("Shape", tensor), self.literal([axis]))
        function, lhs, rhs = size.split()
        a, b = self._size(lhs), self._size(rhs)
        if function != "floordiv":
            return self.node(function.title(), a, b)
        b = self.node("Max", b, self.literal([1])) if is_open(rhs) else b
        return self.node("Div", self.node("Sub", a, self.node("Mod", a, b)), b)

    @contextmanager
    def subgraph(self) -> Generator[list[onnx.NodeProto]]:
        """Collects the nodes of a body. What they compute is not known outside it."""
        outer = self.nodes, self.sizes, self.base
        self.nodes, self.sizes = [], dict(self.sizes)
        yield self.nodes
        self.nodes, self.sizes, self.base = outer

    def cast(self, name: str, source: DType, target: DType) -> str:
        if source == target:
            return name
        plain = {"saturate": 0} if target.name.startswith("float8") else {}
        return self.node("Cast", name, to=self.element_type(target), **plain)

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        """A size of 0 means the input's own, unless the node says otherwise."""
        if 0 not in shape and sum(map(is_open, shape)) <= 1:
            return self.node(
                "Reshape", name, self.literal([-1 if is_open(x) else x for x in shape])
            )
        self.needs(14, "a Reshape to sizes that may be 0")
        return self.node("Reshape", name, self.literal(shape), allowzero=1)


@cache
def _first_opset(operator: str) -> int:
    versions = range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
    return min(version for version in versions if onnx.defs.has(operator, version))
