"""Resizing and sampling of images: weighted sums of gathers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import ceil, floor, prod
from operator import add
from typing import Any

import numpy as np

from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.indexing import gather_elements
from descant.ir.sizes import NeedsFixedSizes, any_open, is_open
from descant.ir.tensor import Tensor
from descant.support.arrays import (
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    highest,
    kind_of,
    lowest,
    working_type,
)
from descant.support.errors import DescantError, require

operators = Operators()

_Line = Any
"""A number for each place on a resized axis: an array, or a tensor if a size of it is open."""


def _floor(x: _Line) -> _Line:
    return x.floor() if isinstance(x, Tensor) else np.floor(x)


def _where(condition: _Line, a: _Line, b: _Line) -> _Line:
    return condition.select(a, b) if isinstance(condition, Tensor) else np.where(condition, a, b)


_ROUNDINGS: dict[str, Callable[[_Line], _Line]] = {
    "round_prefer_floor": lambda x: -_floor(0.5 - x),
    "round_prefer_ceil": lambda x: _floor(x + 0.5),
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
}


@dataclass(frozen=True)
class _Axis:
    size: int
    new_size: int
    scale: Any
    """A float, or a tensor if it is the ratio of open sizes."""
    start: float
    end: float

    @property
    def is_open(self) -> bool:
        return any_open((self.size, self.new_size))

    def repeats(self, mode: str, rounding: str) -> bool:
        """Whether each element is just repeated `scale` times, however long the axis is."""
        if isinstance(self.scale, Tensor):
            return False
        if self.scale == 1:
            return not mode.startswith("tf_")
        is_centred = (
            "half_pixel" in mode and not mode.startswith("tf_") and rounding.startswith("round")
        )
        return self.scale % 1 == 0 and (is_centred or (mode, rounding) == ("asymmetric", "floor"))

    def sources(self, node: Node, mode: str) -> _Line:
        """Where in the input each element of the output lies."""
        x: _Line
        if self.is_open:
            x = node.arange(self.new_size).cast(FLOAT64)
            old, new = map(x.like, (self.size, self.new_size))
        else:
            x, old, new = np.arange(self.new_size, dtype=FLOAT64), self.size, self.new_size
        centred, gaps = (x + 0.5) / self.scale - 0.5, _where(new > 1, new - 1, 1)
        match mode:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return centred + old / 2 * (1 - new / (self.scale * _where(old > 0, old, 1)))
            case "pytorch_half_pixel":
                return _where(new > 1, centred, x)
            case "asymmetric":
                return x / self.scale
            case "tf_half_pixel_for_nn":
                return centred + 0.5
            case "align_corners":
                return x * (old - 1) / gaps
            case "tf_crop_and_resize":
                part = _where(new > 1, x / gaps, x + 0.5)
                return (self.start + part * (self.end - self.start)) * (old - 1)
            case _:
                raise DescantError(f"unknown coordinate_transformation_mode {mode!r}")

    def take(self, x: Tensor, places: _Line, axis: int) -> Tensor:
        inside = places.clip(0, self.size - 1)
        return x.gather(inside.cast(INT64) if self.is_open else inside, axis)

    def taps(
        self, sources: _Line, cubic_a: float | None, *, antialias: bool, exclude_outside: bool
    ) -> list[tuple[_Line, _Line]]:
        """The integer positions around each source, with their weights."""
        if antialias and isinstance(self.scale, Tensor):
            raise NeedsFixedSizes("with antialias, it needs its scales as numbers")
        squeeze = min(self.scale, 1) if antialias else 1
        reach, base = ceil((1 if cubic_a is None else 2) / squeeze), _floor(sources)
        places, weights = [base + n for n in range(1 - reach, reach + 1)], list[_Line]()
        for place in places:
            distance = abs(place - sources) * squeeze
            weight = (1 - distance).clip(0, None) if cubic_a is None else _cubic(distance, cubic_a)
            if exclude_outside:
                weight = _where((place >= 0) & (place < self.size), weight, weight * 0)
            weights.append(weight)
        total = reduce(add, weights)
        total = _where(abs(total) > 0, total, 1)
        return [(place, weight / total) for place, weight in zip(places, weights, strict=True)]


def _cubic(distance: _Line, a: float) -> _Line:
    near = ((a + 2) * distance - (a + 3)) * (distance * distance) + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return _where(distance <= 1, near, _where(distance < 2, far, 0))


def _ratio(node: Node, new: int, old: int) -> Any:
    if new == old:
        return 1
    if not any_open((new, old)):
        return new / old
    if is_open(old) and not is_open(times := new // old) and times > 0 and times * old == new:
        return times
    wide = node.sizes_tensor([new, old]).cast(FLOAT64)
    return wide[0] / wide[1]


def _scaled(node: Node, size: int, scale: np.float32) -> int:
    """The product is rounded to float32 first, as onnxruntime's is."""
    if not is_open(size):
        return int(scale * FLOAT32.type(float(size)))
    times, parts = float(scale).as_integer_ratio()
    if parts <= 64:
        return size * times // parts
    return node.sizes((node.sizes_tensor([size]).cast(FLOAT32) * float(scale)).cast(INT64))[0]


