"""Do now the arithmetic that involves only weights and constants. The result is a new weight."""

import numpy as np

from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.op import known_value
from descant.ir.origin import Origin
from descant.ir.signature import enclosing_function
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.passes.rewriting.rebuild import names_in_use
from descant.support.arrays import Array


def _free_name(op: MapOp | ReduceOp) -> str:
    taken, origin = names_in_use(enclosing_function(op)), Origin.of(op)
    name = origin.tensor or origin.node or op.result.name_hint or "folded"
    while name in taken:
        name += "'"
    return name


@pattern
def fold(op: MapOp | ReduceOp, builder: Builder, *, max_steps: int = 1 << 24) -> Replacement:
    # A mere rearrangement is free, and without folding the leaves keep their own names.
    if op.as_copy() or op.steps() > max_steps:
        return None
    arrays: list[Array] = []
    for operand in op.operands:
        if (array := known_value(operand)) is None:
            return None
        arrays.append(array)
    with np.errstate(all="ignore"):
        return ConstantOp(op.run(*arrays), _free_name(op))


FoldWeights = make_pass("fold-weights", fold)
