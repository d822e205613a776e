"""Deciding which device each unit goes to, by memory and by time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from descant.dialects import graph
from descant.passes.partitioning.units import Load, Unit, Units, bytes_of, is_lookup
from descant.support.errors import DescantError
from descant.support.sizes import show_bytes

_LARGE_TABLE = 100 << 20


class DoesNotFit(DescantError):
    pass


@dataclass(frozen=True)
class Place:
    """A partition, and the devices that each hold a copy of it."""

    name: str
    devices: tuple[int, ...]
    backend: str = ""
    """The devices' back end, if the ops were placed by what it supports."""


Placement = dict[Unit, Place]


@dataclass(frozen=True)
class Room:
    memory: Sequence[int]
    """The memory of each device, in bytes."""
    contexts: int

    @property
    def largest_first(self) -> list[int]:
        return sorted(range(len(self.memory)), key=lambda device: -self.memory[device])

    def refusal(self, units: Sequence[Unit], what: str = "the model") -> DoesNotFit:
        sizes = [*map(show_bytes, self.memory)]
        have = f"{len(sizes)} x {sizes[0]}" if len(set(sizes)) == 1 else ", ".join(sizes)
        largest = max(units, key=lambda unit: Load(self.contexts).bytes_with(unit))
        return DoesNotFit(
            f"{what} does not fit: it needs {show_bytes(Load(self.contexts, units).bytes)}, and "
            f"the devices have {have} free; its largest part, {largest}, needs "
            f"{show_bytes(Load(self.contexts).bytes_with(largest))}"
        )


def _numbered(devices: dict[Unit, int]) -> Placement:
    numbers = {device: n for n, device in enumerate(dict.fromkeys(devices.values()), 1)}
    return {unit: Place(f"part{numbers[device]}", (device,)) for unit, device in devices.items()}


def _filled_in_order(units: Units, room: Room) -> dict[Unit, int] | None:
    """A unit joins the latest of its producers if it fits there, which saves a transfer."""
    order, placed = room.largest_first, dict[Unit, int]()
    if Load(room.contexts, units.in_order).bytes <= room.memory[order[0]]:
        return dict.fromkeys(units.in_order, order[0])
    loads, current = [Load(room.contexts) for _ in order], 0
    for unit in units.in_order:
        latest = max((placed[each] for each in units.producers(unit)), default=current)
        holders = (n for n, load in enumerate(loads) if load.holds_weights_of(unit))
        choices = (*holders, latest, *range(current, len(order)))
        part = next(
            (n for n in choices if loads[n].bytes_with(unit) <= room.memory[order[n]]), None
        )
        if part is None:
            return None
        loads[part].add(unit)
        placed[unit], current = part, max(current, part)
    return {unit: order[part] for unit, part in placed.items()}


def _packed(
    bundles: Sequence[Sequence[Unit]],
    budgets: dict[int, int],
    room: Room,
    rank: Callable[[Sequence[Unit], Load], float],
) -> dict[Unit, int] | None:
    """Put each bundle in turn on the device of least rank that has room for it."""
    loads, placed = {device: Load(room.contexts) for device in budgets}, dict[Unit, int]()
    for bundle in bundles:
        size = Load(room.contexts, bundle).bytes
        if not (free := [n for n in budgets if loads[n].bytes + size <= budgets[n]]):
            return None
        device = min(free, key=lambda n: rank(bundle, loads[n]))
        loads[device].bytes += size
        loads[device].seconds += sum(unit.seconds for unit in bundle)
        placed |= dict.fromkeys(bundle, device)
    return placed


def _weight(bundle: Sequence[Unit]) -> int:
    return sum(bytes_of(weight) for unit in bundle for weight in unit.weights)


