"""The named pipelines. The commands, the Python API and `descant-opt` all run these."""

from typing import Literal, get_args

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.ir.context import new_context
from descant.passes.pipelines.lower_to_dataflow import LowerToDataflow
from descant.passes.pipelines.lower_to_linalg import LowerToLinalg
from descant.passes.pipelines.lower_to_tabla import LowerToTabla
from descant.passes.pipelines.steps import check_level, refuse_lower_dialects
from descant.support.errors import DescantError, blaming, listing

Stage = Literal["graph", "dataflow", "tabla", "linalg"]
STAGES: tuple[Stage, ...] = get_args(Stage)


def after_passes(module: ModuleOp, *passes: ModulePass) -> ModuleOp:
    """A copy of the module, to which the passes have been applied."""
    copy, context = module.clone(), new_context()
    with blaming(None):
        for each in passes:
            each.apply(context, copy)
    return copy


def lower(module: ModuleOp, stage: Stage, optimize: int = 1, divider: bool = False) -> ModuleOp:
    """A copy of the module at a stage."""
    if stage not in STAGES:
        raise DescantError(f"there is no stage {stage!r}; the stages are {listing(STAGES)}")
    if stage == "graph":
        refuse_lower_dialects(module, stage, STAGES[1:])
        check_level(optimize)
        return module.clone()
    if stage == "linalg":
        return after_passes(module, LowerToLinalg(optimize))
    pipeline = LowerToTabla(optimize, divider) if stage == "tabla" else LowerToDataflow(optimize)
    return after_passes(module, pipeline)
