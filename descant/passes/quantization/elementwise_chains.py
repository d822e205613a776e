"""Chains of elementwise ops on one tensor, such as GELU. Each can be a single lookup table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.dialects.graph import ElementwiseOp
from descant.ir.op import TensorOp
from descant.ir.quantized import Uniform
from descant.ir.types import dtype_of, shape_of
from descant.passes.analysis.constants import constant_value
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import FLOAT32, Array, convert, splat_value

_LONGEST = 64
_STEEP = 1 / 8


@dataclass(frozen=True)
class ElementwiseChain:
    """Elementwise ops whose only variable is the tensor `root`."""

    root: SSAValue
    ops: tuple[ElementwiseOp, ...] = ()

    @property
    def needs_table(self) -> bool:
        return any(op.SCALING is None for op in self.ops)

    def table(self, source: Uniform) -> Array:
        """Where the function has no value, as log below zero, the nearest one stands in."""
        table = self._at(source.dequantize(np.arange(source.lowest, source.highest + 1)))
        if not len(defined := np.flatnonzero(~np.isnan(table))):
            raise Refusal("it has no value anywhere in its input's range")
        nearest = np.rint(np.interp(np.arange(len(table)), defined, np.arange(len(defined))))
        return table[defined[nearest.astype(int)]]

    def varying_range(self, source: Uniform, target: Uniform) -> tuple[float, float]:
        """The source's range without the ends where the result is constant and wastes entries."""
        changes = np.flatnonzero(np.diff(target.quantize(self.table(source))))
        ends = (
            (changes[0], changes[-1] + 1) if len(changes) else (0, source.highest - source.lowest)
        )
        low, high = source.dequantize(np.array(ends) + source.lowest).tolist()
        return low, high

    def is_steep(self, source: Uniform, seen: tuple[float, float]) -> bool:
        """Whether one quantization step of the input moves the result by much of its range."""
        first, last = source.quantize(np.array(seen)).astype(int) - source.lowest
        table = self.table(source)[first : last + 1].astype(float)
        if not np.isfinite(table).all():
            return True
        return np.abs(np.diff(table)).max(initial=0) > _STEEP * np.abs(table).max()

    def _at(self, points: Array) -> Array:
        values = {self.root: points}
        with np.errstate(all="ignore"):
            for op in self.ops:
                arrays = [values[x] if x in values else _scalar(x) for x in op.operands]
                result = op.apply(op.dtype, *map(np.asarray, arrays))
                values[op.result] = convert(np.asarray(result), op.dtype)
        return values[self.ops[-1].result]


def _scalar(value: SSAValue) -> Array | None:
    return None if (array := constant_value(value)) is None else splat_value(array)


def find_chains(
    function: FuncOp, is_allowed: Callable[[TensorOp], bool]
) -> dict[SSAValue, ElementwiseChain]:
    chains: dict[SSAValue, ElementwiseChain] = {}
    for op in function.body.ops:
        if not isinstance(op, ElementwiseOp) or op.is_quantized() or not is_allowed(op):
            continue
        if not op.is_only_its_function():
            continue
        parts = [chains.get(x) or ElementwiseChain(x) for x in op.operands if _scalar(x) is None]
        if len({part.root for part in parts}) == 1 and dtype_of(root := parts[0].root) == FLOAT32:
            ops = (*dict.fromkeys(each for part in parts for each in part.ops), op)
            if shape_of(root) == op.shape and len(ops) <= _LONGEST:
                chains[op.result] = ElementwiseChain(root, ops)
    return chains
