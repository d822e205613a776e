"""A TABLA program as a timeline of its memory interface, processing engines (PEs) and buses."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping

from descant.backends.tabla.hardware.config import LANES, PORTS
from descant.backends.tabla.hardware.instructions import OPCODES, Instruction, Kind, Source
from descant.backends.tabla.hardware.memory import Action, MemoryInstruction
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.hardware.rules import sources_of
from descant.backends.tabla.simulate.reports import bus_name, busy_cycles
from descant.backends.tabla.simulate.simulator import (
    Queue,
    Simulator,
    queue_read_by,
    queues_written_by,
)
from descant.viewer.boxes import NO_BOX
from descant.viewer.timeline import Timeline


def _loading(instruction: MemoryInstruction) -> str:
    action, argument, slots = instruction
    if action is Action.READ:
        return "reads ports " + ", ".join(str(n) for n in range(PORTS) if argument >> n & 1)
    if action is Action.SHIFT:
        pes = sorted(lane + LANES * slot for lane, slot in slots.items())
        return f"shifts by {argument} → ND of PE " + ", ".join(map(str, pes))
    return f"{action.name.lower()}s"


def _operand(program: Program, pe: int, source: Source) -> str:
    kind, place = source
    if kind >= Kind.NEIGHBOUR:
        link, sender, _ = queue_read_by(program.config, pe, source)
        return f"PE {sender} by {link.name}"
    if kind in (Kind.NONE, Kind.ALU):
        return "the last result" if kind is Kind.ALU else "0"
    word = f"{kind.name}[{place}]"
    held = getattr(program.leaves, kind.name.lower(), None)
    leaf = held and place < len(held[pe]) and program.dfg.nodes.get(held[pe][place])
    return f"{word} = {leaf.op}" if leaf else word


def _details(program: Program, pe: int, each: Instruction, stored: set[int]) -> Iterator[str]:
    """`stored` has the words of NW that no longer hold their weight."""
    for n, source in enumerate(sources_of(each)):
        is_new = source.kind is Kind.NW and source.place in stored
        yield "and " * n + (f"NW[{source.place}]" if is_new else _operand(program, pe, source))
    stores = (f"{name}[{n}]" for name, n in (("NI", each.ni), ("NW", each.nw)) if n is not None)
    sends = (f"PE {to} by {x.name}" for x, _, to in queues_written_by(program.config, pe, each))
    if destinations := ", ".join((*stores, *sends)):
        yield f"→ {destinations}"


def timeline_of_program(program: Program, box_of_node: Mapping[int, int]) -> Timeline:
    """In the arbiters' worst phase, as `descant simulate` runs it."""
    simulator, config = Simulator(program), program.config
    run = simulator.worst_run()
    machine = f"TABLA, with {config.num_pes} processing engines (PEs)"
    timeline = Timeline(run.cycles, [("Machine", machine), ("Cycles", f"{run.cycles:,}")])
    track = timeline.add_track("memory")
    for cycle, load in enumerate(program.memory_instructions):
        timeline.add(track, range(cycle, cycle + 1), "load", [_loading(load)])
    sent: dict[Queue, deque[int]] = defaultdict(deque)
    for pe, instructions in enumerate(simulator.instructions):
        track, stored = timeline.add_track(f"PE {pe}"), set[int]()
        columns = run.issue[pe], busy_cycles(simulator, pe), program.node_of_instruction[pe]
        for each, cycle, length, node in zip(instructions, *columns, strict=True):
            box, span = box_of_node.get(node, NO_BOX), range(cycle + 1 - length, cycle + 1)
            details = _details(program, pe, each, stored)
            timeline.add(track, span, OPCODES[each.code].spelling, details, box)
            stored.update(() if each.nw is None else [each.nw])
            for queue in queues_written_by(config, pe, each):
                sent[queue].append(box)
    for bus in sorted(run.grants, key=lambda bus: (bus[0].joins_pus, bus[1])):
        track = timeline.add_track(bus_name(bus, simulator))
        for x in run.grants[bus]:
            box, span = sent[bus[0], x.sender, x.receiver].popleft(), range(x.cycle, x.cycle + 1)
            timeline.add(track, span, "transfer", [f"PE {x.sender} → PE {x.receiver}"], box)
    return timeline
