"""Bundles as users make them, and run here or on an emulated processor."""

import platform
import shutil
import subprocess

import numpy as np
import pytest

import descant
from descant import bundle


def needs(*programs):
    missing = [each for each in programs if shutil.which(each) is None]
    return pytest.mark.skipif(bool(missing), reason=f"it needs {' and '.join(missing)}")


ARM_CC = "cc" if platform.machine() == "aarch64" else "aarch64-linux-gnu-gcc"
needs_cc, needs_arm = needs("cc"), needs(ARM_CC, "qemu-aarch64")

_MAIN = """
#include <stdio.h>
#include "m.h"
{arrays}
int main(void) {{
  m_model *model; m_session *session; const char *message;
  m_tensor inputs[] = {{ {inputs} }}, outputs[M_OUTPUTS];
  int status = m_load("m.weights", &model, &message);
  if (!status) status = m_start(model, 2, &session, &message);
  if (!status) status = m_run(session, inputs, outputs, &message);
  if (status) return fputs(message, stderr), status;
  {writes}
  m_stop(session); m_unload(model);
}}
"""


def bundled(model, folder, threads=1, **options):
    descant.save(model, folder / "m.so", backend="cpu", **options)
    return bundle.load(folder / "m.so", threads)


def emulated(model, inputs, expected, folder, target="aarch64", processor="max"):
    """The results of a C program under QEMU, with the types and shapes of `expected`."""
    descant.save(model, folder / "m.o", backend="cpu", target=target)
    arrays = [np.asarray(inputs[port.name], port.dtype) for port in model.inputs]
    text = _MAIN.format(
        arrays="\n".join(
            f"_Alignas(8) uint8_t x{n}[] = {{ {','.join(map(str, x.tobytes() + bytes(1)))} }};"
            for n, x in enumerate(arrays)
        ),
        inputs=",".join(
            f"{{x{n}, {{ {','.join(map(str, x.shape or [0]))} }} }}" for n, x in enumerate(arrays)
        ),
        writes="".join(
            f"fwrite(outputs[{n}].data, 1, {y.nbytes}, stdout);"
            for n, y in enumerate(expected.values())
        ),
    )
    (folder / "main.c").write_text(text)
    cc, qemu = (ARM_CC, "qemu-aarch64") if target == "aarch64" else ("cc", "qemu-x86_64")
    subprocess.run([cc, *"-static main.c m.o -lm -lpthread".split()], cwd=folder, check=True)
    done = subprocess.run([qemu, "-cpu", processor, "a.out"], cwd=folder, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.decode()}")
    results, rest = {}, done.stdout
    for name, y in expected.items():
        results[name] = np.frombuffer(rest[: y.nbytes], y.dtype).reshape(y.shape)
        rest = rest[y.nbytes :]
    return results
