"""A model is a `func.func` whose arguments and results have a name and a role."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from descant.ir.array_attr import ArrayData
from descant.ir.effects import erase_dead_ops
from descant.ir.origin import describe, hint_name, text_of
from descant.ir.quantized import Uniform
from descant.ir.quantized_types import UniformType
from descant.ir.sizes import NeedsFixedSizes, any_open, is_open
from descant.ir.types import check_type, dtype_of, quantization_of, shape_of
from descant.support.arrays import Array, DType, Shape, show_shape
from descant.support.errors import DescantError, listing

IR_VERSION = 2
REPORT_KEY = "descant.quantization_report"
"""On the module of a saved model: what the quantizer reported, as JSON."""
VERSION_KEY = "descant.version"
RANDOM_STATE = "random_state"
"""The name of the state that a model's random numbers come from."""


class Role(StrEnum):
    INPUT = "input"
    """Differs with each sample."""
    STATE = "state"
    """A weight or, on a result, the new value of one."""
    PARAM = "param"
    """A hyperparameter, such as a learning rate."""
    OUTPUT = "output"


@dataclass(frozen=True, eq=False)
class Port:
    """An argument or result of a model."""

    name: str
    role: Role
    shape: Shape
    dtype: DType
    default: Array | None = None
    """What an argument is when the caller leaves it out."""
    example: Array | None = None
    """A test value that was embedded in a TABLA file."""
    updates: str | None = None
    """The state whose new value a result is."""
    labels: tuple[str, ...] | None = None
    """The texts that the integers of a result stand for, such as the names of classes."""
    quantized: Uniform | None = None
    """The real numbers that its integers stand for. The caller gives and gets those."""
    monitor: bool = False
    """Whether the result only reports on training, as a loss does. TABLA graphs omit it."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict[str, Attribute], repr=False)
    """Those in the IR that are not Descant's own."""
    container: str | None = None
    """As a model declares it, "sequence", "optional" or both. In the IR each tensor is a port."""

    def __post_init__(self) -> None:
        if self.quantized is not None:
            self.quantized.check_shape(self.shape)
            if not np.can_cast(self.quantized.storage, self.dtype) or self.dtype.kind not in "iu":
                raise DescantError(f"{self.name!r} is {self.dtype}, which does not suit its scale")

    @cached_property
    def is_open(self) -> bool:
        return any_open(self.shape)

    @property
    def is_random_state(self) -> bool:
        """Whether it is the state that random numbers come from, or the update of that."""
        return self.name == RANDOM_STATE and self.role is Role.STATE

    @property
    def size(self) -> int:
        return prod(self.shape)

    def encode(self) -> DictionaryAttr:
        entries: dict[str, Attribute] = {
            "descant.name": StringAttr(self.name),
            "descant.role": StringAttr(self.role.value),
        }
        if self.updates is not None:
            entries["descant.updates"] = StringAttr(self.updates)
        if self.default is not None:
            entries["descant.default"] = ArrayData.of(self.default)
        if self.example is not None:
            entries["descant.example"] = ArrayData.of(self.example)
        if self.labels is not None:
            entries["descant.labels"] = ArrayAttr(map(StringAttr, self.labels))
        if self.quantized is not None:
            entries["descant.quantized"] = UniformType(self.quantized)
        if self.monitor:
            entries["descant.monitor"] = UnitAttr()
        return DictionaryAttr({**entries, **self.attributes})

    @staticmethod
    def decode(type: Attribute, attributes: DictionaryAttr | None, name: str, role: Role) -> Port:
        """Read a port's attributes; `name` and `role` serve where hand-written IR has none."""
        entries = attributes.data if attributes else {}

        def text(key: str) -> str | None:
            entry = entries.get(f"descant.{key}")
            if entry is not None and text_of(entry) is None:
                raise DescantError(f"descant.{key} of {name!r} must be a string")
            return text_of(entry)

        def array(key: str) -> Array | None:
            entry = entries.get(f"descant.{key}")
            if entry is not None and not (isinstance(entry, ArrayData) and entry.data.type == type):
                raise DescantError(f"descant.{key} of {name!r} must be an array of type {type}")
            return None if entry is None else entry.array

        name = text("name") or name
        try:
            check_type(type)
            role = Role(text("role") or role)
        except (VerifyException, ValueError) as error:
            raise DescantError(f"{name!r}: {error}") from None
        shape, dtype = shape_of(type), dtype_of(type)
        if quantization_of(type) is not None:
            raise DescantError(f"{name!r} cannot have a quantized type; cast it inside the model")
        uniform = getattr(entries.get("descant.quantized"), "quantization", None)
        if "descant.quantized" in entries and not isinstance(uniform, Uniform):
            raise DescantError(
                f"descant.quantized of {name!r} must be a !quant.uniform for a tensor or an axis"
            )
        labels = entries.get("descant.labels")
        if labels is not None and not isa(labels, ArrayAttr[StringAttr]):
            raise DescantError(f"descant.labels of {name!r} must be a list of strings")
        values = array("default"), array("example"), text("updates")
        texts = None if labels is None else tuple(label.data for label in labels)
        others = {key: x for key, x in entries.items() if not key.startswith("descant.")}
        is_monitor = "descant.monitor" in entries
        return Port(name, role, shape, dtype, *values, texts, uniform, is_monitor, others)


