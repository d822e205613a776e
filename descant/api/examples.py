"""Generating example inputs where the user gives none."""

import numpy as np

from descant.api.model import Inputs, Model
from descant.support.arrays import kind_of
from descant.support.errors import DescantError, blaming, listing


def with_made_up(model: Model, given: Inputs, random: np.random.Generator, kinds: str) -> Inputs:
    """Add the missing inputs of these kinds: normal floats, and else ones."""
    ports = [
        port
        for port in model.inputs
        if port.default is None and port.example is None and port.name not in given
        if kind_of(port.dtype) in kinds
    ]
    if unsized := [p.name for p in ports if not all(type(size) is int for size in p.shape)]:
        with blaming(model.source):
            raise DescantError(f"the shape of {listing(unsized)} is open; give --shape or --inputs")
    made = {
        port.name: random.standard_normal(port.shape)
        if kind_of(port.dtype) == "f"
        else np.ones(port.shape, port.dtype)
        for port in ports
    }
    return {**made, **given}
