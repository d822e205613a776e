"""The options that `train` and `compile --train` share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from descant.api.training.recipe import Recipe
from descant.ir.tensor import LOSSES
from descant.passes.autodiff.optimizers import OPTIMIZERS, Optimizer, optimizer_of

LOSS_CHOICE = click.Choice([*LOSSES, "output"])

wrt_option = click.option(
    "--wrt",
    multiple=True,
    metavar="NAME",
    help="Differentiate by this input or weight. Repeatable.",
)


@dataclass(frozen=True)
class Training:
    optimizer: Optimizer
    batch_size: int | None
    wrt: tuple[str, ...] | None
    freeze: tuple[str, ...]
    output: str | None
    is_given: bool
    """Whether the user gave any of these options."""

    def recipe(self, loss: str, shuffle: bool = False, seed: int = 0) -> Recipe:
        names, order = (self.wrt, self.freeze, self.output), seed if shuffle else None
        return Recipe(loss, self.optimizer, self.batch_size or 0, order, *names, seed)


def training_options(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--optimizer", type=click.Choice([*OPTIMIZERS]), help="sgd by default.")
    @click.option("--learning-rate", type=float, help="0.01 for sgd and 0.001 for adam by default.")
    @click.option("--momentum", type=float, help="For sgd; 0 by default.")
    @click.option("--l1", type=float, help="Add this times the weight's sign to its gradient.")
    @click.option("--l2", type=float, help="Add this times the weight to its gradient.")
    @click.option(
        "--batch-size",
        type=click.IntRange(min=1),
        help="Samples per step; it divides the gradient.",
    )
    @wrt_option
    @click.option("--freeze", multiple=True, metavar="NAME", help="Leave this weight as it is.")
    @click.option("--prediction", metavar="NAME", help="The output for the loss, if not the first.")
    @wraps(command)
    def with_training(*load: Any, **options: Any) -> None:
        names = "optimizer", "learning_rate", "momentum", "l1", "l2", "batch_size", "prediction"
        own = {name: options.pop(name) for name in names} | {
            name: options.pop(name) or None for name in ("wrt", "freeze")
        }
        optimizer = optimizer_of(own["optimizer"] or "sgd", **own)
        is_given = any(value is not None for value in own.values())
        training = Training(
            optimizer,
            own["batch_size"],
            own["wrt"],
            own["freeze"] or (),
            own["prediction"],
            is_given,
        )
        command(*load, training=training, **options)

    return with_training
