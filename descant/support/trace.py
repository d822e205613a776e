"""Chrome's trace format, which Perfetto and `chrome://tracing` open."""

import json
from typing import Any

from descant.support.files import PathLike, writing

REQUEST = "request"
"""The category whose spans overlap, and so are asynchronous events. The others must nest."""


class Trace:
    """Spans on named tracks. Any thread may add to it."""

    def __init__(self, process: str):
        self._process = process
        self._spans: list[tuple[str, str, str, float, float, dict[str, Any]]] = []

    def add(
        self, name: str, category: str, track: str, start: float, end: float, **details: Any
    ) -> None:
        """The times are in seconds."""
        self._spans.append((name, category, track, start, end, details))

    def events(self) -> list[dict[str, Any]]:
        spans = list(self._spans)
        tracks = {track: n for n, track in enumerate(dict.fromkeys(span[2] for span in spans))}
        origin = min((span[3] for span in spans), default=0)
        names = [
            ("process_name", 0, self._process),
            *(("thread_name", n, x) for x, n in tracks.items()),
        ]
        events: list[dict[str, Any]] = [
            {
                "name": kind,
                "cat": "__metadata",
                "ph": "M",
                "ts": 0,
                "pid": 0,
                "tid": n,
                "args": {"name": name},
            }
            for kind, n, name in names
        ]
        for name, category, track, start, end, details in sorted(spans, key=lambda span: span[3]):
            first, last = (round((time - origin) * 1e6, 3) for time in (start, end))
            common = {
                "name": name,
                "cat": category,
                "pid": 0,
                "tid": tracks[track],
                "args": details,
            }
            if category == REQUEST:
                marks = ("b", first), ("e", last)
                events += ({**common, "ph": x, "ts": at, "id": details[REQUEST]} for x, at in marks)
            else:
                events.append({**common, "ph": "X", "ts": first, "dur": round(last - first, 3)})
        return events

    def save(self, path: PathLike) -> None:
        with writing(path) as stream:
            stream.write(("[" + ",\n".join(map(json.dumps, self.events())) + "]\n").encode())
