"""What generic code may ask of an op. Any xDSL op can implement these, with any number of results.

Where a method gives the op's results, that is one array or tensor for an op with one result, and
else a sequence of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from xdsl.ir import Operation, SSAValue

from descant.ir.builder import Builder
from descant.ir.tensor import Tensor
from descant.support.arrays import Array

_T = TypeVar("_T")


def as_list(results: _T | Sequence[_T]) -> list[_T]:
    given: Any = results
    return list(given) if isinstance(given, list | tuple) else [given]


class Run(NamedTuple):
    """What the ops of one call share."""

    binding: MutableMapping[str, int]
    observe: Callable[[SSAValue, Array], None] | None = None
    """A callback that receives each value and its array."""


class Evaluable(Operation, ABC):
    """An op that the interpreter can run."""

    CHECKS_ITS_RESULTS: ClassVar[bool] = False
    """Whether the op checks its results' shapes and types, so the interpreter need not."""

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
        """Without a rule, a `Decomposable` op is differentiated through its decomposition."""
        return True

    def gradient_parts(self, *xs: Tensor) -> Tensor | Sequence[Tensor] | None:
        """A decomposition to differentiate through, in place of a gradient rule."""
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


class RunsWithSizes(Operation, ABC):
    """An op that the interpreter runs with the values of the symbols at hand."""

    @abstractmethod
    def prepared_with_sizes(self) -> Callable[..., Sequence[Array]]:
        """A function from a `Run`, and then an array for each operand, to a list of results."""


class Sizing(RunsWithSizes, ABC):
    """An op that works on the sizes themselves: it checks them, or finds new ones in data.

    No value leads from it to the ops whose types rely on it, so it must not have the trait `Pure`.
    """

    def defined_symbols(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def run_with(self, binding: MutableMapping[str, int], *arrays: Array) -> Sequence[Array]:
        """Compute the results, and enter the symbols that it defines in the binding."""

    def prepared_with_sizes(self) -> Callable[..., Sequence[Array]]:
        def run(context: Run, *arrays: Array) -> Sequence[Array]:
            return self.run_with(context.binding, *arrays)

        return run
