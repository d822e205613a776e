"""All that a plug-in imports, with `descant.passes`. `docs/guides/extending.md` is its manual."""

from descant.backends.backend import Backend
from descant.backends.registry import register_backend
from descant.dialects.graph.elementwise import BinaryOp, UnaryOp
from descant.dialects.graph.scaling import ADDS, KEEPS, MULTIPLIES
from descant.frontends.onnx.custom import onnx_operator
from descant.ir.composite import CompositeOp
from descant.ir.context import register_dialect
from descant.ir.interfaces import Decomposable, Differentiable, Evaluable
from descant.ir.op import PureOp, TensorOp
from descant.ir.origin import Origin, describe
from descant.ir.quantizable import QuantizableOp, Scaling
from descant.ir.quantized import Uniform
from descant.ir.quantized_types import quantized_type
from descant.ir.signature import main_function
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, quantization_of, shape_of, tensor_type
from descant.passes.analysis.constants import constant_value
from descant.passes.fixed_point.machines import FixedPointMachine
from descant.passes.registry import register_pass

__all__ = [
    "ADDS",
    "KEEPS",
    "MULTIPLIES",
    "Backend",
    "BinaryOp",
    "CompositeOp",
    "Decomposable",
    "Differentiable",
    "Evaluable",
    "FixedPointMachine",
    "Origin",
    "PureOp",
    "QuantizableOp",
    "Scaling",
    "Tensor",
    "TensorOp",
    "UnaryOp",
    "Uniform",
    "constant_value",
    "describe",
    "dtype_of",
    "main_function",
    "onnx_operator",
    "quantization_of",
    "quantized_type",
    "register_backend",
    "register_dialect",
    "register_pass",
    "shape_of",
    "tensor_type",
]
