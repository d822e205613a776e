"""The ranges of an op that a hazard kept in float. TABLA has no floats, and rounds it after all.

The attribute has a row for each of the op's operands and results.
"""

from collections.abc import Mapping

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.ir.array_attr import ArrayData
from descant.passes.quantization.histogram import Histogram

RANGES = "quant.ranges"


def note_ranges(new: Operation, old: Operation, histograms: Mapping[SSAValue, Histogram]) -> None:
    found = map(histograms.get, (*old.operands, *old.results))
    rows = [(0, 0) if each is None else (each.low, each.high) for each in found]
    new.attributes[RANGES] = ArrayData.of(np.array(rows, np.float32))


def noted_ranges(function: FuncOp) -> dict[SSAValue, Histogram]:
    found: dict[SSAValue, Histogram] = {}
    for op in function.body.ops:
        values, rows = (*op.operands, *op.results), op.attributes.get(RANGES)
        if isinstance(rows, ArrayData) and rows.array.shape == (len(values), 2):
            pairs = zip(values, rows.array.astype(float).tolist(), strict=True)
            found |= {
                x: Histogram(low, high, np.zeros(0)) for x, (low, high) in pairs if low < high
            }
    return found
