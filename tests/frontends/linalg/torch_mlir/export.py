"""Wrote the files of this folder, with PyTorch 2.13 and torch-mlir 20261001.

Each `.mlir` is what torch-mlir printed, and each `.npz` has an input with PyTorch's own outputs.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional
from torch_mlir import fx


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(11, 8), nn.LayerNorm(8)
        self.mix, self.head = nn.Parameter(torch.randn(8, 24) / 3), nn.Linear(8, 5)

    def attend(self, x):
        batch, length, _ = x.shape
        parts = (x @ self.mix).chunk(3, -1)
        q, k, v = (each.reshape(batch, length, 2, 4).transpose(1, 2) for each in parts)
        is_later = torch.arange(length)[:, None] < torch.arange(length)
        scores = (q @ k.transpose(-1, -2) / 2).masked_fill(is_later, -torch.inf)
        return x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, 8)

    def forward(self, tokens):
        logits = self.head(functional.gelu(self.attend(self.norm(self.embedding(tokens)))))
        return logits, logits.argmax(-1)


class Attention(Decoder):
    def forward(self, x):
        return self.attend(x)


class Movements(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose2d(2, 3, 3, stride=2)

    def forward(self, x):
        return (
            torch.cat([x[:, :, 1::2], x.flip(2)], 2),
            functional.interpolate(x, scale_factor=2),
            functional.pad(x, (1, -1, 0, 2), value=3),
            self.up(x),
            x.var(1),
            x.tril(),
            x.clamp(-1, 1).int(),
            (x > 0).any(1),
            x.min(2)[1],
        )


def cnn():
    norm = nn.BatchNorm2d(4)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1), norm, nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 4, 3, 2, 1, groups=4), nn.Hardswish(), nn.Conv2d(4, 6, 1, groups=2)),
        *(nn.AvgPool2d(2, 1, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3)),
    )


torch.manual_seed(0)
mlp = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3), nn.Sigmoid())
for name, module, x, open_axes in (
    ("mlp", mlp, torch.randn(1, 4), []),
    ("cnn", cnn(), torch.randn(2, 2, 8, 8), [0]),
    ("decoder", Decoder(), torch.randint(11, (2, 5)), []),
    ("attention", Attention(), torch.randn(1, 5, 8), [1]),
    ("movements", Movements(), torch.randn(1, 2, 4, 4), []),
):
    sizes = ({axis: Dim(f"size{axis}") for axis in open_axes},)
    text = fx.export_and_import(
        module.eval(), x, output_type="linalg-on-tensors", dynamic_shapes=sizes
    )
    (path := Path(__file__).with_name(f"{name}.mlir")).write_text(str(text))
    results = y if isinstance(y := module(x), tuple) else (y,)
    outputs = {f"output{n}": each.detach().numpy() for n, each in enumerate(results)}
    np.savez(path.with_suffix(".npz"), arg0=x.numpy(), **outputs)
