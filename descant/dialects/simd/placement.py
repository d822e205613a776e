"""The attributes that say how a `simd` function is laid out on the machine.

%y = simd.map ... {simd.lanes = 1, simd.strides = array<i64: 16, 1>, simd.memory = "scratch",
                   simd.address = 32}
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from math import prod
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from descant.dialects.simd.machine import LITERALS, Machine, Memory
from descant.dialects.simd.ops import ComputeOp, ConstantOp, ViewOp, WriteOp
from descant.ir.properties import Property, from_entries, to_entries
from descant.ir.signature import Signature, returned_values
from descant.ir.subscripts import Read
from descant.ir.types import shape_of
from descant.support.arrays import Shape, splat_value
from descant.support.errors import DescantError

Working = ComputeOp | WriteOp
"""The ops that are instructions."""
Strides = tuple[int, ...]

_MAKERS = {
    "machine": "simd-choose-lanes",
    "strides": "simd-choose-lanes",
    "memory": "simd-choose-memories",
    "address": "simd-place-buffers",
}


def _entries(holder: SSAValue | Operation) -> dict[str, Any]:
    if isinstance(holder, BlockArgument):
        function = holder.block.parent_op()
        assert isinstance(function, FuncOp)
        return {**function.arg_attrs.data[holder.index].data} if function.arg_attrs else {}
    op = holder if isinstance(holder, Operation) else holder.owner
    assert isinstance(op, Operation)
    return op.attributes


def noted(holder: SSAValue | Operation, key: str) -> Any:
    entry = _entries(holder).get(f"simd.{key}")
    return None if entry is None else from_entries(DictionaryAttr({key: entry}))[key]


def needed(holder: SSAValue | Operation, key: str) -> Any:
    if (found := noted(holder, key)) is None:
        raise DescantError(f"simd.{key} is missing; the pass {_MAKERS[key]} adds it")
    return found


def _add_facts(entries: dict[str, Any], facts: Mapping[str, Property]) -> dict[str, Any]:
    for key in facts:
        entries.pop(f"simd.{key}", None)
    entries |= to_entries({f"simd.{key}": x for key, x in facts.items() if x is not None}).data
    return entries


def note(op: Operation, **facts: Property) -> None:
    """Record placement facts on an op. A fact given as None is removed."""
    _add_facts(op.attributes, facts)


def note_values(function: FuncOp, facts: Callable[[SSAValue], Mapping[str, Property]]) -> None:
    """Record placement facts on all values at once, since the arguments share one attribute."""
    entries = [_add_facts(_entries(value), facts(value)) for value in values_of(function)]
    if function.args:
        function.arg_attrs = ArrayAttr(map(DictionaryAttr, entries[: len(function.args)]))


def machine_of(function: FuncOp) -> Machine:
    return Machine.of(needed(function, "machine"))


def set_machine(function: FuncOp, machine: Machine) -> None:
    note(function, machine=to_entries({key: x for key, x in asdict(machine).items() if x}))


def strides_for(shape: Shape, axis: int | None = None, lanes: int = 1) -> Strides:
    """Row-major, or with one axis innermost and padded to whole rows."""
    strides, size = [0] * len(shape), 1
    if axis is not None:
        strides[axis], size = 1, -(-shape[axis] // lanes) * lanes
    for n in reversed(range(len(shape))):
        if n != axis and shape[n] != 1:
            strides[n], size = size, size * shape[n]
    return (*strides,)


def words_in(value: SSAValue) -> int:
    pairs = zip(shape_of(value), needed(value, "strides"), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in pairs)


def literal_in(value: SSAValue) -> int | None:
    """The one number that fills a constant, if an instruction can hold it."""
    if not isinstance(op := value.owner, ConstantOp) or op.weight is not None:
        return None
    number = splat_value(op.value.array)
    return int(number) if number is not None and int(number) in LITERALS else None


def instructions_of(function: FuncOp) -> list[Working]:
    return [op for op in function.body.ops if isinstance(op, Working)]


def destination(op: Working) -> Read:
    return (
        Read(op.result, op.reads[0].subscripts)
        if isinstance(op, WriteOp)
        else Read.whole(op.result)
    )


def sources(op: Working) -> list[Read]:
    """What the instruction fetches. A plain write does not fetch what it overwrites."""
    return op.reads[::-1][: 1 + bool(op.combine)] if isinstance(op, WriteOp) else op.reads


def kept_indices(op: Working) -> int:
    return len(op.domain if isinstance(op, WriteOp) else op.shape)


def steps_of(op: Working, index: int | None, machine: Machine) -> int:
    return prod(machine.rows(x) if n == index else x for n, x in enumerate(op.domain))


def crosses(op: Working, index: int | None) -> bool:
    return index is not None and index >= kept_indices(op)


def updates_of(function: FuncOp) -> dict[SSAValue, SSAValue]:
    """For each new value of a state, the argument whose memory it takes."""
    signature = Signature.of(function)
    arguments = dict(zip((x.name for x in signature.arguments), function.args, strict=True))
    pairs = zip(returned_values(function), signature.results, strict=True)
    return {value: arguments[port.updates] for value, port in pairs if port.updates is not None}


def owner_of(value: SSAValue) -> SSAValue:
    """The value for which the memory of this one was set aside."""
    while isinstance(op := value.owner, ViewOp | WriteOp):
        value = op.operands[0]
    return value


def values_of(function: FuncOp) -> Iterator[SSAValue]:
    yield from function.args
    yield from (value for op in function.body.ops for value in op.results)


def memory_of(value: SSAValue) -> Memory:
    try:
        return Memory(needed(value, "memory"))
    except ValueError:
        raise DescantError(f"the machine has no memory {noted(value, 'memory')!r}") from None
