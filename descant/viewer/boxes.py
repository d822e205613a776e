"""The graph that the page draws: a box for each input, layer, value of a loop and output."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from descant.dialects.flow import FlowOp, IfOp, ScanOp, yielded
from descant.ir.constants import ConstantBase
from descant.ir.origin import tensor_name
from descant.ir.signature import Port, returned_values
from descant.ir.sizes import any_open
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import DType, Shape, show_shape
from descant.viewer.blocks import Fold, folded_by_name
from descant.viewer.layers import Layer, Layers, body_name

NO_BOX = -1


class Tensor(NamedTuple):
    name: str
    type: str


class Read(NamedTuple):
    box: int
    result: int


@dataclass
class Box:
    kind: Literal["input", "layer", "argument", "output"]
    name: str
    operator: str
    reads: list[Read] = field(default_factory=list[Read])
    """The results that it reads, which are all of earlier boxes."""
    results: list[Tensor] = field(default_factory=list[Tensor])
    weights: list[Tensor] = field(default_factory=list[Tensor])
    joined: list[str] = field(default_factory=list[str])
    next_turn: list[Read] = field(default_factory=list[Read])
    """Where a loop's state comes from after the first turn."""
    facts: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])


def _show_type(value: SSAValue) -> str:
    return _briefly(shape_of(value), storage_of(value))


def _port_box(kind: Literal["input", "output"], port: Port, reads: list[Read]) -> Box:
    role = f"new {port.updates}" if port.updates else port.role.value
    tensor = Tensor(port.name, _briefly(port.shape, port.dtype))
    return Box(kind, port.name, role, reads, [tensor])


def _drawn_operands(op: Operation) -> Sequence[SSAValue]:
    """The other operands of a branch or a loop are drawn where its bodies read them."""
    if not isinstance(op, FlowOp):
        return op.operands
    condition = op.inputs[:1] if isinstance(op, IfOp) else ()
    return [*condition, *(x for body in op.bodies for x in yielded(body))]


class Boxes(list[Box]):
    def __init__(self, layers: Layers):
        super().__init__()
        self._layers = layers
        self.numbers: dict[Layer, int] = {}
        self.ports: dict[int, Port] = {}
        self._results: dict[SSAValue, Read] = {}
        model, function = layers.model, layers.function
        for port, value in zip(model.inputs, function.args, strict=True):
            self._results[value] = Read(self._add_port("input", port, []), 0)
        inputs = self._leaves(range(len(self)))
        inner = [self._add_layer(layer) for layer in layers.outermost]
        first_output = len(self)
        for port, value in zip(model.outputs, returned_values(function), strict=True):
            self._add_port("output", port, self._reads([value]))
        outputs = self._leaves(range(first_output, len(self)))
        self.outline = [
            *folded_by_name(inputs, self._sources, by_prefix=False),
            *folded_by_name(inner, self._sources),
            *folded_by_name(outputs, self._sources, by_prefix=False),
        ]

    def _sources(self, number: int) -> Iterator[int]:
        return (read.box for read in self[number].reads)

    def _add(self, box: Box) -> int:
        self.append(box)
        return len(self) - 1

    def _add_port(self, kind: Literal["input", "output"], port: Port, reads: list[Read]) -> int:
        self.ports[len(self)] = port
        return self._add(_port_box(kind, port, reads))

    def _leaves(self, numbers: Iterable[int]) -> list[Fold]:
        return [Fold(self[n].name, box=n) for n in numbers]

    def _reads(self, values: Sequence[SSAValue]) -> list[Read]:
        """Trace values to boxes, through casts, body arguments, and layers with no box yet."""
        layers, found, seen = self._layers, dict[Read, None](), set[SSAValue]()
        pending = [*reversed(values)]
        while pending:
            if (value := pending.pop()) in seen or value in layers.constants:
                continue
            seen.add(value)
            if value in self._results:
                found[self._results[value]] = None
            elif not isinstance(op := value.owner, Operation):
                pending.append(layers.outer[value])
            elif op in layers.passed_over or (maker := layers.of_op[op]) not in self.numbers:
                pending += reversed(op.operands)
            else:
                found[self._add_result(self.numbers[maker], value)] = None
        return [*found]

    def _add_result(self, number: int, value: SSAValue) -> Read:
        box = self[number]
        self._results[value] = Read(number, len(box.results))
        unnamed = f"{box.name}:{len(box.results)}" if box.results else box.name
        box.results.append(Tensor(tensor_name(value) or unnamed, _show_type(value)))
        return self._results[value]

    def _weights(self, values: Sequence[SSAValue]) -> list[Tensor]:
        layers, found, seen = self._layers, list[Tensor](), set[SSAValue]()
        pending = [x for x in reversed(values) if x in layers.constants]
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if not isinstance(op := value.owner, Operation):
                pending.append(layers.outer[value])
            elif isinstance(op, ConstantBase) and op.weight is not None:
                found.append(Tensor(op.weight.data, _show_type(value)))
            else:
                pending += reversed(op.operands)
        return found

    def _add_layer(self, layer: Layer) -> Fold:
        bodies = [self._add_body(layer, body) for body in layer.bodies]
        operands = [x for op in layer.ops for x in _drawn_operands(op)]
        box = Box("layer", layer.name, layer.operator, self._reads(operands))
        box.weights, box.joined = self._weights(operands), layer.joined
        number = self.numbers[layer] = self._add(box)
        own = [op for op in layer.ops if op not in self._layers.passed_over]
        values, inside = [x for op in own for x in op.results], set(own)
        leaving = (
            x for x in values if not (x.first_use and {y.operation for y in x.uses} <= inside)
        )
        for value in [*filter(tensor_name, leaving)] or values[-1:]:
            self._add_result(number, value)
        for op in (x for x in own if isinstance(x, FlowOp)):
            box.facts.append(("Runs", _when(op)))
        leaf = Fold(layer.name, box=number)
        return Fold(layer.name, layer.operator, [*bodies, leaf]) if bodies else leaf

    def _add_body(self, layer: Layer, body: Block) -> Fold:
        op, first = body.parent_op(), len(self)
        assert isinstance(op, FlowOp)
        own = body.args[: len(body.args) - len(op.captured)]
        states = len(op.initial) if isinstance(op, ScanOp) else len(own)
        for n, (value, given) in enumerate(zip(own, op.inputs, strict=False)):
            role = "state" if n < states else "row"
            name = f"{layer.name}: {role} {n if n < states else n - states}"
            tensors = [Tensor(name, _show_type(value))]
            box = Box("argument", name, role, self._reads([given]), tensors, self._weights([given]))
            self._results[value] = Read(self._add(box), 0)
        arguments = self._leaves(range(first, len(self)))
        inner = folded_by_name([*map(self._add_layer, layer.bodies[body])], self._sources)
        if len(inner) == 1 and inner[0].name == layer.name:
            inner = inner[0].children
        for n, value in enumerate(yielded(body)[:states]):
            self[first + n].next_turn = self._reads([value])
        return Fold(body_name(body), "region", [*arguments, *inner])


def _when(op: FlowOp) -> str:
    if isinstance(op, ScanOp):
        return f"its body {op.turns} times"
    if isinstance(op, IfOp):
        return "`then` if its condition is true, and otherwise `else`"
    return "its body for as long as state 0 is true"


def _briefly(shape: Shape, dtype: DType) -> str:
    """A box has little room, so only sizes with names get brackets."""
    return (
        f"{show_shape(shape) if any_open(shape) else 'x'.join(map(str, shape)) or 'scalar'} {dtype}"
    )
