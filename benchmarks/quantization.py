"""The noise and speed of int8 models, beside onnxruntime's quantizers.

The argument is the folder that `torch_exports.py` wrote.
"""

import json
import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from measure import best_times, report_at_least, session_for
from onnxruntime import quantization
from sklearn.datasets import load_sample_images

import descant
from descant.passes.quantization.report import signal_to_noise

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import digits, real_models

Batch = dict[str, np.ndarray]

EXACT = {
    "per_channel": True,
    "activation_type": quantization.QuantType.QUInt8,
    "weight_type": quantization.QuantType.QUInt8,
}
"""The peer's setting that cannot saturate on any x86."""


class Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Batch]):
        self.rest = iter(batches)

    def get_next(self) -> Batch | None:
        return next(self.rest, None)


def photographs(count: int) -> list[np.ndarray]:
    """Random crops of scikit-learn's two photographs, normalised as for ImageNet."""
    rng, photos = np.random.default_rng(0), load_sample_images().images
    crops = []
    for n in range(count):
        top, left = rng.integers([200, 400])
        crop = photos[n % 2][top : top + 224, left : left + 224] / 255
        crop = (crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        crops.append(crop.transpose(2, 0, 1)[None].astype(np.float32))
    return crops


def convolutions(name: str, path: Path, scratch: Path) -> None:
    key = onnx.load(path).graph.input[0].name
    batches = [{key: x} for x in photographs(24)]
    calibration, held_out = batches[:16], batches[16:]
    small = descant.quantize(descant.load(path), calibration)
    ours, prepared, theirs = (scratch / f"{each}.onnx" for each in ("ours", "prepared", "theirs"))
    descant.save(small, ours)
    quantization.quant_pre_process(path, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(prepared, theirs, Reader(calibration), **EXACT)

    sessions, run = [*map(session_for, (path, ours, theirs))], descant.compile(small, "cpu")
    expected, *others = (np.stack([x.run(None, batch)[0] for batch in held_out]) for x in sessions)
    own = np.stack([next(iter(run(batch).values())) for batch in held_out])
    own, ours, theirs = (signal_to_noise(expected, each) for each in (own, *others))
    detail = f"{ours:.1f} dB / {theirs:.1f} dB; {own:.1f} dB in Descant itself"
    report_at_least(f"{name} in onnxruntime, dB above its own quantizer", ours - theirs, 0, detail)
    floats, ours, theirs = best_times(
        30, *(partial(x.run, None, batches[0]) for x in sessions), calls=3
    )
    detail = f"{ours * 1e3:.2f} ms / {theirs * 1e3:.2f} ms; floats take {floats * 1e3:.2f}"
    report_at_least("  times as fast", theirs / ours, 1, detail)


def sentences(folder: Path, scratch: Path) -> None:
    """Half of the sentences calibrate, and the others judge."""
    tokens = json.loads((folder / "tokens.json").read_text())["sentences"]
    batches = [
        {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        for x in (np.array([each]) for each in tokens)
    ]
    path = real_models.minilm()
    run = descant.compile(descant.quantize(descant.load(path), batches[::2]), "cpu")
    quantization.quantize_dynamic(
        path, scratch / "dynamic.onnx", per_channel=True, reduce_range=True
    )
    floats, dynamic = session_for(path), session_for(scratch / "dynamic.onnx")

    def cosines(batch: Batch) -> list[float]:
        results = (
            floats.run(None, batch)[0],
            next(iter(run(batch).values())),
            dynamic.run(None, batch)[0],
        )
        expected, *others = (x / np.linalg.norm(x) for x in (each[0].mean(0) for each in results))
        return [expected @ each for each in others]

    ours, theirs = np.min([*map(cosines, batches[1::2])], 0)
    detail = f"{ours:.4f}, and {theirs:.4f} with onnxruntime's dynamic quantizer"
    report_at_least("MiniLM, the worst cosine to the float embedding", ours, 0.98, detail)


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
        convolutions("ResNet-18", real_models.resnet18(scratch), scratch)
        convolutions("MobileNetV2", Path(sys.argv[1], "mobilenet.onnx"), scratch)
        sentences(Path(sys.argv[1]), scratch)
