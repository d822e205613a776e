"""The back end `npu`: int8 matrix multiplications run on the array, and the rest on the CPU."""

import json
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from descant import DescantError, Model
from descant.extend import Backend, Origin, constant_value, describe, main_function, shape_of
from descant.passes import Refusal, graph, quant
from descant_npu.array import SystolicArray
from descant_npu.dialect import MatMulOp
from descant_npu.passes import ConvertGraphToNpu, NpuFuseBias, bias_of, check_product


@dataclass(frozen=True)
class NpuBackend(Backend):
    name = "npu"
    fallback = "cpu"
    suffix = ".json"

    rows: int = 16
    columns: int = 16

    def __post_init__(self) -> None:
        if min(self.rows, self.columns) < 1:
            raise DescantError("the array needs at least one row and one column")

    def preparation(self) -> str:
        # An ONNX file holds a quantized model as float ops between casts.
        return "convert-graph-to-quant"

    def supports(self, op: Operation) -> bool:
        if isinstance(op, graph.MatMulOp):
            check_product(op)
            return True
        if isinstance(op, graph.AddOp) and isinstance(product := op.lhs.owner, graph.MatMulOp):
            check_product(product)
            if not op.lhs.has_one_use() or bias_of(op, shape_of(product.lhs)[-1]) is None:
                raise Refusal("the array can add only a bias")
            return True
        return False

    def pipeline(self) -> list:
        return [ConvertGraphToNpu, NpuFuseBias, "canonicalize"]

    def verify(self, lowered: ModuleOp) -> None:
        for op in _body(lowered):
            if not isinstance(op, MatMulOp | graph.ConstantOp | quant.StorageCastOp):
                raise DescantError(f"{describe(op)}: the array cannot run {op.name}")

    def compile(self, lowered: ModuleOp):
        function, array = main_function(lowered), SystolicArray(self.rows, self.columns)

        def run(*arguments: np.ndarray) -> list[np.ndarray]:
            values = dict(zip(function.args, arguments, strict=True))
            for op in _body(lowered):
                compute = array.multiply if isinstance(op, MatMulOp) else op.evaluate
                values[op.result] = compute(*(values[x] for x in op.operands))
            return [values[x] for x in function.get_return_op().operands]

        return run

    def write(self, lowered: ModuleOp, path: Path) -> str:
        function, model = main_function(lowered), Model(lowered)
        inputs = dict(zip(function.args, model.inputs, strict=True))
        outputs = dict(zip(function.get_return_op().operands, model.outputs, strict=True))
        array = SystolicArray(self.rows, self.columns)
        steps = [
            {
                "layer": Origin.of(op).node,
                "reads": inputs[op.input].name,
                "writes": outputs[op.result].name,
                "weights": constant_value(op.weights).tolist(),
                "bias": constant_value(op.bias).tolist(),
                "cycles": array.cycles(prod(op.shape[:-1]), *shape_of(op.weights)),
            }
            for op in _body(lowered)
            if isinstance(op, MatMulOp)
        ]
        program = {"version": 1, "rows": self.rows, "columns": self.columns, "steps": steps}
        path.write_text(json.dumps(program))
        return f"{sum(step['cycles'] for step in steps):,} cycles on the array"


def _body(module: ModuleOp) -> list[Operation]:
    """All the ops but the return."""
    return list(main_function(module).body.ops)[:-1]
