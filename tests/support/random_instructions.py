"""Seeded programs for the generated machine that use every stage, memory and kind of loop."""

import random

from descant.backends.fpga.instructions import Access, Instruction
from descant.dialects.simd.formula import COMBINERS, FUNCTIONS, JOINS, Formula
from descant.dialects.simd.machine import SHIFTS, Machine, Memory


def small_machine(lanes, input_words=0):
    return Machine(lanes, input_words, 40, 48, 16, 64, 16)


def _formula(rng, crosses):
    function = rng.choice([*FUNCTIONS, *["copy"] * 8])
    combiner = rng.choice([*COMBINERS, "sum"])
    joins = [None, *JOINS[combiner != "sum" : 1 if crosses else 3]]
    low, high = sorted(rng.randint(-3000, 3000) for _ in range(2))
    return Formula(
        function,
        function != "select" and rng.random() < 0.5,
        combiner,
        rng.choice(joins) if function == "copy" else None,
        rng.choice([0, rng.randint(-(10**5), 10**5)]),
        rng.choice([0, 0, 3, rng.choice(SHIFTS)]),
        *rng.choice([(), (), (low, high)]),
    )


def _access(rng, machine, memory, extents, lane_loop, moving, rows):
    """Inside these rows. It moves along the first so many loops, and never to one place twice."""
    is_spread = lane_loop is not None and lane_loop < moving
    strides, size = [0] * len(extents), 1
    if is_spread:
        strides[lane_loop], size = 1, machine.rows(extents[lane_loop]) * machine.lanes
    for n in rng.sample(range(moving), moving):
        if n != lane_loop:
            strides[n], size = size * rng.choice([1, 1, -1]), size * extents[n]
    span, grain = Access(memory, 0, (*strides,)).span(extents), machine.lanes if is_spread else 1
    first, room = rows.start * machine.lanes, len(rows) * machine.lanes - size
    return Access(memory, first + rng.randrange(0, room + 1, grain) - span.start, (*strides,))


def random_program(seed, machine, length=10):
    """Each instruction reads one half of the memories and writes the other."""
    rng, program, sent = random.Random(seed), [], 0
    for _ in range(length):
        extents = [rng.randint(1, 2) for _ in range(rng.randrange(4))]
        kept, lane_loop = rng.randint(0, len(extents)), rng.choice([None, *range(len(extents))])
        if lane_loop is not None:
            extents[lane_loop] = rng.randint(1, 3 * machine.lanes)
        crosses = lane_loop is not None and lane_loop >= kept
        formula, halves = _formula(rng, crosses), rng.sample([range(16), range(16, 32)], 2)
        memories = [Memory.WEIGHTS, Memory.INPUT, Memory.LITERAL, *[Memory.SCRATCH] * 3]
        operands = {}
        for name, memory in zip(formula.operands, rng.sample(memories, 3), strict=False):
            moving = rng.randint(0, kept if name == "b" and formula.join else len(extents))
            rows = range(16) if memory is Memory.INPUT else halves[0]
            operands[name] = (
                Access(memory, rng.randint(-(2**19), 2**19 - 1), (0,) * len(extents))
                if memory is Memory.LITERAL
                else _access(rng, machine, memory, extents, lane_loop, moving, rows)
            )
        memory = rng.choice([Memory.SCRATCH, Memory.WEIGHTS])
        result = _access(rng, machine, memory, extents, lane_loop, kept, halves[1])
        if kept == 1 and lane_loop != 0 and rng.random() < 0.7:
            result = Access(Memory.OUTPUT, sent, (1,) + (0,) * (len(extents) - 1))
            sent += extents[0]
        program.append(Instruction(formula, (*extents,), kept, lane_loop, operands, result))
        program[-1].check(machine)
    return program
