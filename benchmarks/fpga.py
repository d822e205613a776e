"""The generated accelerator: its cycles on the Verilog, its accuracy, and the time to compile.

python benchmarks/fpga.py [cycles|accuracy|digits|compile]...    It needs Verilator.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measure import best_times, report
from sklearn import datasets

import descant
from descant.backends.fpga.design_files import read_design

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import digits, learning

# One machine holds all of these models, so Verilator builds it once.
MACHINE = "fpga{lanes=64 weight_rows=3072 scratch_rows=2048}"
CLASSIFY = "softmax_cross_entropy"
RANDOM = np.random.default_rng(0)
IMAGES, LABELS = RANDOM.random((100, 784), "f"), RANDOM.integers(10, size=100)
DIGITS = {"x": digits.data()[0], "target": digits.data()[2]}


def compiled(folder: Path, proto: onnx.ModelProto, data: dict, *options: str) -> Path:
    onnx.save(proto, folder / "m.onnx")
    np.savez(folder / "data.npz", **data)
    command = [Path(sys.executable).with_name("descant"), "compile", "m.onnx", "-o", "design"]
    command += ["--backend", MACHINE, "--inputs", "data.npz", *options]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder / "design"


def on_verilog(design: Path, data: dict, epochs: int = 1) -> int:
    """The cycles. The results and the cycles must be the fast simulator's."""
    fast, slow = (descant.simulate(design, data, epochs, rtl=rtl) for rtl in (False, True))
    np.testing.assert_equal((slow.cycles, dict(slow.results)), (fast.cycles, dict(fast.results)))
    return slow.cycles


def cycles(folder: Path) -> None:
    def training(loss: str) -> tuple[str, ...]:
        return "--train", loss, "--learning-rate", "0.002"

    large, centred = learning.network(784, 128, 10), {"x": IMAGES - 0.5, "target": LABELS / 10}
    cases = {
        "Linear regression 784": (learning.linear_model(784), centred, training("regression"), 100),
        "MLP 784-128-10, inference": (large, {"x": IMAGES}, (), 2000),
        "MLP 784-128-10": (large, {"x": IMAGES, "target": LABELS}, training(CLASSIFY), 4000),
        "MLP 64-32-10": (learning.network(64, 32, 10), DIGITS, training(CLASSIFY), 500),
        "LeNet-5, inference": (learning.lenet(), {"x": IMAGES}, (), None),
    }
    for name, (proto, data, options, target) in cases.items():
        design = compiled(folder, proto, {n: x[:100] for n, x in data.items()}, *options)
        short, long = (on_verilog(design, {n: x[:k] for n, x in data.items()}) for k in (1, 3))
        each, detail = (
            (long - short) / 2,
            f"the multipliers are {read_design(design).busy:.0%} busy",
        )
        if target is None:
            print(f"{name}, cycles for each sample: {each:.0f}; {detail}")
        else:
            report(f"{name}, cycles for each sample", each, target, detail)


def accuracy(folder: Path) -> None:
    def compare(name: str, floats: float, ours: float) -> None:
        report(f"{name}, points lost", 100 * (floats - ours), 1, f"{ours:.2%} against {floats:.2%}")

    for load in (datasets.load_digits, datasets.load_wine, datasets.load_breast_cancer):
        compare(f"Training on {load.__name__.removeprefix('load_')}", *learning.accuracies(load))
    design, unseen = (
        compiled(folder, digits.cnn(), {"x": DIGITS["x"][:200]}),
        {"x": digits.data()[1]},
    )
    pair = (
        descant.compile(descant.load(digits.cnn()))(unseen),
        descant.simulate(design, unseen).results,
    )
    compare("A CNN's inference on digits", *(digits.accuracy(each["y"]) / 100 for each in pair))


def train_digits(folder: Path, epochs: int = 3) -> None:
    options = "--train", CLASSIFY, "--learning-rate", "0.02", "--epochs", str(epochs)
    total = on_verilog(
        compiled(folder, learning.network(64, 32, 10), DIGITS, *options), DIGITS, epochs
    )
    print(
        f"{epochs} epochs of digits on the Verilog: {total:,} cycles, and the simulator's weights"
    )


def compile_time(folder: Path) -> None:
    model, data = learning.network(784, 128, 10), {"x": IMAGES}
    ours, imports = best_times(
        3,
        lambda: compiled(folder, model, data),
        lambda: subprocess.run([sys.executable, "-c", "import numpy, onnx, xdsl.ir"], check=True),
    )
    report("Compiling 784-128-10, seconds", ours, 3, f"{ours / imports:.1f} times the bare imports")


if __name__ == "__main__":
    parts = {
        "cycles": cycles,
        "accuracy": accuracy,
        "digits": train_digits,
        "compile": compile_time,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
