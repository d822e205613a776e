"""Small float models, and what users do with their quantized forms."""

import tempfile
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from support.oracles import run_onnxruntime

import descant
from descant.passes.quantization.report import signal_to_noise

_DOMAINS = ', "com.microsoft": 1, "qonnx.custom_op.general": 1'
FLOAT_PRODUCTS = {"Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm", "FusedGemm"}


def model_of(text, opset=20, **weights):
    """Doubles become float32, and other weights keep their types."""
    head = f'<ir_version: 10, opset_import: ["": {opset}{_DOMAINS}]> model '
    proto = onnx.parser.parse_model(head + text)
    for name, array in ((name, np.asarray(x)) for name, x in weights.items()):
        array = array.astype(np.float32) if array.dtype == float else array
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return proto


def exported(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        descant.save(model, path := Path(folder, "m.onnx"), **options)
        onnx.checker.check_model(proto := onnx.load(path), full_check=True)
        return proto


def by_default(proto, inputs):
    """onnxruntime with none of its settings changed: its results, and the operators that it ran."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/optimized.onnx"
        session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
        nodes = onnx.load(options.optimized_model_filepath).graph.node
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True)), Counter(
        x.op_type for x in nodes
    )


def kept(source, model, inputs, part=np.s_[...], backend="interpreter"):
    """The decibels of `y` that the model keeps of the float one in onnxruntime."""
    actual = descant.compile(model, backend)(inputs)["y"]
    return signal_to_noise(run_onnxruntime(source, inputs)["y"][part], actual[part])


def floats_left(model):
    return {layer.name: layer.reason for layer in model.report.layers if layer.reason}


@contextmanager
def warnings_of_descant():
    """Yields a list, which has their texts once the block ends."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    texts += [str(each.message) for each in caught if each.category is descant.DescantWarning]
