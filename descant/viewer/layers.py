"""A model as the layers that the page draws, with those inside its branches and loops."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from xdsl.ir import Block, Operation, SSAValue

from descant.api.model import Model
from descant.debugging.layers import named_layers
from descant.dialects.flow import FlowOp, IfOp
from descant.dialects.quant.casts import CastOp
from descant.ir.origin import Origin, describe
from descant.ir.signature import main_function
from descant.passes.quantization.stored_report import stored_report
from descant.support.errors import blaming

_CASTS = ("QuantizeLinear", "DequantizeLinear")
_EXPORTED_PART = re.compile(r"/[A-Z][A-Za-z]*(_\d+)?$")
"""How the exporter names the further ONNX nodes of a layer."""


@dataclass(eq=False)
class Layer:
    name: str
    operator: str
    ops: list[Operation]
    """Its ops in order, without the casts that were merged into it."""
    joined: list[str] = field(default_factory=list[str])
    """The other nodes that it stands for."""
    bodies: dict[Block, list["Layer"]] = field(default_factory=dict[Block, list["Layer"]])


def _rename(ops: Iterable[Operation], name: str) -> None:
    for op in ops:
        op.attributes |= replace(Origin.of(op), node=name).node_attributes()


class Layers:
    def __init__(self, concrete: Model):
        self.model = concrete.with_module(concrete.module.clone())
        """A copy in which each op has the name of its layer, and no two layers have one name."""
        self.function = main_function(self.model.module)
        with blaming(concrete.source):
            self.report = stored_report(concrete.module)
        self.constants: set[SSAValue] = set()
        self.outer: dict[SSAValue, SSAValue] = {}
        """What each captured argument of a body stands for."""
        self.of_op: dict[Operation, Layer] = {}
        self.of_node: dict[str, tuple[Layer, str]] = {}
        """The layer and the operator of each node, by the name that the debugger gives it."""
        self.passed_over: set[Operation] = set()
        """The casts between layers, which edges go straight through."""
        self._taken = Counter[str]()
        self._reported = {x.name for x in self.report.layers} if self.report else set[str]()
        origins = {op: _spellings(op) for op in self.function.walk()}
        self.outermost = self._layers_of(self.function.body.block, "")
        self.of_origin: dict[str, Layer | None] = {}
        """The layer for each origin's text. None where several layers have that origin."""
        for op, layer in self.of_op.items():
            for text in origins[op]:
                self.of_origin[text] = layer if self.of_origin.get(text, layer) is layer else None

    def __iter__(self) -> Iterator[Layer]:
        return iter(dict.fromkeys(self.of_op.values()))

    def _computing_ops(self, block: Block) -> Iterator[Operation]:
        for op in [*block.ops][:-1]:
            if not op.regions and self.constants.issuperset(op.operands) and op.results:
                self.constants.update(op.results)
            elif op.results or Origin.of(op).node:
                yield op

    def _layers_of(self, block: Block, enclosing: str) -> list[Layer]:
        ops = [*self._computing_ops(block)]
        # A node such as an LSTM gives its own name to all the ops of its body.
        unnamed = (x for x in ops if enclosing and Origin.of(x).node == enclosing)
        for number, op in enumerate(unnamed, 1):
            part = f"{enclosing}/{op.name.partition('.')[2]}_{number}"
            op.attributes |= Origin(part, op.name).node_attributes()
        given = {op: Origin.of(op).node for op in ops}
        nodes = [Layer(x.name, x.operator, [*x.ops]) for x in named_layers(ops, self._taken)]
        layers = self._joined(nodes)
        for layer in layers:
            if not all(isinstance(op, CastOp) for op in layer.ops):
                self.passed_over.update(op for op in layer.ops if isinstance(op, CastOp))
            for op in (x for x in layer.ops if isinstance(x, FlowOp)):
                for body in op.bodies:
                    pairs = dict(zip(body.args[::-1], op.captured[::-1], strict=False))
                    self.outer |= pairs
                    self.constants.update(x for x in pairs if pairs[x] in self.constants)
                    layer.bodies[body] = self._layers_of(body, given[op])
        return layers

    def _joined(self, nodes: Sequence[Layer]) -> list[Layer]:
        """The parts of an exported layer become one again, and casts go to a neighbour."""
        layers: list[Layer] = []
        wholes = self._reported.intersection(x.name for x in nodes)

        def whole_of(node: Layer) -> str:
            whole = _EXPORTED_PART.sub("", node.name)
            return whole if whole in wholes and node.name not in wholes else node.name

        for whole, run in groupby((x for x in nodes if x.operator not in _CASTS), whole_of):
            parts = [*run]
            named = next((x for x in parts if x.name == whole), parts[-1])
            layers.append(Layer(named.name, named.operator, [op for x in parts for op in x.ops]))
            for part in parts:
                self._give(part, layers[-1])
        casts = [x for x in nodes if x.operator in _CASTS]
        for order, find in (
            ([x for x in casts if x.operator == _CASTS[0]], self._producer),
            (casts[::-1], self._reader),
            (casts, self._producer),
        ):
            for cast in order:
                if cast.name not in self.of_node and (layer := find(cast)):
                    self._give(cast, layer)
                    self.passed_over.update(cast.ops)
        alone = [x for x in casts if x.name not in self.of_node]
        for cast in alone:
            self._give(cast, cast)
        return [*layers, *alone]

    def _give(self, node: Layer, layer: Layer) -> None:
        self.of_node[node.name] = layer, node.operator
        self.of_op |= dict.fromkeys(node.ops, layer)
        if node.name != layer.name:
            _rename(node.ops, layer.name)
            layer.joined.append(node.name)

    def _producer(self, cast: Layer) -> Layer | None:
        makers = (x.owner for op in cast.ops for x in op.operands if x not in self.constants)
        return next((self.of_op[op] for op in makers if op in self.of_op), None)  # pyright: ignore[reportArgumentType]

    def _reader(self, cast: Layer) -> Layer | None:
        users = (use.operation for x in cast.ops[-1].results for use in x.uses)
        return next((self.of_op[op] for op in users if op in self.of_op), None)


def _spellings(op: Operation) -> set[str]:
    return {describe(op), str(replace(Origin.of(op), tensor=""))} - {""}


def body_name(body: Block) -> str:
    op = body.parent_op()
    return ("then", "else")[op.bodies.index(body)] if isinstance(op, IfOp) else "body"
