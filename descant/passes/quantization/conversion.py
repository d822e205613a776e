"""What the passes that quantize have in common: a new function, and what became of each op."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.ir.origin import Origin, describe
from descant.ir.tensor import Tensor
from descant.passes.rewriting.rebuild import Rebuilder

SKIPPED = "it is on the list to skip"

Objection = Callable[[Operation], str | None]
"""From an op to the reason against it, if there is one."""


def skipping(is_skipped: Callable[[Operation], bool]) -> Objection:
    return lambda op: SKIPPED if is_skipped(op) else None


def layer_name(op: Operation) -> str:
    return Origin.of(op).node or describe(op)


class Conversion(Rebuilder, ABC):
    def __init__(self, function: FuncOp, objection: Objection):
        super().__init__(function)
        self.objection = objection
        """Why the user wants an op left in float."""
        self.outcomes: dict[Operation, str | None] = {}
        """For each op on floats: why it stays as it is, or None if it is quantized."""
        self.weight_snr: dict[Operation, float] = {}
        """For the ops whose noise can be told from their weights alone, in decibels."""

    @abstractmethod
    def build(self) -> list[Tensor]:
        """Make the new ops and results, and leave the old function as it is."""

    def as_it_was(self, value: SSAValue) -> Tensor:
        """The replacement of an old value, in that value's original type."""
        return self.copies[value]

    def warn_of_missing_ranges(self) -> None:
        """Warn of the ops that stay float because the profile has no range for them."""

    def run(self) -> None:
        self.finish(self.build())
