"""What a partitioned module says: which functions run where, and what each needs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import SSAValue
from xdsl.utils.hints import isa

from descant.dialects.quant import StorageCastOp
from descant.ir.constants import ConstantBase
from descant.ir.origin import Origin
from descant.ir.signature import Signature, main_function, returned_values
from descant.passes.partitioning.units import Units, bytes_of, computing_ops
from descant.support.errors import DescantError
from descant.support.graphviz import digraph
from descant.support.sizes import show_bytes

DEVICES = "descant.devices"
BACKEND = "descant.backend"
"""On a partition whose ops were chosen because that back end supports them."""
REASONS = "descant.reasons"
"""On a partition: why its ops were not placed on the first device."""

_MOST_REASONS = 12


@dataclass(frozen=True)
class Partition:
    name: str
    devices: tuple[int, ...]
    """Each holds a copy, and a request runs on one of them."""
    weight_bytes: int
    traffic_bytes: int
    """What goes in and out, for one request."""
    nodes: tuple[str, ...]
    backend: str
    """Empty unless the model was partitioned by support."""
    reasons: tuple[str, ...]
    """For each node that an earlier device did not take: why not."""
    call: CallOp
    function: FuncOp


def is_partitioned(module: ModuleOp) -> bool:
    return any(
        isinstance(op, CallOp)
        for each in module.ops
        if isinstance(each, FuncOp)
        for op in each.body.ops
    )


def is_partition(function: FuncOp) -> bool:
    return DEVICES in function.attributes


def backend_of(function: FuncOp) -> str:
    name = function.attributes.get(BACKEND)
    return name.data if isinstance(name, StringAttr) else ""


def calls_in(module: ModuleOp) -> dict[CallOp, FuncOp]:
    """Each call of the main function, and the partition that it calls."""
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    calls: dict[CallOp, FuncOp] = {}
    for call in (op for op in main_function(module).body.ops if isinstance(op, CallOp)):
        found = functions.get(name := call.callee.string_value())
        if (
            found is None
            or len(found.body.blocks) != 1
            or any(isinstance(op, CallOp) for op in found.body.ops)
        ):
            raise DescantError(f"the partition @{name} must be one block, which calls nothing")
        calls[call] = found
    return calls


class Plan:
    def __init__(self, module: ModuleOp, contexts: int = 1):
        self.main, self.contexts = main_function(module), contexts
        self.loaded = Units(self.main).loaded
        self.partitions = [self._partition(*each) for each in calls_in(module).items()]

    def _partition(self, call: CallOp, function: FuncOp) -> Partition:
        name, devices = function.sym_name.data, function.attributes.get(DEVICES)
        if not isa(devices, DenseArrayBase[I64]) or min(devices.get_values(), default=-1) < 0:
            raise DescantError(f"the partition @{name} must list its devices in {DEVICES}")
        ops, reasons = computing_ops(function), function.attributes.get(REASONS)
        weights = [op.result for op in ops if isinstance(op, ConstantBase)]
        weights += [x for x in call.operands if x in self.loaded]
        traffic = [x for x in (*call.operands, *call.results) if x not in self.loaded]
        backend = backend_of(function)
        constants = Units(function).constants if backend else {}
        nodes = dict.fromkeys(
            # Where support decides the cut, an op without a name must show as well.
            Origin.of(op).node or (op.name if backend else "")
            for op in ops
            if not isinstance(op, ConstantBase)
            and not (backend and (isinstance(op, StorageCastOp) or op.results[0] in constants))
        )
        return Partition(
            name=name,
            devices=(*dict.fromkeys(devices.get_values()),),
            weight_bytes=sum(map(bytes_of, weights)),
            traffic_bytes=sum(map(bytes_of, traffic)),
            nodes=(*filter(None, nodes),),
            backend=backend,
            reasons=tuple(x.data for x in reasons) if isa(reasons, ArrayAttr[StringAttr]) else (),
            call=call,
            function=function,
        )

    @property
    def memory(self) -> Counter[int]:
        """The bytes that it takes of each device."""
        taken = Counter[int]()
        for each in self.partitions:
            taken.update(
                dict.fromkeys(each.devices, each.weight_bytes + each.traffic_bytes * self.contexts)
            )
        return taken

    def misfit(self, memory: Sequence[int]) -> str | None:
        for device, size in sorted(self.memory.items()):
            if device >= len(memory):
                return f"it needs device {device}, and there are only {len(memory)}"
            if size > memory[device]:
                need, free = show_bytes(size), show_bytes(memory[device])
                return f"it does not fit: device {device} would need {need}, and has {free} free"
        return None

    def __str__(self) -> str:
        rows = [("partition", "devices", "weights", "in and out", "nodes")]
        for each in self.partitions:
            names = [*each.nodes[:3], "...", each.nodes[-1]] if len(each.nodes) > 5 else each.nodes
            sizes = show_bytes(each.weight_bytes), show_bytes(each.traffic_bytes)
            devices = ",".join(map(str, each.devices)) + f" ({each.backend})" * bool(each.backend)
            rows.append((each.name, devices, *sizes, " ".join(names)))
        a, b, c, d = (max(len(row[n]) for row in rows) for n in range(4))
        table = "\n".join(
            f"{row[0]:{a}}  {row[1]:{b}}  {row[2]:>{c}}  {row[3]:>{d}}  {row[4]}".rstrip()
            for row in rows
        )
        reasons = [f"{each.name}: {line}" for each in self.partitions for line in each.reasons]
        if (more := len(reasons) - _MOST_REASONS) > 0:
            reasons[_MOST_REASONS:] = [f"and {more} more"]
        return "\n".join([table, "", *reasons]) if reasons else table

    def dot(self) -> str:
        """The partitions, and the bytes that pass between them, for Graphviz."""
        signature, makers = Signature.of(self.main), dict[SSAValue, int]()
        labels = ["inputs", "\n".join(port.name for port in signature.results)]
        readers: list[tuple[int, Sequence[SSAValue]]] = [(1, returned_values(self.main))]
        for each in self.partitions:
            makers |= dict.fromkeys(each.call.results, len(labels))
            readers.append((len(labels), each.call.operands))
            devices = ", ".join(map(str, each.devices)) + f" ({each.backend})" * bool(each.backend)
            labels.append(
                f"{each.name}\ndevice {devices}\n{show_bytes(each.weight_bytes)} of weights"
            )
        traffic = Counter[tuple[int, int]]()
        for reader, values in readers:
            for value in (x for x in values if x not in self.loaded):
                traffic[makers.get(value, 0), reader] += bytes_of(value)
        return digraph(labels, [(*ends, show_bytes(size)) for ends, size in traffic.items()])
