"""Export a text generator from Hugging Face to ONNX, with its caches as inputs and outputs.

pip install torch transformers onnxscript
python export_generator.py HuggingFaceTB/SmolLM2-135M-Instruct generator.onnx
"""

import sys

import torch
from transformers import AutoModelForCausalLM, DynamicCache


class Step(torch.nn.Module):
    """From new tokens and the caches, to the scores of the next token and the longer caches."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        scores = self.model(
            input_ids, attention_mask, position_ids, cache, use_cache=True, logits_to_keep=1
        ).logits
        return scores, *(x for layer in cache.layers for x in (layer.keys, layer.values))


name, path = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
config = model.config
caches = [f"{n}.{kind}" for n in range(config.num_hidden_layers) for kind in ("key", "value")]
width = config.hidden_size // config.num_attention_heads
past = [torch.zeros(2, config.num_key_value_heads, 5, width) for _ in caches]
tokens = torch.ones(2, 3, dtype=torch.int64)
new = {0: "batch", 1: "length"}
torch.onnx.export(
    Step(model).eval(),
    (tokens, torch.ones(2, 8, dtype=torch.int64), tokens + 4, past),
    path,
    input_names=[
        *("input_ids", "attention_mask", "position_ids"),
        *(f"past_key_values.{each}" for each in caches),
    ],
    output_names=["logits", *(f"present.{each}" for each in caches)],
    dynamic_shapes=(new, {0: "batch", 1: "total"}, new, [{0: "batch", 2: "past"}] * len(caches)),
)
