"""The optimisers of `ai.onnx.preview.training`. Each updates several weights at once."""

from collections.abc import Callable, Sequence

from descant.frontends.onnx.node import Node, Operators
from descant.ir.tensor import Tensor
from descant.support.errors import require

operators = Operators("ai.onnx.preview.training")


def _for_each(
    step: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor], kinds: int, decay: float
) -> tuple[Tensor, ...]:
    """`step(weight, gradient, *moments)` gives the new weight and moments."""
    count = len(tensors) // kinds
    require(count and not len(tensors) % kinds, f"it takes {kinds} tensors for each weight")
    groups = (tensors[n::count] for n in range(count))
    made = [step(x, slope + x * decay, *moments) for x, slope, *moments in groups]
    return tuple(x for kind in zip(*made, strict=True) for x in kind)


@operators.define("Momentum")
def momentum(
    node: Node,
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> tuple[Tensor, ...]:
    require(mode in ("standard", "nesterov"), f"unknown mode {mode!r}")

    def step(x: Tensor, slope: Tensor, speed: Tensor) -> list[Tensor]:
        speed = speed * alpha + (steps > 0).select(slope * beta, slope)
        return [
            x - rate.cast(x.dtype) * (speed if mode == "standard" else slope + speed * alpha),
            speed,
        ]

    return _for_each(step, tensors, 3, norm_coefficient)


@operators.define("Adagrad")
def adagrad(
    node: Node,
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    decay_factor: float = 0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0,
) -> tuple[Tensor, ...]:
    def step(x: Tensor, slope: Tensor, squares: Tensor) -> list[Tensor]:
        squares += slope.square()
        size = rate.cast(x.dtype) / (1 + steps.cast(x.dtype) * decay_factor)
        return [x - size * slope / (squares.sqrt() + epsilon), squares]

    return _for_each(step, tensors, 3, norm_coefficient)


@operators.define("Adam")
def adam(
    node: Node,
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0,
    norm_coefficient_post: float = 0,
) -> tuple[Tensor, ...]:
    def step(x: Tensor, slope: Tensor, mean: Tensor, squares: Tensor) -> list[Tensor]:
        mean, squares = (
            mean * alpha + slope * (1 - alpha),
            squares * beta + slope.square() * (1 - beta),
        )
        turns = steps.cast(x.dtype).maximum(1)
        correction = (1 - x.like(beta) ** turns).sqrt() / (1 - x.like(alpha) ** turns)
        size = rate.cast(x.dtype) * (steps > 0).select(correction, 1)
        return [
            (x - size * mean / (squares.sqrt() + epsilon)) * (1 - norm_coefficient_post),
            mean,
            squares,
        ]

    return _for_each(step, tensors, 4, norm_coefficient)