def _axes(
    node: Node,
    x: Tensor,
    roi: Tensor | None,
    scales: Tensor | Sequence[float] | None,
    sizes: Tensor | None,
    chosen: Sequence[int],
    policy: str,
) -> dict[int, _Axis]:
    old = [x.shape[axis] for axis in chosen]
    if sizes is not None and sizes.size:
        new = node.ints(sizes)
        factors = [_ratio(node, wanted, size) for wanted, size in zip(new, old, strict=True)]
        if policy != "stretch":
            if any(isinstance(factor, Tensor) for factor in factors):
                raise NeedsFixedSizes("to keep the aspect ratio, it needs its sizes as numbers")
            factors = [{"not_larger": min, "not_smaller": max}[policy](factors)] * len(old)
            new = [floor(factors[0] * size + 0.5) for size in old]
    else:
        given = node.value_of(scales) if isinstance(scales, Tensor) else np.array(scales, FLOAT32)
        require(np.size(given) == len(old) and np.all(given > 0), "it needs a scale for each axis")
        factors = given.tolist()
        new = [_scaled(node, size, scale) for scale, size in zip(given, old, strict=True)]
    bounds = [0] * len(old) + [1] * len(old) if roi is None else node.value_of(roi).tolist()
    rows = zip(old, new, factors, bounds[: len(old)], bounds[len(old) :], strict=True)
    return {axis: _Axis(*row) for axis, row in zip(chosen, rows, strict=True)}


@operators.define("Resize")
def resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | Sequence[float] | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    transformation, is_old = coordinate_transformation_mode, node.opset < 11
    if is_old:
        scales, transformation = scales if roi is None else roi, "asymmetric"
    crops = transformation == "tf_crop_and_resize"
    require(mode in ("nearest", "linear", "cubic"), f"unknown mode {mode!r}")
    wide = working_type(x.dtype) if kind_of(x.dtype) == "f" else FLOAT32
    result = x if mode == "nearest" else x.cast(wide)
    inside: Array = np.ones([1] * x.rank, bool)
    policy = keep_aspect_ratio_policy
    for axis, line in _axes(
        node, x, roi if crops else None, scales, sizes, x.axes(axes), policy
    ).items():
        rounding = ("floor" if line.scale >= 1 else "ceil") if is_old else nearest_mode
        if is_open(line.size) and line.repeats(
            transformation, rounding if mode == "nearest" else ""
        ):
            shape = [*result.shape[: axis + 1], int(line.scale), *result.shape[axis + 1 :]]
            result = result.unsqueeze(axis + 1).broadcast(shape)
            result = result.reshape([*shape[:axis], line.new_size, *shape[axis + 2 :]])
            continue
        if crops and line.is_open:
            raise NeedsFixedSizes("to crop, it needs its sizes as numbers")
        sources = line.sources(node, transformation)
        upright = [line.new_size] + [1] * (x.rank - axis - 1)
        if not line.is_open and np.array_equal(sources, np.arange(line.size)):
            continue
        if crops:
            inside = inside & ((sources >= 0) & (sources <= line.size - 1)).reshape(upright)
        if mode == "nearest":
            # Snap a position to a multiple of 0.5 if only a float32 scale's rounding moved it off.
            halves = (2 * sources).round() / 2
            is_half = abs(sources - halves) <= 1.2e-7 + 1.2e-7 * abs(halves)
            result = line.take(result, _ROUNDINGS[rounding](_where(is_half, halves, sources)), axis)
            continue
        taps = line.taps(
            sources,
            cubic_coeff_a if mode == "cubic" else None,
            antialias=bool(antialias),
            exclude_outside=bool(exclude_outside),
        )
        terms = [
            line.take(result, place, axis) * result.like(weight.reshape(upright)).cast(wide)
            for place, weight in taps
        ]
        result = reduce(Tensor.__add__, terms)
    if not inside.all():
        result = node.constant(inside).select(result, extrapolation_value)
    if kind_of(x.dtype) in "iu" and mode != "nearest":
        result = result.round().clip(lowest(x.dtype), highest(x.dtype))
    return result.cast(x.dtype)


