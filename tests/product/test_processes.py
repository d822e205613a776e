"""Forks, pickles and copies, and arguments of the wrong type."""

import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from onnx import numpy_helper
from support.levels import assert_same
from support.oracles import parse_onnx

import descant

INPUTS = {"x": np.ones((1, 9), "f")}


def layers(batch=1, count=1):
    body = "".join(f"t{n + 1} = MatMul({f't{n}' if n else 'x'}, w) " for n in range(count))
    proto = parse_onnx(f"(float[{batch}, 9] x) => (y) {{ {body} y = Tanh(t{count}) }}")
    proto.graph.initializer.append(numpy_helper.from_array(np.eye(9, dtype="f") / 2, "w"))
    return descant.load(proto)


MODELS = {
    "long": lambda: layers(count=400),
    "open": lambda: layers("n"),
    "quantized": lambda: descant.quantize(layers("n"), INPUTS),
    "lowered": lambda: layers().lower("dataflow"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_pickles_and_copies(name, tmp_path):
    model = MODELS[name]()
    for again in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model):
        assert str(again.report) == str(model.report)
        descant.save(again, tmp_path / "m.mlir")
        for each in again, descant.load(tmp_path / "m.mlir"):
            assert_same(descant.compile(each)(INPUTS), descant.compile(model)(INPUTS), tolerance=0)


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_an_executable_pickles_with_its_state(backend):
    run = descant.compile(descant.differentiate(layers(), "regression", descant.SGD(0.1)), backend)
    run(inputs := INPUTS | {"target": np.zeros((1, 9))})
    copies = pickle.loads(pickle.dumps(run)), copy.deepcopy(run), copy.copy(run)
    expected = run(inputs)
    for again in copies:
        assert_same(again(inputs), expected, tolerance=0)


FORKING = """
import os, signal, sys, threading, time, descant
from descant.builder import Graph

def model(width):
    g = Graph()
    g.output("y", g.input("x", (3, width)).softmax())
    return g.build()

def compiling():
    for width in range(5, 10**6):
        descant.compile(model(width), "cpu")

def freeing():
    # As a finalizer does, whenever the collector finds old code.
    from llvmlite.binding import ffi
    while True:
        with ffi.lib._lock:
            time.sleep(0.05)
        time.sleep(0.01)

descant.compile(model(4), "cpu")
threading.Thread(target=globals()[sys.argv[1]], daemon=True).start()
for _ in range(12):
    time.sleep(0.02)
    if not (child := os.fork()):
        signal.alarm(30)
        descant.compile(model(4), "cpu")({"x": [[0] * 4] * 3})
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        os._exit(1)
os._exit(0)
"""


@pytest.mark.parametrize("work", ["compiling", "freeing"])
def test_a_fork_during_a_compilation_can_compile(monkeypatch, work):
    monkeypatch.setenv("DESCANT_CACHE", "")
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKING, work], check=True)


CALLS = {
    "compile": {},
    "debug": {"inputs": INPUTS, "backend": "interpreter"},
    "differentiate": {"loss": "regression"},
    "grad": {},
    "gradcheck": {"inputs": INPUTS},
    "load": {"source": "m.mlir"},
    "profile": {"batches": INPUTS},
    "quantize": {"batches": INPUTS},
    "save": {"path": "m.json"},
    "schedule": {"config": {"num_pes": 8}},
    "simulate": {"program": "absent", "inputs": INPUTS},
    "to_fp16": {},
    "train": {"data": INPUTS | {"target": INPUTS["x"]}, "loss": "regression"},
    "with_weights": {"weights": {}},
}


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_of_the_wrong_type(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    descant.save(model := layers(), "m.mlir")
    function, crashes = getattr(descant, name), []
    parameters = inspect.signature(function).parameters
    usual = CALLS[name] | ({"model": model} if "model" in parameters else {})
    assert usual.keys() <= parameters.keys()
    for parameter in parameters:
        for wrong in object(), "2", 1.5, [None], None:
            try:
                function(**usual | {parameter: wrong})
            except descant.DescantError:
                pass
            except Exception as error:
                crashes.append(f"{parameter}={wrong!r:.8}: {error!r:.60}")
    assert not crashes, "; ".join(crashes)
