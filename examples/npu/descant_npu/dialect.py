"""The `npu` dialect: a layer that models use, and the one instruction of the array."""

import numpy as np
from xdsl.dialects.builtin import FloatAttr, TensorType
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def
from xdsl.utils.exceptions import VerifyException

from descant.extend import CompositeOp, Tensor, TensorOp, dtype_of, shape_of, tensor_type


@irdl_op_definition
class SwiGluOp(CompositeOp):
    """The gated linear unit of many language models: `swish(x @ gate) * (x @ up)`."""

    name = "npu.swiglu"

    input = operand_def(TensorType)
    gate = operand_def(TensorType)
    up = operand_def(TensorType)
    beta = prop_def(FloatAttr)

    def __init__(self, input: SSAValue, gate: SSAValue, up: SSAValue, beta: float):
        super().__init__([input, gate, up], beta=float(beta))

    def decompose(self, x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
        opening = x @ gate
        return opening * (opening * self.beta.value.data).sigmoid() * (x @ up)


@irdl_op_definition
class MatMulOp(TensorOp):
    """`input @ weights + bias`, from 8-bit integers to 32-bit accumulators."""

    name = "npu.matmul"
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    input = operand_def(TensorType)
    weights = operand_def(TensorType)
    bias = operand_def(TensorType)

    def __init__(self, input: SSAValue, weights: SSAValue, bias: SSAValue):
        super().__init__([input, weights, bias])

    def infer_type(self) -> TensorType:
        if [dtype_of(x) for x in self.operands] != [np.int8, np.int8, np.int32]:
            raise VerifyException("it takes an i8 input, i8 weights and an i32 bias")
        input, weights, bias = map(shape_of, self.operands)
        if len(weights) != 2 or (*input[-1:], *bias) != weights:
            raise VerifyException("the shapes must be [..., k], [k, n] and [n]")
        return tensor_type([*input[:-1], *bias], np.int32)

    def evaluate(self, input: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
        return input.astype(np.int32) @ weights.astype(np.int32) + bias


Npu = Dialect("npu", [SwiGluOp, MatMulOp])
