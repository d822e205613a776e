"""The passes that take a model down to each stage. Every tool runs these same lists."""

from typing import Literal, get_args

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

from descant.dialects import new_context
from descant.passes.convert_dataflow_to_tabla import ConvertDataflowToTabla
from descant.passes.convert_graph_to_dataflow import ConvertGraphToDataflow
from descant.passes.dataflow_hoist import DataflowHoist
from descant.passes.dataflow_reassociate import DataflowReassociate
from descant.passes.dataflow_simplify import DataflowSimplify
from descant.passes.fold_weights import FoldWeights
from descant.support.errors import DescantError, blaming, listing

Stage = Literal["graph", "dataflow", "tabla"]
STAGES: tuple[Stage, ...] = get_args(Stage)


def pipeline(stage: Stage, optimize: int) -> list[ModulePass]:
    """Level 0 keeps the program as written, 1 changes no result, and 2 may round differently."""
    if optimize not in (0, 1, 2):
        raise DescantError(f"the optimisation level is 0, 1 or 2, not {optimize!r}")
    clean: list[ModulePass] = [CanonicalizePass(), CommonSubexpressionElimination()]
    levels: list[tuple[int, ModulePass]] = []
    if stage != "graph":
        levels += [(0, ConvertGraphToDataflow()), *((1, each) for each in clean)]
        levels += [(1, DataflowHoist()), (1, DataflowSimplify()), (2, DataflowReassociate())]
        levels += [(1, each) for each in clean]
    if stage == "tabla":
        levels += [(1, FoldWeights()), (0, ConvertDataflowToTabla())]
        levels += [(1, each) for each in clean]
    return [each for level, each in levels if level <= optimize]


def lower(module: ModuleOp, stage: Stage, optimize: int = 1) -> ModuleOp:
    """A copy of the module at a stage."""
    if stage not in STAGES:
        raise DescantError(f"there is no stage {stage!r}; the stages are {listing(STAGES)}")
    present = {op.dialect_name() for op in module.walk()}
    if lower_ones := present.intersection(STAGES[STAGES.index(stage) + 1 :]):
        raise DescantError(f"the model is already lowered to {min(lower_ones)}, past {stage}")
    lowered, context = module.clone(), new_context()
    with blaming(None):
        for each in pipeline(stage, optimize):
            each.apply(context, lowered)
    return lowered
