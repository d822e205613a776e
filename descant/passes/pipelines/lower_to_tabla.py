"""The pipeline from any dialect to `tabla`. A quantized model gets the hardware's arithmetic."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from descant.dialects import is_quantized
from descant.dialects.tabla.alu import alu_of
from descant.ir.signature import Signature
from descant.passes.partitioning.plan import is_partition
from descant.passes.pipelines.steps import (
    CLEAN_UP,
    check_level,
    has_flow,
    inlining,
    named,
    require_fixed_inputs,
    to_dataflow,
)
from descant.passes.rewriting.pipeline import Pipeline


@dataclass(frozen=True)
class LowerToTabla(Pipeline):
    name = "lower-to-tabla"

    optimize: int = 1
    divider: bool = False

    def steps(self, module: ModuleOp) -> list[ModulePass]:
        check_level(self.optimize)
        functions, steps = [op for op in module.ops if isinstance(op, FuncOp)], inlining(module)
        require_fixed_inputs(module)
        if has_flow(module):
            steps += [named("unroll-loops"), *CLEAN_UP]
        if any(port.monitor for each in functions for port in Signature.of(each).results):
            steps.append(named("drop-monitors"))

        # The hardware's multiplier reads 16 bits of its left operand, so none may be moved.
        keeps_order = any(map(alu_of, functions))
        if is_quantized(module) and all(map(is_partition, functions)):
            # Other devices go on from a partition's integers, which must therefore be exact.
            steps.append(named("convert-quant-to-integer"))
        elif is_quantized(module):
            keeps_order = True
            steps += [
                named("graph-fold-affine"),
                named("convert-graph-to-quant", integer_softmax=True),
                named("convert-quant-to-machine", divider=self.divider),
            ]

        conversion = named("convert-dataflow-to-tabla")
        if keeps_order or self.optimize == 0:
            return [*steps, *to_dataflow(0), conversion]
        return [*steps, *to_dataflow(self.optimize), named("fold-weights"), conversion, *CLEAN_UP]
