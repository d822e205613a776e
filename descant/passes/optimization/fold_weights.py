"""Compute ahead of time what depends only on weights and constants. The result is a new weight."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp
from descant.ir.binding import symbols_of
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import known_value
from descant.ir.origin import Origin
from descant.passes.optimization.folded_weights import REUSED, FoldedWeights
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import Array


def _primed(name: str, number: int) -> str:
    return name + "'" * number if number < REUSED else f"{name}'{number}"


@dataclass(frozen=True)
class FoldWeights(ModulePass):
    name = "fold-weights"

    max_steps: int = 1 << 24

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        weights = FoldedWeights(_primed)

        @pattern
        def fold(op: MapOp | ReduceOp, builder: Builder) -> Replacement:
            # A mere rearrangement is free, and without folding the leaves keep their own names.
            if op.as_copy() or symbols_of(op) or op.steps() > self.max_steps:
                return None
            arrays: list[Array] = []
            for operand in op.operands:
                if (array := known_value(operand)) is None:
                    return None
                arrays.append(array)
            origin = Origin.of(op)
            name = origin.tensor or origin.node or op.result.name_hint or "folded"
            with np.errstate(all="ignore"):
                return weights.make(ConstantOp, op.run(*arrays), name, op)

        apply_patterns(op, [fold])
