"""The pipeline to upstream MLIR, with nothing of Descant's left in it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.passes.pipelines.steps import (
    CSE,
    check_level,
    inlining,
    named,
    refuse_lower_dialects,
    to_dataflow,
)
from descant.passes.rewriting.pipeline import Pipeline


@dataclass(frozen=True)
class LowerToLinalg(Pipeline):
    name = "lower-to-linalg"

    optimize: int = 1

    def steps(self, module: ModuleOp) -> list[ModulePass]:
        refuse_lower_dialects(module, "linalg", ["tabla", "simd", "cpu"])
        check_level(self.optimize)
        return [
            *inlining(module),
            named("prepare-for-linalg"),
            *to_dataflow(self.optimize),
            named("convert-dataflow-to-linalg"),
            CSE,
        ]
