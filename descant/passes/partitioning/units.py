"""A function as units, which are placed whole, and the memory and time that each takes."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from descant.dialects import graph, quant
from descant.dialects.dataflow import ReduceOp
from descant.ir.constants import ConstantBase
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


def _seconds(op: Operation) -> float:
    """A roofline: the slowest of computing, and of reading through each level of memory."""
    sizes = [(bytes_of(x), bytes_of(x)) for x in (*op.operands, *op.results)]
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
class Unit:
    """An op, and the cheap ops that only process its result, such as a bias and a ReLU."""

    ops: list[Operation] = field(default_factory=list[Operation])
    weights: dict[SSAValue, None] = field(default_factory=dict[SSAValue, None])
    inputs: dict[SSAValue, None] = field(default_factory=dict[SSAValue, None])
    seconds: float = 0

    @property
    def results(self) -> Sequence[SSAValue]:
        return self.ops[-1].results

    def __str__(self) -> str:
        return describe(self.ops[0])


def computing_ops(function: FuncOp) -> list[Operation]:
    """All but the return, and the calls of partitions."""
    return [op for op in function.body.ops if not isinstance(op, CallOp | ReturnOp)]


def ancestors(values: Iterable[SSAValue]) -> list[Operation]:
    """The ops that it takes to compute these values, each after those that it reads."""
    found: dict[Operation, None] = {}
    pending = [x.owner for x in values if isinstance(x.owner, Operation)]
    while pending:
        sources = (x.owner for x in pending[-1].operands)
        if missing := [op for op in sources if isinstance(op, Operation) and op not in found]:
            pending += missing
        else:
            found[pending.pop()] = None
    return [*found]


class Units:
    """With `among`, only those ops are units, and what the others make counts as an input."""

    def __init__(self, function: FuncOp, among: Container[Operation] | None = None):
        self.function = function
        self.loaded: set[SSAValue] = set(deferred_weights(function))
        """Deferred weights, and their conversions."""
        self.constants: dict[SSAValue, list[SSAValue]] = {}
        """Each value that depends on no argument, with the constants that it is made from."""
        self.makers: dict[SSAValue, Unit] = {}
        units: list[Unit] = []
        for op in computing_ops(function):
            if all(x in self.constants for x in op.operands):
                leaves = [*dict.fromkeys(leaf for x in op.operands for leaf in self.constants[x])]
                self.constants |= {result: leaves or [result] for result in op.results}
            elif isinstance(op, CONVERSIONS) and op.operands[0] in self.loaded:
                self.loaded.add(op.result)
            elif among is None or op in among:
                units += self._add(op)
        levels: dict[Unit, int] = {}
        for unit in reversed(units):
            for producer in self.producers(unit):
                levels[producer] = max(levels.get(producer, 0), levels.get(unit, 0) + 1)
        self.in_order = sorted(units, key=lambda unit: -levels.get(unit, 0))
        """Those that are farthest from a result come first."""

    def ops(self) -> list[Operation]:
        """Those of all the units, in the function's order."""
        placed = {op for unit in self.in_order for op in unit.ops}
        return [op for op in self.function.body.ops if op in placed]

    def is_static(self, value: SSAValue) -> bool:
        return value in self.constants or value in self.loaded

    def weights_of(self, value: SSAValue) -> list[SSAValue]:
        return [value] if value in self.loaded else self.constants.get(value, [])

    def _add(self, op: Operation) -> list[Unit]:
        changing = [x for x in op.operands if not self.is_static(x)]
        weights = [weight for x in op.operands for weight in self.weights_of(x)]
        is_light = sum(map(size_of, weights)) <= sum(map(size_of, op.results)) and not is_lookup(op)
        is_light &= not isinstance(op, graph.MatMulOp | graph.ConvOp | ReduceOp)
        follows = is_light and len(changing) == 1 and changing[0].has_one_use()
        before = self.makers.get(changing[0]) if follows else None
        before = before if before and len(before.results) == 1 else None
        unit = before or Unit(inputs=dict.fromkeys(changing))
        self.makers |= dict.fromkeys(op.results, unit)
        unit.ops.append(op)
        unit.weights |= dict.fromkeys(weights)
        unit.seconds += _seconds(op)
        return [] if before else [unit]

    def producers(self, unit: Unit) -> list[Unit]:
        return [self.makers[x] for x in unit.inputs if x in self.makers]


class Load:
    """Some units on one device: their weights, and for each context what goes in and out."""

    def __init__(self, contexts: int, units: Iterable[Unit] = ()):
        self.contexts, self.bytes, self.seconds = contexts, 0, 0.0
        self._held: set[SSAValue] = set()
        self._readers_outside: dict[SSAValue, int] = {}
        for unit in units:
            self.add(unit)

    def _reads(self, unit: Unit, value: SSAValue) -> int:
        return sum(x is value for x in unit.ops[0].operands)

    def holds_weights_of(self, unit: Unit) -> bool:
        return (
            is_lookup(unit.ops[0]) and bool(unit.weights) and next(iter(unit.weights)) in self._held
        )

    def bytes_with(self, unit: Unit) -> int:
        weights = sum(bytes_of(x) for x in unit.weights if x not in self._held)
        traffic = sum(map(bytes_of, unit.results)) + sum(
            bytes_of(x) for x in unit.inputs if x not in self._held
        )
        traffic -= sum(
            bytes_of(x) for x in unit.inputs if self._readers_outside.get(x) == self._reads(unit, x)
        )
        return self.bytes + weights + traffic * self.contexts

    def add(self, unit: Unit) -> None:
        """Add a unit. The units that it reads must have been added first."""
        self.bytes, self.seconds = self.bytes_with(unit), self.seconds + unit.seconds
        self._held.update(unit.weights, unit.inputs, unit.results)
        self._readers_outside |= {x: sum(1 for _ in x.uses) for x in unit.results}
        for value in unit.inputs.keys() & self._readers_outside:
            self._readers_outside[value] -= self._reads(unit, value)
