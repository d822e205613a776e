"""Training in TABLA's arithmetic against the same steps in floats, and the simulator's speed.

python benchmarks/tabla_training.py [TASK...]
"""

import sys
from pathlib import Path

from measure import best_times, report, report_at_least

import descant

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import learning

ERRORS = ("regression", "recommender")
ACCURACIES = ("logistic", "svm", "mlp")


def compare(name: str) -> None:
    task = getattr(learning, name)()
    step = descant.quantize(task.step, task.data, precision="fixed", epochs=task.epochs)
    program = descant.schedule(step)
    done = descant.simulate(program, task.data, task.epochs)
    ours, floats = task.score(done.results), task.score(task.in_floats())
    rescales = sum(len(each.rescaled_to) for each in step.report.tensors)
    detail = (
        f"{ours:.4g} against {floats:.4g}; {rescales} rescales, {len(done.overflows)} overflows, "
        f"{len(program.program.dfg.nodes):,} nodes, {done.cycles_per_sample:,} cycles a sample"
    )
    if name in ERRORS:
        report(f"{name}, error / that of floats", ours / floats, 1.05, detail)
    else:
        report(f"{name}, points of accuracy lost", 100 * (floats - ours), 1, detail)
    if name == "logistic":
        time_an_epoch(step, program, task.data)


def time_an_epoch(step: descant.Model, program: object, data: dict) -> None:
    first, count = {name: x[:1] for name, x in data.items()}, len(data["x"])
    epoch, one = best_times(
        3, lambda: descant.simulate(program, data), lambda: descant.schedule(step, first)
    )
    detail = f"{epoch:.3f} s for {count} samples, against {one:.2f} s to schedule one"
    report_at_least(
        "An epoch, times as fast as scheduling each sample", count * one / epoch, 100, detail
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or (*ERRORS, *ACCURACIES):
        compare(name)
