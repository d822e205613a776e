"""SmolLM2-135M with 4-bit weights in blocks of 32, beside onnxruntime's, on one thread.

The first argument is the folder that `torch_exports.py` wrote. Any others choose the parts.
"""

import json
import logging
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from measure import best_times, memory, report, report_at_least, session_for

os.environ["DESCANT_CACHE"] = ""
FOLDER = Path(sys.argv[1])
TOKENS = json.loads((FOLDER / "tokens.json").read_text())
FLOATS, OURS, THEIRS = (FOLDER / f"generator{x}" for x in (".onnx", ".int4.mlir", ".int4.onnx"))
NEW_TOKENS, WINDOW = 64, 256
CACHES = [f"{n}.{kind}" for n in range(30) for kind in ("key", "value")]


def quantize() -> None:
    from onnxruntime.quantization import matmul_nbits_quantizer as peer

    import descant

    start = time.perf_counter()
    descant.save(descant.quantize(descant.load(FLOATS), weights="int4", activations="int8"), OURS)
    print(f"Quantizing takes {time.perf_counter() - start:.0f} s", flush=True)
    logging.disable(logging.INFO)
    quantizer = peer.MatMulNBitsQuantizer(str(FLOATS), block_size=32, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(THEIRS), use_external_data_format=True)


def reader(path: Path) -> Callable[[list[int], int], np.ndarray]:
    """From new tokens and how many came before, to the scores of the next."""

    def inputs(tokens: list[int], done: int) -> dict[str, np.ndarray]:
        return {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, done + len(tokens)), np.int64),
            "position_ids": np.arange(done, done + len(tokens))[None],
        }

    if path == THEIRS:
        session, caches = session_for(path), []
        names, pasts = (
            ["logits", *(f"present.{x}" for x in CACHES)],
            [f"past_key_values.{x}" for x in CACHES],
        )

        def by_onnxruntime(tokens: list[int], done: int) -> np.ndarray:
            old = caches if done else [np.zeros((1, 3, 0, 64), np.float32)] * len(CACHES)
            logits, *caches[:] = session.run(
                names, inputs(tokens, done) | dict(zip(pasts, old, strict=True))
            )
            return logits[0, -1]

        return by_onnxruntime
    import descant

    run = descant.compile(descant.load(path, state="past_key_values.*=present.*"), "cpu")

    def by_descant(tokens: list[int], done: int) -> np.ndarray:
        if not done:
            run.state.clear()
        return run(inputs(tokens, done))["logits"][0, -1]

    return by_descant


def perplexity() -> None:
    def of(path: Path) -> float:
        read, text, losses = reader(path), TOKENS["text"], []
        for n in range(len(text) - 1):
            scores = read([text[n]], n % WINDOW).astype(float)
            losses.append(np.logaddexp.reduce(scores) - scores[text[n + 1]])
        return float(np.exp(np.mean(losses)))

    ours, theirs = of(OURS), of(THEIRS)
    detail = f"{ours:.2f} / {theirs:.2f} on {len(TOKENS['text']):,} tokens, in windows of {WINDOW}"
    report("Perplexity / onnxruntime's", ours / theirs, 1, detail)


def token_time(read: Callable[[list[int], int], np.ndarray]) -> float:
    """The median, in a text that is the same for both."""
    prompt, times = TOKENS["prompt"], []
    read(prompt, 0)
    for n, token in enumerate(TOKENS["text"][:NEW_TOKENS], len(prompt)):
        start = time.perf_counter()
        read([token], n)
        times.append(time.perf_counter() - start)
    return median(times)


def speed() -> None:
    readers = reader(OURS), reader(THEIRS)
    ours, theirs = np.min([[*map(token_time, readers)] for _ in range(8)], 0)
    size = OURS.with_suffix(".safetensors").stat().st_size
    (bare,) = best_times(20, np.ones(size // 8, np.int64).max)
    detail = (
        f"{ours * 1e3:.2f} ms / {theirs * 1e3:.2f} ms; the weights stream at "
        f"{size / ours / 1e9:.1f} GB/s, {bare / ours:.0%} of a bare read of as many bytes"
    )
    report_at_least("Tokens, times as fast as onnxruntime", theirs / ours, 1.5, detail)


def alone(path: Path) -> tuple[float, float]:
    read = reader(path)
    token_time(read)
    return memory(), memory("VmHWM")


def resident() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (ours, our_peak), (theirs, their_peak) = pool.map(alone, [OURS, THEIRS])
    detail = f"{ours:.0f} MB / {theirs:.0f} MB; the peaks are {our_peak:.0f} and {their_peak:.0f}"
    report("Resident memory / onnxruntime's", ours / theirs, 1, detail)


if __name__ == "__main__":
    for part in quantize, perplexity, speed, resident:
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part()
