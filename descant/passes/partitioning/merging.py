"""For the passes that must see the whole model at once, such as `differentiate`."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from descant.ir.context import new_context
from descant.ir.signature import main_function
from descant.passes.partitioning.inline_partitions import InlinePartitions
from descant.passes.partitioning.plan import is_partitioned
from descant.support.errors import warn


def merged_main(module: ModuleOp, pass_name: str) -> FuncOp:
    """The main function, with any partitions inlined into it."""
    if is_partitioned(module):
        warn(f"{pass_name} merges the partitions into one function; run partition after it")
        InlinePartitions().apply(new_context(), module)
    return main_function(module)
