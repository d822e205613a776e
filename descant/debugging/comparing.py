"""Whether two tensors agree, and where they differ most."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from descant.support.arrays import FLOAT64, Array, kind_of, show_shape, widen
from descant.support.errors import DescantError

_SHARES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}
_NARROWEST_SHARE = 0.25
_MASK = 1e20
"""Anything as large stands for an infinity, and says nothing of the tensor's scale."""
_STEPS_OF_ROUNDING, _STEPS_OF_QUANTIZING = 1, 4


@dataclass(frozen=True)
class Scale:
    """The typical magnitude of one tensor, over all sets of inputs."""

    spread: float = 0
    """A usual size, which a mask or an outlier does not raise."""
    width: float = 0
    step: float | None = None
    """The quantization step, if the model itself has quantized the tensor."""

    @staticmethod
    def of(arrays: Iterable[Array], step: float | None) -> "Scale":
        floats = [widen(x).ravel() for x in arrays if kind_of(x.dtype) == "f"]
        values = np.concatenate([[0], *floats], dtype=FLOAT64)
        values = values[np.abs(values) < _MASK]
        if not (sizes := np.abs(values[values != 0])).size:
            return Scale(step=step)
        spread = min(np.sqrt(np.square(values[1:]).mean()), 8 * np.quantile(sizes, 0.25))
        return Scale(float(spread), float(np.ptp(values)), step)


@dataclass(frozen=True)
class Tolerance:
    atol: float | None = None
    rtol: float | None = None
    steps: float | None = None
    precision: str | None = None
    """The type that the side under test computes in, if that is lower than the model's."""

    def __post_init__(self) -> None:
        if not all(each is None or each >= 0 for each in (self.atol, self.rtol, self.steps)):
            raise DescantError("a tolerance is a number that is not negative")

    def allowed(self, expected: Array, scale: Scale) -> Array | float:
        step, usual = scale.step, _STEPS_OF_ROUNDING
        if kind_of(expected.dtype) != "f":
            return (step or 0) * (usual if self.steps is None else self.steps)
        if step is None and (
            self.precision in ("int8", "uint8", "int16") or self.steps is not None
        ):
            step, usual = (
                scale.width / (65535 if self.precision == "int16" else 255),
                _STEPS_OF_QUANTIZING,
            )
        sizes = np.abs(widen(expected).astype(FLOAT64))
        if (self.atol, self.rtol, self.steps) != (None, None, None):
            return (self.atol or 0) + (self.rtol or 0) * sizes + (self.steps or 0) * (step or 0)
        share = max(
            _SHARES.get(expected.dtype.name, _NARROWEST_SHARE), _SHARES.get(self.precision or "", 0)
        )
        # A sum that nearly cancels is only as exact as its terms are.
        return share * (sizes + scale.spread) + usual * (step or 0)


@dataclass(frozen=True)
class Element:
    error: float
    index: int
    """Row-major."""
    expected: float
    actual: float


@dataclass(frozen=True)
class Difference:
    result: str
    input: int
    """Which set of inputs, from 0."""
    failing: int
    total: int
    max_absolute: Element | None = None
    max_relative: Element | None = None
    """The failing element with the greatest `|a - b| / |a + b|`."""
    not_finite: int = 0
    """How many are NaN or infinite where the reference is not."""
    cause: str | None = None
    """Why the elements could not be compared."""

    def __str__(self) -> str:
        if (worst := self.max_absolute) is None or not worst.error:
            return self.cause or f"{self.failing:,} of {self.total:,} differ"
        return (
            f"{self.failing:,} of {self.total:,} differ; by {worst.error:.3g} at {worst.index}: "
            f"{worst.actual:.8g}, not {worst.expected:.8g}"
        )


def compare(
    name: str,
    input: int,
    expected: Array,
    actual: Array,
    tolerance: Tolerance,
    scale: Scale,
) -> Difference:
    """Equal infinities agree, and so do two NaNs."""
    size, is_text = expected.size, expected.dtype.kind == "U"
    if actual.shape != expected.shape or (
        actual.dtype != expected.dtype and not (is_text and actual.dtype.kind == "U")
    ):
        kinds = (f"{show_shape(x.shape)} {x.dtype}" for x in (actual, expected))
        return Difference(name, input, max(size, 1), size, cause="it is {}, not {}".format(*kinds))
    if is_text or not size:
        return Difference(name, input, int((actual != expected).sum()), size)
    with np.errstate(all="ignore"):
        a, b = (widen(x).astype(FLOAT64).ravel() for x in (actual, expected))
        is_same = (widen(actual) == widen(expected)).ravel() | (np.isnan(a) & np.isnan(b))
        gaps = np.where(is_same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
        if kind_of(expected.dtype) != "f":
            # Doubles cannot tell all large integers apart.
            gaps = np.maximum(gaps, ~is_same)
        fails = (gaps > np.ravel(tolerance.allowed(expected, scale))) | np.isinf(gaps)
        shares = np.where(fails, np.nan_to_num(gaps / np.abs(a + b), nan=np.inf, posinf=np.inf), -1)

    def worst(errors: Array) -> Element:
        at = int(errors.argmax())
        return Element(float(errors[at]), at, float(b[at]), float(a[at]))

    count, broken = int(fails.sum()), int((np.isfinite(b) & ~np.isfinite(a)).sum())
    return Difference(
        name, input, count, size, worst(gaps), worst(shares) if count else None, broken
    )
