"""What the pipelines have in common."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.transforms.canonicalize import CanonicalizePass

from descant.ir.signature import Signature, require_static
from descant.passes.optimization.cse import Cse
from descant.passes.partitioning.plan import is_partitioned
from descant.passes.registry import PASSES
from descant.support.errors import DescantError

CSE = Cse()
CLEAN_UP: tuple[ModulePass, ...] = (CanonicalizePass(), CSE)


def named(name: str, **options: object) -> ModulePass:
    """By name, so that a pass is imported only when a model needs it."""
    return PASSES[name]()(**options)


def check_level(optimize: int) -> None:
    """Level 0 keeps the program as written, 1 changes no result, and 2 may round differently."""
    if optimize not in (0, 1, 2):
        raise DescantError(f"the optimisation level is 0, 1 or 2, not {optimize!r}")


def refuse_lower_dialects(module: ModuleOp, stage: str, lower_ones: Sequence[str]) -> None:
    if found := {op.dialect_name() for op in module.walk()}.intersection(lower_ones):
        raise DescantError(f"the model is already lowered to {min(found)}, past {stage}")


def inlining(module: ModuleOp) -> list[ModulePass]:
    return [named("inline-partitions")] if is_partitioned(module) else []


def to_dataflow(optimize: int) -> list[ModulePass]:
    steps = [named("convert-graph-to-dataflow")]
    if optimize > 0:
        steps += [*CLEAN_UP, named("dataflow-hoist"), named("dataflow-simplify")]
        steps += [named("dataflow-reassociate")] if optimize > 1 else []
        steps += CLEAN_UP
    return steps


def has_flow(module: ModuleOp) -> bool:
    return any(op.dialect_name() == "flow" for op in module.walk())


def require_fixed_inputs(module: ModuleOp) -> None:
    for function in (op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration):
        require_static(Signature.of(function).arguments)
