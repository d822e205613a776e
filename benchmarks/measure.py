"""Timing contenders against each other in one run."""

import gc
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path


def corpus() -> Path:
    if not (folder := os.environ.get("DESCANT_CORPUS")):
        sys.exit("Set DESCANT_CORPUS to the folder of benchmark files; see CONTRIBUTING.md.")
    return Path(folder)


def session_for(model: Path, threads: int = 1):
    # Imported late, so that a process that measures Descant's memory goes without it.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options)


def memory(key: str = "VmRSS") -> float:
    """Of this process, in MB."""
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1024


def best_times(
    rounds: int, *contenders: Callable[[], object], calls: int = 1, pause: float = 0
) -> list[float]:
    """Each contender's shortest wall time. They take turns, so that a busy spell hits all.

    A turn is some `calls` in a row. A `pause` before it lets the other's threads stop spinning.
    """
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, taken in zip(contenders, times, strict=True):
            gc.collect()
            time.sleep(pause)
            for _ in range(calls):
                start = time.perf_counter()
                contender()
                taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def report(what: str, figure: float, target: float, detail: str) -> None:
    verdict = "met" if figure <= target else "MISSED"
    print(f"{what}: {figure:.2f} (target {target:g}, {verdict}); {detail}")


def report_at_least(what: str, figure: float, target: float | None, detail: str) -> None:
    verdict = (
        "" if target is None else f" (target {target:g}, {'met' if figure >= target else 'MISSED'})"
    )
    print(f"{what}: {figure:.2f}{verdict}; {detail}", flush=True)
