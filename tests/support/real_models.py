"""Pretrained models from Hugging Face, which downloads and caches them."""

from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper


def minilm():
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def tokens(batch=1, length=128, seed=0):
    ids = np.random.default_rng(seed).integers(1000, 20000, (batch, length))
    ids[:, 0], ids[:, -1] = 101, 102
    mask = np.ones_like(ids)
    mask[1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def resnet18(folder):
    """`timm/resnet18.a1_in1k`, with the operators that PyTorch exports, but without needing it."""
    weights = safetensors.numpy.load_file(
        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    )
    nodes = []

    def node(operator, name, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(x, name, norm, stride=1):
        pad = weights[f"{name}.weight"].shape[-1] // 2
        x = node("Conv", name, x, f"{name}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", norm, x, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", "act1", conv("image", "conv1", "bn1", 2))
    x = node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{n}" for layer in range(1, 5) for n in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = node("Relu", f"{block}.act1", conv(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
        x = node("Relu", f"{block}.act2", node("Add", f"{block}.add", y, x))
    x = node("Flatten", "flatten", node("GlobalAveragePool", "pool", x))
    node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if array.ndim],
    )
    path = Path(folder) / "resnet18.onnx"
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path


def images(batch=1, seed=0):
    return {"image": np.random.default_rng(seed).standard_normal((batch, 3, 224, 224), np.float32)}
