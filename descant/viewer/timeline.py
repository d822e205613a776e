"""When each PE and bus of a TABLA program is at work."""

from dataclasses import dataclass, field
from pathlib import Path

from descant.machine.program_files import read_program
from descant.machine.reports import trace_of
from descant.machine.simulator import Simulator
from descant.support.errors import blaming


@dataclass(frozen=True)
class Track:
    """Columns rather than records, since a program can have millions of instructions."""

    name: str
    starts: list[int] = field(default_factory=list[int])
    lengths: list[int] = field(default_factory=list[int])
    actions: list[int] = field(default_factory=list[int])


@dataclass(frozen=True)
class Timeline:
    cycles: int
    actions: list[str]
    tracks: list[Track]


def read_timeline(folder: Path) -> Timeline:
    """In the arbiters' worst phase, as `descant simulate` runs it."""
    program = read_program(folder)
    with blaming(folder):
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
    return Timeline(run.cycles, [*actions], [*tracks.values()])
