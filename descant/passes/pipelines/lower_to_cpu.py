"""The pipeline from any dialect to fused, packed and buffer-planned kernels for the CPU."""

import gc
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.dialects import is_quantized
from descant.dialects.cpu.targets import TargetName
from descant.dialects.graph.layers import BatchNormOp
from descant.dialects.quant import UnpackOp
from descant.ir.constants import ConstantBase
from descant.ir.types import size_of
from descant.passes.pipelines.steps import CSE, check_level, has_flow, inlining, named
from descant.passes.rewriting.pipeline import Pipeline

_MANY_WEIGHTS = 1 << 20


@dataclass(frozen=True)
class LowerToCpu(Pipeline):
    name = "lower-to-cpu"

    optimize: int = 1
    target: TargetName = "avx2"

    def steps(self, module: ModuleOp) -> list[ModulePass]:
        check_level(self.optimize)
        # These round the weights anew, which could move a quantized result by a step.
        regroups = self.optimize > 0 and not is_quantized(module)
        folds = regroups and any(isinstance(op, BatchNormOp) for op in module.walk())
        has_blocks = any(isinstance(op, UnpackOp) for op in module.walk())
        return [
            *inlining(module),
            *([named("sink-constants")] if has_flow(module) else []),
            *([named("graph-fold-affine")] if folds else []),
            *(map(named, ("cpu-polyphase", "cpu-share-keys", "cpu-winograd")) if regroups else []),
            *([named("cpu-block-attention")] if regroups else []),
            *([named("cpu-multiply-blocks")] if has_blocks else []),
            named("convert-graph-to-cpu", target=self.target),
            named("dataflow-fold-views"),
            CSE,
            named("fold-weights", max_steps=1 << 28),
            named("cpu-pack-weights", target=self.target),
            CSE,
            *map(named, ("cpu-fuse", "cpu-choose-layout", "cpu-plan-buffers")),
            named("cpu-form-kernels", target=self.target),
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        weights = sum(size_of(each.result) for each in op.walk() if isinstance(each, ConstantBase))
        for step in self.steps(op):
            step.apply(ctx, op)
            if weights > _MANY_WEIGHTS and step.name in ("fold-weights", "cpu-pack-weights"):
                # An erased op is in a reference cycle, and may hold an old copy of a weight.
                gc.collect()
