"""Turn one function into an acyclic graph of functions, each of which fits on a device."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_side_effect_free

from descant.ir.builder import Builder
from descant.ir.origin import describe
from descant.ir.signature import main_function
from descant.ir.tensor import Tensor, concat
from descant.ir.types import dtype_of, quantization_of, shape_of
from descant.passes.partitioning import strategies
from descant.passes.partitioning.outlining import outline, without_cycles
from descant.passes.partitioning.plan import Plan, is_partitioned
from descant.passes.partitioning.split_tables import SplitTables
from descant.passes.partitioning.strategies import DoesNotFit, Place, Room
from descant.passes.partitioning.units import Units, computing_ops
from descant.passes.rewriting.selection import names_of
from descant.support.errors import DescantError, counted, listing

Strategy = Literal["balanced", "memory", "sparse-nn"]

_PIECE_SHARES = (0.9, 0.45, 0.2, 0.05)
"""Sizes to try for a table's pieces, as shares of a device's memory.

Smaller pieces pack better, and take more lookups.
"""


@dataclass(frozen=True)
class Partition(ModulePass):
    name = "partition"

    memory: tuple[int, ...] = (1 << 36,)
    """Of each device, in bytes."""
    strategy: Strategy = "balanced"
    min_devices: int = 1
    contexts: int = 1
    join_lookups: bool = False
    assign: tuple[str, ...] = ()
    """Each is `NAME:DEVICE`. With any, the strategy is not used."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.strategy not in get_args(Strategy):
            raise DescantError(
                f"the strategy is one of {listing(get_args(Strategy))}, not {self.strategy!r}"
            )
        if not 1 <= self.min_devices <= len(self.memory) or self.contexts < 1:
            raise DescantError(
                f"it needs at least 1 context, and from 1 to {counted(len(self.memory), 'device')}"
            )
        if is_partitioned(op):
            raise DescantError("the model is partitioned already")
        for each in computing_ops(main_function(op)):
            if each.regions or not each.results or not is_side_effect_free(each):
                raise DescantError(
                    f"{describe(each)}: {each.name} cannot be moved to a partition, which takes "
                    "only ops without effects or regions"
                )
        refusals: list[DoesNotFit] = []
        for split in (None, *self._splits()):
            try:
                done = self._attempt(ctx, op.clone(), split)
            except DoesNotFit as refusal:
                refusals.append(refusal)
            else:
                op.body.detach_block(op.body.block)
                op.body.add_block(done.body.detach_block(done.body.block))
                return
        raise refusals[0]

    def table_limits(self) -> list[int]:
        """The memory of the largest device that may hold a table, or each candidate for that."""
        return [max(self.memory)]

    def _splits(self) -> Iterator[SplitTables]:
        for limit, share in product(self.table_limits(), _PIECE_SHARES):
            piece = int(share * limit)
            # At first, split only tables too large for a device. With small pieces, split all.
            over = piece if share < _PIECE_SHARES[1] else int(_PIECE_SHARES[0] * limit)
            yield SplitTables(over, piece)

    def _attempt(self, ctx: Context, module: ModuleOp, split: SplitTables | None) -> ModuleOp:
        if split is not None:
            split.apply(ctx, module)
        self.cut(module, main_function(module))
        if cause := Plan(module, self.contexts).misfit(self.memory):
            raise DoesNotFit(cause)
        return module

    def cut(self, module: ModuleOp, function: FuncOp) -> None:
        places = self.places(Units(function))
        if self.join_lookups:
            join_transfers(function, places, lambda _op, _place: True)
        outline(module, function, without_cycles(function, places), {})

    def places(self, units: Units) -> dict[Operation, Place]:
        """Place the ops, assuming that every device supports them all."""
        if self.assign:
            return _assigned(units, self.assign)
        return by_strategy(units, Room(self.memory, self.contexts), self.strategy, self.min_devices)


def by_strategy(units: Units, room: Room, strategy: Strategy, least: int) -> dict[Operation, Place]:
    if not units.in_order:
        return {}
    if strategy == "sparse-nn":
        placement = strategies.sparse_nn(units, room, least)
    elif strategy == "memory":
        placement = strategies.by_memory(units, room)
    else:
        placement = strategies.balanced(units, room, least)
    return {op: place for unit, place in placement.items() for op in unit.ops}


def _assigned(units: Units, entries: Sequence[str]) -> dict[Operation, Place]:
    """An op that is not named follows the last of its producers, or else its first reader."""
    devices: dict[str, int] = {}
    for entry in entries:
        name, _, device = entry.rpartition(":")
        if not name or not device.isdecimal():
            raise DescantError(f"{entry!r} is not like fc1:0")
        devices[name] = int(device)
    ops = units.ops()
    if unknown := devices.keys() - {name for op in ops for name in names_of(op)}:
        raise DescantError(f"the model has no node or operator called {listing(sorted(unknown))}")
    chosen: dict[object, int] = {}
    for op in ops:
        named = [devices[name] for name in names_of(op) if name in devices]
        if found := named or [chosen[x.owner] for x in op.operands[::-1] if x.owner in chosen]:
            chosen[op] = found[0]
    for op in reversed(ops):
        uses = (use for result in op.results for use in result.uses)
        readers = (chosen[use.operation] for use in uses if use.operation in chosen)
        chosen.setdefault(op, min(readers, default=0))
    return {op: Place(f"device{chosen[op]}", (chosen[op],)) for op in ops}


def join_transfers(
    function: FuncOp, places: dict[Operation, Place], can_run: Callable[[Operation, Place], bool]
) -> None:
    """Send as one tensor the results that go from one partition to one other."""
    groups: dict[tuple[Place, Place, object], list[SSAValue]] = {}
    for op, value in (
        (each, x) for each in filter(places.get, function.body.ops) for x in each.results
    ):
        if shape_of(value) and quantization_of(value) is None:
            readers = {places.get(use.operation) for use in value.uses}
            if len(readers) == 1 and (reader := readers.pop()) not in (None, places[op]) and reader:
                groups.setdefault(
                    (places[op], reader, (dtype_of(value), shape_of(value)[:-1])), []
                ).append(value)
    for (source, reader, _), values in groups.items():
        last = values[-1].owner
        assert isinstance(last, Operation)
        uses = [[*value.uses] for value in values]
        if len(values) < 2 or any(
            use.operation.is_before_in_block(last) for each in uses for use in each
        ):
            continue
        builder, start = Builder.in_place_of(last), 0
        joined = concat([Tensor(builder, value) for value in values], -1)
        parts = [joined[..., start : (start := start + shape_of(x)[-1])] for x in values]
        added: dict[Operation, Place] = {
            op: source if op is joined.value.owner else reader for op in builder.ops
        }
        if not all(can_run(op, place) for op, place in added.items()):
            builder.discard()
            continue
        for part, each in zip(parts, uses, strict=True):
            for use in each:
                use.operation.operands[use.index] = part.value
        Rewriter.insert_op(builder.ops, InsertPoint.after(last))
        places |= added
