"""The hardware, in Amaranth's simulator, against the fast simulator."""

import numpy as np
import pytest
from support.amaranth_device import run_in_amaranth
from support.random_instructions import random_program, small_machine

from descant.backends.fpga.simulator import Simulator
from descant.dialects.simd.machine import Memory


@pytest.mark.parametrize(("seed", "lanes", "input_words"), [(0, 2, 1), (1, 2, 2), (2, 4, 2)])
@pytest.mark.slow
def test_random_instructions(seed, lanes, input_words):
    machine, rng = small_machine(lanes, input_words), np.random.default_rng(seed)
    program = random_program(seed, machine, 16)
    images = {x: rng.integers(-999, 999, 32 * lanes) for x in (Memory.SCRATCH, Memory.WEIGHTS)}
    samples = rng.integers(-999, 999, (3, 16 * lanes))
    simulator = Simulator(program, machine)
    for memory, image in images.items():
        simulator.write(memory, np.arange(len(image)), image)
    expected = simulator.stream(samples, 1)

    outputs, memories, cycles = run_in_amaranth(program, machine, images, samples)
    assert outputs == [row for row in expected.tolist() if row] and cycles == simulator.cycles
    for memory, words in memories.items():
        assert words == simulator.read(memory, np.arange(len(words))).tolist()
