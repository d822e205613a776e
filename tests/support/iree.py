"""IREE, as the oracle for upstream MLIR."""

import re
import subprocess

import iree.compiler
import iree.runtime
import numpy as np
from iree.compiler.tools.binaries import find_tool

_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--mlir-disable-threading",
]


def compiled(text, *flags):
    """The functions of a module by name, each from arrays to a list of arrays."""
    binary = iree.compiler.compile_str(text, extra_args=[*_FLAGS, *flags])
    module = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")

    def call(name, *arrays):
        results = module[name](*arrays)
        return [np.array(x.to_host()) for x in (results if type(results) is tuple else [results])]

    return call


def compiled_together(texts, *flags):
    """One compilation for the `main` of several modules, since each takes a while to start."""
    bodies = (text[text.index("{") + 1 : text.rindex("}")] for text in texts)
    renamed = (re.sub(r"func @(\w+)", rf"func @\g<1>{n}", x) for n, x in enumerate(bodies))
    call = compiled("\n".join(renamed), *flags)
    return [lambda *arrays, n=n: call(f"main{n}", *arrays) for n in range(len(texts))]


def tool(name, text, *flags):
    """What `iree-opt` or `iree-compile` prints for the text."""
    done = subprocess.run(
        [find_tool(name), "-", *flags], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[:2000]
    return done.stdout
