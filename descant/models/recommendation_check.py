"""Checking a recommendation system on a host, in ways that can fail."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from descant.api.compiling import compile
from descant.models.recommendation import RecSys
from descant.support.arrays import Array

TOLERANCE = 0.005
"""The tolerance against the interpreter.

It is absolute for the output, and for anything else that is below 1.
"""
PARTITION_TOLERANCE = 0.0001
"""The tolerance against the same back end on one device."""


def expected_of(options: RecSys, backend: str = "interpreter") -> dict[str, Array]:
    """The expected outputs and intermediates, from an unpartitioned model with constant tables."""
    return compile(replace(options, deferred=False).model(intermediates=True), backend)(
        options.inputs()
    )


def differences(
    actual: Mapping[str, Array], expected: Mapping[str, Array], tolerance: float
) -> Iterator[str]:
    for name, array in actual.items():
        gaps, allowed = (
            np.abs(array - expected[name]),
            tolerance * max(np.abs(expected[name]).max(), 1),
        )
        if not (gaps <= allowed).all():
            at = np.unravel_index(np.argmax(np.nan_to_num(gaps, nan=np.inf)), gaps.shape)
            found, wanted = array[at], expected[name][at]
            yield f"{name}{[*map(int, at)]} is {found:.6g}, not {wanted:.6g} within {allowed:.2g}"
