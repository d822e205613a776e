"""From a placement of ops to a `@main` that calls a function for each partition."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, i64
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from descant.dialects import quant
from descant.ir.op import TensorOp
from descant.ir.signature import returned_values
from descant.ir.types import quantization_of, stored_type
from descant.passes.partitioning.nodes import Nodes
from descant.passes.partitioning.plan import DEVICES
from descant.passes.partitioning.strategies import Place

Places = Mapping[Operation, Place]


def in_call_order(places: Places) -> list[Place]:
    """Raises `CycleError` if two partitions wait for each other."""
    sorter = TopologicalSorter[Place]()
    for op, place in places.items():
        sources = (places.get(x.owner) for x in op.operands if isinstance(x.owner, Operation))
        sorter.add(place, *(each for each in sources if each not in (None, place) and each))
    return [*sorter.static_order()]


def without_cycles(function: FuncOp, places: Places) -> Places:
    """Where work comes back to a device, it is a later partition there."""
    try:
        in_call_order(places)
        return places
    except CycleError:
        stages: dict[Operation, int] = {}
        for op in filter(places.__contains__, function.body.ops):
            sources = (
                x.owner for x in op.operands if isinstance(x.owner, Operation) and x.owner in stages
            )
            stages[op] = max((stages[x] + (places[x] != places[op]) for x in sources), default=0)
        return {
            op: Place(f"{places[op].name}_stage{n}", places[op].devices) for op, n in stages.items()
        }


def _stored(block: Block, value: SSAValue) -> SSAValue:
    """Only plain tensors pass between functions."""
    if quantization_of(value) is None:
        return value
    block.add_op(cast := quant.StorageCastOp(value))
    return cast.result


class Body:
    """A new block, into which the constants that it needs are copied."""

    def __init__(self, arguments: Sequence[SSAValue]):
        self.block = Block(arg_types=map(stored_type, arguments))
        self.values: dict[SSAValue, SSAValue] = {}
        self.receive(arguments, self.block.args)

    def receive(self, old: Iterable[SSAValue], new: Iterable[SSAValue]) -> None:
        for value, stored in zip(old, new, strict=True):
            stored.name_hint = value.name_hint
            if (quantization := quantization_of(value)) is not None:
                self.block.add_op(cast := quant.StorageCastOp(stored, quantization))
                stored = cast.result
            self.values[value] = stored

    def copy_of(self, value: SSAValue) -> SSAValue:
        pending = [value]
        while pending:
            op = pending[-1].owner
            if pending[-1] in self.values:
                pending.pop()
            elif isinstance(op, Operation) and (
                missing := [x for x in op.operands if x not in self.values]
            ):
                pending += missing
            elif isinstance(op, Operation):
                self.block.add_op(op.clone(self.values))
        return self.values[value]

    def send(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        copies = [*map(self.copy_of, values)]
        direct = (
            x.owner.input if isinstance(x.owner, quant.StorageCastOp) and quantization_of(x) else x
            for x in copies
        )
        return [_stored(self.block, x) for x in direct]

    def finish(self, results: Iterable[SSAValue]) -> Region:
        self.block.add_op(ReturnOp(*self.send(results)))
        for op in list(self.block.ops)[::-1]:
            if isinstance(op, TensorOp) and op.result.first_use is None:
                self.block.erase_op(op)
        return Region(self.block)


def outline(module: ModuleOp, function: FuncOp, places: Places) -> None:
    """What is left in the function is done to the deferred weights, as they are loaded."""
    constants, main = Nodes(function).constants, Body(function.args)
    members: dict[Place, list[TensorOp]] = {place: [] for place in in_call_order(places)}
    for op in function.body.ops:
        if isinstance(op, TensorOp) and op in places:
            members[places[op]].append(op)
    for place, ops in members.items():
        own = {op.result for op in ops}
        inputs = [
            *dict.fromkeys(
                x for op in ops for x in op.operands if x not in own and x not in constants
            )
        ]
        outputs = [
            op.result
            for op in ops
            if any(places.get(use.operation) != place for use in op.result.uses)
        ]
        body = Body(inputs)
        for op in ops:
            body.copy_of(op.result)
        types = [*map(stored_type, outputs)]
        part = FuncOp(place.name, (body.block.arg_types, types), body.finish(outputs), "private")
        part.attributes[DEVICES] = DenseArrayBase.from_list(i64, place.devices)
        module.body.block.add_op(part)
        main.block.add_op(call := CallOp(place.name, main.send(inputs), types))
        main.receive(outputs, call.results)
    region = main.finish(returned_values(function))
    whole = FuncOp(
        "main",
        function.function_type,
        region,
        arg_attrs=function.arg_attrs,
        res_attrs=function.res_attrs,
    )
    Rewriter.replace_op(function, whole)
