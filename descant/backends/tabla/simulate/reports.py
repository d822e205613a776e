"""How busy a run kept the hardware: as a table, and as a Chrome trace."""

from descant.backends.tabla.hardware import timing
from descant.backends.tabla.hardware.instructions import OPCODES, Kind
from descant.backends.tabla.simulate.simulator import Bus, Run, Simulator
from descant.support.tables import tabulate
from descant.support.trace import Trace

_CYCLE = 1e-6
"""A trace counts microseconds."""


def bus_name(bus: Bus, simulator: Simulator) -> str:
    link, first = bus
    return (
        link.name
        if link.joins_pus
        else f"{link.name} {first // simulator.program.config.pes_per_pu}"
    )


def busy_cycles(simulator: Simulator, pe: int) -> list[int]:
    return [
        timing.LINK_ISSUE if max(each.first.kind, each.second.kind) >= Kind.NEIGHBOUR else 1
        for each in simulator.instructions[pe]
    ]


def utilisation(simulator: Simulator, run: Run) -> str:
    """The share of all cycles in which each PE, and each bus, was at work."""
    size, rows = simulator.program.config.pes_per_pu, list[list[str]]()
    grants = {bus: f"{len(each) / run.cycles:.0%}" for bus, each in run.grants.items()}
    for first in range(0, simulator.program.config.num_pes, size):
        shares = (
            f"{sum(busy_cycles(simulator, pe)) / run.cycles:.0%}"
            for pe in range(first, first + size)
        )
        rows.append([f"PU {first // size}", *shares, grants.get((timing.Link.PEGB, first), "0%")])
    table = tabulate(["busy", "head", *(f"PE {n}" for n in range(1, size)), "bus"], rows)
    return f"{table}\nbus between PUs: {grants.get((timing.Link.PUGB, 0), '0%')}"


def trace_of(simulator: Simulator, run: Run) -> Trace:
    """A microsecond stands for a cycle."""
    trace, program = Trace("TABLA"), simulator.program
    for number, each in enumerate(program.memory_instructions):
        trace.add(
            each.action.name.lower(), "memory", "memory", number * _CYCLE, (number + 1) * _CYCLE
        )
    for pe, cycles in enumerate(run.issue):
        parts = zip(
            cycles,
            busy_cycles(simulator, pe),
            simulator.instructions[pe],
            program.node_of_instruction[pe],
            strict=True,
        )
        for number, (cycle, length, each, node) in enumerate(parts):
            span = (cycle + 1 - length) * _CYCLE, (cycle + 1) * _CYCLE
            trace.add(
                OPCODES[each.code].spelling,
                "compute",
                f"PE {pe}",
                *span,
                instruction=number,
                node=node,
            )
    for bus, grants in run.grants.items():
        for each in grants:
            span = each.cycle * _CYCLE, (each.cycle + 1) * _CYCLE
            trace.add(f"{each.sender} to {each.receiver}", "bus", bus_name(bus, simulator), *span)
    return trace
