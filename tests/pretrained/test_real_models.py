"""The manual's table of real models, each on `cpu` against onnxruntime."""

import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from support import real_models
from support.oracles import run_onnxruntime

import descant

RNG = np.random.default_rng(0)
IMAGE = {"pixel_values": RNG.standard_normal((1, 3, 224, 224), np.float32)}
SOUND = {"input_values": RNG.standard_normal((1, 8000), np.float32)}
SPECTRUM = {"input_features": RNG.standard_normal((1, 80, 3000), np.float32)}
TEXT = {name: x for name, x in real_models.tokens(2, 19).items() if name != "token_type_ids"}
# With no noise, the voice is the same in each run.
PHONEMES = {
    "input": RNG.integers(3, 100, (1, 30)),
    "input_lengths": np.array([30]),
    "scales": np.float32([0, 1, 0]),
}


def published(file, name, inputs, folder):
    return hf_hub_download(name, file)


def exported(task, name, inputs, folder, *, dynamo=False, part=None):
    import torch
    import transformers

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            whole = getattr(transformers, f"AutoModel{task}").from_pretrained(name)
            whole.config.use_cache = False
            self.model = getattr(whole, part) if part else whole

        def forward(self, *tensors):
            return self.model(**dict(zip(inputs, tensors, strict=True)))[0]

    examples, path = (*map(torch.from_numpy, inputs.values()),), folder / "m.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            FirstOutput().eval(), examples, path, input_names=[*inputs], dynamo=dynamo
        )
    return path


MODELS = {
    "Xenova/all-MiniLM-L6-v2": (partial(published, "onnx/model.onnx"), real_models.tokens(2, 19)),
    "rhasspy/piper-voices": (
        partial(published, "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        PHONEMES,
    ),
    "microsoft/resnet-50": (partial(exported, "ForImageClassification"), IMAGE),
    "facebook/dinov2-small": (partial(exported, ""), IMAGE),
    "openai/whisper-tiny": (partial(exported, "", part="encoder"), SPECTRUM),
    "facebook/wav2vec2-base-960h": (partial(exported, "ForCTC"), SOUND),
    "cross-encoder/ms-marco-MiniLM-L6-v2": (
        partial(exported, "ForSequenceClassification", dynamo=True),
        TEXT,
    ),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (
        partial(exported, "ForSequenceClassification", dynamo=True),
        TEXT,
    ),
    "distilbert/distilgpt2": (partial(exported, "ForCausalLM", dynamo=True), TEXT),
    "google-t5/t5-small": (partial(exported, "", part="encoder"), TEXT),
}


def check(path, inputs):
    run = descant.compile(descant.load(path), "cpu")
    results = run(inputs)
    assert "interpreter" not in run.summary
    for name, expected in run_onnxruntime(path, inputs).items():
        assert results[name].shape == expected.shape
        assert np.abs(results[name] - expected).max() <= 1e-3 * np.abs(expected).max()


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name, tmp_path):
    make, inputs = MODELS[name]
    check(make(name, inputs, tmp_path), inputs)


@pytest.mark.filterwarnings("ignore")
def test_minilm_as_onnxruntimes_optimiser_saves_it(tmp_path):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(real_models.minilm()), "bert", 12, 384).save_model_to_file(
        str(path := tmp_path / "m.onnx")
    )
    assert {"Attention", "SkipLayerNormalization", "BiasGelu"} <= {
        x.op_type for x in onnx.load(path).graph.node
    }
    check(path, real_models.tokens(2, 19))


def test_the_manual_lists_these():
    page = (Path(__file__).parents[2] / "docs/guides/onnx.md").read_text("utf-8")
    assert re.findall(r"^\| `(\S+/\S+)` \|", page, re.M) == [*MODELS]
