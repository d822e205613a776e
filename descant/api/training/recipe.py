"""All the choices of a run of training."""

from dataclasses import dataclass

from descant.passes.autodiff.optimizers import Optimizer


@dataclass(frozen=True)
class Recipe:
    loss: str
    optimizer: Optimizer
    batch: int
    shuffle: int | None
    wrt: tuple[str, ...] | None
    freeze: tuple[str, ...]
    output: str | None
    seed: int = 0
    """The seed of the random numbers that the model draws."""
