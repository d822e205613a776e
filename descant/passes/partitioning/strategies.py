"""Deciding where each node goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from descant.dialects import graph
from descant.passes.partitioning.nodes import Load, Node, Nodes, bytes_of, is_lookup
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


Placement = dict[Node, Place]


@dataclass(frozen=True)
class Room:
    memory: Sequence[int]
    """Of each device, in bytes."""
    contexts: int

    @property
    def largest_first(self) -> list[int]:
        return sorted(range(len(self.memory)), key=lambda device: -self.memory[device])

    def refusal(self, nodes: Sequence[Node], what: str = "the model") -> DoesNotFit:
        sizes = [*map(show_bytes, self.memory)]
        have = f"{len(sizes)} x {sizes[0]}" if len(set(sizes)) == 1 else ", ".join(sizes)
        largest = max(nodes, key=lambda node: Load(self.contexts).bytes_with(node))
        return DoesNotFit(
            f"{what} does not fit: it needs {show_bytes(Load(self.contexts, nodes).bytes)}, and "
            f"the devices have {have} free; its largest part, {largest}, needs "
            f"{show_bytes(Load(self.contexts).bytes_with(largest))}"
        )


def _numbered(devices: dict[Node, int]) -> Placement:
    numbers = {device: n for n, device in enumerate(dict.fromkeys(devices.values()), 1)}
    return {node: Place(f"part{numbers[device]}", (device,)) for node, device in devices.items()}


def _filled_in_order(nodes: Nodes, room: Room) -> dict[Node, int] | None:
    """A node joins the latest of its producers if it fits there, which saves a transfer."""
    order, placed = room.largest_first, dict[Node, int]()
    if Load(room.contexts, nodes.in_order).bytes <= room.memory[order[0]]:
        return dict.fromkeys(nodes.in_order, order[0])
    loads, current = [Load(room.contexts) for _ in order], 0
    for node in nodes.in_order:
        latest = max((placed[each] for each in nodes.producers(node)), default=current)
        holders = (n for n, load in enumerate(loads) if load.holds_weights_of(node))
        choices = (*holders, latest, *range(current, len(order)))
        part = next(
            (n for n in choices if loads[n].bytes_with(node) <= room.memory[order[n]]), None
        )
        if part is None:
            return None
        loads[part].add(node)
        placed[node], current = part, max(current, part)
    return {node: order[part] for node, part in placed.items()}


def _packed(
    units: Sequence[Sequence[Node]],
    budgets: dict[int, int],
    room: Room,
    rank: Callable[[Sequence[Node], Load], float],
) -> dict[Node, int] | None:
    """Put each unit in turn on the device of least rank that has room for it."""
    loads, placed = {device: Load(room.contexts) for device in budgets}, dict[Node, int]()
    for unit in units:
        size = Load(room.contexts, unit).bytes
        if not (free := [n for n in budgets if loads[n].bytes + size <= budgets[n]]):
            return None
        device = min(free, key=lambda n: rank(unit, loads[n]))
        loads[device].bytes += size
        loads[device].seconds += sum(node.seconds for node in unit)
        placed |= dict.fromkeys(unit, device)
    return placed


def _weight(unit: Sequence[Node]) -> int:
    return sum(bytes_of(weight) for node in unit for weight in node.weights)


def by_memory(nodes: Nodes, room: Room) -> Placement:
    """Fill the devices in turn. Where that leaves too many gaps, place the largest nodes first."""
    units = sorted(([node] for node in nodes.in_order), key=_weight, reverse=True)
    budgets = {device: room.memory[device] for device in room.largest_first}
    placed = _filled_in_order(nodes, room) or _packed(units, budgets, room, lambda *_: 0)
    if placed is None:
        raise room.refusal(nodes.in_order)
    return _numbered({node: placed[node] for node in nodes.in_order})


def balanced(nodes: Nodes, room: Room, least: int) -> Placement:
    """As few devices as memory allows, but at least `least`, each with an equal share of time."""
    fallback = by_memory(nodes, room)
    order = room.largest_first[: max(len(set(fallback.values())), least)]
    share = sum(node.seconds for node in nodes.in_order) / len(order)
    loads, placed = [Load(room.contexts) for _ in order], dict[Node, int]()
    for node in nodes.in_order:
        first = max((placed[each] for each in nodes.producers(node)), default=0)
        fitting = [
            n
            for n in range(first, len(order))
            if loads[n].bytes_with(node) <= room.memory[order[n]]
        ]
        if not fitting:
            return fallback
        part = next(
            (
                n
                for n in fitting
                if not loads[n].seconds or loads[n].seconds + node.seconds / 2 < share
            ),
            fitting[-1],
        )
        loads[part].add(node)
        placed[node] = part
    return _numbered({node: order[part] for node, part in placed.items()})


def _lookup_units(nodes: Nodes) -> list[list[Node]]:
    """Each sum over a table, with all that feeds it. A model with none goes by its gathers."""
    lookups = [
        node
        for node in nodes.in_order
        if is_lookup(op := node.ops[0]) and nodes.is_static(op.operands[0])
    ]
    sums = [node for node in lookups if isinstance(node.ops[0], graph.SparseLengthsSumOp)]
    units: dict[Node, list[Node]] = {}
    unit_of: dict[Node, Node] = {}
    for lookup in sums or lookups:
        pending = [lookup]
        while pending:
            if (node := pending.pop()) not in unit_of:
                unit_of[node] = lookup
                pending += nodes.producers(node)
    for node in nodes.in_order:
        if node in unit_of:
            units.setdefault(unit_of[node], []).append(node)
    return [*units.values()]


def sparse_nn(nodes: Nodes, room: Room, cards: int) -> Placement:
    """Deal the tables out among some cards, each of which also has a copy of all the rest."""
    if not (units := _lookup_units(nodes)):
        raise DescantError("sparse-nn partitions tables, and the model looks nothing up in one")
    sparse = {node for unit in units for node in unit}
    dense = [node for node in nodes.in_order if node not in sparse]
    common = Load(room.contexts, dense).bytes
    if common >= max(room.memory):
        raise room.refusal(dense, "the part without the tables, which each card holds,")

    def by_kind(unit: Sequence[Node], load: Load) -> float:
        return load.bytes if _weight(unit) > _LARGE_TABLE else load.seconds

    def urgency(unit: Sequence[Node]) -> tuple[int, float]:
        return _weight(unit) * (_weight(unit) > _LARGE_TABLE), sum(node.seconds for node in unit)

    for count in range(cards, len(room.memory) + 1):
        budgets = {device: room.memory[device] - common for device in room.largest_first[:count]}
        for key, rank in (
            (urgency, by_kind),
            (_weight, lambda _, load: load.seconds),
            (_weight, lambda *_: 0),
        ):
            if placed := _packed(sorted(units, key=key, reverse=True), budgets, room, rank):
                rest = Place("dense", tuple(n for n in budgets if budgets[n] >= 0))
                return dict.fromkeys(dense, rest) | {
                    node: Place(f"tables{n}", (n,)) for node, n in placed.items()
                }
    raise room.refusal(nodes.in_order, f"the model, with {show_bytes(common)} copied to each card,")
