"""A plug-in with one of each thing that can be added."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

from descant.extend import (
    KEEPS,
    Backend,
    CompositeOp,
    Decomposable,
    Evaluable,
    PureOp,
    QuantizableOp,
    UnaryOp,
    dtype_of,
    onnx_operator,
    register_backend,
    register_dialect,
    shape_of,
    tensor_type,
)
from descant.passes import Builder, Replacement, Tensor, graph, make_pass, pattern


@irdl_op_definition
class CbrtOp(UnaryOp):
    """It has the name of a function in the C library, and another meaning."""

    name = "out.cbrt"
    COMPUTE = staticmethod(lambda x: np.cbrt(x) + x)
    SLOPES = (lambda dy, y, x: dy * (1 / (3 * (y - x).square()) + 1),)


@irdl_op_definition
class DenseOp(CompositeOp):
    name = "out.dense"
    input, weights = operand_def(TensorType), operand_def(TensorType)

    def __init__(self, input, weights):
        super().__init__([input, weights])

    def decompose(self, x, w):
        return (x @ w).relu()


@irdl_op_definition
class RollOp(QuantizableOp):
    name = "out.roll"
    SCALING = KEEPS
    input = operand_def(TensorType)

    def __init__(self, input):
        super().__init__([input])

    def infer_type(self):
        return tensor_type(shape_of(self.input), dtype_of(self.input))

    def evaluate(self, x):
        return np.roll(x, 1, -1)


@irdl_op_definition
class SinCosOp(PureOp):
    name = "out.sincos"
    input = operand_def(TensorType)
    sin, cos = result_def(TensorType), result_def(TensorType)

    def __init__(self, input):
        super().__init__([input])

    def infer_types(self):
        return [self.input.type] * 2

    def evaluate(self, x):
        return np.sin(x), np.cos(x)

    def operand_gradient(self, operand, dys, ys, xs):
        return dys[0] * ys[1] - dys[1] * ys[0]


@irdl_op_definition
class ButterflyOp(IRDLOperation, Decomposable):
    """Not one of Descant's op classes: it only implements an interface."""

    name = "out.butterfly"
    traits = traits_def(Pure())
    lhs, rhs = operand_def(TensorType), operand_def(TensorType)
    sum, difference = result_def(TensorType), result_def(TensorType)

    def __init__(self, lhs, rhs):
        super().__init__(operands=[lhs, rhs], result_types=[lhs.type] * 2)

    def decompose(self, a, b):
        return a + b, a - b


@irdl_op_definition
class OpaqueOp(IRDLOperation):
    name = "out.opaque"
    input, output = operand_def(TensorType), result_def(TensorType)

    def __init__(self, input):
        super().__init__(operands=[input], result_types=[input.type])


@irdl_op_definition
class BrokenOp(UnaryOp):
    name = "out.broken"

    @staticmethod
    def COMPUTE(x):
        return {}["a fault in the op"]


@irdl_op_definition
class MisshapenOp(IRDLOperation, Evaluable):
    name = "out.misshapen"
    input, output = operand_def(TensorType), result_def(TensorType)

    def __init__(self, input):
        super().__init__(operands=[input], result_types=[input.type])

    def prepared(self):
        return lambda x: x[:1]


OPS = [MisshapenOp, CbrtOp, DenseOp, RollOp, SinCosOp, ButterflyOp, OpaqueOp, BrokenOp]
register_dialect(Dialect("out", OPS))
for op in OPS:
    onnx_operator("out", op.__name__.removesuffix("Op"))(
        lambda x, *rest, _op=op: x.apply_all(_op, *rest)
    )


@onnx_operator("out", "Scale")
def scale(x: Tensor, *, by: float = 2.0) -> Tensor:
    return x * by if by else x * (1 / by)


@pattern
def use_square(op: graph.MulOp, builder: Builder) -> Replacement:
    return Tensor(builder, op.lhs).square() if op.lhs is op.rhs else None


make_pass("out-square", use_square)


@register_backend
@dataclass(frozen=True)
class Rolls(Backend):
    name = "rolls"
    fallback = "cpu"

    def supports(self, op):
        return isinstance(op, RollOp)
