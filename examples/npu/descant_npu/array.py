"""A model of a weight-stationary systolic array, which holds one tile of the weights at a time."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SystolicArray:
    rows: int
    columns: int

    def tiles(self, depth: int, width: int) -> list[tuple[slice, slice]]:
        return [
            (slice(row, row + self.rows), slice(column, column + self.columns))
            for column in range(0, width, self.columns)
            for row in range(0, depth, self.rows)
        ]

    def cycles(self, vectors: int, depth: int, width: int) -> int:
        """A tile is loaded a row at a time. Then a vector enters in each cycle, and crosses it."""
        crossing = self.rows + self.columns - 1
        return len(self.tiles(depth, width)) * (self.rows + vectors - 1 + crossing)

    def multiply(self, input: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
        sums = np.broadcast_to(bias, (*input.shape[:-1], len(bias))).copy()
        for rows, columns in self.tiles(*weights.shape):
            sums[..., columns] += input[..., rows].astype(np.int32) @ weights[rows, columns]
        return sums
