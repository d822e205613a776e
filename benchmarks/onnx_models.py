"""MiniLM in Descant's importer and interpreter, beside onnxruntime, on one thread."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from measure import best_times, report
from threadpoolctl import threadpool_limits

import descant

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import real_models


def main() -> None:
    path, inputs = real_models.minilm(), real_models.tokens()
    shapes = {name: array.shape for name, array in inputs.items()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    ours, theirs = best_times(
        7, lambda: descant.load(path, shapes), lambda: onnxruntime.InferenceSession(path, options)
    )
    report(
        "MiniLM, import / onnxruntime's load", ours / theirs, 5, f"{ours:.2f} s / {theirs:.2f} s"
    )

    run, session = (
        descant.compile(descant.load(path, shapes)),
        onnxruntime.InferenceSession(path, options),
    )
    np.testing.assert_allclose(*run(inputs).values(), *session.run(None, inputs), 0, 1e-4)
    with threadpool_limits(1):
        ours, theirs = best_times(30, lambda: run(inputs), lambda: session.run(None, inputs))
    detail = f"{ours * 1e3:.1f} ms / {theirs * 1e3:.1f} ms"
    report("MiniLM, 128 tokens, interpreter / onnxruntime", ours / theirs, 4, detail)


if __name__ == "__main__":
    main()
