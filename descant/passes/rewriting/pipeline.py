"""A named list of passes, which is itself a pass."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Pipeline(ModulePass, ABC):
    """Its steps are data, so that a driver can print, time or check the IR after each."""

    @abstractmethod
    def steps(self, module: ModuleOp) -> Sequence[ModulePass]:
        """The passes for this module, as it is before the first of them. Any may be a pipeline."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.steps(op):
            step.apply(ctx, op)


def flattened(passes: Iterable[ModulePass], module: ModuleOp) -> Iterator[ModulePass]:
    """The passes, with each pipeline replaced by its steps.

    Apply each to the module before asking for the next, since a pipeline chooses its steps from
    the module as the earlier passes leave it.
    """
    for each in passes:
        if isinstance(each, Pipeline):
            yield from flattened(each.steps(module), module)
        else:
            yield each
