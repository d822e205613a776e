"""What generic code may ask of an op. Any xDSL op can implement these, with any number of results.

Where a method gives the op's results, that is one array or tensor for an op with one result, and
else a sequence of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from xdsl.ir import Operation

from descant.ir.builder import Builder
from descant.ir.tensor import Tensor

_T = TypeVar("_T")


def as_list(results: _T | Sequence[_T]) -> list[_T]:
    given: Any = results
    return list(given) if isinstance(given, list | tuple) else [given]


class Evaluable(Operation, ABC):
    """An op that the interpreter can run."""

    CHECKS_ITS_RESULTS: ClassVar[bool] = False
    """Whether the interpreter can rely on their shapes and types."""

    @abstractmethod
    def prepared(self) -> Callable[..., Any]:
        """A function from an array for each operand to the results, fit to be called often."""


class Differentiable(Operation, ABC):
    """An op through which gradients can flow."""

    @abstractmethod
    def operand_gradient(
        self, operand: int, dys: Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> Tensor | None:
        """The gradient of one of the operands `xs`, from those of the results `ys`. None is 0."""

    def has_gradient_rule(self) -> bool:
        """If it has none and is `Decomposable`, the gradients of its parts serve."""
        return True

    def gradient_parts(self, *xs: Tensor) -> Tensor | Sequence[Tensor] | None:
        """The results again, from simpler ops whose gradients serve in place of a rule."""
        return None


class Decomposable(Operation, ABC):
    """An op that simpler ones can express. A back end may keep it whole, or expand it."""

    @abstractmethod
    def decompose(self, *operands: Tensor) -> Tensor | Sequence[Tensor]:
        """Build the results from simpler ops."""

    def expand(self, builder: Builder) -> Tensor | Sequence[Tensor]:
        return self.decompose(*(Tensor(builder, operand) for operand in self.operands))

    def changes_precision_whole(self) -> bool:
        """Whether quantization and 16-bit conversion take it as one op, and not by its parts."""
        return False
