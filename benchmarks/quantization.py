"""The signal-to-noise ratio of quantized models, beside onnxruntime's `quantize_static`."""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from sklearn.datasets import load_sample_images

import descant
from descant.passes.quantization.report import signal_to_noise

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import digits, real_models

Batch = dict[str, np.ndarray]

PEER_SETTINGS = {
    "default": {},
    "per channel": {"per_channel": True},
    "per channel, products only": {
        "per_channel": True,
        "op_types_to_quantize": ["Conv", "Gemm", "MatMul", "Gather"],
    },
}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Batch]):
        self.rest = iter(batches)

    def get_next(self) -> Batch | None:
        return next(self.rest, None)


def photographs(count: int) -> list[Batch]:
    """Random crops of scikit-learn's two photographs, normalised as for ImageNet."""
    rng, photos = np.random.default_rng(0), load_sample_images().images
    (name,) = real_models.images()
    crops = []
    for n in range(count):
        top, left = rng.integers([200, 400])
        crop = photos[n % 2][top : top + 224, left : left + 224] / 255
        crop = (crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        crops.append({name: crop.transpose(2, 0, 1)[None].astype(np.float32)})
    return crops


def by_onnxruntime(path: Path, batches: list[Batch]) -> np.ndarray:
    session = onnxruntime.InferenceSession(path)
    return np.stack([session.run(None, batch)[0] for batch in batches])


def compare(name: str, path: Path, batches: list[Batch], scratch: Path) -> None:
    calibration, held_out = batches[:16], batches[16:]
    expected = by_onnxruntime(path, held_out)
    run = descant.compile(descant.quantize(descant.load(path), calibration))
    ours = np.stack([next(iter(run(batch).values())) for batch in held_out])
    print(f"{name}: Descant {signal_to_noise(expected, ours):.1f} dB")
    prepared, small = scratch / "prepared.onnx", scratch / "small.onnx"
    # A scale for each channel needs opset 13.
    model = onnx.load(path)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
    for label, settings in PEER_SETTINGS.items():
        quantization.quantize_static(prepared, small, Reader(calibration), **settings)
        theirs = signal_to_noise(expected, by_onnxruntime(small, held_out))
        print(f"  onnxruntime, {label}: {theirs:.1f} dB")


def digit_accuracy() -> None:
    train, test, *_ = digits.data()
    for name, source in ("MLP", digits.mlp()), ("CNN", digits.cnn()):
        model = descant.load(source)
        small = descant.quantize(model, {"x": train})
        runs = descant.compile(model), descant.compile(small), descant.compile(small, "tabla")
        scores = [
            digits.accuracy(np.concatenate([run({"x": x[None]})["y"] for x in test]))
            for run in runs
        ]
        print("digits {}: float {:.2f}%, int8 {:.2f}%, TABLA {:.2f}%".format(name, *scores))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    digit_accuracy()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        compare("ResNet-18", Path(real_models.resnet18(scratch)), photographs(24), scratch)
        tokens = [real_models.tokens(seed=seed) for seed in range(24)]
        compare("MiniLM", Path(real_models.minilm()), tokens, scratch)
