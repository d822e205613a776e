"""Cycles of our schedules in the simulator, beside those of VeriGOOD's compiler on the Verilog."""

import time
import warnings
from statistics import geometric_mean

import numpy as np
from measure import corpus, report, report_at_least

import descant
from descant import models
from descant.api.scheduling import schedule
from descant.backends.tabla.hardware.config import Config

# Each has VeriGOOD's cycles, and our target if that is not a third of them. VeriGOOD's own file is
# scheduled wherever the corpus has it, and our model of the same name and sizes otherwise.
CASES = [
    ("linear 55", "linear_55.json", 553, 140),
    ("linear 784", models.linear(784), 5990, 300),
    ("logistic 54", "logistic_54.json", 574, None),
    ("logistic 200", models.logistic(200), 1557, None),
    ("svm 54", "svm_54.json", 623, None),
    ("svm 200", models.svm(200), 1677, None),
    ("svm_wifi 10 x 5", "svm_wifi_10_5.json", 742, None),
    ("svm_wifi 30 x 20", "svm_wifi_30_20.json", 3556, 306),
    ("backprop 16 x 32 x 3", models.backprop(16, 32, 3), 3681, None),
    ("reco 138 x 130 x 10", models.reco(138, 130, 10), 14122, None),
]
VERIGOOD_SECONDS = 31


def timed(source: object, pes: int = 64) -> tuple[int, int, int, float]:
    """Cycles, lower bound, nodes and seconds. The time includes simulating all eight phases."""
    start, random = time.perf_counter(), np.random.default_rng(0)
    model = descant.load(corpus() / "dfg-verigood" / source if isinstance(source, str) else source)
    inputs = {p.name: random.integers(-3, 3, p.shape) for p in model.inputs if p.default is None}
    done = schedule(model, inputs, Config(pes))
    return (
        done.run.cycles,
        done.lower_bound,
        len(done.program.dfg.nodes),
        time.perf_counter() - start,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", descant.DescantWarning)
    gains = []
    for name, source, theirs, target in CASES:
        cycles, bound, nodes, seconds = timed(source)
        gains.append(theirs / cycles)
        smaller = " and ".join(str(timed(source, pes)[0]) for pes in (16, 32))
        detail = f"{gains[-1]:.1f} times fewer; lower bound {bound}; {smaller} on 16 and 32 PEs"
        report(name, cycles, target or theirs // 3, f"{detail}; {seconds:.1f} s")
    report_at_least("geometric mean of the gains", geometric_mean(gains), 13, "over the ten")
    report("seconds for the last", seconds, VERIGOOD_SECONDS / 10, f"{nodes:,} nodes")
    *_, more, longer = timed(models.reco(1380, 1300, 10))
    print(
        f"time for a node at {more:,} nodes / at {nodes:,}: {longer / more / (seconds / nodes):.2f}"
    )
