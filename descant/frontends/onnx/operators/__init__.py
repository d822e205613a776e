"""A function for each ONNX operator, with a file for each family.

An operator that is missing here is imported through its definition as an ONNX function, if any.
"""

from descant.frontends.onnx.operators import (
    activations,
    attention,
    casts,
    control_flow,
    elementwise,
    indexing,
    linear_algebra,
    machine_learning,
    movement,
    normalization,
    qonnx,
    quantization,
    recurrent,
    reduction,
    resampling,
    runtime_quantization,
    sampling,
    signal,
    windows,
)

_FAMILIES = (
    activations,
    attention,
    casts,
    control_flow,
    elementwise,
    indexing,
    linear_algebra,
    machine_learning,
    movement,
    normalization,
    qonnx,
    quantization,
    recurrent,
    reduction,
    resampling,
    runtime_quantization,
    sampling,
    signal,
    windows,
)

OPERATORS = {name: operator for family in _FAMILIES for name, operator in family.operators.items()}
