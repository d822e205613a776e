"""What the passes that change a model's precision do first, and check last."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.ir.builder import Builder, Replacement
from descant.ir.context import new_context
from descant.ir.interfaces import Decomposable
from descant.ir.origin import describe
from descant.passes.partitioning.merging import merged_main
from descant.passes.rewriting.patterns import apply_patterns, check_legal, pattern
from descant.passes.specialization.sink_constants import SinkConstants
from descant.support.errors import DescantError


def _is_graph_level(op: Operation) -> bool:
    return op.dialect_name() not in ("dataflow", "tabla", "cpu", "simd")


def _goes_by_parts(op: Operation) -> bool:
    return isinstance(op, Decomposable) and not op.changes_precision_whole()


@pattern
def _expand(op: Decomposable, builder: Builder) -> Replacement:
    return op.expand(builder) if _goes_by_parts(op) else None


def expect_graph(module: ModuleOp) -> None:
    if lowered := next((op for op in module.walk() if not _is_graph_level(op)), None):
        raise DescantError(
            f"{describe(lowered)}: only graph IR can change its precision, "
            f"and this is {lowered.dialect_name()}"
        )


def prepare(module: ModuleOp, pass_name: str) -> FuncOp:
    """The model as one function, in which batch norms and plug-ins' composites are expanded.

    Each branch or loop gets its own copy of the weights that it uses.
    """
    expect_graph(module)
    function = merged_main(module, pass_name)
    SinkConstants().apply(new_context(), module)
    if any(map(_goes_by_parts, function.walk())):
        apply_patterns(module, [_expand])
    return function


def check_graph_level(module: ModuleOp, pass_name: str) -> None:
    check_legal(module, pass_name, _is_graph_level)
