"""A model as the user's layers, and any run of them as a model of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from descant.api.model import Model
from descant.dialects import quant
from descant.ir.origin import Origin, describe, tensor_name
from descant.ir.quantized import Uniform
from descant.ir.signature import (
    Port,
    Role,
    Signature,
    main_function,
    make_module,
    returned_values,
)
from descant.ir.types import quantization_of, shape_of, storage_of
from descant.passes.partitioning.outlining import Body
from descant.passes.partitioning.units import Units, computing_ops
from descant.support.errors import DescantError

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    operator: str
    ops: Sequence[Operation]

    @property
    def values(self) -> list[SSAValue]:
        return [result for op in self.ops for result in op.results]


def _unique(name: str, taken: Counter[str]) -> str:
    while taken[name]:
        taken[name] += 1
        name = f"{name}#{taken[name]}"
    taken[name] += 1
    return name


def named_layers(ops: Iterable[Operation], taken: Counter[str]) -> list[Layer]:
    """Each run of ops from one node is a layer. Its ops get its name, which no other has."""
    layers: list[Layer] = []
    for _, group in groupby(
        ops, lambda op: replace(o, tensor="") if (o := Origin.of(op)).node else op
    ):
        members = [*group]
        origin, last = Origin.of(members[-1]), members[-1]
        name = _unique(origin.node or last.results[0].name_hint or str(origin) or last.name, taken)
        for op in members:
            op.attributes |= replace(Origin.of(op), node=name).node_attributes()
        layers.append(Layer(name, origin.operator or last.name, members))
    return layers


def step_of(value: SSAValue) -> float | None:
    """The step between the numbers that a value can be, if the model has quantized it."""
    op = value.owner
    if isinstance(op, quant.DequantizeOp) and isinstance(
        found := quantization_of(op.input), Uniform
    ):
        return max(found.scales)
    sources = [value, *op.operands] if isinstance(op, quant.StorageCastOp) else [value]
    return 1 if any(isinstance(quantization_of(x), Uniform) for x in sources) else None


class Layers(list[Layer]):
    def __init__(self, concrete: Model):
        super().__init__()
        self.model = concrete.with_module(concrete.module.clone())
        """A copy in which each layer has a name of its own."""
        self.original = concrete.original
        function = main_function(self.model.module)
        self._constants = Units(function).constants
        ops = [op for op in computing_ops(function) if not self._is_constant(op)]
        self.extend(named_layers(ops, Counter()))
        self.maker: dict[SSAValue, Layer] = {x: layer for layer in self for x in layer.values}

        self.names: dict[SSAValue, str] = {
            x: p.name for x, p in zip(function.args, concrete.inputs, strict=True)
        }
        taken = Counter(self.names.values())
        self.returned = {
            port.name: x
            for port, x in zip(concrete.outputs, returned_values(function), strict=True)
            if x in self.maker and port.labels is None and port.name not in taken
        }
        for value, layer in self.maker.items():
            name = tensor_name(value) or layer.name
            is_anothers = self.returned.get(name, value) is not value
            leaves = self._leaves(value, {layer})
            self.names[value] = _unique(name + "'" * is_anothers, taken) if leaves else ""

    def _is_constant(self, op: Operation) -> bool:
        if not op.results:
            raise DescantError(f"{describe(op)}: {op.name} has no result, so it is in no layer")
        return op.results[0] in self._constants

    def _leaves(self, value: SSAValue, chosen: set[Layer]) -> bool:
        readers = (use.operation.results for use in value.uses)
        return any(not results or self.maker.get(results[0]) not in chosen for results in readers)

    def results_of(
        self, layers: Iterable[Layer], among: Iterable[Layer] = ()
    ) -> dict[str, SSAValue]:
        """What the layers give to any but those `among`, and to the caller."""
        among = set(among)
        values = [x for layer in layers for x in layer.values if self._leaves(x, among or {layer})]
        found, made = {self.names[x]: x for x in values}, set(values)
        return found | {name: x for name, x in self.returned.items() if x in made}

    def inputs_of(self, layers: Sequence[Layer]) -> list[SSAValue]:
        chosen = set(layers)
        read = (x for layer in layers for op in layer.ops for x in op.operands)
        return [
            *dict.fromkeys(
                x for x in read if x not in self._constants and self.maker.get(x) not in chosen
            )
        ]

    def ancestors(self, layer: Layer, within: Sequence[Layer]) -> list[Layer]:
        """The layer itself, and those in `within` that it depends on."""
        found = {layer}
        for each in reversed(within):
            if each in found:
                found.update(self.maker[x] for x in self.inputs_of([each]) if x in self.maker)
        return [each for each in within if each in found]

    def port(self, name: str, value: SSAValue, role: Role) -> Port:
        return Port(name, role, shape_of(value), storage_of(value))

    def piece(self, layers: Sequence[Layer], results: dict[str, SSAValue]) -> Model:
        """Quantized values go in and out as the integers that store them."""
        inputs = self.inputs_of(layers)
        body = Body(inputs)
        body.copy(op for layer in layers for op in layer.ops)
        signature = Signature(
            tuple(self.port(self.names[x], x, Role.INPUT) for x in inputs),
            tuple(self.port(name, x, Role.OUTPUT) for name, x in results.items()),
        )
        return Model(
            make_module(body.block, signature, body.send(results.values())), self.model.source
        )

    def as_onnx(self, layers: Sequence[Layer], results: dict[str, SSAValue]) -> ModelProto | None:
        """The same piece of the ONNX that the model came from, if that can be cut there."""
        if self.original is None:
            return None
        chosen = set(layers)
        known = {
            name: self.port(name, x, Role.INPUT)
            for x, name in self.names.items()
            if name
            and self.maker.get(x) not in chosen
            and quantization_of(x) is None
            and (x not in self.maker or tensor_name(x) == name)
        }
        return self.original.cut(
            {name: self.port(name, x, Role.OUTPUT) for name, x in results.items()}, known
        )
