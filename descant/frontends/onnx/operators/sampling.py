"""The operators that draw random numbers."""

from collections.abc import Sequence

from onnx import TensorProto

from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.protos import to_dtype
from descant.ir.tensor import Tensor
from descant.support.arrays import BOOL, FLOAT32, INT32, DType, Shape, working_type
from descant.support.errors import require

operators = Operators()


def _form(like: Tensor | None, shape: Sequence[int], dtype: int | None) -> tuple[Shape, DType]:
    if like is None:
        return (*shape,), to_dtype(dtype or TensorProto.FLOAT)
    return like.shape, like.dtype if dtype is None else to_dtype(dtype)


@operators.define("RandomUniform", "RandomUniformLike")
def random_uniform(
    node: Node,
    like: Tensor | None = None,
    *,
    dtype: int | None = None,
    high: float = 1,
    low: float = 0,
    seed: float | None = None,
    shape: Sequence[int] = (),
) -> Tensor:
    return node.draw("uniform", seed, *_form(like, shape, dtype)) * (high - low) + low


@operators.define("RandomNormal", "RandomNormalLike")
def random_normal(
    node: Node,
    like: Tensor | None = None,
    *,
    dtype: int | None = None,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
    shape: Sequence[int] = (),
) -> Tensor:
    return node.draw("normal", seed, *_form(like, shape, dtype)) * scale + mean


@operators.define("Bernoulli")
def bernoulli(
    node: Node, chances: Tensor, *, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    wide = chances.cast(working_type(chances.dtype))
    outcomes = node.draw("uniform", seed, wide.shape, wide.dtype) < wide
    return outcomes.cast(_form(chances, (), dtype)[1])


@operators.define("Multinomial")
def multinomial(
    node: Node,
    logits: Tensor,
    *,
    dtype: int = TensorProto.INT32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Tensor:
    require(logits.rank == 2, "it takes a row of logarithms of probabilities for each sample")
    bounds = logits.cast(working_type(logits.dtype)).softmax().cumsum(1).unsqueeze(1)
    drawn = node.draw("uniform", seed, (logits.shape[0], sample_size, 1), bounds.dtype)
    # The last bound is 1 but for rounding, and no draw may pass it.
    passed = bounds <= drawn * bounds[..., -1:]
    return passed.cast(INT32).sum(2).cast(to_dtype(dtype))


@operators.define("Dropout")
def dropout(
    node: Node,
    x: Tensor,
    ratio: Tensor | float | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    mask_type = BOOL if node.opset >= 10 else x.dtype
    is_training = node.random.drops or (training_mode is not None and node.number(training_mode))
    share = (0.5 if ratio is None else node.number(ratio)) if is_training else 0
    if not share:
        return x, node.full(x.shape, 1, mask_type)
    require(0 < share < 1, f"its ratio must be at least 0 and less than 1, not {share}")
    is_kept = node.draw("uniform", seed, x.shape, FLOAT32) >= share
    return is_kept.select(x * (1 / (1 - share)), 0), is_kept.cast(mask_type)
