"""The `dataflow` dialect: index notation over rectangular index spaces.

    %y = dataflow.reduce (i < 4) sum (j < 3) mul(%w[i, j], %x[j]) : ...
    %z = dataflow.map (i < 4) add(%y[i], %bias[i]) : ...

A function such as `mul` is an elementwise primitive of `graph`, and a combiner such as `sum` is
one of its reductions, so each is defined once.
"""

from xdsl.ir import Dialect

from descant.dialects.dataflow.functions import COMBINERS, FUNCTIONS
from descant.dialects.dataflow.ops import (
    ConstantOp,
    MapOp,
    ReduceOp,
    ReshapeOp,
    TermOp,
    WriteOp,
    zeros,
)
from descant.ir.constants import Materializer

__all__ = [
    "COMBINERS",
    "FUNCTIONS",
    "ConstantOp",
    "Dataflow",
    "MapOp",
    "ReduceOp",
    "ReshapeOp",
    "TermOp",
    "WriteOp",
    "zeros",
]

Dataflow = Dialect(
    "dataflow", [ConstantOp, MapOp, ReduceOp, ReshapeOp, WriteOp], [], [Materializer(ConstantOp)]
)
