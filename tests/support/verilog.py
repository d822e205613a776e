"""Runs a design on its Verilog, without a folder from the compiler."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from support.random_instructions import random_program

from descant.backends.fpga.design import Design
from descant.backends.fpga.host import Host
from descant.backends.fpga.verilated import verilated
from descant.backends.fpga.verilog import verilog_of
from descant.dialects.simd.machine import Memory


def needs(tool):
    return pytest.mark.skipif(shutil.which(tool) is None, reason=f"{tool} is not installed")


def write_verilog(machine, folder):
    (folder / "rtl").mkdir(parents=True)
    for name, text in verilog_of(machine).items():
        (folder / "rtl" / f"{name}.v").write_text(text)
    return sorted((folder / "rtl").iterdir())


@contextmanager
def host_on_verilog(design):
    """Like `Host(design)`, under Verilator. Designs share a build only if DESCANT_CACHE is set."""
    with TemporaryDirectory() as folder:
        write_verilog(design.machine, Path(folder))
        with verilated(design, folder) as device:
            yield Host(design, device)


def random_design(seed, machine, length, count):
    """With so many samples for it. The images cover all that the program reaches."""
    rng, lanes = np.random.default_rng(seed), machine.lanes
    images = {x: rng.integers(-999, 999, 32 * lanes) for x in (Memory.SCRATCH, Memory.WEIGHTS)}
    design = _Unplaced(machine, random_program(seed, machine, length), (), (), images, ())
    return design, rng.integers(-999, 999, (count, 16 * lanes))


class _Unplaced(Design):
    @property
    def transfers(self):
        return 16 * self.machine.lanes // self.machine.input_words
