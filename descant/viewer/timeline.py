"""What each part of a machine does in each cycle."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from descant.viewer.boxes import NO_BOX


@dataclass(frozen=True)
class Track:
    """Columns rather than records, since a program can have millions of instructions.

    The spans are in order and do not overlap. Each text is a number in the timeline's `texts`.
    """

    name: str
    starts: list[int] = field(default_factory=list[int])
    lengths: list[int] = field(default_factory=list[int])
    actions: list[int] = field(default_factory=list[int])
    details: list[list[int]] = field(default_factory=list[list[int]])
    boxes: list[int] = field(default_factory=list[int])
    """For each instruction, the box whose value it computes or moves."""


class Timeline:
    def __init__(self, cycles: int, facts: list[tuple[str, str]]):
        self.cycles, self.facts = cycles, facts
        self._actions: dict[str, int] = {}
        self._texts: dict[str, int] = {}
        self._tracks: dict[str, Track] = {}

    def add_track(self, name: str) -> Track:
        return self._tracks.setdefault(name, Track(name))

    def add(
        self, track: Track, span: range, action: str, details: Iterable[str], box: int = NO_BOX
    ) -> None:
        track.starts.append(span.start)
        track.lengths.append(len(span))
        track.actions.append(self._actions.setdefault(action, len(self._actions)))
        track.details.append([self._texts.setdefault(x, len(self._texts)) for x in details])
        track.boxes.append(box)

    def as_json(self) -> dict[str, object]:
        return {
            "cycles": self.cycles,
            "facts": self.facts,
            "actions": [*self._actions],
            "texts": [*self._texts],
            "tracks": [*self._tracks.values()],
        }
