"""The most that one core can do: its rates of multiply-adds, and of reading memory."""

import ctypes
from functools import cache, partial
from math import prod

import numpy as np
from measure import best_times

import descant
from descant.backends.cpu import jit

SUMS = 12
"""Enough independent sums to hide an instruction's latency."""
TURNS = 1_000_000


@cache
def multiply_adds_per_second(element: str = "float") -> float:
    """Of a bare x86 loop on registers. Without AVX-512, `"int8"` counts the 16-bit instruction."""
    target = jit.target_named(None)
    register = "zmm" if target.lanes == 16 else "ymm"
    if element == "float":
        instruction, terms = "vfmadd231ps", 1
    else:
        instruction, terms = ("vpdpbusd", 4) if target.name == "avx512" else ("vpmaddwd", 2)
    clear = [f"vpxor %ymm{n}, %ymm{n}, %ymm{n}" for n in range(16)]
    work = [f"{instruction} %{register}14, %{register}15, %{register}{n}" for n in range(SUMS)]
    if instruction == "vpmaddwd":
        # It does not accumulate, so each takes an addition too.
        work = [
            f"vpmaddwd %ymm14, %ymm15, %ymm13; vpaddd %ymm13, %ymm{n}, %ymm{n}" for n in range(SUMS)
        ]
    lines = [*clear, f"mov $${TURNS}, %eax", "1:", *work, "dec %eax", "jnz 1b", "vzeroupper"]
    text = "; ".join(lines)
    body = f'call void asm sideeffect "{text}", "~{{eax}},~{{flags}}"()'
    code = jit.Code(f"define void @spin() {{\n{body}\nret void\n}}", target)
    # The turns span some seconds, since a neighbour on the machine can slow a core for that long.
    (seconds,) = best_times(30, ctypes.CFUNCTYPE(None)(code.address("spin")), calls=10, pause=0.1)
    return TURNS * SUMS * target.lanes * terms / seconds


def least_seconds(model: descant.Model, element: str = "float") -> float:
    """For its matrix multiplications and convolutions alone, term by term, at that rate."""
    ops = [op for op in model.module.walk() if getattr(op, "IS_CONTRACTION", False)]
    return sum(op.terms() * prod(op.shape) for op in ops) / multiply_adds_per_second(element)


if __name__ == "__main__":
    for element in "float", "int8":
        print(f"{element}: {multiply_adds_per_second(element) / 1e9:.0f} billion multiply-adds/s")
    (seconds,) = best_times(10, partial(np.max, words := np.ones(1 << 26, np.int64)))
    print(f"reading memory: {words.nbytes / seconds / 1e9:.0f} GB/s")
