"""The instruction sets that code is generated for, and the tiles that suit each."""

from dataclasses import dataclass
from typing import Literal

TargetName = Literal["avx512", "avxvnni", "avx2", "aarch64", "portable"]

_MOST_ROWS = 8
"""Each row of a tile may need an address register."""


@dataclass(frozen=True)
class Target:
    name: TargetName
    processor: str
    """LLVM's name for it."""
    features: tuple[str, ...]
    lanes: int
    """32-bit numbers in a vector register."""
    registers: int
    dot_sizes: tuple[int, ...]
    """How many narrow integers it multiplies and adds in each lane: 4 bytes, or 2 words."""
    architecture: str | None = "x86_64"
    """None for the host's own."""

    @property
    def has_fused_multiply_add(self) -> bool:
        return self.architecture is not None

    @property
    def least_lanes(self) -> int:
        """Some processors multiply half a 512-bit vector in half the time."""
        return min(self.lanes, 8)

    def tile(self, rows: int, columns: int, spare: int) -> tuple[int, int]:
        """The rows and columns of the best register tile that leaves `spare` registers free."""

        def cycles(height: int, vectors: int) -> float:
            # Two multiplications and two loads start in a cycle, and one takes four to finish.
            step = max(height * vectors / 2, (height + vectors) / 2, 4)
            return step + 0.1 * height + 0.2 * vectors + 0.1 if height and vectors else 0

        def cost(shape: tuple[int, int]) -> float:
            (tall, low), (wide, thin) = divmod(rows, shape[0]), divmod(needed, shape[1])
            heights, widths = ((tall, shape[0]), (1, low)), ((wide, shape[1]), (1, thin))
            return sum(m * n * cycles(h, w) for m, h in heights for n, w in widths)

        needed = -(-columns // self.lanes)
        shapes = [
            (height, vectors)
            for height in range(1, min(rows, _MOST_ROWS) + 1)
            for vectors in range(1, min(needed, 8) + 1)
            if height * vectors + min(height, vectors) + 1 + spare <= self.registers
            and (height == 1 or height * vectors + vectors + 1 + spare <= self.registers)
        ]
        height, vectors = min(shapes, key=cost)
        return height, vectors * self.lanes


_AVX2 = ("avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe")
_AVX512 = (*_AVX2, *(f"avx512{part}" for part in ("f", "bw", "cd", "dq", "vl", "vnni")))

TARGETS: dict[str, Target] = {
    target.name: target
    for target in (
        Target("avx512", "x86-64-v4", _AVX512, 16, 32, (4, 2)),
        Target("avxvnni", "x86-64-v3", (*_AVX2, "avxvnni"), 8, 16, (4, 2)),
        Target("avx2", "x86-64-v3", _AVX2, 8, 16, (2,)),
        Target("aarch64", "generic", ("neon", "dotprod"), 4, 32, (4,), "aarch64"),
        Target("portable", "", (), 4, 15, (), None),
    )
}
"""The best comes first."""
