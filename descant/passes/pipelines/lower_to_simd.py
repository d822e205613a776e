"""The pipeline from a model in integers to the instructions of the generated machine."""

from dataclasses import asdict, dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.dialects.simd.machine import Sizes
from descant.dialects.tabla.alu import alu_of
from descant.ir.signature import main_function
from descant.passes.pipelines.steps import (
    CLEAN_UP,
    named,
    refuse_lower_dialects,
    require_fixed_inputs,
)
from descant.passes.rewriting.pipeline import Pipeline
from descant.support.errors import DescantError

_PLACEMENT = ("insert-moves", "choose-memories", "schedule", "place-buffers")


@dataclass(frozen=True)
class LowerToSimd(Sizes, Pipeline):
    name = "lower-to-simd"

    def steps(self, module: ModuleOp) -> list[ModulePass]:
        require_fixed_inputs(module)
        refuse_lower_dialects(module, "simd", ["tabla", "cpu"])
        if alu_of(main_function(module)) is not None:
            raise DescantError(
                "its formats are for TABLA; convert the float model for the machine fpga"
            )
        steps: list[ModulePass] = []
        if not any(op.dialect_name() == "simd" for op in module.walk()):
            steps += [
                named("drop-monitors"),
                named("lower-to-dataflow"),
                named("dataflow-fold-views"),
            ]
            steps += [*CLEAN_UP, named("convert-dataflow-to-simd"), named("simd-fuse")]
        steps += [named("simd-copy-results"), named("simd-choose-lanes", **asdict(self))]
        return [*steps, *(named(f"simd-{name}") for name in _PLACEMENT)]
