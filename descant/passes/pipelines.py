"""The passes that take a model down to each stage. Every tool runs these same lists."""

from typing import Literal, get_args

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

from descant.dialects import new_context
from descant.passes.convert_dataflow_to_tabla import ConvertDataflowToTabla
from descant.passes.convert_graph_to_dataflow import ConvertGraphToDataflow
from descant.support.errors import DescantError, blaming, listing

Stage = Literal["graph", "dataflow", "tabla"]
STAGES: tuple[Stage, ...] = get_args(Stage)


def pipeline(stage: Stage) -> list[ModulePass]:
    passes: list[ModulePass] = []
    if stage != "graph":
        passes += [ConvertGraphToDataflow(), CanonicalizePass(), CommonSubexpressionElimination()]
    if stage == "tabla":
        passes += [ConvertDataflowToTabla(), CommonSubexpressionElimination()]
    return passes


def lower(module: ModuleOp, stage: Stage) -> ModuleOp:
    """A copy of the module at a stage."""
    if stage not in STAGES:
        raise DescantError(f"there is no stage {stage!r}; the stages are {listing(STAGES)}")
    present = {op.dialect_name() for op in module.walk()}
    if lower_ones := present.intersection(STAGES[STAGES.index(stage) + 1 :]):
        raise DescantError(f"the model is already lowered to {min(lower_ones)}, past {stage}")
    lowered, context = module.clone(), new_context()
    with blaming(None):
        for each in pipeline(stage):
            each.apply(context, lowered)
    return lowered
