"""How many nodes a function will take, known before any is made."""

from xdsl.dialects.func import FuncOp

from descant.dialects.tabla.nodes import NodesOp
from descant.ir.constants import ConstantBase
from descant.ir.op import TensorOp
from descant.ir.origin import describe
from descant.ir.types import size_of
from descant.support.errors import DescantError

MAX_NODES = 50_000_000
"""The default limit. Such a graph needs about 3 GB of memory, and 8 GB as JSON."""

LARGEST_ID = 2**31 - 1


def check_node_count(count: int, limit: int, raised_by: str = "--max-nodes") -> None:
    if count > min(limit, LARGEST_ID):
        ceiling = f", but never past {LARGEST_ID:,}" if count > LARGEST_ID else ""
        raise DescantError(
            f"the graph would have {count:,} nodes, over the limit of {limit:,}; "
            f"{raised_by} raises it{ceiling}"
        )


def check_size(function: FuncOp, limit: int, raised_by: str = "--max-nodes") -> None:
    """Refuse a function that is too large, counting nodes that no result needs as well."""
    count = 2 + sum(size_of(argument) for argument in function.args if argument.first_use)
    widest = 0
    for op in function.body.ops:
        if not isinstance(op, TensorOp):
            continue
        if op.dialect_name() != "tabla":
            raise DescantError(f"{describe(op)}: {op.name} must be lowered to tabla first")
        if isinstance(op, NodesOp):
            count += op.node_count()
        elif isinstance(op, ConstantBase) and op.weight is not None:
            count += size_of(op.result)
        # Wiring takes no node, but it does take an id for each element.
        widest = max(widest, op.steps())
    check_node_count(max(count, widest), limit, raised_by)