@operators.define("Upsample")
def upsample(
    node: Node, x: Tensor, scales: Tensor | Sequence[float], *, mode: str = "nearest"
) -> Tensor:
    return resize(
        node,
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _reflect(x: Tensor, low: float, high: Tensor | float) -> Tensor:
    if not isinstance(span := high - low, Tensor) and not span:
        return x * 0 + low
    reflected = high - abs((x - low) % (2 * span) - span)
    return (span > 0).select(reflected, low) if isinstance(span, Tensor) else reflected


def _taps(place: Tensor, mode: str) -> list[tuple[Tensor, Tensor | None]]:
    """The integer positions near a sampling point, each with its weight."""
    if mode == "nearest":
        return [(place.round(), None)]
    base = place.floor()
    t = place - base
    if mode == "linear":
        return [(base, 1 - t), (base + 1, t)]
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)]
    far = [-0.75 * (((d - 5) * d + 8) * d - 4) for d in (t + 1, 2 - t)]
    return [(base - 1, far[0]), (base, near[0]), (base + 1, near[1]), (base + 2, far[1])]


@operators.define("GridSample")
def grid_sample(
    node: Node,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    mode, sizes = mode.removeprefix("bi"), x.shape[2:]
    require(mode in ("nearest", "linear", "cubic"), f"unknown mode {mode!r}")
    require(
        padding_mode in ("zeros", "border", "reflection"), f"unknown padding_mode {padding_mode!r}"
    )
    wide = working_type(x.dtype) if kind_of(x.dtype) == "f" else FLOAT32
    points = grid.cast(wide).reshape([x.shape[0], 1, prod(grid.shape[1:-1]), len(sizes)])
    ends = (points.like(size) if is_open(size) else size for size in sizes)
    edges = [(0, end - 1) if align_corners else (-0.5, end - 0.5) for end in ends]
    places = [
        (points[..., -1 - n] + 1) / 2 * (high - low) + low for n, (low, high) in enumerate(edges)
    ]
    samples = sample_at(node, x.cast(wide), places, mode, padding_mode, edges)
    return samples.reshape([*x.shape[:2], *grid.shape[1:-1]]).cast(x.dtype)


def sample_at(
    node: Node,
    x: Tensor,
    points: Sequence[Tensor],
    mode: str = "linear",
    padding_mode: str = "zeros",
    edges: Sequence[tuple[Any, Any]] = (),
) -> Tensor:
    """For each axis, `points` has places in pixels, as `[batch, 1, count]`. The `edges` reflect."""
    sizes = x.shape[2:]
    image = x.reshape([*x.shape[:2], prod(sizes)])
    lines: list[list[tuple[Tensor, Tensor]]] = []
    for axis, (size, place) in enumerate(zip(sizes, points, strict=True)):
        lines.append([])
        for tap, weight in _taps(place, mode):
            factor = tap.like(1) if weight is None else weight
            if padding_mode == "zeros":
                factor = ((tap >= 0) & (tap < size)).select(factor, 0)
            elif padding_mode == "reflection":
                tap = _reflect(tap, *edges[axis])
            lines[-1].append((tap.clip(0, size - 1).cast(INT64) * prod(sizes[axis + 1 :]), factor))
    terms: list[Tensor] = []
    for corner in product(*lines):
        offsets, factors = zip(*corner, strict=True)
        places = reduce(Tensor.__add__, offsets).broadcast([*x.shape[:2], points[0].shape[2]])
        terms.append(reduce(Tensor.__mul__, factors, gather_elements(node, image, places, axis=2)))
    return reduce(Tensor.__add__, terms)