def by_memory(units: Units, room: Room) -> Placement:
    """Fill the devices in turn. Where that leaves too many gaps, place the largest units first."""
    bundles = sorted(([unit] for unit in units.in_order), key=_weight, reverse=True)
    budgets = {device: room.memory[device] for device in room.largest_first}
    placed = _filled_in_order(units, room) or _packed(bundles, budgets, room, lambda *_: 0)
    if placed is None:
        raise room.refusal(units.in_order)
    return _numbered({unit: placed[unit] for unit in units.in_order})


def balanced(units: Units, room: Room, least: int) -> Placement:
    """As few devices as memory allows, but at least `least`, each with an equal share of time."""
    fallback = by_memory(units, room)
    order = room.largest_first[: max(len(set(fallback.values())), least)]
    share = sum(unit.seconds for unit in units.in_order) / len(order)
    loads, placed = [Load(room.contexts) for _ in order], dict[Unit, int]()
    for unit in units.in_order:
        first = max((placed[each] for each in units.producers(unit)), default=0)
        fitting = [
            n
            for n in range(first, len(order))
            if loads[n].bytes_with(unit) <= room.memory[order[n]]
        ]
        if not fitting:
            return fallback
        part = next(
            (
                n
                for n in fitting
                if not loads[n].seconds or loads[n].seconds + unit.seconds / 2 < share
            ),
            fitting[-1],
        )
        loads[part].add(unit)
        placed[unit] = part
    return _numbered({unit: order[part] for unit, part in placed.items()})


def _lookup_bundles(units: Units) -> list[list[Unit]]:
    """Group each embedding sum with the units that feed it. Without sums, gathers are used."""
    lookups = [
        unit
        for unit in units.in_order
        if is_lookup(op := unit.ops[0]) and units.is_static(op.operands[0])
    ]
    sums = [unit for unit in lookups if isinstance(unit.ops[0], graph.SparseLengthsSumOp)]
    bundles: dict[Unit, list[Unit]] = {}
    bundle_of: dict[Unit, Unit] = {}
    for lookup in sums or lookups:
        pending = [lookup]
        while pending:
            if (unit := pending.pop()) not in bundle_of:
                bundle_of[unit] = lookup
                pending += units.producers(unit)
    for unit in units.in_order:
        if unit in bundle_of:
            bundles.setdefault(bundle_of[unit], []).append(unit)
    return [*bundles.values()]


def has_lookups(units: Units) -> bool:
    return bool(_lookup_bundles(units))


def sparse_nn(units: Units, room: Room, cards: int) -> Placement:
    """Distribute the tables over the devices, and replicate the rest of the model on each."""
    if not (bundles := _lookup_bundles(units)):
        raise DescantError("sparse-nn partitions tables, and the model looks nothing up in one")
    sparse = {unit for bundle in bundles for unit in bundle}
    dense = [unit for unit in units.in_order if unit not in sparse]
    common = Load(room.contexts, dense).bytes
    if common >= max(room.memory):
        raise room.refusal(dense, "the part without the tables, which each card holds,")

    def by_kind(bundle: Sequence[Unit], load: Load) -> float:
        return load.bytes if _weight(bundle) > _LARGE_TABLE else load.seconds

    def urgency(bundle: Sequence[Unit]) -> tuple[int, float]:
        return _weight(bundle) * (_weight(bundle) > _LARGE_TABLE), sum(
            unit.seconds for unit in bundle
        )

    for count in range(cards, len(room.memory) + 1):
        budgets = {device: room.memory[device] - common for device in room.largest_first[:count]}
        for key, rank in (
            (urgency, by_kind),
            (_weight, lambda _, load: load.seconds),
            (_weight, lambda *_: 0),
        ):
            if placed := _packed(sorted(bundles, key=key, reverse=True), budgets, room, rank):
                rest = Place("dense", tuple(n for n in budgets if budgets[n] >= 0))
                return dict.fromkeys(dense, rest) | {
                    unit: Place(f"tables{n}", (n,)) for unit, n in placed.items()
                }
    raise room.refusal(units.in_order, f"the model, with {show_bytes(common)} copied to each card,")
