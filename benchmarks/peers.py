"""The runtimes that the `cpu` back end is timed against."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from measure import session_for
from onnxruntime.quantization import QuantType

from descant.backends.cpu import jit

Inputs = dict[str, np.ndarray]


def by_openvino(path: Path, inputs: Inputs) -> Callable[[], object]:
    # With this it takes its own stub, even where its telemetry package is installed.
    sys.modules["openvino_telemetry"] = None
    import openvino

    model = (core := openvino.Core()).read_model(path)
    model.reshape({name: x.shape for name, x in inputs.items()})
    # It would otherwise compute in bfloat16 where the processor has that.
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", options | {"ENABLE_CPU_PINNING": False})
    return partial(request.create_infer_request().infer, inputs, share_inputs=True)


def peers_for(path: Path, inputs: Inputs) -> dict[str, Callable[[], object]]:
    return {
        "onnxruntime": partial(session_for(path).run, None, inputs),
        "OpenVINO": by_openvino(path, inputs),
    }


def exact_weights(reduce_range: bool) -> dict[str, object]:
    """Options for onnxruntime's quantizers. Without VNNI, sums of full signed weights saturate."""
    is_safe = reduce_range or 4 in jit.target_named(None).dot_sizes
    return {
        "reduce_range": reduce_range,
        "weight_type": QuantType.QInt8 if is_safe else QuantType.QUInt8,
    }
