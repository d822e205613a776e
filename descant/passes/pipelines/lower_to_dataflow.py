"""The pipeline from `graph` and `quant` to index notation."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from descant.dialects import is_quantized
from descant.dialects.tabla.alu import alu_of
from descant.passes.pipelines.steps import (
    check_level,
    inlining,
    named,
    refuse_lower_dialects,
    to_dataflow,
)
from descant.passes.rewriting.pipeline import Pipeline


@dataclass(frozen=True)
class LowerToDataflow(Pipeline):
    name = "lower-to-dataflow"

    optimize: int = 1

    def steps(self, module: ModuleOp) -> list[ModulePass]:
        refuse_lower_dialects(module, "dataflow", ["tabla", "simd"])
        check_level(self.optimize)
        steps = inlining(module)
        if is_quantized(module):
            steps.append(named("convert-quant-to-integer"))
        keeps_order = any(isinstance(op, FuncOp) and alu_of(op) for op in module.ops)
        return steps + to_dataflow(0 if keeps_order else self.optimize)
