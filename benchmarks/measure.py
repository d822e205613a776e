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


def best_times(rounds: int, *contenders: Callable[[], object]) -> list[float]:
    """Each contender's shortest wall time. They take turns, so that a busy spell hits all."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, taken in zip(contenders, times, strict=True):
            gc.collect()
            start = time.perf_counter()
            contender()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def report(what: str, figure: float, target: float, detail: str) -> None:
    verdict = "met" if figure <= target else "MISSED"
    print(f"{what}: {figure:.2f} (target {target:g}, {verdict}); {detail}")
