"""A function as the things that can be placed, and what each takes."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.dialects import graph, quant
from descant.dialects.dataflow import ReduceOp
from descant.ir.op import ConstantBase, TensorOp
from descant.ir.origin import describe
from descant.ir.signature import Port, Role, Signature
from descant.ir.types import shape_of, size_of, storage_of
from descant.support.arrays import without_repeats

CONVERSIONS = (
    graph.CastOp,
    graph.ReshapeOp,
    graph.SliceOp,
    graph.TransposeOp,
    quant.EncodeRowsOp,
    quant.QuantizeOp,
    quant.StorageCastOp,
)
"""What is done to a deferred weight once, as it is loaded."""

# A device's speeds, of which only the ratios matter.
_OPERATIONS_PER_SECOND = 100e9
_CACHE_BYTES, _CACHE_BYTES_PER_SECOND, _MEMORY_BYTES_PER_SECOND = 1 << 20, 100e9, 20e9


def deferred_weights(function: FuncOp) -> dict[SSAValue, Port]:
    """The states that have neither an initial value nor an update."""
    signature = Signature.of(function)
    updated = {port.updates for port in signature.results}
    return {
        argument: port
        for argument, port in zip(function.args, signature.arguments, strict=True)
        if port.role is Role.STATE and port.default is None and port.name not in updated
    }


def bytes_of(value: SSAValue) -> int:
    if isinstance(op := value.owner, ConstantBase) and op.weight is None:
        return without_repeats(op.value.array).nbytes
    return size_of(value) * storage_of(value).itemsize


def is_lookup(op: object) -> bool:
    """Whether it reads rows of its first operand."""
    is_gather = isinstance(op, graph.GatherOp) and op.axis.value.data == 0
    return is_gather or isinstance(op, graph.SparseLengthsSumOp)


def _seconds(op: TensorOp) -> float:
    """A roofline: the slowest of computing, and of reading through each level of memory."""
    sizes = [(bytes_of(x), bytes_of(x)) for x in (*op.operands, op.result)]
    if is_lookup(op):
        row = sizes[0][0] // max(shape_of(op.operands[0])[0], 1)
        sizes[0] = sizes[0][0], row * size_of(op.operands[1])
    operations = 0
    if isinstance(op, graph.MatMulOp | graph.ConvOp):
        operations = 2 * size_of(op.result) * op.terms()
    elif isinstance(op, ReduceOp):
        operations = 2 * op.steps()
    far = sum(read for size, read in sizes if size > _CACHE_BYTES)
    near = sum(read for _, read in sizes) - far
    return max(
        operations / _OPERATIONS_PER_SECOND,
        far / _MEMORY_BYTES_PER_SECOND,
        near / _CACHE_BYTES_PER_SECOND,
    )


@dataclass(eq=False)
class Node:
    """An op, and any light ones that only carry its result on, such as a bias and a relu."""

    ops: list[TensorOp] = field(default_factory=list[TensorOp])
    weights: dict[SSAValue, None] = field(default_factory=dict[SSAValue, None])
    inputs: dict[SSAValue, None] = field(default_factory=dict[SSAValue, None])
    seconds: float = 0

    @property
    def result(self) -> SSAValue:
        return self.ops[-1].result

    def __str__(self) -> str:
        return describe(self.ops[0])


class Nodes:
    def __init__(self, function: FuncOp):
        self.function = function
        self.loaded: set[SSAValue] = set(deferred_weights(function))
        """Deferred weights, and their conversions."""
        self.constants: dict[SSAValue, list[SSAValue]] = {}
        """What depends on nothing else, and the arrays that it is made from."""
        self.makers: dict[SSAValue, Node] = {}
        nodes: list[Node] = []
        for op in function.body.ops:
            if not isinstance(op, TensorOp):
                continue
            if all(x in self.constants for x in op.operands):
                leaves = (leaf for x in op.operands for leaf in self.constants[x])
                self.constants[op.result] = [*dict.fromkeys(leaves)] or [op.result]
            elif isinstance(op, CONVERSIONS) and op.operands[0] in self.loaded:
                self.loaded.add(op.result)
            else:
                nodes += self._add(op)
        levels: dict[Node, int] = {}
        for node in reversed(nodes):
            for producer in self.producers(node):
                levels[producer] = max(levels.get(producer, 0), levels.get(node, 0) + 1)
        self.in_order = sorted(nodes, key=lambda node: -levels.get(node, 0))
        """Those that are farthest from a result come first."""

    def is_static(self, value: SSAValue) -> bool:
        return value in self.constants or value in self.loaded

    def weights_of(self, value: SSAValue) -> list[SSAValue]:
        return [value] if value in self.loaded else self.constants.get(value, [])

    def _add(self, op: TensorOp) -> list[Node]:
        changing = [x for x in op.operands if not self.is_static(x)]
        weights = [weight for x in op.operands for weight in self.weights_of(x)]
        is_light = sum(map(size_of, weights)) <= size_of(op.result) and not is_lookup(op)
        is_light &= not isinstance(op, graph.MatMulOp | graph.ConvOp | ReduceOp)
        follows = is_light and len(changing) == 1 and changing[0].has_one_use()
        before = self.makers.get(changing[0]) if follows else None
        node = self.makers[op.result] = before or Node(inputs=dict.fromkeys(changing))
        node.ops.append(op)
        node.weights |= dict.fromkeys(weights)
        node.seconds += _seconds(op)
        return [] if before else [node]

    def producers(self, node: Node) -> list[Node]:
        return [self.makers[x] for x in node.inputs if x in self.makers]


class Load:
    """Some nodes on one device: their weights, and for each context what goes in and out."""

    def __init__(self, contexts: int, nodes: Iterable[Node] = ()):
        self.contexts, self.bytes, self.seconds = contexts, 0, 0.0
        self._held: set[SSAValue] = set()
        self._readers_outside: dict[SSAValue, int] = {}
        for node in nodes:
            self.add(node)

    def _reads(self, node: Node, value: SSAValue) -> int:
        return sum(x is value for x in node.ops[0].operands)

    def holds_weights_of(self, node: Node) -> bool:
        return (
            is_lookup(node.ops[0]) and bool(node.weights) and next(iter(node.weights)) in self._held
        )

    def bytes_with(self, node: Node) -> int:
        weights = sum(bytes_of(x) for x in node.weights if x not in self._held)
        traffic = bytes_of(node.result) + sum(
            bytes_of(x) for x in node.inputs if x not in self._held
        )
        traffic -= sum(
            bytes_of(x) for x in node.inputs if self._readers_outside.get(x) == self._reads(node, x)
        )
        return self.bytes + weights + traffic * self.contexts

    def add(self, node: Node) -> None:
        """After the nodes that it reads."""
        self.bytes, self.seconds = self.bytes_with(node), self.seconds + node.seconds
        self._held.update(node.weights, node.inputs, [node.result])
        self._readers_outside[node.result] = sum(1 for _ in node.result.uses)
        for value in node.inputs.keys() & self._readers_outside:
            self._readers_outside[value] -= self._reads(node, value)
