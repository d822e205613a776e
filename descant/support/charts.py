"""A small chart as SVG."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from math import ceil, floor, log2

_WIDTH, _HEIGHT, _MARGIN = 640, 420, 80


def _axis(
    values: Sequence[float], start: int, end: int
) -> tuple[Callable[[float], float], list[int]]:
    """Logarithmic: the position of a value, and the ticks."""
    low = floor(log2(min(values)))
    high = max(ceil(log2(max(values))), low + 1)
    ticks = [2**power for power in range(low, high + 1, ceil((high - low) / 8))]
    return lambda value: start + (end - start) * (log2(value) - low) / (high - low), ticks


def line_chart(points: Mapping[str, tuple[int, int]], across: str, up: str) -> str:
    """Labelled points of positive numbers, joined in their order."""
    left, right, bottom, top = _MARGIN, _WIDTH - _MARGIN, _HEIGHT - _MARGIN, _MARGIN // 2
    x_of, x_ticks = _axis([x for x, _ in points.values()], left, right)
    y_of, y_ticks = _axis([y for _, y in points.values()], bottom, top)

    def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    grid = [f"M{x_of(x):.0f} {top}V{bottom}" for x in x_ticks]
    grid += (f"M{left} {y_of(y):.0f}H{right}" for y in y_ticks)
    places = {label: (x_of(x), y_of(y)) for label, (x, y) in points.items()}
    line = " ".join(f"{x:.0f},{y:.0f}" for x, y in places.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<path d="{"".join(grid)}" stroke="#ddd"/>',
        f'<polyline points="{line}" fill="none" stroke="#1f66b0" stroke-width="2"/>',
        *(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4" fill="#1f66b0"/>' for x, y in places.values()),
        *(text(x + 6, y - 8, label, "start") for label, (x, y) in places.items()),
        *(text(x_of(x), bottom + 20, f"{x:,}") for x in x_ticks),
        *(text(left - 8, y_of(y) + 4, f"{y:,}", "end") for y in y_ticks),
        text(_WIDTH / 2, bottom + 48, across),
        text(8, top - 20, up, "start"),
    ]
    return "\n".join([*parts, "</svg>\n"])
