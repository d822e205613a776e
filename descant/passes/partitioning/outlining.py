"""From a placement of ops to a `@main` that calls a function for each partition."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    i64,
)
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from descant.dialects import quant
from descant.ir.origin import tensor_name
from descant.ir.signature import Port, Role, Signature, returned_values
from descant.ir.types import quantization_of, shape_of, storage_of, stored_type
from descant.passes.partitioning.plan import BACKEND, DEVICES, REASONS
from descant.passes.partitioning.strategies import Place
from descant.passes.partitioning.units import Units
from descant.passes.rewriting.rebuild import WeightNames

Places = Mapping[Operation, Place]


def in_call_order(places: Places) -> list[Place]:
    """Raises `CycleError` if two partitions wait for each other."""
    sorter = TopologicalSorter[Place]()
    for op, place in places.items():
        sources = (places.get(x.owner) for x in op.operands if isinstance(x.owner, Operation))
        sorter.add(place, *(each for each in sources if each not in (None, place) and each))
    return [*sorter.static_order()]


def without_cycles(function: FuncOp, places: Places) -> Places:
    """Break cycles between partitions by splitting each into stages on the same device."""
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
            op: replace(places[op], name=f"{places[op].name}_stage{n}") for op, n in stages.items()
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

    def copy(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self.copy_of(op.results[0])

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
            if not isinstance(op, CallOp | ReturnOp) and all(
                result.first_use is None for result in op.results
            ):
                self.block.erase_op(op)
        return Region(self.block)


def piece(
    ops: Sequence[Operation], is_constant: Callable[[SSAValue], bool], outputs: Sequence[SSAValue]
) -> tuple[Region, list[SSAValue]]:
    """A body that does these ops, and the values that its arguments stand for."""
    own = {result for op in ops for result in op.results}
    read = dict.fromkeys(x for op in ops for x in op.operands)
    inputs = [x for x in read if x not in own and not is_constant(x)]
    body = Body(inputs)
    body.copy(ops)
    return body.finish(outputs), inputs


def partition_function(place: Place, body: Region) -> FuncOp:
    terminator = body.block.last_op
    assert terminator is not None
    part = FuncOp(place.name, (body.block.arg_types, terminator.operand_types), body, "private")
    part.attributes[DEVICES] = DenseArrayBase.from_list(i64, place.devices)
    if place.backend:
        part.attributes[BACKEND] = StringAttr(place.backend)
    return part


class _PortNames:
    """A name for each value that crosses a cut, which is the same on both sides of it."""

    def __init__(self, function: FuncOp):
        signature, self._free = Signature.of(function), WeightNames(function)
        self._names: dict[SSAValue, str] = {
            x: p.name for x, p in zip(function.args, signature.arguments, strict=True)
        }
        for value, port in zip(returned_values(function), signature.results, strict=True):
            self._name(value, port.name)

    def _name(self, value: SSAValue, wanted: str) -> str:
        if value not in self._names:
            self._names[value] = self._free.fresh(wanted)
        return self._names[value]

    def attributes(
        self, values: Sequence[SSAValue], role: Role
    ) -> ArrayAttr[DictionaryAttr] | None:
        names = {x: self._name(x, tensor_name(x) or x.name_hint or "value") for x in values}
        ports = [Port(name, role, shape_of(x), storage_of(x)) for x, name in names.items()]
        return ArrayAttr(port.encode() for port in ports) if ports else None


def outline(
    module: ModuleOp, function: FuncOp, places: Places, reasons: Mapping[Operation, str]
) -> None:
    """Move each place's ops into a function.

    The ops that stay in `@main` convert the deferred weights as they are loaded.
    """
    constants, main, names = Units(function).constants, Body(function.args), _PortNames(function)
    members: dict[Place, list[Operation]] = {place: [] for place in in_call_order(places)}
    for op in filter(places.__contains__, function.body.ops):
        members[places[op]].append(op)
    for place, ops in members.items():
        made = (result for op in ops for result in op.results)
        outputs = [x for x in made if any(places.get(use.operation) != place for use in x.uses)]
        body, inputs = piece(ops, constants.__contains__, outputs)
        part = partition_function(place, body)
        if place.backend:
            # The back end may write the partition to a file, in which only names tie it to others.
            part.arg_attrs = names.attributes(inputs, Role.INPUT)
            part.res_attrs = names.attributes(outputs, Role.OUTPUT)
        if lines := dict.fromkeys(reasons[op] for op in ops if op in reasons):
            part.attributes[REASONS] = ArrayAttr(map(StringAttr, lines))
        module.body.block.add_op(part)
        call = CallOp(place.name, main.send(inputs), part.function_type.outputs.data)
        main.block.add_op(call)
        main.receive(outputs, call.results)
    region = main.finish(returned_values(function))
    whole = FuncOp(
        "main",
        function.function_type,
        region,
        arg_attrs=function.arg_attrs,
        res_attrs=function.res_attrs,
    )
    whole.attributes = dict(function.attributes)
    Rewriter.replace_op(function, whole)
