"""Export a sentence embedder from Hugging Face to ONNX, for any batch and any length.

pip install torch transformers onnxscript
python export_embedder.py sentence-transformers/all-MiniLM-L6-v2 embedder.onnx
"""

import sys

import torch
from transformers import AutoModel


class Embedder(torch.nn.Module):
    """The mean of the vectors of a sentence's tokens, scaled to a length of 1."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        vectors = self.model(input_ids, attention_mask).last_hidden_state
        return torch.nn.functional.normalize((vectors * attention_mask[..., None]).sum(1))


name, path = sys.argv[1:]
torch.onnx.export(
    Embedder(AutoModel.from_pretrained(name)).eval(),
    tuple(torch.ones(2, 8, dtype=torch.int64) for _ in range(2)),
    path,
    output_names=["sentence_embedding"],
    dynamic_shapes=[{0: "batch", 1: "length"}] * 2,
)
