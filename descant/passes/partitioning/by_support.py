"""Give each op to the first device that supports it and has room, in as few partitions as will do.

Devices with the same back end are one kind. Each kind in turn takes the ops that it supports, and
shares them among its devices by the strategy. What does not fit is left to the later kinds.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import region_dce

from descant.dialects import graph, quant
from descant.ir.constants import ConstantBase
from descant.ir.evaluate import Evaluator
from descant.ir.origin import describe
from descant.ir.types import quantization_of
from descant.passes.partitioning.outlining import outline, without_cycles
from descant.passes.partitioning.partition import Partition, by_strategy, join_transfers
from descant.passes.partitioning.runs import fewest_runs
from descant.passes.partitioning.strategies import DoesNotFit, Place, Room, has_lookups
from descant.passes.partitioning.units import Load, Units, ancestors
from descant.passes.rewriting.rebuild import WeightNames
from descant.passes.rewriting.selection import names_of
from descant.support.errors import DescantError


@dataclass(frozen=True)
class DeviceKind:
    backend: str
    devices: tuple[int, ...]
    refusal: Callable[[Operation], str | None]
    """Why the back end does not support an op, or None if it does."""


def needs_no_support(op: Operation) -> bool:
    """Any back end is given constants, and the casts by which quantized values cross a cut."""
    return isinstance(op, ConstantBase | quant.StorageCastOp)


@dataclass(frozen=True)
class PartitionBySupport(Partition):
    """It has no name of its own in `descant-opt`, where a back end cannot be an option."""

    kinds: tuple[DeviceKind, ...] = ()

    def table_limits(self) -> list[int]:
        largest = {max(self.memory[device] for device in kind.devices) for kind in self.kinds}
        return sorted(largest, reverse=True)

    def cut(self, module: ModuleOp, function: FuncOp) -> None:
        region_dce(function.body)
        units = Units(function)
        placing = _Placing(self, units)
        if self.assign:
            placing.follow(self.places(units))
        elif self.min_devices > len(self.kinds[0].devices) and placing.is_unrestricted():
            return super().cut(module, function)
        else:
            try:
                placing.fill_in_turn()
            except DoesNotFit:
                if not placing.is_unrestricted():
                    raise
                # Then the strategy can pack across all the devices at once.
                return super().cut(module, function)
        places = placing.places()
        if self.join_lookups:
            join_transfers(function, places, lambda op, at: placing.supports(at.devices, op))
        placing.fold_constants(places)
        outline(module, function, without_cycles(function, places), placing.reasons())


class _Placing:
    def __init__(self, options: PartitionBySupport, units: Units):
        self.options, self.kinds, self.units, self.ops = options, options.kinds, units, units.ops()
        self.kind_of = {device: kind for kind in self.kinds for device in kind.devices}
        self.devices: dict[Operation, tuple[int, ...]] = {}
        self.passed_over: dict[Operation, list[str]] = {op: [] for op in self.ops}
        """Why each earlier kind did not take the op."""
        self._refusals: dict[tuple[DeviceKind, Operation], str | None] = {}

    def refusal(self, kind: DeviceKind, op: Operation) -> str | None:
        if (kind, op) not in self._refusals:
            self._refusals[kind, op] = kind.refusal(op)
        return self._refusals[kind, op]

    def supports(self, devices: Sequence[int], op: Operation) -> bool:
        return self.refusal(self.kind_of[devices[0]], op) is None

    def is_unrestricted(self) -> bool:
        return not any(self.refusal(kind, op) for kind in self.kinds for op in self.ops)

    def first_kind_for(self, op: Operation) -> DeviceKind:
        for kind in self.kinds:
            if self.refusal(kind, op) is None:
                return kind
        causes = "; ".join(f"{kind.backend}: {self.refusal(kind, op)}" for kind in self.kinds)
        raise DescantError(f"{describe(op)}: no device supports it ({causes})")

    def follow(self, assigned: Mapping[Operation, Place]) -> None:
        """Apply the user's assignment. An op that it does not name moves if it is unsupported."""
        named = {entry.rpartition(":")[0] for entry in self.options.assign}
        for op, place in assigned.items():
            if (kind := self.kind_of.get(place.devices[0])) is None:
                raise DescantError(
                    f"it needs device {place.devices[0]}, and there are only {len(self.kind_of)}"
                )
            if (cause := self.refusal(kind, op)) is None:
                self.devices[op] = place.devices
            elif named.isdisjoint(names_of(op)):
                self.devices[op] = self.first_kind_for(op).devices[:1]
                self.passed_over[op].append(f"not on {kind.backend}: {cause}")
            else:
                raise DescantError(
                    f"{describe(op)}: it is assigned to device {place.devices[0]}, and "
                    f"{kind.backend} does not support it: {cause}"
                )

    def fill_in_turn(self) -> None:
        for op in self.ops:
            self.first_kind_for(op)
        for position, kind in enumerate(self.kinds):
            left = [op for op in self.ops if op not in self.devices]
            supported = {op for op in left if self.refusal(kind, op) is None}
            self.devices |= self._fill(kind, supported, self.kinds[position + 1 :])
            for op in (op for op in left if op not in self.devices):
                cause = self.refusal(kind, op) or "there is no room"
                self.passed_over[op].append(f"not on {kind.backend}: {cause}")

    def _fill(
        self, kind: DeviceKind, ops: set[Operation], later: Sequence[DeviceKind]
    ) -> dict[Operation, tuple[int, ...]]:
        """Place the ops. If they do not fit, leave out the largest that a later kind supports."""
        with suppress(DoesNotFit):
            return self._share(kind, ops)
        empty = Load(self.options.contexts)
        movable = [
            unit
            for unit in Units(self.units.function, ops).in_order
            if all(any(self.refusal(each, op) is None for each in later) for op in unit.ops)
        ]
        movable.sort(key=empty.bytes_with, reverse=True)

        def without(count: int) -> dict[Operation, tuple[int, ...]]:
            return self._share(kind, ops.difference(*(unit.ops for unit in movable[:count])))

        def fits(count: int) -> bool:
            try:
                without(count)
            except DoesNotFit:
                return False
            return True

        return without(bisect_left(range(len(movable)), True, key=fits))

    def _share(self, kind: DeviceKind, ops: set[Operation]) -> dict[Operation, tuple[int, ...]]:
        options, units = self.options, Units(self.units.function, ops)
        room = Room([options.memory[device] for device in kind.devices], options.contexts)
        strategy = options.strategy
        if strategy == "sparse-nn" and has_lookups(self.units) and not has_lookups(units):
            strategy = "balanced"
        try:
            places = by_strategy(units, room, strategy, min(options.min_devices, len(kind.devices)))
        except DoesNotFit as error:
            raise DoesNotFit(f"on {kind.backend}, {error}") from None
        return {op: tuple(kind.devices[n] for n in place.devices) for op, place in places.items()}

    def places(self) -> dict[Operation, Place]:
        places: dict[Operation, Place] = {}
        for number, run in enumerate(fewest_runs({op: self.devices[op] for op in self.ops}), 1):
            devices = self.devices[run[0]]
            place = Place(f"part{number}", devices, self.kind_of[devices[0]].backend)
            places |= dict.fromkeys(run, place)
        return places

    def reasons(self) -> dict[Operation, str]:
        """A node may be several ops, so each line names both."""
        return {
            op: f"{describe(op)}: {op.name} is {'; '.join(causes)}".replace(
                f": it does not support {op.name}", ", which does not support it"
            )
            for op, causes in self.passed_over.items()
            if causes
        }

    def fold_constants(self, places: Mapping[Operation, Place]) -> None:
        """A constant is copied with the ops that make it, unless the device lacks one of those."""
        names, folded = WeightNames(self.units.function), dict[SSAValue, SSAValue]()
        for op, place in places.items():
            for index, value in enumerate(op.operands):
                makers = ancestors([value]) if value in self.units.constants else []
                if not all(needs_no_support(x) or self.supports(place.devices, x) for x in makers):
                    if value not in folded:
                        folded[value] = _folded(value, makers, names)
                    op.operands[index] = folded[value]


def _folded(value: SSAValue, makers: Sequence[Operation], names: WeightNames) -> SSAValue:
    (array,) = Evaluator([], makers, [value])()
    weights = (op.weight.data for op in makers if isinstance(op, ConstantBase) and op.weight)
    name = next((names.fresh(f"{weight}.folded") for weight in weights), None)
    ops: list[Operation] = [graph.ConstantOp(array, name)]
    if (quantization := quantization_of(value)) is not None:
        ops.append(quant.StorageCastOp(ops[0].results[0], quantization))
    Rewriter.insert_op(ops, InsertPoint.after(makers[-1]))
    return ops[-1].results[0]
