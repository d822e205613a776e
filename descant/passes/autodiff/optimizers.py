"""Optimisers, as the ops that they add to a step.

Each new value starts from the old one, `old - step`, since that is how TABLA updates a weight.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real

from descant.ir.tensor import Tensor
from descant.support.arrays import Shape
from descant.support.errors import DescantError

STATE_PREFIX = "optimizer/"
"""What the names of an optimiser's own states start with."""

Remember = Callable[[str, Shape, Callable[[Tensor], Tensor]], Tensor]
"""Takes the name and shape of a state that starts at 0, and its update. Gives the new value."""


@dataclass(frozen=True)
class Optimizer(ABC):
    learning_rate: float
    _: KW_ONLY
    l1: float = 0
    l2: float = 0
    batch_size: int = 1
    """Divides the gradient, decay included. It is never taken from a shape."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            low = 1 if name == "batch_size" else 0
            high = 1 if name in ("momentum", "beta1", "beta2") else math.inf
            if not isinstance(value, Real) or not low <= float(value) < high:
                bounds = f"at least {low}" + (f" and below {high}" if high == 1 else "")
                raise DescantError(f"{name} must be a number of {bounds}, not {value!r}")

    def updated(self, w: Tensor, gradient: Tensor, rate: Tensor, remember: Remember) -> Tensor:
        if self.l1:
            gradient += (w >= 0).select(w.like(self.l1), -self.l1)
        if self.l2:
            gradient += w * self.l2
        return self.descend(w, gradient * (1 / self.batch_size), rate, remember)

    @abstractmethod
    def descend(self, w: Tensor, gradient: Tensor, rate: Tensor, remember: Remember) -> Tensor: ...


@dataclass(frozen=True)
class SGD(Optimizer):
    """`v = momentum * v - learning_rate * gradient`, and then `w += v`."""

    learning_rate: float = 0.01
    momentum: float = 0

    def descend(self, w: Tensor, gradient: Tensor, rate: Tensor, remember: Remember) -> Tensor:
        step = rate * gradient
        if not self.momentum:
            return w - step
        return w + remember("velocity", w.shape, lambda v: v - (v * (1 - self.momentum) + step))


@dataclass(frozen=True)
class Adam(Optimizer):
    """Kingma and Ba's method, with its correction for the averages' start at 0."""

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def descend(self, w: Tensor, gradient: Tensor, rate: Tensor, remember: Remember) -> Tensor:
        def average(name: str, x: Tensor, beta: float) -> Tensor:
            total = remember(name, x.shape, lambda old: old - (old - x) * (1 - beta))
            # The same average of ones is `1 - beta**t`, without that formula's cancellation.
            return total / remember(f"{name}_weight", (), lambda old: old - (old - 1) * (1 - beta))

        mean = average("mean", gradient, self.beta1)
        spread = average("square", gradient.square(), self.beta2).sqrt()
        return w - rate * mean / (spread + self.epsilon)


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": SGD, "adam": Adam}


def optimizer_of(kind: str, /, **settings: object) -> Optimizer:
    """An optimiser from those of some options that are set."""
    if kind != "sgd" and settings.get("momentum") is not None:
        raise DescantError(f"momentum is for sgd, and not for {kind}")
    names = [field.name for field in fields(OPTIMIZERS[kind])]
    given = {name: settings[name] for name in names if settings.get(name) is not None}
    return OPTIMIZERS[kind](**given)  # pyright: ignore[reportArgumentType]
