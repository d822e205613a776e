"""Two ops of upstream MLIR that xDSL's dialects lack."""

from xdsl.dialects.arith import FloatingPointLikeBinaryOperation
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure


@irdl_op_definition
class RemfOp(FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


@irdl_op_definition
class TensorBitcastOp(IRDLOperation):
    name = "tensor.bitcast"
    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"
    traits = traits_def(Pure())

    source = operand_def(TensorType)
    dest = result_def(TensorType)

    def __init__(self, source: SSAValue, type: TensorType):
        super().__init__(operands=[source], result_types=[type])
