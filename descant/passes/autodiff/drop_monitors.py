"""Remove the results that only show how training goes, such as the loss, and the work for them."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.ir.signature import Signature, main_function, returned_values
from descant.passes.rewriting.rebuild import Rebuilder
from descant.support.errors import DescantError


@dataclass(frozen=True)
class DropMonitors(ModulePass):
    name = "drop-monitors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        results = zip(Signature.of(function).results, returned_values(function), strict=True)
        kept = {port: value for port, value in results if not port.monitor}
        if len(kept) == len(returned_values(function)):
            return
        if not kept:
            raise DescantError("every result is a monitor, so nothing would be left to compute")
        rebuilder = Rebuilder(function)
        rebuilder.copy_all()
        rebuilder.finish([rebuilder.copies[value] for value in kept.values()], [*kept])
