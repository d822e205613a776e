"""Writes the models and inputs of the other benchmarks into a folder. It needs PyTorch.

pip install torch==2.13.0 transformers onnxscript
python benchmarks/torch_exports.py build/serving
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import nn
from transformers import AutoModel, AutoModelForImageClassification, AutoTokenizer

GENERATOR = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The expansion, channels, count and first stride of each run of MobileNetV2's blocks.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2)]
# The same for EfficientNet-B0, with the size of the filters before the stride.
EFFICIENT_STAGES = [(1, 16, 1, 3, 1), (6, 24, 2, 3, 2), (6, 40, 2, 5, 2), (6, 80, 3, 3, 2)]
EFFICIENT_STAGES += [(6, 112, 3, 5, 1), (6, 192, 4, 5, 2), (6, 320, 1, 3, 1)]


def convolution(inputs, outputs, size, stride=1, groups=1, is_clipped=True):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(outputs, momentum=1), *[nn.ReLU6()] * is_clipped]


class Bottleneck(nn.Sequential):
    def __init__(self, inputs, outputs, expansion, stride):
        wide = inputs * expansion
        super().__init__(
            *convolution(inputs, wide, 1) * (expansion > 1),
            *convolution(wide, wide, 3, stride, wide),
            *convolution(wide, outputs, 1, is_clipped=False),
        )
        self.is_residual = stride == 1 and inputs == outputs

    def forward(self, x):
        return x + super().forward(x) if self.is_residual else super().forward(x)


class Excited(nn.Module):
    """EfficientNet's block, with its squeeze and excitation."""

    def __init__(self, inputs, outputs, expansion, size, stride):
        super().__init__()
        wide, narrow = inputs * expansion, max(inputs // 4, 1)
        widening = [*convolution(inputs, wide, 1, is_clipped=False), nn.SiLU()] * (expansion > 1)
        depthwise = convolution(wide, wide, size, stride, wide, is_clipped=False)
        self.first = nn.Sequential(*widening, *depthwise, nn.SiLU())
        squeeze = nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, narrow, 1), nn.SiLU()
        self.gate = nn.Sequential(*squeeze, nn.Conv2d(narrow, wide, 1), nn.Sigmoid())
        self.last = nn.Sequential(*convolution(wide, outputs, 1, is_clipped=False))
        self.is_residual = stride == 1 and inputs == outputs

    def forward(self, x):
        wide = self.first(x)
        y = self.last(wide * self.gate(wide))
        return x + y if self.is_residual else y


class FirstOutput(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


class Positive(nn.Module):
    def forward(self, x):
        return torch.nonzero(x > 0)


def mobilenet():
    """With random weights, and the statistics of one batch, so that no activation dies away."""
    layers, channels = convolution(3, 32, 3, 2), 32
    for expansion, outputs, count, stride in [*STAGES, (6, 320, 1, 1)]:
        for n in range(count):
            layers.append(Bottleneck(channels, outputs, expansion, 1 if n else stride))
            channels = outputs
    layers += [*convolution(channels, 1280, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(1280, 1000))
    model(torch.randn(4, 3, 224, 224))
    return model


def efficientnet():
    layers, channels = [*convolution(3, 32, 3, 2, is_clipped=False), nn.SiLU()], 32
    for expansion, outputs, count, size, stride in EFFICIENT_STAGES:
        for n in range(count):
            layers.append(Excited(channels, outputs, expansion, size, 1 if n else stride))
            channels = outputs
    layers += [*convolution(channels, 1280, 1, is_clipped=False), nn.SiLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000))
    model(torch.randn(4, 3, 224, 224))
    return model


def pretrained(folder, image):
    resnet = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    export(FirstOutput(resnet), image, folder / "resnet50.onnx")
    export(
        FirstOutput(AutoModel.from_pretrained("facebook/dinov2-small")),
        image,
        folder / "dinov2.onnx",
    )
    encoder = AutoModel.from_pretrained("openai/whisper-tiny").encoder
    export(FirstOutput(encoder), torch.randn(1, 80, 3000), folder / "whisper.onnx")


def export(model, example, path, open_axes=None):
    axes = {"x": open_axes} if open_axes else None
    torch.onnx.export(
        model.eval(), (example,), path, input_names=["x"], dynamic_axes=axes, dynamo=False
    )


def tokens():
    """Sentences from Python's reference manual, a question, and that manual's running text."""
    text = " ".join(topics["objects"].split() + topics["types"].split())
    sentences = [each for each in re.split(r"(?<=\.) ", text) if len(each.split()) > 3][:60]
    embedder = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    chat = [{"role": "user", "content": "Explain how a compiler works, step by step."}]
    writer = AutoTokenizer.from_pretrained(GENERATOR)
    return {
        "sentences": embedder(sentences)["input_ids"],
        "prompt": writer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"],
        "text": writer(text)["input_ids"][:3072],
    }


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    (folder / "tokens.json").write_text(json.dumps(tokens()))
    image, network = torch.randn(1, 3, 224, 224), mobilenet()
    export(network, image, folder / "mobilenet.onnx")
    export(network, image, folder / "mobilenet_open.onnx", {0: "batch", 2: "height", 3: "width"})
    export(nn.Sequential(network, Positive()), image, folder / "mobilenet_nonzero.onnx")
    export(efficientnet(), image, folder / "efficientnet.onnx")
    pretrained(folder, image)
    recurrent = nn.LSTM(256, 256, 2, bidirectional=True)
    export(recurrent, torch.randn(5, 1, 256), folder / "lstm.onnx", {0: "steps"})
    if not (path := folder / "generator.onnx").exists():
        script = Path(__file__).parents[1] / "examples/export_generator.py"
        subprocess.run([sys.executable, script, GENERATOR, path], check=True)
