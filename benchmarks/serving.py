"""Models whose sizes change with each call, beside onnxruntime, on one thread.

The first argument is the folder that `torch_exports.py` wrote. Any others choose the cases.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from measure import best_times, memory, report, report_at_least, session_for

if __name__ == "__main__":
    # The processes whose memory is measured go without these.
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from huggingface_hub import hf_hub_download
    from support import real_models

os.environ["DESCANT_CACHE"] = ""
NEW_TOKENS = 64
FOLDER = Path(sys.argv[1])
TOKENS = json.loads((FOLDER / "tokens.json").read_text())


def compiled(path: Path, **options):
    """The executable, and the seconds that loading and compiling took."""
    import descant.api.onnx_models
    import descant.backends.cpu.backend

    start = time.perf_counter()
    run = descant.compile(descant.load(path, **options), "cpu")
    return run, time.perf_counter() - start


def peer(path: Path):
    session = session_for(path)
    names = [each.name for each in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def race(calls, *runs, rounds: int = 5) -> list[float]:
    """The time of each for all the calls, once they are seen to agree."""
    for inputs in calls:
        first, *others = ([*run(inputs).values()] for run in runs)
        for ours, theirs in (pair for each in others for pair in zip(first, each, strict=True)):
            np.testing.assert_allclose(ours, theirs, 1e-3, 1e-3)
    times = [best_times(rounds, *(partial(run, x) for run in runs), calls=2) for x in calls]
    return np.sum(times, 0).tolist()


def against(what: str, ours: float, theirs: float, target: float) -> None:
    report_at_least(what, theirs / ours, target, f"{ours * 1e3:.1f} ms / {theirs * 1e3:.1f} ms")


def sentences() -> None:
    calls = [
        {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        for x in (np.array([each]) for each in TOKENS["sentences"])
    ]
    run, seconds = compiled(real_models.minilm())
    run(calls[0])
    before = memory()
    for inputs in calls:
        run(inputs)
    grown, lengths = memory() - before, len({*map(len, TOKENS["sentences"])})
    times = race(calls, run, peer(real_models.minilm()), rounds=2)
    against(f"MiniLM, {len(calls)} sentences of {lengths} lengths", *times, 1.1)
    report("  loading and compiling, in seconds", seconds, 3, "with no cache")
    report("  growth of memory, in MB", grown, 30, "after the first sentence")


def generate(is_ours: bool) -> Iterator[int]:
    """Greedy tokens. Descant keeps the caches as states, and onnxruntime is handed them."""
    path = FOLDER / "generator.onnx"
    if is_ours:
        run, caches = compiled(path, state="past_key_values.*=present.*")[0], {}
    else:
        names = (f"past_key_values.{n}.{kind}" for n in range(30) for kind in ("key", "value"))
        run, caches = peer(path), dict.fromkeys(names, np.zeros((1, 3, 0, 64), np.float32))
    text, done = [*TOKENS["prompt"]], 0
    for _ in range(NEW_TOKENS):
        inputs = {
            "input_ids": np.array([text[done:]]),
            "attention_mask": np.ones((1, len(text)), np.int64),
            "position_ids": np.arange(done, len(text))[None],
        }
        results, done = run(inputs | caches), len(text)
        caches = {name: results[name.replace("past_key_values", "present")] for name in caches}
        text.append(int(results["logits"][0, -1].argmax()))
        yield text[-1]


def alone(is_ours: bool) -> tuple[float, float, float]:
    """In a new process: the seconds to the first token, and the growth and the peak of memory."""
    start = time.perf_counter()
    marks = [(time.perf_counter() - start, memory()) for _ in generate(is_ours)]
    return marks[0][0], marks[-1][1] - marks[0][1], memory("VmHWM")


def generator() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [*pool.map(alone, [True, False] * 2)]
    (first, grown, peak), theirs = np.min(runs[::2], 0), np.min(runs[1::2], 0)
    writers, times, texts = (generate(True), generate(False)), ([], []), ([], [])
    for _ in range(NEW_TOKENS):
        for writer, taken, text in zip(writers, times, texts, strict=True):
            start = time.perf_counter()
            text.append(next(writer))
            taken.append(time.perf_counter() - start)
    assert texts[0] == texts[1], "the texts differ"
    against(f"SmolLM2-135M, the median of {NEW_TOKENS} tokens", *map(median, times), 1.1)
    report("  seconds to the first token", first, 8, f"onnxruntime takes {theirs[0]:.1f}")
    detail = f"{peak:.0f} MB / {theirs[2]:.0f} MB; it grows by {grown:.0f} / {theirs[1]:.0f} MB"
    report("  peak memory / onnxruntime's", peak / theirs[2], 1, detail)


def images(count: int) -> list[dict[str, np.ndarray]]:
    return [{"x": real_models.images(seed=n)["image"]} for n in range(count)]


def specialised() -> None:
    for name, path, inputs in (
        ("MiniLM, 16 tokens", real_models.minilm(), real_models.tokens(1, 16)),
        ("MiniLM, 128 tokens", real_models.minilm(), real_models.tokens(1, 128)),
        ("MobileNetV2, any image", FOLDER / "mobilenet_open.onnx", images(1)[0]),
    ):
        fixed, _ = compiled(path, shapes={name: x.shape for name, x in inputs.items()})
        times = race([inputs], compiled(path)[0], fixed, rounds=15)
        against(f"{name}, open against specialised", *times, 0.9)


def nonzero() -> None:
    plain, searching = (compiled(FOLDER / f"mobilenet{x}.onnx")[0] for x in ("", "_nonzero"))
    times = [best_times(5, partial(searching, x), partial(plain, x), calls=2) for x in images(8)]
    longer, shorter = np.sum(times, 0)
    detail = f"{longer / 8 * 1e3:.2f} ms / {shorter / 8 * 1e3:.2f} ms"
    report("MobileNetV2, time with NonZero / without", longer / shorter, 1.05, detail)


def lstm() -> None:
    (run, seconds), theirs = compiled(FOLDER / "lstm.onnx"), peer(FOLDER / "lstm.onnx")
    for steps in 100, 1000:
        inputs = {"x": np.random.default_rng(0).standard_normal((steps, 1, 256), np.float32)}
        against(f"LSTM, {steps} steps", *race([inputs], run, theirs), 1)
    report("  loading and compiling, in seconds", seconds, 1.5, "once for both")


def piper() -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path, calls = Path(hf_hub_download("rhasspy/piper-voices", voice)), []
    for length in 23, 48, 71, 104:
        phonemes = np.random.default_rng(length).integers(14, 60, (1, length))
        phonemes[:, 1::2] = 0
        # Without noise both give the same sound. The noise is drawn all the same.
        scales = np.float32([0, 1, 0])
        calls.append({"input": phonemes, "input_lengths": np.array([length]), "scales": scales})
    run, seconds = compiled(path)
    times = race(calls, lambda x: {"output": run(x)["output"]}, peer(path), rounds=2)
    against(f"Piper, {len(calls)} utterances, after {seconds:.1f} s to compile", *times, 0.9)


if __name__ == "__main__":
    for case in sentences, generator, specialised, nonzero, lstm, piper:
        if case.__name__ in (sys.argv[2:] or [case.__name__]):
            case()
