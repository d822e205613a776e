"""The scalar functions and the combiners of index notation, which are other dialects' ops."""

from collections.abc import Sequence

from descant.dialects import graph
from descant.dialects.graph.elementwise import ElementwiseOp
from descant.dialects.graph.reduction import ReductionOp
from descant.ir.context import op_named
from descant.ir.subscripts import Read
from descant.ir.types import dtype_of
from descant.support.arrays import DType
from descant.support.errors import InvalidOp, require

FUNCTIONS = {op.function_name(): op for op in graph.OPS if issubclass(op, ElementwiseOp)}
COMBINERS = {op.combiner_name(): op for op in graph.OPS if issubclass(op, ReductionOp)}


def function_named(name: str) -> type[ElementwiseOp]:
    """Ours go by short names such as `mul`, and a plug-in's by full names such as `npu.swish`."""
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    op = op_named(name) if "." in name else object
    if issubclass(op, ElementwiseOp) and op.function_name() == name:
        return op
    raise InvalidOp(f"'{name}' is not a function; see the elementwise graph ops")


def term_dtype(function: str | None, reads: Sequence[Read], declared: DType | None) -> DType:
    operands = [dtype_of(read.tensor) for read in reads]
    if function is None:
        require(len(reads) == 1, f"{len(reads)} operands need a function")
        return operands[0]
    op = function_named(function)
    require(len(reads) == op.ARITY, f"{function} takes {op.ARITY} operands, not {len(reads)}")
    return op.result_dtype(operands, declared)
