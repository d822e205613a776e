"""Give each result an instruction of its own, which can send it or store it over its state."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.dialects.simd.ops import ComputeOp
from descant.dialects.simd.placement import owner_of
from descant.ir.signature import Signature, main_function
from descant.passes.simd.moves import copy_before, return_of


def _can_overwrite(value: SSAValue, state: SSAValue, states: set[SSAValue]) -> bool:
    """Whether an update can be stored over its state.

    Its op must be able to run last, and read no old state but the element that it replaces.
    """
    if not isinstance(op := value.owner, ComputeOp) or not value.has_one_use():
        return False
    old = [read for read in op.reads if owner_of(read.tensor) in states]
    return all(read.tensor is state and read.covers(op.shape) for read in old)


@dataclass(frozen=True)
class SimdCopyResults(ModulePass):
    name = "simd-copy-results"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        signature, end = Signature.of(function := main_function(op)), return_of(function)
        arguments = dict(zip((x.name for x in signature.arguments), function.args, strict=True))
        states = set[SSAValue](arguments[x.updates] for x in signature.results if x.updates)
        for n, port in enumerate(signature.results):
            if port.updates is None:
                end.operands[n] = copy_before(end, end.operands[n])
        for n, port in enumerate(signature.results):
            while port.updates and not _can_overwrite(
                end.operands[n], arguments[port.updates], states
            ):
                end.operands[n] = copy_before(end, end.operands[n])
