"""A neural processing unit (NPU) for Descant. Importing this package registers all its parts."""

from descant.extend import Tensor, onnx_operator, register_backend, register_dialect
from descant_npu.backend import NpuBackend
from descant_npu.dialect import Npu, SwiGluOp

register_dialect(Npu)
register_backend(NpuBackend)


@onnx_operator("com.example", "SwiGLU")
def swiglu(x: Tensor, gate: Tensor, up: Tensor, *, beta: float = 1.0) -> Tensor:
    return x.apply(SwiGluOp, gate, up, beta)
