"""The passes that take a model down to each stage. Every tool runs these same lists."""

import gc
from typing import Literal, get_args

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

from descant.dialects import is_quantized, new_context
from descant.dialects.cpu.targets import TargetName
from descant.dialects.graph.layers import BatchNormOp
from descant.dialects.tabla.machine import machine_of
from descant.ir.op import ConstantBase
from descant.ir.signature import Signature, main_function, returned_values
from descant.ir.types import size_of
from descant.passes.conversion.convert_dataflow_to_tabla import ConvertDataflowToTabla
from descant.passes.conversion.convert_graph_to_dataflow import ConvertGraphToDataflow
from descant.passes.optimization.dataflow_hoist import DataflowHoist
from descant.passes.optimization.dataflow_reassociate import DataflowReassociate
from descant.passes.optimization.dataflow_simplify import DataflowSimplify
from descant.passes.optimization.fold_weights import FoldWeights
from descant.passes.registry import PASSES
from descant.passes.rewriting.rebuild import Rebuilder
from descant.support.errors import DescantError, blaming, listing

Stage = Literal["graph", "dataflow", "tabla"]
STAGES: tuple[Stage, ...] = get_args(Stage)


def _check_level(optimize: int) -> None:
    if optimize not in (0, 1, 2):
        raise DescantError(f"the optimisation level is 0, 1 or 2, not {optimize!r}")


def pipeline(stage: Stage, optimize: int) -> list[ModulePass]:
    """Level 0 keeps the program as written, 1 changes no result, and 2 may round differently."""
    _check_level(optimize)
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


def _without_monitors(module: ModuleOp) -> ModuleOp:
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    if not any(port.monitor for each in functions for port in Signature.of(each).results):
        return module
    rebuilder = Rebuilder(function := main_function(module := module.clone()))
    rebuilder.copy_all()
    pairs = zip(Signature.of(function).results, returned_values(function), strict=True)
    kept = {port: rebuilder.copies[value] for port, value in pairs if not port.monitor}
    rebuilder.finish([*kept.values()], [*kept])
    return module


def fitted_to(module: ModuleOp, stage: Stage, divider: bool = False) -> ModuleOp:
    """The module with the results, and if quantized the integer arithmetic, that suit a stage."""
    module = _without_monitors(module) if stage == "tabla" else module
    if stage == "graph" or not is_quantized(module):
        return module
    from descant.passes.optimization.graph_fold_affine import GraphFoldAffine
    from descant.passes.quantization.convert_graph_to_quant import ConvertGraphToQuant
    from descant.passes.quantization.convert_quant_to_integer import ConvertQuantToInteger
    from descant.passes.quantization.convert_quant_to_machine import ConvertQuantToMachine

    for_machine = (
        GraphFoldAffine(),
        ConvertGraphToQuant(integer_softmax=True),
        ConvertQuantToMachine(divider),
    )
    module = module.clone()
    for each in for_machine if stage == "tabla" else [ConvertQuantToInteger()]:
        each.apply(new_context(), module)
    return module


def lower(module: ModuleOp, stage: Stage, optimize: int = 1) -> ModuleOp:
    """A copy of the module at a stage."""
    if stage not in STAGES:
        raise DescantError(f"there is no stage {stage!r}; the stages are {listing(STAGES)}")
    present = {op.dialect_name() for op in module.walk()}
    if lower_ones := present.intersection(STAGES[STAGES.index(stage) + 1 :]):
        raise DescantError(f"the model is already lowered to {min(lower_ones)}, past {stage}")
    passes, context = pipeline(stage, optimize), new_context()
    with blaming(None):
        lowered = fitted_to(module, stage).clone()
        if any(isinstance(op, FuncOp) and machine_of(op) for op in lowered.ops):
            passes = pipeline(stage, 0)
        for each in passes:
            each.apply(context, lowered)
    return lowered


def cpu_pipeline(module: ModuleOp, target: TargetName, optimize: int) -> list[ModulePass]:
    def named(name: str, **options: object) -> ModulePass:
        return PASSES[name]()(**options)

    _check_level(optimize)
    # These round the weights anew, which could move a quantized result by a step.
    regroups = optimize > 0 and not is_quantized(module)
    folds = regroups and any(isinstance(op, BatchNormOp) for op in module.walk())
    return [
        *([named("graph-fold-affine")] if folds else []),
        *([named("cpu-winograd")] if regroups else []),
        named("convert-graph-to-cpu"),
        named("dataflow-fold-views"),
        CommonSubexpressionElimination(),
        named("fold-weights", max_steps=1 << 28),
        named("cpu-pack-weights", target=target),
        CommonSubexpressionElimination(),
        *map(named, ("cpu-fuse", "cpu-choose-layout", "cpu-plan-buffers")),
    ]


def lower_for_cpu(module: ModuleOp, target: TargetName, optimize: int = 1) -> ModuleOp:
    context, lowered = new_context(), module.clone()
    is_large = (
        sum(size_of(op.result) for op in module.walk() if isinstance(op, ConstantBase)) > 1 << 20
    )
    with blaming(None):
        for each in cpu_pipeline(module, target, optimize):
            each.apply(context, lowered)
            if is_large and each.name in ("fold-weights", "cpu-pack-weights"):
                # An erased op is a cycle, and may hold an earlier form of a weight.
                gc.collect()
    return lowered
