"""The `simd` dialect: the instructions of the machine that Descant generates.

    %h = simd.reduce (i < 64) sum (j < 784) %w[j, i] times %x[j] plus %b[i] shift 9 clamp 0 to 32767

An op is one instruction, however large its tensors are. Passes add attributes that say which index
is spread over the lanes, and where each tensor lies. Those do not change what it computes.
"""

from xdsl.ir import Dialect

from descant.dialects.simd.ops import ComputeOp, ConstantOp, MapOp, ReduceOp, ViewOp, WriteOp
from descant.ir.constants import Materializer

__all__ = ["ComputeOp", "ConstantOp", "MapOp", "ReduceOp", "Simd", "ViewOp", "WriteOp"]

Simd = Dialect(
    "simd", [ConstantOp, MapOp, ReduceOp, ViewOp, WriteOp], [], [Materializer(ConstantOp)]
)