class Growth(NamedTuple):
    """A state whose length changes: its position, that of its update, and the axis."""

    argument: int
    result: int
    axis: int


@dataclass(frozen=True)
class Signature:
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]

    @staticmethod
    def of(function: FuncOp) -> Signature:
        on_arguments = dict(enumerate(function.arg_attrs or ()))
        on_results = dict(enumerate(function.res_attrs or ()))
        # The parser cuts `_1` off a name, so hand-written names may no longer tell values apart.
        hints = Counter(argument.name_hint for argument in function.args)
        arguments = tuple(
            Port.decode(
                argument.type,
                on_arguments.get(n),
                hint if (hint := argument.name_hint) and hints[hint] == 1 else f"input{n}",
                Role.INPUT,
            )
            for n, argument in enumerate(function.args)
        )
        results = tuple(
            Port.decode(type, on_results.get(n), f"output{n}", Role.OUTPUT)
            for n, type in enumerate(function.function_type.outputs)
        )
        return Signature(arguments, results)

    def __post_init__(self) -> None:
        updated = [port.updates for port in self.results if port.updates is not None]
        for what, names in (
            ("arguments are named", [port.name for port in self.arguments]),
            ("results are named", [port.name for port in self.results]),
            ("results update", updated),
        ):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise DescantError(f"several {what} {listing(repeated)}")
        for port in self.arguments:
            if port.role is Role.OUTPUT:
                raise DescantError(f"the argument {port.name!r} cannot have the role output")
        states = {port.name: port for port in self.arguments if port.role is Role.STATE}
        for port in self.results:
            if port.role is Role.OUTPUT and port.updates is None:
                continue
            state = states.get(port.updates or "")
            if port.role is not Role.STATE or state is None:
                raise DescantError(
                    f"the result {port.name!r} must be an output, or a state that updates one of "
                    f"the state arguments ({listing(states)})"
                )
            is_alike = state.shape == port.shape or growing_axis(state, port) is not None
            if not is_alike or state.dtype != port.dtype:
                raise DescantError(
                    f"the result {port.name!r} cannot update {state.name!r}: "
                    "their shapes or types differ"
                )

    @property
    def growing(self) -> list[Growth]:
        places = {port.name: n for n, port in enumerate(self.arguments)}
        updates = ((places[x.updates], n, x) for n, x in enumerate(self.results) if x.updates)
        return [
            Growth(argument, result, axis)
            for argument, result, update in updates
            if (axis := growing_axis(self.arguments[argument], update)) is not None
        ]


def growing_axis(state: Port, update: Port) -> int | None:
    """The one axis, of open size, on which a state such as a cache differs from its update."""
    pairs = enumerate(zip(state.shape, update.shape, strict=False))
    axes = [axis for axis, (old, new) in pairs if old != new]
    if len(axes) != 1 or len(state.shape) != len(update.shape):
        return None
    size = state.shape[axes[0]]
    return axes[0] if is_open(size) and size.name is not None else None


def require_static(ports: Sequence[Port]) -> None:
    for port in ports:
        if not all(type(size) is int for size in port.shape):
            example = "x".join(str(size) if type(size) is int else "1" for size in port.shape)
            raise NeedsFixedSizes(
                f"the input {port.name!r} has the shape {show_shape(port.shape)}; give its sizes, "
                f"as in --shape {port.name}={example} or shapes={{...}}, or give example inputs"
            )


def make_module(block: Block, signature: Signature, results: Sequence[SSAValue]) -> ModuleOp:
    """Close a block of ops as the function `main` of a new module, without its unused ops."""
    for argument, port in zip(block.args, signature.arguments, strict=True):
        hint_name(argument, port.name)
    block.add_op(ReturnOp(*results))
    erase_dead_ops(block)
    function = FuncOp(
        "main",
        (block.arg_types, [result.type for result in results]),
        Region(block),
        arg_attrs=ArrayAttr(port.encode() for port in signature.arguments) if block.args else None,
        res_attrs=ArrayAttr(port.encode() for port in signature.results) if results else None,
    )
    return ModuleOp([function], {VERSION_KEY: IntegerAttr(IR_VERSION, i64)})


def main_function(module: ModuleOp) -> FuncOp:
    """The module's only function, or the one called `main`."""
    functions = [op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration]
    if len(functions) != 1:
        functions = [function for function in functions if function.sym_name.data == "main"]
    if len(functions) != 1:
        raise DescantError("a model is a module with one function, or with one called @main")
    if len(functions[0].body.blocks) != 1 or functions[0].get_return_op() is None:
        raise DescantError("a model's function is a single block that ends in func.return")
    return functions[0]


def enclosing_function(op: Operation) -> FuncOp:
    function = op.parent_op()
    while function is not None and not isinstance(function, FuncOp):
        function = function.parent_op()
    if function is None:
        raise DescantError(f"{describe(op)}: it is not inside a function")
    return function


def body_ops(function: FuncOp) -> list[Operation]:
    """All but the `func.return`."""
    return list(function.body.ops)[:-1]


def returned_values(function: FuncOp) -> Sequence[SSAValue]:
    terminator = function.get_return_op()
    assert terminator is not None
    return tuple(terminator.operands)
