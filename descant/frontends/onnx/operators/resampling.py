"""Resizing and sampling of images: weighted sums of gathers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import ceil, floor, prod

import numpy as np

from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators.indexing import gather_elements
from descant.ir.sizes import is_open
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

_ROUNDINGS = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    size: int
    new_size: int
    scale: float
    start: float
    end: float

    def repeats(self, mode: str, rounding: str) -> bool:
        """Whether each element is just repeated `scale` times, however long the axis is."""
        if self.scale == 1:
            return not mode.startswith("tf_")
        is_centred = (
            "half_pixel" in mode and not mode.startswith("tf_") and rounding.startswith("round")
        )
        return self.scale % 1 == 0 and (is_centred or (mode, rounding) == ("asymmetric", "floor"))

    def sources(self, mode: str) -> Array:
        """Where in the input each element of the output lies."""
        x, exact = np.arange(self.new_size, dtype=FLOAT64), self.scale * self.size
        centred = (x + 0.5) / self.scale - 0.5
        match mode:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return centred + self.size / 2 * (1 - self.new_size / exact)
            case "pytorch_half_pixel":
                return centred if self.new_size > 1 else x
            case "asymmetric":
                return x / self.scale
            case "tf_half_pixel_for_nn":
                return centred + 0.5
            case "align_corners":
                return x * (self.size - 1) / (self.new_size - 1) if self.new_size > 1 else x
            case "tf_crop_and_resize":
                part = x / (self.new_size - 1) if self.new_size > 1 else x + 0.5
                return (self.start + part * (self.end - self.start)) * (self.size - 1)
            case _:
                raise DescantError(f"{mode!r} is no coordinate_transformation_mode")


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _ratio(new: int, old: int) -> float:
    is_multiple = is_open(old) and not is_open(new // old) and new // old * old == new
    return new // old if is_multiple else new / old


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
        factors = [_ratio(wanted, size) for wanted, size in zip(new, old, strict=True)]
        if policy != "stretch":
            factors = [{"not_larger": min, "not_smaller": max}[policy](factors)] * len(old)
            new = [floor(factors[0] * size + 0.5) for size in old]
    else:
        given = node.value_of(scales) if isinstance(scales, Tensor) else np.array(scales, FLOAT32)
        require(np.size(given) == len(old) and np.all(given > 0), "it needs a scale for each axis")
        factors = given.tolist()
        new = [
            size * int(scale)
            if is_open(size) and scale % 1 == 0
            else int(scale * FLOAT32.type(float(size)))
            for scale, size in zip(given, old, strict=True)
        ]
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
    require(mode in ("nearest", "linear", "cubic"), f"{mode!r} is no mode")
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
        sources, upright = line.sources(transformation), [-1] + [1] * (x.rank - axis - 1)
        if line.new_size == line.size and np.array_equal(sources, np.arange(line.size)):
            continue
        if crops:
            inside = inside & ((sources >= 0) & (sources <= line.size - 1)).reshape(upright)
        if mode == "nearest":
            # A place that is whole or a half, but for the rounding of a float32 scale, is so.
            halves = np.round(2 * sources) / 2
            is_half = np.isclose(sources, halves, 1.2e-7, 1.2e-7)
            nearest = _ROUNDINGS[rounding](np.where(is_half, halves, sources))
            result = result.gather(nearest.clip(0, line.size - 1), axis)
            continue
        squeeze = min(line.scale, 1) if antialias else 1
        reach = ceil((1 if mode == "linear" else 2) / squeeze)
        taps = np.floor(sources)[:, None] + np.arange(1 - reach, reach + 1)
        distance = np.abs(taps - sources[:, None]) * squeeze
        weights = (1 - distance).clip(0) if mode == "linear" else _cubic(distance, cubic_coeff_a)
        weights = weights * ((taps >= 0) & (taps < line.size)) if exclude_outside else weights
        weights /= np.where(weights.any(1), weights.sum(1), 1)[:, None]
        terms = [
            result.gather(tap.clip(0, line.size - 1), axis) * result.like(weight.reshape(upright))
            for tap, weight in zip(taps.T, weights.T, strict=True)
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


def _reflect(x: Tensor, low: float, high: float) -> Tensor:
    if high == low:
        return x * 0 + low
    return high - abs((x - low) % (2 * (high - low)) - (high - low))


def _taps(place: Tensor, mode: str) -> list[tuple[Tensor, Tensor | None]]:
    """The whole positions near a place, each with its weight."""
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
    require(mode in ("nearest", "linear", "cubic"), f"{mode!r} is no mode")
    require(padding_mode in ("zeros", "border", "reflection"), f"{padding_mode!r} is no padding")
    wide = working_type(x.dtype) if kind_of(x.dtype) == "f" else FLOAT32
    image = x.cast(wide).reshape([*x.shape[:2], prod(sizes)])
    points = grid.cast(wide).reshape([x.shape[0], 1, prod(grid.shape[1:-1]), len(sizes)])
    lines: list[list[tuple[Tensor, Tensor]]] = []
    for axis, size in enumerate(sizes):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        place = (points[..., -1 - axis] + 1) / 2 * (high - low) + low
        lines.append([])
        for tap, weight in _taps(place, mode):
            factor = tap.like(1) if weight is None else weight
            if padding_mode == "zeros":
                factor = ((tap >= 0) & (tap < size)).select(factor, 0)
            elif padding_mode == "reflection":
                tap = _reflect(tap, low, high)
            lines[-1].append((tap.clip(0, size - 1).cast(INT64) * prod(sizes[axis + 1 :]), factor))
    terms: list[Tensor] = []
    for corner in product(*lines):
        offsets, factors = zip(*corner, strict=True)
        places = reduce(Tensor.__add__, offsets).broadcast([*x.shape[:2], points.shape[2]])
        terms.append(reduce(Tensor.__mul__, factors, gather_elements(node, image, places, axis=2)))
    return reduce(Tensor.__add__, terms).reshape([*x.shape[:2], *grid.shape[1:-1]]).cast(x.dtype)
