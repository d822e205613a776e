"""When each PE and bus of a TABLA program is at work."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.simulate.reports import trace_of
from descant.backends.tabla.simulate.simulator import Simulator
from descant.viewer.scalars import NO_BOX


@dataclass(frozen=True)
class Track:
    """Columns rather than records, since a program can have millions of instructions."""

    name: str
    starts: list[int] = field(default_factory=list[int])
    lengths: list[int] = field(default_factory=list[int])
    actions: list[int] = field(default_factory=list[int])
    boxes: list[int] = field(default_factory=list[int])
    """Whose value an instruction computes or moves."""


@dataclass(frozen=True)
class Timeline:
    cycles: int
    actions: list[str]
    tracks: list[Track]


def timeline_of(program: Program, box_of_node: Mapping[int, int]) -> Timeline:
    """In the arbiters' worst phase, as `descant simulate` runs it."""
    simulator = Simulator(program)
    run = simulator.worst_run()
    tracks: dict[int, Track] = {}
    actions: dict[str, int] = {}
    for event in trace_of(simulator, run).events():
        if event["name"] == "thread_name":
            tracks[event["tid"]] = Track(event["args"]["name"])
        elif event["ph"] == "X":
            track = tracks[event["tid"]]
            action = event["name"] if event["cat"] == "compute" else event["cat"]
            track.starts.append(round(event["ts"]))
            track.lengths.append(round(event["dur"]))
            track.actions.append(actions.setdefault(action, len(actions)))
            track.boxes.append(box_of_node.get(event.get("args", {}).get("node"), NO_BOX))
    # The trace has the buses in the order of their first use.
    ordered = sorted(tracks.values(), key=lambda x: x.name if "GB" in x.name else "")
    return Timeline(run.cycles, [*actions], ordered)
